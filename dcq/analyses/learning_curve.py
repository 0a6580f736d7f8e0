"""Whether more labels are still helping, judged by the last step of the learning curve."""

from copy import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from dcq.conquer.metrics import f1
from dcq.conquer.stacking.prevalence import Z_95
from dcq.corpus.chunks import LabelledRows
from dcq.corpus.groups import TooFewRepresentativeError
from dcq.corpus.labels import indicator
from dcq.corpus.loading import load_corpus
from dcq.corpus.sampling import random_keys
from dcq.corpus.shards import Corpus, Shard
from dcq.estimators.classifier import DCQClassifier
from dcq.evaluation.folds import fit_for, predictions
from dcq.pipeline.model import Model
from dcq.pipeline.settings import Settings
from dcq.pipeline.types import RowFlags, RowGroups, RowLabels, Texts
from dcq.running.run import Run
from dcq.support.errors import check_kind
from dcq.text.batch import Tags

MIN_SCORED_ROWS = 60  # With fewer, the bootstrap's interval cannot be trusted.
_N_FOLDS = 3  # Each costs two fits.
_N_RESAMPLES = 500
_SMALL_GAIN = 0.03  # A gain that is surely below this is seldom worth twice the labelling.


class LabelGain(NamedTuple):
    """How much F1 rose from half of the labels to all of them, with a 95% interval."""

    gain: float
    low: float
    high: float
    n_rows: int  # The representative rows that it was measured on.

    def __str__(self) -> str:
        if self.low > 0:
            verdict = "More labels are still helping."
        elif self.high < _SMALL_GAIN:
            verdict = "More labels are helping little, if at all."
        else:
            verdict = "It is not yet clear whether more labels are helping."
        return (
            f"{verdict} Going from half of the labels to all changed F1 by {100 * self.gain:+.1f} "
            f"points (95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}, on "
            f"{self.n_rows:,} representative rows)."
        )


def label_gain(
    texts: Texts,
    labels: RowLabels,
    representative: RowFlags,
    model: DCQClassifier | None = None,
    *,
    groups: RowGroups | None = None,
) -> LabelGain:
    """Measure how much the last doubling of the labels helped, as a guide to the next.

    The representative rows are held out a third at a time. Each third is predicted by a model that
    was trained on all the other rows, and by one that was trained on a random half of those. The
    score is macro-F1, or micro-F1 if a text can have several labels.

    Parameters
    ----------
    texts : array-like of str, frame or Dask collection
        The labelled texts, as for `DCQClassifier.fit`.
    labels : array-like, sparse matrix or Dask collection
        Their labels, as for `DCQClassifier.fit`.
    representative : array-like of bool
        Flags for the rows that are a random sample of the corpus. At least 60 must have a label.
    model : DCQClassifier, default=None
        Only its parameters are used. None means ``DCQClassifier()``.
    groups : array-like, default=None
        Rows with the same value are held out together.

    Returns
    -------
    gain : LabelGain
        A named tuple of ``gain``, the ends ``low`` and ``high`` of its 95% interval from a paired
        bootstrap, and ``n_rows``. Printing it gives the verdict in words.

    Examples
    --------
    >>> from dcq import generate_corpus
    >>> rows = generate_corpus(300, seed=1)
    >>> found = label_gain(rows["text"], rows["label"], rows.index < 100)
    >>> found.low <= found.gain <= found.high
    True
    """
    model = DCQClassifier() if model is None else model
    check_kind("model", model, DCQClassifier, "DCQClassifier()")
    settings = replace(Settings.of(model.get_params(deep=False)), min_precision=None)
    rows = LabelledRows(texts, labels, None, groups, representative)
    with Run("learning curve") as run:
        options = settings.load_options._replace(class_weight=None)
        corpus = load_corpus(run, rows, options).persisted()
        _check_enough(corpus.n_representative or 0)
        parts = [
            part for fold in range(_N_FOLDS) for part in _outcomes_of_fold(corpus, settings, fold)
        ]
    _check_enough(sum(part[0].shape[0] for part in parts))
    truth, of_half, of_all = (sparse.vstack(side, "csr") for side in zip(*parts, strict=True))
    return _paired_bootstrap(truth, of_half, of_all, corpus.labels.multilabel)


