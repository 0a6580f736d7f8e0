"""Estimating class prevalence in unlabelled texts, out of core."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.analyses import prediction_powered
from dcq.analyses.grouping import GroupSums, check_group_count, keys_of, matched, number_groups
from dcq.analyses.labelled_sample import LabelledSample, hashes_of
from dcq.analyses.restored_copies import with_copies_restored
from dcq.conquer.prediction import Prediction
from dcq.conquer.repeats.model import NOT_REPEATED
from dcq.conquer.stacking.prevalence import counted, probability_sums, within_bounds
from dcq.corpus.chunks import chunked
from dcq.corpus.labels import Labels, indicator
from dcq.corpus.pairing import paired_chunks
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts, RowGroups, Texts
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError
from dcq.text.batch import Batch
from dcq.text.inputs import in_chunks, is_blank, text_table

WITHOUT_LABELS = (
    "Without labels from these texts, the intervals must allow for each class being worded "
    "differently than in the training data. A labelled random sample of them would narrow the "
    "intervals."
)
_COLUMNS = ["label", "share", "low", "high"]
_BLANK = "blank"
_N_BUCKETS = 32
_N_COUNTS = 4 + _N_BUCKETS


class Query(NamedTuple):
    labels: Labels
    models: list[Model]  # Just one, or those of `models_by_fold`.
    every: str | None
    sample: LabelledSample | None


class _Totals(NamedTuple):
    """Sums with a row for each group. Those of probabilities have a column for each class."""

    n_blank: np.ndarray
    n_new: np.ndarray
    n_repeats: np.ndarray  # Texts that training met many times. All others are new.
    n_known: np.ndarray  # Texts that are in the labelled sample.
    buckets: np.ndarray  # The new texts by their hash, which shows how many are equal.
    of_new: np.ndarray  # The sum of the new texts' probabilities.
    of_repeats: np.ndarray  # The same for the repeats.
    doubts: np.ndarray  # The repeats' probabilities, each times its complement.

    @classmethod
    def of(cls, sums: np.ndarray) -> _Totals:
        """Split one array into the fields, which are views of its columns."""
        return cls._make([*sums[:, :4].T, sums[:, 4:_N_COUNTS], *np.hsplit(sums[:, _N_COUNTS:], 3)])

    @property
    def n_texts(self) -> np.ndarray:
        return self.n_new + self.n_repeats

    @property
    def n_independent(self) -> np.ndarray:
        """Kish's effective sample size, as equal texts have equal errors and so count as fewer.

        The buckets' spread estimates the sum of the squared numbers of equal texts (Alon, Matias
        and Szegedy, 1996). Its noise is within a half, so only more than that is believed.
        """
        squares = self.buckets.var(axis=1, ddof=1) * _N_BUCKETS
        return self.n_new.clip(1) ** 2 / np.maximum(self.n_new.clip(1), squares - self.n_new / 2)


def estimate_shares(
    run: Run, query: Query, texts: Texts, by: Mapping[Hashable, RowGroups]
) -> pd.DataFrame:
    """Build the table that `DCQClassifier.estimate_shares` returns."""
    model, classes = query.models[0], query.labels.classes
    known = np.empty(0, np.uint64) if query.sample is None else hashes_of(query.sample.rows)
    inputs = run.broadcast(query._replace(sample=None)), run.broadcast(known)
    paired = paired_chunks(run, chunked(texts, model.columns, model.max_chunk_rows), *by.values())
    parts = [run.task("predict", _sums, *inputs, chunk) for chunk in paired]
    (found,) = run.compute(run.reduce("predict", _added, parts))
    totals = _Totals.of(found.sums)
    if not totals.n_texts.any():
        raise DCQError(
            "there are no texts to estimate shares from"
            + ", as all are blank" * bool(len(found.keys))
        )
    if query.sample is None:
        figures = _without_labels(model, totals)
    else:
        sample = query.sample
        if sample.chosen is not None:
            sample = with_copies_restored(run, sample, texts, by, query.every)
        chunks = _chunks_of(sample, model.max_chunk_rows)
        parts = [
            run.task("predict", _labelled_sums, inputs[0], run.broadcast(chunk)) for chunk in chunks
        ]
        (labelled,) = run.compute(run.reduce("predict", GroupSums.added, parts))
        figures = _with_labels(found, labelled, query.labels)
    figures[:, totals.n_texts == 0] = np.nan

    columns = [np.tile(classes, len(found.keys)), *figures.reshape(3, -1)]
    table = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
    for place, name in enumerate(by):
        name = name if name not in (*_COLUMNS, _BLANK) else "by" if len(by) == 1 else f"by {name}"
        table.insert(place, name, found.keys[place].repeat(len(classes)).array)
    if totals.n_blank.any():
        table[_BLANK] = totals.n_blank.astype(int).repeat(len(classes))
    if query.sample is None:
        table.attrs["note"] = WITHOUT_LABELS
    return table


def _without_labels(model: Model, totals: _Totals) -> np.ndarray:
    """Estimate prevalence and its bounds from the model's errors on held-out training rows.

    Repeats of training texts are counted as they are, since the model seldom mistakes them.
    """
    n_new, n_texts = totals.n_new.clip(1), totals.n_texts.clip(1)[:, None]
    of_new = model.prevalence_correction.estimate(
        totals.of_new / n_new[:, None], totals.n_independent.clip(1), not model.labels.multilabel
    )
    n_repeats = totals.n_repeats.clip(1)[:, None]
    repeats = counted(totals.of_repeats / n_repeats, totals.n_repeats)
    # The model's doubt about a text applies to all its duplicates, so it does not average out.
    repeats += np.multiply.outer([0, -1, 1], totals.doubts / n_repeats)
    both = of_new * totals.n_new[:, None] + repeats * totals.n_repeats[:, None]
    return (both / n_texts).clip(0, 1)


def _with_labels(found: GroupSums, labelled: GroupSums, labels: Labels) -> np.ndarray:
    """Estimate prevalence and its bounds from the model's errors on a labelled sample."""
    # The sample may have groups that the texts lack, which still show the model's errors.
    n_found, places = len(found.keys), matched(found.keys, labelled.keys)
    if (places >= n_found).all():
        raise DCQError(
            "no labelled row is in any group of the texts: a labelled row has "
            f"{labelled.keys.iloc[0].tolist()}, and a text has {found.keys.iloc[0].tolist()}; "
            "write the values to group by in the same way in both"
        )
    sums = np.zeros((max(n_found, places.max() + 1), labelled.sums.shape[1]))
    np.add.at(sums, places, labelled.sums)
    sample = prediction_powered.LabelledSums(sums[:, 0], *np.hsplit(sums[:, 1:], 4))
    totals = _Totals.of(np.pad(found.sums, [(0, len(sums) - n_found), (0, 0)]))
    means = np.where(
        totals.n_texts[:, None] > 0,
        (totals.of_new + totals.of_repeats) / totals.n_texts.clip(1)[:, None],
        sample.probabilities / sample.n_rows.clip(1)[:, None],
    )
    n_known = np.minimum(totals.n_known, sample.n_rows)
    raw, margins = prediction_powered.estimate(means, totals.n_texts, n_known, sample)
    is_whole = not labels.multilabel and sample.truths.sum() == sample.n_rows.sum()
    return within_bounds(raw, margins, is_whole)[:, :n_found]


