"""Counting outcomes chunk by chunk. Every figure of a report is worked out from these counts."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcq.conquer.labels import Targets
from dcq.conquer.prediction import Prediction
from dcq.corpus.chunks import chunked, labelled_chunk
from dcq.corpus.pairing import paired_chunks
from dcq.model.model import Model
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.columns import LABEL, WEIGHT
from dcq.support.errors import DCQError

N_BINS = 100


class Tally(NamedTuple):
    """Counts over some rows.

    `outcomes` has the columns cluster, truth, predicted, shared and rows. With one label per text
    the three in the middle are class numbers. With several they are 0 or 1, for the class number in
    a further column, label. Labels that are no class are numbered on from the last, by `unknown`.
    """

    outcomes: pd.DataFrame
    unknown: list
    by_cluster: np.ndarray  # Rows; wholly right; wholly right by the shared model alone; changed.
    reliability: np.ndarray  # Per bin of probability: cases, true cases, sum of probabilities.
    n_unlabelled: int = 0
    weight: Fraction = Fraction(0)  # Fractions, as a sum of floats can overflow.
    weight_right: Fraction = Fraction(0)

    @property
    def weighted_accuracy(self) -> float:
        return float(self.weight_right / self.weight)


def tally_all(run: Run, model: Model, texts: Any, labels: Any, weights: Any = None) -> Tally:
    if labels is None:
        raise DCQError("evaluation requires y to be passed, but the target y is None")
    shared = run.share(model)
    pairs = paired_chunks(run, chunked(texts, model.columns), labels, weights)
    parts = run.compute(*(run.task("evaluate", _tally_chunk, shared, pair) for pair in pairs))
    total = merge(list(parts), len(model.labels.classes))
    if not total.by_cluster.any():
        weighing = "" if weights is None else " with a weight above zero"
        raise DCQError(f"there are no labelled rows{weighing} to evaluate on")
    return total


def _tally_chunk(model: Model, pair: Any) -> Tally:
    chunk, parts = labelled_chunk(pair, model.columns, model.labels.separator), []
    for table in model.batches(chunk.table):
        classes, unknown = model.labels.encode(table[LABEL].combine_chunks())
        weighted = WEIGHT in table.column_names
        targets = Targets(classes, table[WEIGHT].to_numpy() if weighted else np.ones(len(table)))
        parts.append(tally(model, *model.predict_batch(table, compare=True), targets, unknown))
    total = merge(parts, len(model.labels.classes))
    rows, right = (list(enumerate(counts)) for counts in total.by_cluster.T[:2].tolist())
    log_metrics(rows=len(chunk.table), tested=rows, tested_right=right)
    return total._replace(n_unlabelled=chunk.n_unlabelled)


def tally(
    model: Model, clusters: np.ndarray, prediction: Prediction, targets: Targets, unknown: list
) -> Tally:
    n_classes, n_clusters = len(model.labels.classes), len(model.cluster_sizes)
    probabilities, predicted, alone = prediction
    alone = predicted if alone is None else alone
    if model.labels.multilabel:
        truth = targets.indicator(n_classes + len(unknown))
        predicted, alone = (
            np.pad(flags, [(0, 0), (0, len(unknown))]) for flags in (predicted, alone)
        )
        rows, label = np.nonzero(truth | predicted | alone)  # True negatives follow from the rest.
        cases = {"cluster": clusters[rows], "label": label} | {
            name: flags[rows, label].astype(int)
            for name, flags in (("truth", truth), ("predicted", predicted), ("shared", alone))
        }
        stated, happened = probabilities.ravel(), truth[:, :n_classes].ravel()
    else:
        truth = targets.classes.values
        cases = {"cluster": clusters, "truth": truth, "predicted": predicted, "shared": alone}
        judged = probabilities.argmax(axis=1) if n_classes > 2 else np.ones(len(truth), int)
        stated, happened = probabilities[np.arange(len(truth)), judged], truth == judged
    agreements = [truth == predicted, truth == alone, predicted == alone]
    right, right_alone, same = (a.all(axis=1) if a.ndim == 2 else a for a in agreements)
    counts = [np.bincount(clusters, w, n_clusters) for w in (None, right, right_alone, ~same)]
    bins = np.minimum(stated * N_BINS, N_BINS - 1).astype(int)
    greatest = float(targets.weights.max(initial=0)) or 1.0
    shares = targets.weights / greatest
    return Tally(
        pd.DataFrame(cases).value_counts(sort=False).rename("rows").reset_index(),
        unknown,
        np.column_stack(counts).astype(int),
        np.column_stack([np.bincount(bins, w, N_BINS) for w in (None, happened, stated)]),
        weight=Fraction(greatest) * Fraction(float(shares.sum())),
        weight_right=Fraction(greatest) * Fraction(float(shares[right].sum())),
    )


def merge(parts: list[Tally], n_classes: int) -> Tally:
    unknown = sorted({label for part in parts for label in part.unknown}, key=str)
    number_of = {label: number for number, label in enumerate(unknown, n_classes)}
    frames = []
    for part in parts:
        column = "label" if "label" in part.outcomes else "truth"
        numbers = np.array([*range(n_classes), *(number_of[label] for label in part.unknown)])
        frames.append(part.outcomes.assign(**{column: numbers[part.outcomes[column]]}))
    outcomes = pd.concat(frames)
    return Tally(
        outcomes.groupby(list(outcomes.columns[:-1]), as_index=False).sum(),
        unknown,
        np.sum([part.by_cluster for part in parts], axis=0),
        np.sum([part.reliability for part in parts], axis=0),
        sum(part.n_unlabelled for part in parts),
        sum((part.weight for part in parts), Fraction(0)),
        sum((part.weight_right for part in parts), Fraction(0)),
    )
