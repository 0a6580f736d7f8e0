"""Training on stratified folds, which keep a text's copies together, and any groups."""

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
    """Each fold's training rows and test rows, of a corpus that is persisted."""
    if corpus.n_groups is not None and corpus.n_groups < folds:
        raise DCQError(f"{folds} folds need as many groups, but there are only {corpus.n_groups}")
    check_count("folds", folds, 2, corpus.n_rows - corpus.n_copies)
    fold_of_rows = (_stratify if corpus.n_groups is None else _deal_groups)(corpus, folds)
    for fold in range(folds):
        test = corpus.subset(corpus.map("split", _rows, fold_of_rows, fold=fold, inside=True))
        rows = corpus.map("split", _rows, fold_of_rows, fold=fold, inside=False)
        if corpus.n_groups is not None and corpus.n_copies:  # Other groups may have copies.
            tested = corpus.distinct_copies(test.shards)
            rows = corpus.map("split", _without_copies_of, tested, corpus.shards, rows)
        train = corpus.subset(rows)
        if not train.n_rows:
            raise DCQError(
                "a fold has a copy of every text of the other groups, so none could train"
            )
        yield train, test


def _without_copies_of(tested: np.ndarray, shard: Shard, rows: np.ndarray) -> np.ndarray:
    return rows[~np.isin(shard.copies[rows], tested)]


def _deal_groups(corpus: Corpus, folds: int) -> list[Delayed]:
    """The largest first, each of the user's groups goes to the fold that most lacks its class."""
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
    """Deal the groups of copies to the folds in turn: by class, and within one by shard."""
    n_strata = len(corpus.labels.classes) + 1
    strata = corpus.map("split", _strata, corpus.shards, counts=corpus.labels.counts)
    sizes = np.array(
        corpus.run.compute(*corpus.map("split", np.bincount, strata, minlength=n_strata))
    )
    firsts = (sizes.T.cumsum().reshape(sizes.T.shape) - sizes.T).T
    return corpus.run.persist(
        [
            corpus.run.task("split", _deal, own, shard, firsts=first, folds=folds)
            for own, shard, first in zip(strata, corpus.shards, firsts, strict=True)
        ]
    )


def _strata(shard: Shard, counts: np.ndarray) -> np.ndarray:
    """Each group's class; of several, the rarest; and for none, a stratum after the last."""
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
    """As if it had been loaded with these weights."""
    if class_weight is None:
        return corpus
    by_class = class_weights(class_weight, corpus.labels, weightless_labels(class_weight))
    weighting = Weighting(corpus.labels, by_class, 1.0)
    weights = corpus.map("split", _weights, corpus.shards, weighting=weighting)
    total, n_rows = np.sum(corpus.run.compute(*corpus.map("split", _totals, weights)), axis=0)
    if not n_rows:
        raise DCQError("the weights of all labelled rows are zero, so there is nothing to train on")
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
    """A model, and the test shards' tags for each of its annotators."""
    train, settings = with_encoder(reweighted(train, settings.class_weight), settings)
    model = fit_model(train, settings).model
    if isinstance(settings.encoder, Encoder):
        model = _with_test_vectors(model, settings.encoder, test)
    annotators = settings.annotators(settings.clusters_for(train.n_rows))
    return model, [annotator and test.annotated(annotator)[1] for annotator in annotators]


def predictions(
    model: Model, shards: list[Shard], *tags: list[Tags] | None
) -> Iterator[tuple[Shard, np.ndarray, Prediction]]:
    """In batches: the rows, their clusters, and what the model says of them."""
    shard, joined = Shard.concatenate(shards), [each and Tags.concatenate(each) for each in tags]
    for start in range(0, shard.batch.n_rows or 1, model.max_batch_rows):
        rows = np.arange(start, min(start + model.max_batch_rows, shard.batch.n_rows))
        own, (routing, features) = shard.take(rows), (each and each.take(rows) for each in joined)
        yield own, *model.predict_tagged(own.batch, routing, features, compare=True)


def _with_test_vectors(model: Delayed, encoder: Encoder, test: Corpus) -> Delayed:
    """Other folds train on these texts, so the run's store encodes them, and not the model."""
    run, (model,) = test.run, test.run.persist([model])
    if not run.compute(run.task("evaluate", attrgetter("encodes"), model))[0]:
        return model
    texts, _ = zip(
        *test.first_rows(dict.fromkeys(range(len(test.shards)), test.n_rows)), strict=True
    )
    known = VectorStore.of(run, encoder).known(pa.concat_arrays(texts))
    return run.task("evaluate", _knowing, model, run.share(known))


def _knowing(model: Model, known: KnownVectors) -> Model:
    scorers = [
        replace(own, encoder=known) if isinstance(own, EncoderScorer) else own
        for own in model.stacked.scorers
    ]
    return replace(model, classifier=replace(model.stacked, scorers=scorers))
