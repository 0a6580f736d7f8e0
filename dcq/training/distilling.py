"""A model labels unlabelled texts, as the rows that a faster model learns from.

Each text comes several times, with labels drawn from the teacher's probabilities. Copies count by
their labels' shares, so the student learns those probabilities, and is calibrated as they are.
"""

import time
from copy import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcq.compiled.ragged import Ragged
from dcq.conquer.labels import Labels, Targets
from dcq.conquer.prediction import Prediction
from dcq.conquer.shares import probability_sums
from dcq.corpus.chunks import chunked
from dcq.corpus.pairing import paired_chunks
from dcq.corpus.shards import COUNTED_SHARDS, Corpus
from dcq.model.model import Model
from dcq.running.run import Run
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError
from dcq.text.inputs import in_chunks, text_table
from dcq.text.tokens import utf8_rows

N_DRAWS = 8
_MAX_LABELLED_ROWS = 20_000
_UNSEEN_ONE_IN, _MAX_UNSEEN_ROWS = 20, 2_000
_MIN_TEXTS = 20
_CLEAR_SHIFT = 2  # In half-widths of a share's 95% interval.
_KEY = "sample key"


class Lesson(NamedTuple):
    rows: pa.Table  # To train on, with labels.
    unseen: pa.Table  # Texts that are kept back,
    answers: Ragged  # and the teacher's classes for them.


def labelled_sample(corpus: Corpus) -> pa.Table:
    """Training rows for a student to see too."""
    shards = range(len(corpus.shards))[:COUNTED_SHARDS]
    size = (
        corpus.n_rows if corpus.n_rows <= _MAX_LABELLED_ROWS else _MAX_LABELLED_ROWS // len(shards)
    )
    texts, targets = zip(*corpus.first_rows(dict.fromkeys(shards, size)), strict=True)
    labels = corpus.labels.as_arrow(Targets.concatenate(list(targets)).classes)
    return pa.table({TEXT: pa.concat_arrays(texts), LABEL: labels})


def prepare_lesson(
    run: Run, teacher: Model, texts: Any, max_rows: int, max_seconds: float | None
) -> Lesson:
    deadline, labels = time.monotonic() + (max_seconds or np.inf), teacher.labels
    pairs = paired_chunks(run, chunked(texts, teacher.columns))
    parts = [
        run.task("sample", _keyed, pair, columns=teacher.columns, size=max_rows) for pair in pairs
    ]
    (sample,) = run.compute(run.reduce("sample", partial(_first_distinct, size=max_rows), parts))
    if len(sample) < _MIN_TEXTS:
        raise DCQError(f"distilling needs at least {_MIN_TEXTS} distinct texts, not {len(sample)}")
    sample, shared, predictions = sample.drop_columns(_KEY), run.share(teacher), list[Prediction]()
    chunks = in_chunks(sample, max_rows=min(teacher.max_chunk_rows, teacher.max_batch_rows))
    for first in range(0, len(chunks), step := 2 * run.n_threads if max_seconds else len(chunks)):
        task = partial(run.task, "teach", Model.predict_unrouted, shared)
        predictions += run.compute(
            *(task(run.share(own), rows=len(own)) for own in chunks[first : first + step])
        )
        if time.monotonic() > deadline:
            break
    candidates, stated, predicted = (
        np.concatenate([own[n] for own in predictions]) for n in range(3)
    )
    said = Prediction(candidates, stated, predicted, None)
    n_unseen = min(_MAX_UNSEEN_ROWS, -(-len(said.predicted) // _UNSEEN_ONE_IN))
    drawn = _draw(said.candidates[n_unseen:], _for_these_texts(said, teacher)[n_unseen:], labels)
    rows = sample.take(n_unseen + np.arange(drawn.n_rows) // N_DRAWS).append_column(
        LABEL, labels.as_arrow(drawn)
    )
    return Lesson(rows, sample[:n_unseen], said.classes().slice(0, n_unseen))


def _keyed(pair: Any, columns: list[str], size: int) -> pa.Table:
    (texts,) = pair
    table = text_table(texts, columns)
    keys = utf8_rows(table[TEXT].combine_chunks()).hashes()
    return _first_distinct([table.append_column(_KEY, pa.array(keys))], size)


def _first_distinct(tables: list[pa.Table], size: int) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(np.unique(table[_KEY].to_numpy(), return_index=True)[1][:size])


def _for_these_texts(said: Prediction, teacher: Model) -> np.ndarray:
    """The probabilities, moved by Bayes' rule if these texts' shares of classes clearly differ."""
    correction = teacher.stacked.share_correction
    labels = teacher.labels
    stated = said.probabilities
    if correction is None:
        return stated
    n_rows = np.array([len(stated)])
    means = probability_sums(said, np.zeros(len(stated), int), 1, len(labels.classes)) / n_rows
    shares, low, high = correction.estimate(means, n_rows, not labels.multilabel)[:, 0]
    priors = correction.priors
    moved = abs(shares - priors) > _CLEAR_SHIFT * np.maximum(high - shares, shares - low)
    if not moved.any():
        return stated
    shares = np.where(moved, shares.clip(priors / 50, 0.99), priors)
    weighted = stated * (shares / priors)[said.candidates]
    if labels.multilabel:
        return weighted / (weighted + (1 - stated) * ((1 - shares) / (1 - priors))[said.candidates])
    return weighted / weighted.sum(axis=1, keepdims=True)


def _draw(candidates: np.ndarray, probabilities: np.ndarray, labels: Labels) -> Ragged:
    """`N_DRAWS` rows for each text, at evenly spaced levels, so that the shares come out close."""
    random, draws = np.random.default_rng(0), []
    start = random.random(probabilities.shape if labels.multilabel else (len(probabilities), 1))
    totals = probabilities.cumsum(axis=1)
    for turn in range(N_DRAWS):
        levels = (start + turn / N_DRAWS) % 1
        predicted = (
            probabilities > levels
            if labels.multilabel
            else (totals >= levels * totals[:, -1:]).argmax(axis=1)
        )
        draws.append(Prediction(candidates, probabilities, predicted, None).classes())
    return Ragged.concatenate(draws).take(
        np.arange(N_DRAWS * len(start)).reshape(N_DRAWS, -1).T.ravel()
    )


def with_true_rows(rows: pa.Table, labelled: pa.Table | None) -> pa.Table:
    if labelled is None or labelled.column_names != rows.column_names:
        return rows
    return pa.concat_tables([rows, *[labelled] * N_DRAWS])


def graduated(student: Model, teacher: Model, lesson: Lesson) -> tuple[Model, float]:
    """The student with its counts in texts, not draws; and how often it agrees with the teacher."""
    batches = (student.predict_unrouted(own).classes() for own in student.batches(lesson.unseen))
    agreement = float(np.mean(Ragged.concatenate(batches).hashes() == lesson.answers.hashes()))
    why = f"it gave its teacher's answer for this share of {len(lesson.unseen):,} unseen texts"
    choices = {name: own for name, own in student.choices.items() if name != "copies"} | {
        "agreement": (round(agreement, 4), why)
    }
    correction, known = student.share_correction, teacher.stacked.share_correction
    # It knows no more of the true classes than its teacher's held-out rows showed.
    bounded = known and correction._replace(sizes=np.minimum(correction.sizes, known.sizes))
    return replace(
        student,
        labels=replace(student.labels, counts=student.labels.counts // N_DRAWS),
        classifier=replace(student.stacked, choices=choices, share_correction=bounded),
        cluster_sizes=student.cluster_sizes // N_DRAWS,
    ), agreement
