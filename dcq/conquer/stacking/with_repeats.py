"""The validation's scores for rows as they come, repeats included.

This is the reasoning of Good and Turing (Good, 1953). A future row is a new text as often as a
training row has no duplicate, and then fares as the held-out texts did. Otherwise it repeats a
training text, and fares as the repeated rows do under the final model.
"""

from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.prediction import Prediction
from dcq.conquer.stacking.model import StackedClassifier
from dcq.conquer.stacking.validation import Validation
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import Corpus, Shard

_SCORED_ROWS = 6_000


class RepeatedRows(NamedTuple):
    """A sample of a shard's repeated rows."""

    shard: Shard
    counts: np.ndarray  # How many rows each stands for.
    n_single: float  # The number of the shard's rows that have no duplicate.


def add_scores_with_repeats(thinned: Corpus, classifier: Delayed, validation: Delayed) -> Delayed:
    run, size = thinned.run, _SCORED_ROWS / len(thinned.shards)
    samples = thinned.map("copies", _sample, thinned.shards, size=size)
    counts = run.task("calibrate", _counts, classifier, samples, validation, labels=thinned.labels)
    return run.task("calibrate", _extended, validation, run.checkpoint("with-repeats", counts))


def _extended(validation: Validation, counts: np.ndarray) -> Validation:
    return validation._replace(with_repeats=counts)


def _sample(shard: Shard, size: float) -> RepeatedRows:
    """Draw repeated rows in proportion to their counts, with Horvitz-Thompson weights."""
    _, sizes, counts = shard.repeats
    repeated = counts * (sizes > 1)
    least = repeated.sum() / size
    rows = np.flatnonzero(repeated > least * np.random.default_rng(0).random(len(counts)))
    n_single = float(counts[sizes == 1].sum())
    return RepeatedRows(shard.take(rows).compacted(), repeated[rows].clip(least), n_single)


def _counts(
    classifier: StackedClassifier,
    samples: list[RepeatedRows],
    validation: Validation,
    labels: Labels,
) -> np.ndarray:
    """Estimate the `outcome_counts` of all rows. Only the linear scorer predicts, for speed.

    An encoder would take long over the repeated rows.
    """
    n_single, alone = sum(sample.n_single for sample in samples), classifier.with_linear_alone()
    held_out = validation.of_single_rows()
    n_held_out = len(held_out[1].weights)
    total = outcome_counts(*held_out, np.full(n_held_out, n_single / max(1, n_held_out)), labels)
    for shard, counts, _ in samples:
        clusters = np.zeros(len(counts), np.int32)
        prediction = alone.predict_batch(shard.batch, None, clusters, labels, False)
        total += outcome_counts(prediction, shard.targets, counts, labels)
    return total


def outcome_counts(
    prediction: Prediction, targets: Targets, weights: np.ndarray, labels: Labels
) -> np.ndarray:
    """Count the true positives, the true labels and the predicted labels, as three rows.

    There is a column for each class. A last column counts whole answers in the same way, so it has
    the texts that are wholly right, and then the number of texts twice.
    """
    given, true = prediction.classes(), targets.classes
    hits = given.where(prediction.of_predicted(targets.among(prediction.candidates)).values)
    by_class = [
        np.bincount(side.values, weights.repeat(side.lengths), len(labels.classes))
        for side in (hits, true, given)
    ]
    is_right = (hits.lengths == true.lengths) & (hits.lengths == given.lengths)
    return np.column_stack([by_class, [weights[is_right].sum(), weights.sum(), weights.sum()]])
