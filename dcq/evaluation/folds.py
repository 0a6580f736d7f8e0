"""Training on stratified folds, which keep a text's duplicates together, and any groups."""

from collections.abc import Iterator
from copy import replace
from operator import attrgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.model import EncoderScorer
from dcq.conquer.encoder.vectors import KnownVectors, VectorStore
from dcq.conquer.prediction import Prediction
from dcq.corpus.shards import Corpus, Shard
from dcq.corpus.weights import Weighting, class_weights, weightless_labels
from dcq.pipeline.model import Model
from dcq.pipeline.settings import Settings
from dcq.pipeline.train import fit_model, with_encoder
from dcq.support.errors import DCQError, check_count
from dcq.text.batch import Tags

_GROUPS_DEALT_BY_SIZE = 10_000  # Any others are small enough to be dealt in turn.


def stratified_folds(corpus: Corpus, folds: int) -> Iterator[tuple[Corpus, Corpus]]:
    """Yield each fold's training rows and test rows. The corpus must be persisted."""
    if corpus.n_groups is not None and corpus.n_groups < folds:
        raise DCQError(
            f"{folds} folds need as many groups, but there are only {corpus.n_groups}; use fewer "
            "folds, or more groups"
        )
    check_count("folds", folds, 2, corpus.n_rows - corpus.n_copies)
    fold_of_rows = (_stratify if corpus.n_groups is None else _deal_groups)(corpus, folds)
    for fold in range(folds):
        test = corpus.subset(corpus.map("split", _rows, fold_of_rows, fold=fold, inside=True))
        rows = corpus.map("split", _rows, fold_of_rows, fold=fold, inside=False)
        if corpus.n_groups is not None and corpus.n_copies:  # Duplicates can span groups.
            tested = corpus.duplicate_groups(test.shards)
            rows = corpus.map("split", _without_duplicates_of, tested, corpus.shards, rows)
        train = corpus.subset(rows)
        if not train.n_rows:
            raise DCQError(
                "a fold has a duplicate of every text of the other groups, so no rows are left to "
                "train on; check the groups, or leave them out"
            )
        yield train, test


def _without_duplicates_of(tested: np.ndarray, shard: Shard, rows: np.ndarray) -> np.ndarray:
    return rows[~np.isin(shard.copies[rows], tested)]


def _deal_groups(corpus: Corpus, folds: int) -> list[Delayed]:
    """Deal the user's groups, largest first, each to the fold that most lacks its class."""
    parts = corpus.map("split", _groups_of, corpus.shards, counts=corpus.labels.counts)
    dealt = corpus.run.task("split", _folds_of_groups, parts, folds=folds)
    return corpus.run.persist(corpus.map("split", _look_up_folds, dealt, corpus.shards))


def _groups_of(shard: Shard, counts: np.ndarray) -> pd.DataFrame:
    groups, sizes = np.unique(shard.groups, return_counts=True)
    return pd.DataFrame({"size": sizes, "stratum": _strata(shard, counts)}, groups)


def _folds_of_groups(parts: list[pd.DataFrame], folds: int) -> pd.Series:
    groups = pd.concat(parts).sort_index().sort_values("size", ascending=False, kind="stable")
    large, small = groups[:_GROUPS_DEALT_BY_SIZE], groups[_GROUPS_DEALT_BY_SIZE:]
    loads, totals, dealt = np.zeros((groups["stratum"].max() + 1, folds)), np.zeros(folds), []
    for size, stratum in large.itertuples(index=False):
        dealt.append(fold := np.lexsort((totals, loads[stratum], totals > 0))[0])
        loads[stratum, fold] += size
        totals[fold] += size
    small = small.sort_values("stratum", kind="stable")
    return pd.Series(np.r_[dealt, np.arange(len(small)) % folds], large.index.append(small.index))


def _look_up_folds(folds: pd.Series, shard: Shard) -> np.ndarray:
    return folds.loc[shard.groups].to_numpy()


def _stratify(corpus: Corpus, folds: int) -> list[Delayed]:
    """Deal the groups of duplicates to the folds in turn: by class, and within one by shard."""
    n_strata = len(corpus.labels.classes) + 1
    strata = corpus.map("split", _strata, corpus.shards, counts=corpus.labels.counts)
    sizes = np.array(
        corpus.run.compute(*corpus.map("split", np.bincount, strata, minlength=n_strata))
    )
    firsts = (sizes.T.cumsum().reshape(sizes.T.shape) - sizes.T).T
    return corpus.run.persist(
        [
            corpus.run.task("split", _deal, shard_strata, shard, firsts=first, folds=folds)
            for shard_strata, shard, first in zip(strata, corpus.shards, firsts, strict=True)
        ]
    )


