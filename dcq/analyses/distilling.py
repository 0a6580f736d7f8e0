"""Distilling (Hinton et al., 2015): a model labels texts with its probabilities, for a faster one.

The student starts as the teacher's linear scorer and is updated with those soft labels. So it keeps
what the teacher learnt from true labels, even of classes that the texts lack.
"""

import time
from collections.abc import Iterable
from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import logit

from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.prediction import Prediction, picked
from dcq.conquer.stacking.prevalence import probability_sums
from dcq.conquer.stacking.prevalence_training import correction_for_student
from dcq.conquer.stacking.recalibration import with_calibrator
from dcq.corpus.chunks import chunked
from dcq.corpus.labels import Labels
from dcq.corpus.pairing import paired_chunks
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts, Texts
from dcq.running.run import Run
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError
from dcq.text.inputs import in_chunks, text_table
from dcq.text.tokens import utf8_rows

_UNSEEN_ONE_IN, _MAX_UNSEEN_ROWS = 20, 2_000
_MIN_TEXTS = 20
_NEGLIGIBLE = 1e-4  # A probability that is not worth its memory.
_KEY = "sample key"


class TransferSet(NamedTuple):
    """The texts that a teacher has labelled for its student."""

    rows: pa.Table  # The texts to train on, with the teacher's probabilities as soft labels.
    unseen: pa.Table  # The texts that are held out.
    answers: Prediction  # The teacher's prediction for the held-out texts.
    prevalence: np.ndarray  # Each class's mean probability in all the texts.


def label_transfer_set(
    run: Run, teacher: Model, texts: Texts, max_rows: int, max_seconds: float | None
) -> TransferSet:
    """Have the teacher label a sample of the distinct texts, until the time is up."""
    deadline = time.monotonic() + (max_seconds or np.inf)
    text_chunks = paired_chunks(run, chunked(texts, teacher.columns))
    parts = [
        run.task("sample", _keyed, inputs, columns=teacher.columns, size=max_rows)
        for inputs in text_chunks
    ]
    (sample,) = run.compute(run.reduce("sample", partial(_first_distinct, size=max_rows), parts))
    if len(sample) < _MIN_TEXTS:
        raise DCQError(f"distilling needs at least {_MIN_TEXTS} distinct texts, not {len(sample)}")
    sample, broadcast_teacher, predictions = (
        sample.drop_columns(_KEY),
        run.broadcast(teacher),
        list[Prediction](),
    )
    chunks = in_chunks(sample, max_rows=min(teacher.max_chunk_rows, teacher.max_batch_rows))
    for first in range(0, len(chunks), step := 2 * run.n_threads if max_seconds else len(chunks)):
        task = partial(run.task, "teach", Model.predict_unrouted, broadcast_teacher)
        predictions += run.compute(
            *(task(run.broadcast(chunk), rows=len(chunk)) for chunk in chunks[first : first + step])
        )
        if time.monotonic() > deadline:
            break
    prediction = Prediction.concatenate(predictions)
    n_rows = len(prediction.predicted)
    n_unseen = min(_MAX_UNSEEN_ROWS, -(-n_rows // _UNSEEN_ONE_IN))
    labels = _soft_labels(prediction.take(slice(n_unseen, None)), teacher.labels)
    rows = sample[n_unseen:n_rows].append_column(LABEL, labels)
    (totals,) = probability_sums(prediction, np.zeros(n_rows, int), 1, len(teacher.labels.classes))
    return TransferSet(rows, sample[:n_unseen], prediction.take(slice(n_unseen)), totals / n_rows)


def _keyed(inputs: Iterable[InMemoryTexts], columns: list[str], size: int) -> pa.Table:
    """Sample one chunk's texts, with their hashes as the key to sample by."""
    (texts,) = inputs
    table = text_table(texts, columns)
    keys = utf8_rows(table[TEXT].combine_chunks()).hashes()
    return _first_distinct([table.append_column(_KEY, pa.array(keys))], size)


def _first_distinct(tables: list[pa.Table], size: int) -> pa.Table:
    """Keep the `size` rows with the least distinct keys, which are a random sample."""
    table = pa.concat_tables(tables)
    return table.take(np.unique(table[_KEY].to_numpy(), return_index=True)[1][:size])


def _soft_labels(prediction: Prediction, labels: Labels) -> pa.MapArray:
    kept = prediction.probabilities > _NEGLIGIBLE
    classes = picked(kept, prediction.candidates)
    names = pa.array(labels.classes).take(classes.values)
    return pa.MapArray.from_arrays(
        classes.offsets.astype(np.int32), names, prediction.probabilities[kept]
    )


def initial_student(teacher: Model, keeps_clusters: bool) -> Model:
    """Give the model that the student starts from: the teacher without its encoder."""
    if teacher.encodes:
        return teacher.with_linear_alone()
    return teacher if keeps_clusters else teacher.undivided()


def _answers(model: Model, texts: pa.Table) -> Prediction:
    return Prediction.concatenate([model.predict_unrouted(batch) for batch in model.batches(texts)])


def _with_teachers_priors(student: Model, teacher: Model, transfer: TransferSet) -> Model:
    """Shift the student's class priors from those of the transfer set towards the teacher's.

    As far as a student cannot see what its teacher does, it falls back on the class prevalence of
    the transfer set. That would cost it the classes that the set lacks. So Bayes' rule moves it
    back to the teacher's priors, by the part of each class's variance that it leaves unexplained.
    """
    # A teacher with no encoder has no features that the student lacks. And label trees have no
    # intercept for each class to shift.
    if not teacher.encodes or not student.stacked.linear.scores_every_output:
        return student
    labels, wanted = teacher.labels, transfer.answers.probabilities
    errors = np.square(_answers(student, transfer.unseen).probabilities - wanted).mean(axis=0)
    unexplained = (errors / (wanted.var(axis=0) + _NEGLIGIBLE)).clip(0, 1)
    correction = teacher.stacked.prevalence_correction
    priors = correction.priors if correction else labels.counts / teacher.cluster_sizes.sum()
    to_log = logit if labels.multilabel else np.log
    bounds = _NEGLIGIBLE, 1 - _NEGLIGIBLE
    shifts = unexplained * (
        to_log(priors.clip(*bounds)) - to_log(transfer.prevalence.clip(*bounds))
    )
    slopes, intercepts = student.stacked.shared_calibrator
    moved = Calibrator(slopes, intercepts + (np.diff(shifts) if labels.n_outputs == 1 else shifts))
    return replace(student, classifier=with_calibrator(student.stacked, moved))


def finished_student(student: Model, teacher: Model, transfer: TransferSet) -> tuple[Model, float]:
    """Correct the student's priors and prevalence, and measure its agreement with the teacher."""
    student = _with_teachers_priors(student, teacher, transfer)
    prediction = _answers(student, transfer.unseen)
    agreement = float(np.mean(prediction.classes().hashes() == transfer.answers.classes().hashes()))
    why = f"This was measured on {len(transfer.unseen):,} texts that the student did not train on."
    choices = {name: choice for name, choice in student.choices.items() if name != "encoder"}
    correction = teacher.stacked.prevalence_correction
    classifier = replace(
        student.stacked,
        choices=choices | {"agreement": (round(agreement, 4), why)},
        prevalence_correction=correction
        and correction_for_student(correction, transfer.answers, prediction),
    )
    return replace(student, classifier=classifier, seen=teacher.seen), agreement
