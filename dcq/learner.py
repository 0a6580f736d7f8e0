"""All that `DCQClassifier` does. The commands use it as it is, and so need no scikit-learn."""

import copy
import uuid
from collections.abc import Callable, Iterable
from copy import replace
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dcq.corpus.chunks import LabelledRows
from dcq.corpus.loading import LoadOptions, load_corpus
from dcq.corpus.predictions import apply_model
from dcq.corpus.shards import Corpus
from dcq.evaluation.tally import Scored, tally
from dcq.fitted import FittedMethods
from dcq.model.compression import compress_model
from dcq.model.file import read_sections, size_of_sections, write_sections
from dcq.model.model import Model
from dcq.model.outputs import Output
from dcq.running.run import Run
from dcq.running.sizes import bytes_in
from dcq.running.work_dir import WorkDir
from dcq.support.checks import check_count, check_share
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError
from dcq.support.parameters import Parameters
from dcq.text.inputs import text_columns_of
from dcq.training.distilling import first_student, graduated, prepare_lesson
from dcq.training.incremental.evidence import Source
from dcq.training.incremental.update import UpdateOptions, update_model
from dcq.training.linear.options import Linear
from dcq.training.pipeline import Fit, fit_model, sample_seen, with_encoder
from dcq.training.protocols import Partitioner, ScorerTrainer
from dcq.training.schema import ALL_PARTS
from dcq.training.self_training import confident_rows
from dcq.training.settings import Settings
from dcq.training.summary import TrainingSummary
from dcq.training.terms import Terms
from dcq.training.validation import Validation

_BYTES_OF_A_COST = 200
_REMEMBERED_UPDATES = 7


