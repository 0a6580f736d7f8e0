"""The runs that give a classifier its fitted state: a fit, an update, and distilling."""

import uuid
from collections.abc import Mapping
from copy import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dcq.analyses.distilling import finished_student, initial_student, label_transfer_set
from dcq.conquer.stacking.validation import Validation
from dcq.conquer.update import Source
from dcq.corpus.chunks import LabelledRows
from dcq.corpus.loading import load_corpus
from dcq.corpus.shards import Corpus
from dcq.estimators.state import FittedState, described
from dcq.evaluation.tally import PlainTally, Scored, tally
from dcq.pipeline.model import Model
from dcq.pipeline.schema import PARTS
from dcq.pipeline.settings import Settings
from dcq.pipeline.train import Fit, fit_model, sample_seen, with_encoder
from dcq.pipeline.types import ClassNames, Texts
from dcq.pipeline.update import UpdateOptions, update_model
from dcq.running.run import Run
from dcq.running.work_dir import WorkDir
from dcq.support.columns import LABEL
from dcq.support.errors import check_fraction
from dcq.text.inputs import text_columns_of

# Each update keeps a sample of its texts' hashes, so this bounds how the model's file grows.
_REMEMBERED_UPDATES = 7
_UPDATED = ", and the rows of later updates"

type Parameters = Mapping[str, Any]


def fit(
    parameters: Parameters, rows: LabelledRows, classes: ClassNames | None = None
) -> FittedState:
    """Train a new model. `classes` may name classes that the rows lack."""
    given, work_dir = Settings.of(parameters), parameters["work_dir"]
    options = given.load_options._replace(classes=classes, digest=work_dir is not None)
    with Run("fit", uuid.uuid4().hex, trains="new") as run:
        loaded = load_corpus(run, rows, options)
        corpus, settings = with_encoder(loaded, given)
        if work_dir is not None:
            identity = (settings, corpus.labels, corpus.digest)
            run.work_dir = WorkDir(work_dir, identity, PARTS, settings.estimator_types())
        state = _computed(loaded, fit_model(corpus, settings))
    model = replace(state.model, text_columns=text_columns_of(rows.texts))
    return replace(state, model=model, settings=_as_used(parameters, given, model))


def update(
    old: FittedState, parameters: Parameters, rows: LabelledRows, fade: float, source: Source
) -> FittedState:
    """Train an existing model on more rows. `source` says who labelled them."""
    check_fraction("fade", fade)
    model, settings = old.model, Settings.of(parameters)
    options = settings.load_options._replace(
        columns=model.columns, classes=model.labels, fold_width=model.folds_width
    )
    if source == "teacher":  # Its probabilities reflect the weights of the classes already.
        options = options._replace(class_weight=None)
    with Run("update", uuid.uuid4().hex, trains="update") as run:
        corpus = load_corpus(run, rows, options)
        update_options = UpdateOptions(settings, fade, source)
        state = _computed(corpus, update_model(model, old.training_summary, corpus, update_options))
    seen = *model.seen[:1], *model.seen[1:][1 - _REMEMBERED_UPDATES :], *state.model.seen
    updated = replace(state.model, text_columns=model.text_columns, seen=seen)
    data = old.training_data and old.training_data.removesuffix(_UPDATED) + _UPDATED
    return replace(state, model=updated, settings=old.settings, training_data=data)


def distill(
    teacher: FittedState,
    parameters: Parameters,
    texts: Texts,
    max_rows: int,
    max_seconds: float | None,
) -> FittedState:
    """Train a student with these parameters on the teacher's answers for a sample of the texts."""
    with teacher.new_run("distill") as run:
        transfer = label_transfer_set(run, teacher.model, texts, max_rows, max_seconds)
    initial = initial_student(teacher.model, keeps_clusters=parameters["n_clusters"] is not None)
    start = FittedState(initial, training_summary=teacher.training_summary)
    state = update(
        start, parameters, LabelledRows(transfer.rows, transfer.rows[LABEL]), 0.0, "teacher"
    )
    model, agreement = finished_student(state.model, teacher.model, transfer)
    student = replace(
        state,
        model=model,
        settings=_as_used(parameters, Settings.of(parameters), model),
        seconds=run.seconds | state.seconds,
        n_copies=0,
        agreement=agreement,
        training_data=teacher.training_data
        and f"texts labelled by a teacher model that was trained on {teacher.training_data}",
        events=[*run.events, *state.events],
    )
    with student.new_run("distill"):  # The dashboard must hear of its final counts and choices.
        return student


def fit_alike(model: Model, parameters: Parameters, rows: pa.Table) -> Model:
    """Fit a model with the same settings on these rows alone, which may lack some classes."""
    labels, is_default = rows[LABEL].combine_chunks(), parameters["estimator"] is None
    classes = model.labels.classes.tolist() + model.labels.encode(labels)[1]
    changes: dict[str, object] = {"work_dir": None, "min_precision": None, "label_separator": ""}
    changes |= {"n_clusters": 1} if is_default else {}
    other = fit({**parameters, **changes}, LabelledRows(rows, labels), classes).model
    if is_default and np.array_equal(other.labels.classes, model.labels.classes):
        # What is known of a much-repeated text owes little to any one of its rows.
        return replace(other, classifier=replace(other.stacked, repeated=model.stacked.repeated))
    return other


def _computed(corpus: Corpus, tasks: Fit) -> FittedState:
    """Compute a run's last tasks. The state's `seconds` and `events` fill up until the run ends."""
    run = corpus.run
    counts = run.task("calibrate", _validation_counts, tasks.model, tasks.validation)
    last = tasks.model, sample_seen(corpus), counts, run.task("shared", list, [tasks.summary])
    model, seen, validation_counts, (summary,) = run.compute(*last, last=True)
    state = FittedState(
        replace(model, seen=(seen,)),
        seconds=run.seconds,
        training_summary=summary,
        validation_counts=validation_counts,
        n_copies=corpus.n_copies,
        n_unlabelled=corpus.n_unlabelled,
        n_textless=corpus.n_textless,
        events=run.events,
        identity=run.model or run.id,
    )
    run.announce("figures", model=state.figures)
    return state


def _as_used(parameters: Parameters, settings: Settings, model: Model) -> dict[str, str]:
    """Describe the parameters with their defaults filled in, for `settings_`."""
    return described({**parameters, **settings.filled_in(len(model.cluster_sizes))}, model)


def _validation_counts(model: Model, validation: Validation | None) -> PlainTally | None:
    """Tally the held-out rows, leaving out any that the hyperparameter search scored."""
    if validation is None or validation.used_in_search.all():
        return None
    scored = Scored(*validation.take(np.flatnonzero(~validation.used_in_search))[:4])
    counted = tally(scored, model.labels, len(model.cluster_sizes), [])
    return counted._replace(with_repeats=validation.with_repeats).to_plain()
