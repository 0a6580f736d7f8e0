"""What a model keeps of its training rows, so that an update can do without them."""

from typing import NamedTuple

import numpy as np

from dcq.conquer.held_out import OutOfFoldScores
from dcq.conquer.linear.model import LinearScorer
from dcq.conquer.linear.plan import Plan, cost_for, usual_costs
from dcq.conquer.linear.steps import ClassCounts, SvmState
from dcq.conquer.linear.svm import ONE_TEXT
from dcq.corpus.labels import Labels


class TrainingSummary(NamedTuple):
    """Counts and scores of the training rows, with no text. Predictions do not need it."""

    counts: ClassCounts
    cost: float  # The C that the weights were trained with.
    difficulty: float  # As in `SvmState`.
    sampled: np.ndarray  # The rows of each class, in the batches that were not chosen by class.
    class_weights: np.ndarray  # These undo the lopsidedness that the other batches brought.
    # Whether the class prevalence comes from the representative rows, and not from the counts.
    keeps_mix: bool = False
    # The scores of small batches, which are kept until there are enough to calibrate on.
    pending: OutOfFoldScores | None = None

    @property
    def usual_cost(self) -> float:
        n_classes = max(2, int(np.count_nonzero(class_sizes(self.counts))))
        return cost_for(self.difficulty, usual_costs(max(1, round(self.counts.n_rows)), n_classes))

    @classmethod
    def of_fit(
        cls, counts: ClassCounts, state: SvmState, plan: Plan, keeps_mix: bool
    ) -> TrainingSummary:
        sizes = class_sizes(counts)
        cost = plan.cost(state.difficulty)
        return cls(counts, cost, float(state.difficulty), sizes, np.ones(len(sizes)), keeps_mix)

    @classmethod
    def of_weights(cls, scorer: LinearScorer, labels: Labels, n_rows: int) -> TrainingSummary:
        """Estimate the summary of a model that was compressed, or was saved without one.

        A feature's scale reveals how far it moves the odds of a class at most, so this inverts the
        formula of `svm.set_scales`. Its weights say which classes those are.
        """
        frequencies, weights = scorer.document_frequency[:, None], scorer.table[:, 1:]
        priors = ((scorer.offsets + 1) / 2).clip(1e-6, 1 - 1e-6)
        rarity = 1 + np.log((1 + n_rows) / (1 + frequencies)).clip(0)
        reach = ((scorer.table[:, :1] / rarity) ** 2 - 0.1).clip(0, 10)
        greatest = abs(weights) if labels.n_outputs == 1 else weights.max(axis=1, keepdims=True)
        odds = priors / (1 - priors) * np.exp((reach * weights / greatest.clip(1e-6)).clip(-10, 10))
        fractions = odds / (1 + odds)
        if labels.n_outputs > 1 and not labels.multilabel:
            fractions /= fractions.sum(axis=1, keepdims=True)
        table = np.rint(ONE_TEXT * frequencies * np.insert(fractions, 0, 1, axis=1))
        totals = np.rint(ONE_TEXT * n_rows * np.r_[1, priors]).astype(np.int64)
        counts = ClassCounts(table.astype(np.uint32), totals, np.zeros(len(table), bool))
        sizes, cost = class_sizes(counts), np.mean(usual_costs(n_rows, len(labels.classes)))
        return cls(counts, float(cost), SvmState.difficulty, sizes, np.ones(len(sizes)))


def class_sizes(counts: ClassCounts) -> np.ndarray:
    """Count the texts of each class. Two exclusive classes store counts for only the second."""
    n_rows, *sizes = counts.totals / ONE_TEXT
    return np.array(sizes if len(sizes) > 1 else [n_rows - sizes[0], sizes[0]])