def _predicted(query: Query, table: pa.Table) -> Iterator[tuple[np.ndarray, Batch, Prediction]]:
    """Yield the rows' places, their tokens and their predictions, batch by batch."""
    folds = hashes_of(table) % len(query.models) if len(query.models) > 1 else None
    for fold, model in enumerate(query.models):
        rows = np.arange(len(table)) if folds is None else np.flatnonzero(folds == fold)
        first = 0
        for part in model.batches(table if folds is None else table.take(rows)):
            batch = Batch.from_table(part, model.columns, model.folds_width)
            prediction = model.predict_tokenised(batch, compare=False)[1]
            if folds is not None:  # A fold's model may have more classes, or another order of them.
                numbers = query.labels.find(model.labels.classes.tolist())
                places = np.array([-1 if number is None else number for number in numbers])
                candidates = places[prediction.candidates]
                prediction = prediction._replace(
                    candidates=candidates.clip(0),
                    probabilities=prediction.probabilities * (candidates >= 0),
                )
            yield rows[first : (first := first + len(part))], batch, prediction


def _sums(query: Query, known: np.ndarray, inputs: Iterable[InMemoryTexts]) -> GroupSums:
    """Add up the `_Totals` of one chunk. `known` has the hashes of the labelled sample."""
    (texts, *by), model, n_classes = inputs, query.models[0], len(query.labels.classes)
    table = text_table(texts, model.columns)
    keys, groups = number_groups(keys_of(by, len(table), query.every))
    check_group_count(len(keys), n_classes)
    totals = _Totals.of(sums := np.zeros((len(keys), _N_COUNTS + 3 * n_classes)))

    def count(flags: np.ndarray) -> np.ndarray:
        return np.bincount(groups, flags, len(keys))

    log_metrics(rows=len(table))
    totals.n_blank[:] = count(blank := is_blank(table))
    table, groups = (table.filter(~blank), groups[~blank]) if blank.any() else (table, groups)
    classifier, is_repeat = model.classifier, np.zeros(len(table), bool)
    repeated = classifier.repeated
    for rows, batch, prediction in _predicted(query, table):
        if repeated is not None:
            is_repeat[rows] = repeated.find(batch.tokens) != NOT_REPEATED
        present, places = np.unique(groups[rows], return_inverse=True)
        both = probability_sums(
            prediction, 2 * places + is_repeat[rows], 2 * len(present), n_classes
        )
        totals.of_new[present] += both[::2]
        totals.of_repeats[present] += both[1::2]
        repeats = prediction.take(is_repeat[rows])
        doubts = repeats._replace(probabilities=repeats.probabilities * (1 - repeats.probabilities))
        totals.doubts[present] += probability_sums(
            doubts, places[is_repeat[rows]], len(present), n_classes
        )
    hashes = pd.Series(hashes_of(table))
    totals.n_new[:], totals.n_repeats[:] = count(~is_repeat), count(is_repeat)
    totals.n_known[:] = count(hashes.isin(known).to_numpy())
    np.add.at(totals.buckets, (groups, hashes.to_numpy() % _N_BUCKETS), ~is_repeat)
    return GroupSums(keys, sums)


def _chunks_of(sample: LabelledSample, max_rows: int) -> Iterator[LabelledSample]:
    first = 0
    for rows in in_chunks(sample.rows, max_rows=max_rows):
        yield LabelledSample(rows, sample.keys[first : (first := first + len(rows))])


def _labelled_sums(query: Query, sample: LabelledSample) -> GroupSums:
    """Add up the fields of `LabelledSums` for one chunk of the labelled sample."""
    n_classes, parts = len(query.labels.classes), list[GroupSums]()
    classes, unknown = query.labels.encode(sample.rows[LABEL].combine_chunks())
    for rows, _, prediction in _predicted(query, sample.rows):
        truths = indicator(classes.take(rows), n_classes + len(unknown))[:, :n_classes]
        stated = probability_sums(prediction, np.arange(len(rows)), len(rows), n_classes)
        values = np.column_stack([np.ones(len(rows)), truths, stated, stated**2, stated * truths])
        parts = [GroupSums.added([*parts, GroupSums.of(sample.keys.take(rows), values)])]
    return parts[0]


def _added(parts: list[GroupSums]) -> GroupSums:
    total = GroupSums.added(parts)
    check_group_count(len(total.keys), _Totals.of(total.sums).of_new.shape[1])
    return total