class Learner(FittedMethods, Parameters):
    """The parameters and attributes are those of `DCQClassifier`."""

    agreement_: float
    compression_cost_: dict[str, tuple]
    training_summary_: TrainingSummary | None

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        language: str | None = None,
        random_state: int | None = 0,
        preset: str = "default",
        linear: Linear | None = None,
        encoder: bool | str | PathLike = False,
        scorers: list[ScorerTrainer] | None = None,
        estimator: Any = None,
        features: Terms | None = None,
        partitioner: Partitioner | None = None,
        class_weight: str | dict | None = None,
        label_separator: str | None = None,
        metric: str = "f1",
        min_precision: float | None = None,
        work_dir: str | PathLike | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.language = language
        self.random_state = random_state
        self.preset = preset
        self.linear = linear
        self.encoder = encoder
        self.scorers = scorers
        self.estimator = estimator
        self.features = features
        self.partitioner = partitioner
        self.class_weight = class_weight
        self.label_separator = label_separator
        self.metric = metric
        self.min_precision = min_precision
        self.work_dir = work_dir

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        representative: Any = None,
    ) -> Self:
        """Train on texts `X` and labels `y`, which pair up by position.

        Parameters
        ----------
        groups : a value for each row, optional
            Rows with the same value, such as an author's, stay on one side of any held-out split.
        representative : a flag for each row, optional
            The rows that are a random sample of the corpus. All rows train, but only these set the
            calibration, the thresholds, the correction of shares and the validation.
        """
        return self._fit(LabelledRows(X, y, sample_weight, groups, representative))

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        fade: float = 0.0,
        groups: Any = None,
        representative: Any = None,
    ) -> Self:
        """Learn from more labelled rows, new words included, without the earlier ones.

        On an unfitted model this is `fit`, and `classes` names any that these rows lack. Later
        rows may bring new classes. `fade` is the share of the old evidence to forget, from 0 to 1.
        """
        if self.estimator is not None:
            raise DCQError("partial_fit needs the default classifier, not one with an estimator")
        rows = LabelledRows(X, y, sample_weight, groups, representative)
        if not self.__sklearn_is_fitted__():
            return self._fit(rows, classes)
        return self._update(rows, fade, "user")

    def self_train(
        self, X: Any, *, min_probability: float = 0.9, max_rows: int = 100_000, fade: float = 0.0
    ) -> Self:
        """Learn from unlabelled texts, taking the model's confident predictions as their labels.

        At most `max_rows` of them are used, and `n_self_taught_` says how many. The model's
        mistakes are learnt too, so check the result on labelled rows.
        """
        check_share("min_probability", min_probability)
        check_count("max_rows", max_rows)
        _ = self._model.stacked  # Refuse a model with an estimator before the work.
        with self._new_run("label") as run:
            rows = confident_rows(run, self._model, X, min_probability, max_rows)
        if len(rows):
            self._update(LabelledRows(rows, rows[LABEL]), fade, "model")
        self.n_self_taught_ = len(rows)
        return self

    def distill(self, X: Any, *, max_rows: int = 100_000, max_seconds: float | None = None) -> Self:
        """A new model with no encoder, which learns from this one's answers for unlabelled texts.

        This one labels a sample of at most `max_rows` of them, for about `max_seconds` at most. The
        new model's `agreement_` is how often the two agree on texts that it did not see.
        """
        check_count("max_rows", max_rows)
        if max_seconds is not None and not (isinstance(max_seconds, Real) and max_seconds > 0):
            raise DCQError(f"max_seconds must be a number above 0, not {max_seconds!r}")
        _ = self._model.stacked  # Refuse a model with an estimator before the work.
        with self._new_run("distill") as run:
            lesson = prepare_lesson(run, self._model, X, max_rows, max_seconds)
        student = type(self)(**copy.deepcopy(self.get_params(deep=False) | {"encoder": False}))
        student.model_ = first_student(self._model, keeps_clusters=self.n_clusters is not None)
        student.training_summary_ = vars(self).get("training_summary_")
        student._update(LabelledRows(lesson.rows, lesson.rows[LABEL]), 0.0, "teacher")
        student.model_, student.agreement_ = graduated(student.model_, self._model, lesson)
        student.set_params(n_clusters=len(student.cluster_sizes_))._record_settings()
        student.n_copies_, student.seconds_ = 0, run.seconds | student.seconds_
        student._events = [*run.events, *student._events]
        with student._new_run("distill"):  # Its counts and choices have changed since its fit.
            return student

    def _fit(self, rows: LabelledRows, classes: Any = None) -> Self:
        given = Settings.of(self.get_params(deep=False))

        def tasks(corpus: Corpus) -> Fit:
            corpus, settings = with_encoder(corpus, given)
            if self.work_dir is not None:
                identity = (settings, corpus.labels, corpus.digest)
                trusted = settings.estimator_types()
                corpus.run.work_dir = WorkDir(self.work_dir, identity, ALL_PARTS, trusted)
            return fit_model(corpus, settings)

        options = given.load_options._replace(classes=classes, digest=self.work_dir is not None)
        return self._run("fit", tasks, rows, options)._record_settings(given)

    def _fit_another(self, rows: pa.Table) -> Model:
        """A model with these settings, fitted on these rows alone, which may lack some classes."""
        labels = rows[LABEL].combine_chunks()
        classes = self.classes_.tolist() + self._model.labels.encode(labels)[1]
        changes: dict[str, Any] = {"work_dir": None, "min_precision": None, "label_separator": ""}
        changes |= {} if self.estimator is not None else {"n_clusters": 1}
        other = type(self)(**self.get_params(deep=False) | changes)
        model, old = other._fit(LabelledRows(rows, labels), classes).model_, self._model
        if self.estimator is None and np.array_equal(model.labels.classes, old.labels.classes):
            # What is known of a much-repeated text owes little to any one of its rows.
            model = replace(model, classifier=replace(model.stacked, repeated=old.stacked.repeated))
        return model

    def _record_settings(self, settings: Settings | None = None) -> Self:
        parameters = self.get_params(deep=False)
        used = (settings or Settings.of(parameters)).filled_in(len(self.cluster_sizes_))
        self.settings_ = self._described(parameters | used)
        return self

    def _update(self, rows: LabelledRows, fade: float, source: Source) -> Self:
        check_share("fade", fade)
        model, settings = self._model, Settings.of(self.get_params(deep=False))
        summary, options = vars(self).get("training_summary_"), settings.load_options
        if source == "teacher":  # Its probabilities reflect the weights of the classes already.
            options = options._replace(class_weight=None)

        def tasks(corpus: Corpus) -> Fit:
            return update_model(model, summary, corpus, UpdateOptions(settings, fade, source))

        return self._run(
            "update",
            tasks,
            rows,
            options._replace(
                columns=model.columns, classes=model.labels, fold_width=model.folds_width
            ),
        )

    def _run(
        self,
        title: str,
        tasks: Callable[[Corpus], Fit],
        rows: LabelledRows,
        options: LoadOptions,
    ) -> Self:
        with Run(title, uuid.uuid4().hex) as run:
            corpus = load_corpus(run, rows, options)
            fit = tasks(corpus)
            counts = run.task("calibrate", _validation_counts, fit.model, fit.validation)
            last = fit.model, sample_seen(corpus), counts, run.task("shared", list, [fit.summary])
            model, seen, validation_counts, (summary,) = run.compute(*last, last=True)
            model = replace(model, text_columns=text_columns_of(rows.texts), seen=(seen,))
            if title == "update":
                old = self.model_
                samples = *old.seen[:1], *old.seen[1:][1 - _REMEMBERED_UPDATES :], seen
                model = replace(model, text_columns=old.text_columns, seen=samples)
            self._forget_figures()
            self.model_, self.validation_counts_ = model, validation_counts
            self.training_summary_ = summary
            self._known_as = run.model
            run.announce("figures", model=self._figures)
        self.seconds_ = run.seconds
        self.n_unlabelled_, self.n_copies_ = corpus.n_unlabelled, corpus.n_copies
        self.n_textless_ = corpus.n_textless
        self._events = run.events
        return self

    def _forget_figures(self) -> None:
        """Those that were measured on the model as it was."""
        self.validation_counts_ = None
        for name in ("agreement_", "compression_cost_", "n_self_taught_"):
            vars(self).pop(name, None)

    def _apply(self, texts: Any, output: Output, name: str) -> Any:
        return apply_model(self._model, texts, output, name, self._identity)

    def save(self, path: str | PathLike) -> None:
        """Write one file, which appears whole or not at all. `dcq.load` reads it."""
        write_sections(path, self._sections(self._model), ALL_PARTS)

    def compress(self, size: int | str, X: Any = None, y: Any = None) -> Self:
        """A new model whose file is no larger than `size`: bytes, or a string such as "1MB".

        Its `choices_["compression"]` says what it gave up. Given held-out rows, its
        `compression_cost_` has the accuracy and F1 on those, before and after.
        """
        n_bytes, small = bytes_in("size", size), copy.copy(self)
        small._forget_figures()
        small.training_summary_ = None
        room = n_bytes - _BYTES_OF_A_COST * (X is not None)
        small.model_ = compress_model(
            self._model, room, lambda model: size_of_sections(small._sections(model), ALL_PARTS)
        )
        if X is not None:
            reports = self.evaluate(X, y), small.evaluate(X, y)
            small.compression_cost_ = {
                name: tuple(round(getattr(own, name), 4) for own in reports)
                for name in ("accuracy", "f1")
            }
        return small

    def _sections(self, model: Model) -> dict[str, Any]:
        # scikit-learn's private state, such as requests for metadata, is no part of the model.
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        state |= {"work_dir": None, "encoder": self._encoder_name}  # No local path.
        del state["model_"]
        return {"model": model, "estimator": state}

    @property
    def _model(self) -> Model:
        return self.model_

    def __getstate__(self) -> dict[str, Any]:
        # The events quote training texts, which must not travel with the model.
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_events", "_known_as")
        }

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)


def _validation_counts(model: Model, validation: Validation | None) -> dict[str, Any] | None:
    if validation is None or validation.judged_trial.all():
        return None
    scored = Scored(*validation.take(np.flatnonzero(~validation.judged_trial))[:4])
    counted = tally(scored, model.labels, len(model.cluster_sizes), [])
    return counted._replace(with_repeats=validation.with_repeats).to_plain()


def load_as[Kind: Learner](
    kind: type[Kind], path: str | PathLike, trusted: Iterable[str | type]
) -> Kind:
    model, state = read_sections(path, ["model", "estimator"], ALL_PARTS, trusted)
    own = vars(loaded := kind())
    own |= {name: state[name] for name in state if name in own or name.endswith("_")}
    loaded.model_ = model
    return loaded
