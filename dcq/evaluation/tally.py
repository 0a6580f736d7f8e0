"""Counting outcomes chunk by chunk. Every figure of a report is worked out from these counts."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.conquer.prediction import Prediction
from dcq.corpus.chunks import chunked, labelled_chunk
from dcq.corpus.label_survey import with_lists_of_flags_read
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.pairing import paired_chunks
from dcq.pipeline.model import Model
from dcq.pipeline.types import RowLabels, RowWeights, Texts
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.columns import LABEL, QUOTED_CHARACTERS, TEXT, WEIGHT
from dcq.support.errors import DCQError
from dcq.text.batch import Batch

N_BINS = 100
MAX_K = 5
N_MISTAKES = 20

type PlainTally = dict[str, Any]  # Arrays by the names of the fields, as a model file holds them.


class Mistake(NamedTuple):
    probability: float
    text: str
    truth: list
    predicted: list


class Tally(NamedTuple):
    """Counts over some rows.

    `outcomes` has the columns cluster, truth, predicted, shared and rows. With one label per text
    the three in the middle are class numbers. With several they are 0 or 1, for the class number in
    a further column, label. Labels that are no class are numbered on from the last, by `unknown`.
    """

    outcomes: pd.DataFrame
    unknown: list
    # For each cluster: its rows, those wholly right, those that the shared model alone gets wholly
    # right, and those whose prediction the cluster's classifier changed.
    by_cluster: np.ndarray
    reliability: np.ndarray  # Per bin of probability: cases, true cases, sum of probabilities.
    hits_by_rank: np.ndarray  # How often the likeliest class was true, the next, and so on.
    answers: np.ndarray  # If the model abstains: texts answered, labels given, and those right.
    seen: np.ndarray  # The `counts` of each of the model's samples of its training texts.
    n_unlabelled: int = 0
    mistakes: tuple[Mistake, ...] = ()  # The few most confident ones.
    weight: Fraction = Fraction(0)  # Fractions, as a sum of floats can overflow.
    weight_right: Fraction = Fraction(0)
    with_repeats: np.ndarray | None = None  # Only a validation has these `outcome_counts`.

    @property
    def weighted_accuracy(self) -> float:
        return float(self.weight_right / self.weight)

    def to_plain(self) -> PlainTally:
        """Give the counts as arrays, which a model file can hold."""
        arrays = {
            name: values
            for name, values in self._asdict().items()
            if isinstance(values, np.ndarray)
        }
        return arrays | {
            "outcomes": {name: values.to_numpy(np.int32) for name, values in self.outcomes.items()}
        }

    @classmethod
    def from_plain(cls, plain: PlainTally) -> Tally:
        fields = plain | {"outcomes": pd.DataFrame(plain["outcomes"]).astype(int)}
        return cls(**fields, unknown=[])


class Scored(NamedTuple):
    clusters: np.ndarray
    prediction: Prediction
    targets: Targets
    thresholds: float | np.ndarray | None = None  # Abstain below this, for all rows or for each.


def tally_all(
    run: Run,
    model: Model,
    texts: Texts,
    labels: RowLabels | None,
    weights: RowWeights | None = None,
) -> Tally:
    """Predict for labelled texts chunk by chunk, and count the outcomes."""
    if labels is None:
        raise DCQError("evaluation requires y to be passed, but the target y is None")
    broadcast_model = run.broadcast(model)
    labels = with_lists_of_flags_read(labels)
    chunks = paired_chunks(
        run, chunked(texts, model.columns, model.max_chunk_rows), labels, weights
    )
    parts = run.compute(
        *(run.task("evaluate", _tally_chunk, broadcast_model, inputs) for inputs in chunks)
    )
    total = merge(list(parts), len(model.labels.classes))
    if not total.by_cluster.any():
        weighing = "" if weights is None else " with a weight above zero"
        raise DCQError(f"there are no labelled rows{weighing} to evaluate on")
    return total


def _tally_chunk(model: Model, inputs: Iterable[object]) -> Tally:
    chunk, parts = (
        labelled_chunk(inputs, model.columns, model.labels.separator, not model.labels.multilabel),
        [],
    )
    for table in model.batches(chunk.table):
        classes, unknown = model.labels.encode(table[LABEL].combine_chunks())
        weighted = WEIGHT in table.column_names
        targets = Targets(classes, table[WEIGHT].to_numpy() if weighted else np.ones(len(table)))
        batch = Batch.from_table(table, model.columns, model.folds_width)
        clusters, prediction = model.predict_tokenised(batch, compare=True)
        scored = Scored(clusters, prediction, targets, model.min_probability)
        seen = np.array([sample.counts(batch.tokens.fingerprints) for sample in model.seen], int)
        parts.append(
            tally(scored, model.labels, len(model.cluster_sizes), unknown)._replace(
                seen=seen,
                mistakes=_mistakes(scored, table, [*model.labels.classes.tolist(), *unknown]),
            )
        )
    total = merge(parts, len(model.labels.classes))
    log_metrics(rows=len(chunk.table))
    return total._replace(n_unlabelled=chunk.n_unlabelled)


def tally(scored: Scored, labels: Labels, n_clusters: int, unknown: list) -> Tally:
    """Count the outcomes of one batch. `unknown` lists its labels that are no class."""
    clusters, prediction, targets, _ = scored
    candidates, probabilities, predicted, alone = prediction
    alone = predicted if alone is None else alone
    sides = {
        "truth": targets.classes,
        "predicted": prediction.classes(),
        "shared": prediction._replace(predicted=alone).classes(),
    }
    if labels.multilabel:  # True negatives follow from the rest.
        size = len(labels.classes) + len(unknown)
        pairs = {
            name: side.row_of_each_value() * size + side.values for name, side in sides.items()
        }
        rows, label = np.divmod(met := np.unique(np.concatenate(list(pairs.values()))), size)
        values = {name: np.isin(met, codes).astype(int) for name, codes in pairs.items()}
        cases = {"cluster": clusters[rows], "label": label} | values
        stated, happened = probabilities.ravel(), targets.among(candidates).ravel()
    else:
        rows, values = np.arange(len(clusters)), {name: side.values for name, side in sides.items()}
        cases = {"cluster": clusters} | values
        at = rows, probabilities.argmax(axis=1) if len(labels.classes) > 2 else 1
        stated, happened = probabilities[at], candidates[at] == targets.classes.values
    right, right_alone, same = (
        np.bincount(rows, values[one] != values[other], len(clusters)) == 0
        for one, other in combinations(sides, 2)
    )
    top = prediction.top(MAX_K, labels)[0] if len(labels.classes) > MAX_K else candidates[:, :0]
    counts = [
        np.bincount(clusters, weights, n_clusters) for weights in (None, right, right_alone, ~same)
    ]
    bins = np.minimum(stated * N_BINS, N_BINS - 1).astype(int)
    greatest = float(targets.weights.max(initial=0)) or 1.0
    relative_weights = targets.weights / greatest
    return Tally(
        pd.DataFrame(cases).value_counts(sort=False).rename("rows").reset_index(),
        unknown,
        np.column_stack(counts).astype(int),
        np.column_stack(
            [np.bincount(bins, weights, N_BINS) for weights in (None, happened, stated)]
        ),
        targets.among(top).sum(axis=0),
        _answers(scored),
        np.zeros(0, int),
        weight=Fraction(greatest) * Fraction(float(relative_weights.sum())),
        weight_right=Fraction(greatest) * Fraction(float(relative_weights[right].sum())),
    )


def _mistakes(scored: Scored, table: pa.Table, classes: list) -> tuple[Mistake, ...]:
    truth = scored.targets.classes
    predicted = scored.prediction.classes()
    confidence = scored.prediction.confidence()
    wrong = np.flatnonzero(
        truth.sum_of_hashes()
        != predicted._replace(values=predicted.values.astype(truth.values.dtype)).sum_of_hashes()
    )
    rows = wrong[np.argsort(-confidence[wrong], kind="stable")[:N_MISTAKES]]
    texts = (text[:QUOTED_CHARACTERS] for text in table[TEXT].take(rows).to_pylist())
    sides = (
        [[classes[n] for n in row] for row in side.take(rows).to_lists()]
        for side in (truth, predicted)
    )
    return tuple(map(Mistake, confidence[rows].tolist(), texts, *sides, strict=True))


def _answers(scored: Scored) -> np.ndarray:
    """Count the texts answered, the labels given and those right, if the model abstains."""
    _, prediction, targets, thresholds = scored
    if thresholds is None:
        return np.zeros(0, int)
    stated = prediction.of_predicted(prediction.probabilities)
    rows = stated.row_of_each_value()
    given = stated.values >= np.broadcast_to(thresholds, stated.n_rows)[rows]
    right = prediction.of_predicted(targets.among(prediction.candidates)).values
    return np.array([len(np.unique(rows[given])), given.sum(), (given & right).sum()])


def merge(parts: list[Tally], n_classes: int) -> Tally:
    """Add up tallies, numbering their unknown labels alike."""
    unknown = sorted({label for part in parts for label in part.unknown}, key=str)
    number_of = {label: number for number, label in enumerate(unknown, n_classes)}
    frames = []
    for part in parts:
        column = "label" if "label" in part.outcomes else "truth"
        numbers = np.r_[:n_classes, [number_of[label] for label in part.unknown]].astype(int)
        frames.append(part.outcomes.assign(**{column: numbers[part.outcomes[column]]}))
    outcomes = pd.concat(frames)
    return Tally(
        outcomes.groupby(list(outcomes.columns[:-1]), as_index=False).sum(),
        unknown,
        np.sum([part.by_cluster for part in parts], axis=0),
        np.sum([part.reliability for part in parts], axis=0),
        np.sum([part.hits_by_rank for part in parts], axis=0),
        np.sum([part.answers for part in parts], axis=0),
        np.sum([part.seen for part in parts], axis=0),
        sum(part.n_unlabelled for part in parts),
        tuple(
            sorted(
                (mistake for part in parts for mistake in part.mistakes),
                key=lambda mistake: (-mistake.probability, mistake.text),
            )[:N_MISTAKES]
        ),
        sum((part.weight for part in parts), Fraction(0)),
        sum((part.weight_right for part in parts), Fraction(0)),
    )