def _strata(shard: Shard, counts: np.ndarray) -> np.ndarray:
    """Give each group's stratum: its rarest class, or one after the last if it has none."""
    classes, rarity = shard.targets.classes, counts.argsort(kind="stable").argsort()
    strata = np.full(classes.n_rows, len(counts))
    np.minimum.at(strata, classes.row_of_each_value(), rarity[classes.values])
    return strata[np.unique(shard.groups, return_index=True)[1]]


def _deal(strata: np.ndarray, shard: Shard, firsts: np.ndarray, folds: int) -> np.ndarray:
    turns = firsts[strata] + pd.Series(strata).groupby(strata).cumcount().to_numpy()
    return turns[np.unique(shard.groups, return_inverse=True)[1]] % folds


def _rows(fold_of_rows: np.ndarray, fold: int, inside: bool) -> np.ndarray:
    return np.flatnonzero((fold_of_rows == fold) == inside)


def reweighted(corpus: Corpus, class_weight: str | dict | None) -> Corpus:
    """Give the corpus as it would be if it had been loaded with these class weights."""
    if class_weight is None:
        return corpus
    by_class = class_weights(class_weight, corpus.labels, weightless_labels(class_weight))
    weighting = Weighting(corpus.labels, by_class, 1.0)
    weights = corpus.map("split", _weights, corpus.shards, weighting=weighting)
    total, n_rows = np.sum(corpus.run.compute(*corpus.map("split", _totals, weights)), axis=0)
    if not n_rows:
        raise DCQError(
            "the weights of all labelled rows are zero, so there is nothing to train on; check "
            "sample_weight and class_weight"
        )
    weighted = corpus.map("split", _weighted, corpus.shards, weights, mean=total / n_rows)
    whole = replace(corpus, shards=weighted)
    return (
        whole
        if n_rows == corpus.n_rows
        else whole.subset(corpus.map("split", np.flatnonzero, weights))
    )


def _weights(shard: Shard, weighting: Weighting) -> np.ndarray:
    return weighting.of_classes(shard.targets.classes)


def _totals(weights: np.ndarray) -> tuple[float, int]:
    return weights.sum(), int(np.count_nonzero(weights))


def _weighted(shard: Shard, weights: np.ndarray, mean: float) -> Shard:
    return replace(
        shard, targets=shard.targets._replace(weights=(weights / mean).astype(np.float32))
    )


def fit_for(settings: Settings, train: Corpus, test: Corpus) -> tuple[Delayed, list]:
    """Build the tasks that train a model, and that tag the test shards for its annotators."""
    train, settings = with_encoder(reweighted(train, settings.class_weight), settings)
    model = fit_model(train, settings).model
    if isinstance(settings.encoder, Encoder):
        model = _with_test_vectors(model, settings.encoder, test)
    annotators = settings.annotators(settings.clusters_for(train.n_rows))
    return model, [annotator and test.annotated(annotator)[1] for annotator in annotators]


def predictions(
    model: Model, shards: list[Shard], *tags: list[Tags] | None
) -> Iterator[tuple[Shard, np.ndarray, Prediction]]:
    """Yield the rows, their clusters and their predictions, batch by batch."""
    shard = Shard.concatenate(shards)
    joined = [None if by_shard is None else Tags.concatenate(by_shard) for by_shard in tags]
    for start in range(0, shard.batch.n_rows or 1, model.max_batch_rows):
        rows = np.arange(start, min(start + model.max_batch_rows, shard.batch.n_rows))
        part = shard.take(rows)
        routing, features = (None if whole is None else whole.take(rows) for whole in joined)
        yield part, *model.predict_tagged(part.batch, routing, features, compare=True)


def _with_test_vectors(model: Delayed, encoder: Encoder, test: Corpus) -> Delayed:
    """Give the model the test texts' vectors from the run's store.

    Other folds train on these texts, so this way each is encoded only once.
    """
    run, (model,) = test.run, test.run.persist([model])
    if not run.compute(run.task("evaluate", attrgetter("encodes"), model))[0]:
        return model
    texts, _ = zip(
        *test.first_rows(dict.fromkeys(range(len(test.shards)), test.n_rows)), strict=True
    )
    known = VectorStore.of(run, encoder).known(pa.concat_arrays(texts))
    return run.task("evaluate", _with_known_vectors, model, run.broadcast(known))


def _with_known_vectors(model: Model, known: KnownVectors) -> Model:
    scorers = [
        replace(scorer, encoder=known) if isinstance(scorer, EncoderScorer) else scorer
        for scorer in model.stacked.scorers
    ]
    return replace(model, classifier=replace(model.stacked, scorers=scorers))
