"""What a fitted estimator can tell: its parts, explanations, scores and shares."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcq.conquer.estimators import PerClusterEstimators
from dcq.conquer.stacked import StackedClassifier
from dcq.evaluation import figures
from dcq.evaluation.grouping import group_columns
from dcq.evaluation.labelled_sample import LabelledSample, is_training_rows, models_by_fold
from dcq.evaluation.report import Context, Report
from dcq.evaluation.shares import Query, estimate_shares
from dcq.evaluation.tally import Tally, tally_all
from dcq.model import explanation
from dcq.predictor import Predictor
from dcq.running.run import Run
from dcq.support.checks import check_count
from dcq.text.inputs import collected

_FOLDERS = re.compile(r"""(?<=['"])(~?/|\w:\\)[^'"]*[/\\]""")


class FittedMethods(Predictor):
    """A base of `Learner`."""

    encoder: Any
    seconds_: dict[str, float]
    get_params: Any
    _fit_another: Any

    @property
    def validation_(self) -> Report | None:
        """Scores on rows that `fit` held out, or None if the model has changed since."""
        model, tally = self._model, self._validation_tally
        if tally is None:
            return None
        report = replace(Report.of(model, tally, None, self.seconds_), is_validation=True)
        return self._in_context(report, [])

    @property
    def cluster_sizes_(self) -> np.ndarray:
        return self._model.cluster_sizes

    @property
    def choices_(self) -> dict[str, tuple[Any, str]]:
        return self._model.choices

    @property
    def estimators_(self) -> list:
        """With `estimator`: each cluster's fitted copy, which knows classes by their number.

        It is None where a cluster held one class, and a list with one per label if multi-label.
        """
        fitted = [[each.estimator for each in own] for own in self._independent.estimators]
        return fitted if self._model.labels.multilabel else [only for (only,) in fitted]

    @property
    def terms_(self) -> list[str]:
        """With `estimator`: the names of its features."""
        return self._independent.vocabulary.names

    def top_terms(self, n: int = 10) -> pd.DataFrame:
        """Each class's `n` strongest words and phrases. The model keeps the names of 30."""
        check_count("n", n)
        return explanation.top_terms(self._model, n)

    def explain(self, text: Any, n: int = 10, label: Any = None) -> explanation.Explanation:
        """One text's cluster, and the `n` terms that count most for or against its label."""
        check_count("n", n)
        return explanation.explain(self._model, text, n, label)

    def evaluate(self, X: Any, y: Any, positive_label: Any = None) -> Report:
        """Score the model out of core. Of two classes, the positive is by default the greater."""
        run, tally = self._test(X, y)
        report = Report.of(self._model, tally, positive_label, self.seconds_ | run.seconds)
        return self._in_context(report, run.events)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy: the share of the rows, or of their weight, that the model gets right."""
        return self._test(X, y, sample_weight)[1].weighted_accuracy

    def estimate_shares(
        self, X: Any, by: Any = None, *, every: str | None = None, labelled: Any = None
    ) -> pd.DataFrame:
        """Each class's share of unlabelled texts, with a 95% interval: label, share, low, high.

        Unlike a count of predictions, it is right when the shares differ from those in training.
        Blank texts are left out, and are counted in a column `blank` if there are any.

        Parameters
        ----------
        by : a column name of a frame `X`, a list of those, or a value for each text, optional
            Estimate the shares within each group.
        every : "hour", "day", "week", "month", "quarter" or "year", optional
            Cut the dates in `by` into these periods.
        labelled : frame, optional
            A random sample of the same texts, with the columns `text`, `label` and those of `by`.
            It makes the intervals narrower, as they need no longer allow for a change in how the
            classes are written. It may be the training rows.
        """
        X, by, labelled = map(collected, (X, by, labelled))
        model, groups = self._model, group_columns(X, by, every)
        sample, models = None, [model]
        if labelled is None:
            _ = model.share_correction  # Refuse a model that has none before the work.
        else:
            sample = LabelledSample.of(labelled, model, list(groups), every)
            with self._new_run("shares") as run:
                needs_folds = is_training_rows(run, model, sample, X)
            models = models_by_fold(sample, self._fit_another) if needs_folds else models
        if isinstance(model.classifier, StackedClassifier):
            models = [each.undivided() for each in models]
        with self._new_run("shares") as run:
            return estimate_shares(run, Query(model.labels, models, every, sample), X, groups)

    def _test(self, texts: Any, labels: Any, weights: Any = None) -> tuple[Run, Tally]:
        with self._new_run("test") as run:
            tally = tally_all(run, self._model, texts, labels, weights)
            run.announce("figures", test=figures.of_test(tally))
        return run, tally

    @contextmanager
    def _new_run(self, title: str) -> Iterator[Run]:
        """The dashboard may never have seen this model's fit, so it is told of the model."""
        shown = self._figures
        with Run(title, self._identity) as run:
            run.announce("figures", model=shown)
            yield run

    @property
    def _identity(self) -> str:
        """Tells the dashboard which runs are of this model. Each fit or update makes a new one."""
        return vars(self).get("_known_as") or vars(self).setdefault("_known_as", uuid.uuid4().hex)

    @property
    def _figures(self) -> dict[str, Any]:
        return figures.of_model(self._model, self._validation_tally)

    @property
    def _validation_tally(self) -> Tally | None:
        counts = vars(self).get("validation_counts_")
        return None if counts is None else Tally.from_plain(counts)

    def _in_context(self, report: Report, events: list) -> Report:
        settings = vars(self).get("settings_") or self._described(self.get_params(deep=False))
        terms = self.top_terms(8) if report.has_shared_model else None
        events = [*vars(self).get("_events", []), *events]
        report.context = Context(events, settings, terms, self._figures)
        return report

    def _described(self, parameters: dict[str, Any]) -> dict[str, str]:
        """Those that were used. A page is passed on, so they name no local path."""
        used = parameters | {"work_dir": None, "encoder": self._encoder_name or None}
        used["n_clusters"] = len(self._model.cluster_sizes)
        return {
            name: own if isinstance(own, str) else _FOLDERS.sub("", " ".join(repr(own).split()))
            for name, own in used.items()
            if own is not None
        }

    @property
    def _encoder_name(self) -> Any:
        """A folder's without its path."""
        if not isinstance(self.encoder, str | PathLike):
            return self.encoder
        on_hub = f"{self.encoder} at " in str(self._model.choices.get("encoder"))
        return self.encoder if on_hub else Path(self.encoder).name

    @property
    def _independent(self) -> PerClusterEstimators:
        if not isinstance(self._model.classifier, PerClusterEstimators):
            raise AttributeError("only a model that was given an estimator has this")
        return self._model.classifier