def _check_enough(n_rows: int) -> None:
    if n_rows < MIN_SCORED_ROWS:
        raise TooFewRepresentativeError(
            f"telling whether more labels help takes {MIN_SCORED_ROWS} labelled representative "
            "rows that can be held out"
        )


def _outcomes_of_fold(corpus: Corpus, settings: Settings, fold: int) -> list[tuple]:
    """Give the true labels of a fold's rows, and the predictions of both models, shard by shard."""
    run = corpus.run
    test = corpus.subset(corpus.map("split", _tested_rows, corpus.shards, fold=fold))
    tested = corpus.duplicate_groups(test.shards)
    by_size: list[list[Delayed]] = []
    for one_in in (2, 1):
        rows = corpus.map("split", _training_rows, tested, corpus.shards, fold=fold, one_in=one_in)
        train = corpus.subset(rows)
        if not (test.n_rows and train.n_representative):
            return []
        fitted, tags = fit_for(settings, train, test)
        by_size.append(test.map("evaluate", _predicted, fitted, test.shards, *tags))
    truths = test.map("evaluate", _truth, test.shards, n_classes=len(corpus.labels.classes))
    found, n_shards = run.compute(*truths, *by_size[0], *by_size[1]), len(truths)
    return [found[shard::n_shards] for shard in range(n_shards)]


def _tested_rows(shard: Shard, fold: int) -> np.ndarray:
    """Select a fold's representative rows, with one for each group of duplicates."""
    flags = np.asarray(shard.representative)
    rows = np.flatnonzero(flags & (random_keys(shard.groups, 1) % _N_FOLDS == fold))
    return rows[np.unique(shard.copies[rows], return_index=True)[1]]


def _training_rows(tested: np.ndarray, shard: Shard, fold: int, one_in: int) -> np.ndarray:
    is_held = np.isin(shard.groups, shard.groups[_tested_rows(shard, fold)])
    is_drawn = random_keys(shard.copies, 2 + fold) % one_in == 0
    return np.flatnonzero(is_drawn & ~is_held & ~np.isin(shard.copies, tested))


def _truth(shard: Shard, n_classes: int) -> sparse.csr_matrix:
    return sparse.csr_matrix(indicator(shard.targets.classes, n_classes), dtype=float)


def _predicted(model: Model, shard: Shard, *tags: Tags | None) -> sparse.csr_matrix:
    batches = predictions(model, [shard], *(None if part is None else [part] for part in tags))
    n_classes = len(model.labels.classes)
    parts = [indicator(prediction.classes(), n_classes) for *_, prediction in batches]
    return sparse.csr_matrix(np.concatenate(parts), dtype=float)


def _paired_bootstrap(
    truth: sparse.csr_matrix, of_half: sparse.csr_matrix, of_all: sparse.csr_matrix, is_micro: bool
) -> LabelGain:
    """Resample the rows, and score both models on each resample (Efron and Tibshirani, 1993)."""
    n_rows, random = truth.shape[0], np.random.default_rng(0)
    resampled = random.multinomial(n_rows, np.full(n_rows, 1 / n_rows), _N_RESAMPLES)
    weights = np.vstack([np.ones(n_rows), resampled])

    def scores(predicted: sparse.csr_matrix) -> np.ndarray:
        counts = np.array(
            [weights @ side for side in (predicted.multiply(truth), truth, predicted)]
        )
        if is_micro:
            return f1(*counts.sum(axis=2))
        return f1(*counts).sum(axis=1) / np.count_nonzero(counts[1], axis=1)

    gains = scores(of_all) - scores(of_half)
    gain, margin = float(gains[0]), float(Z_95 * gains[1:].std())
    return LabelGain(gain, gain - margin, gain + margin, n_rows)
