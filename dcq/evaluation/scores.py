"""The scores of a model on labelled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dcq.conquer.metrics import f1
from dcq.conquer.prediction import Choices
from dcq.corpus.labels import Labels
from dcq.evaluation.tally import N_BINS, Tally
from dcq.pipeline.model import Model
from dcq.pipeline.types import Label
from dcq.running.events import Event

_SCORES = ["precision", "recall", "f1"]
_CALIBRATION_BINS = 10
_Z, _RESAMPLES = 1.96, 60
_MAX_CLASSES_AS_A_MATRIX = 1_000

type _Outcomes = pd.DataFrame | Mapping[str, np.ndarray]  # The columns of `Tally.outcomes`.


class Context(NamedTuple):
    """What a saved report says of the model and its training, beside the scores."""

    events: Sequence[Event] = ()
    settings: Mapping[str, str] = {}
    top_terms: pd.DataFrame | None = None
    figures: Mapping[str, Any] = {}  # What `figures.of_model` gives.
    notes: Sequence[str] = ()  # What a reader should know of the data.


@dataclass(repr=False)
class Scores:
    """The figures of a `Report`, without the ways to show them."""

    tally: Tally
    classes: list  # The model's, then any other labels that were met.
    positive: int | None
    cluster_sizes: list[int]
    has_shared_model: bool
    seconds: dict[str, float]
    terms: dict[str, int]
    choices: Choices  # What was chosen in training, and why.
    seen_share: float = 0.0  # Roughly the fraction of the texts that were in training.
    is_validation: bool = False  # Whether the rows are those that training held out.
    context: Context = field(default_factory=Context)

    @classmethod
    def of(
        cls, model: Model, tally: Tally, positive_label: Label | None, seconds: dict[str, float]
    ) -> Self:
        labels, classifier = model.labels, model.classifier
        classes = labels.classes.tolist()
        vocabulary = getattr(classifier, "vocabulary", None)
        terms = (
            {}
            if vocabulary is None
            else {
                "n_terms_before_selection": vocabulary.n_candidates,
                "n_terms": len(vocabulary.names),
            }
        )
        sizes = model.cluster_sizes.tolist()
        return cls(
            tally,
            classes + tally.unknown,
            positive_class(labels, positive_label),
            sizes,
            vocabulary is None,
            seconds,
            terms,
            model.choices,
            min(
                1.0,
                sum(
                    sample.fraction_seen(*counts)
                    for sample, counts in zip(model.seen, tally.seen.tolist(), strict=False)
                ),
            ),
        )

    @property
    def multilabel(self) -> bool:
        return "label" in self.tally.outcomes

    @property
    def scope(self) -> str:
        """What `precision`, `recall` and `f1` describe, which is the positive class or "macro"."""
        return "macro" if self.positive is None else f"class {self.classes[self.positive]!r}"

    @property
    def n_rows(self) -> int:
        return int(self.tally.by_cluster[:, 0].sum())

    @property
    def accuracy(self) -> float:
        return float(self.tally.by_cluster[:, 1].sum() / self.n_rows)

    @property
    def precision(self) -> float:
        return self._headline(self.tally.outcomes)["precision"]

    @property
    def recall(self) -> float:
        return self._headline(self.tally.outcomes)["recall"]

    @property
    def f1(self) -> float:
        return self._headline(self.tally.outcomes)["f1"]

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% intervals of `accuracy` and `f1`."""
        n, accuracy, spread = self.n_rows, self.accuracy, _Z**2 / self.n_rows
        centre = (accuracy + spread / 2) / (1 + spread)  # This is Wilson's interval.
        half = _Z * (accuracy * (1 - accuracy) / n + spread / (4 * n)) ** 0.5 / (1 + spread)
        # The margin of F1 comes from a Poisson bootstrap of the counts.
        outcomes, random = self.tally.outcomes, np.random.default_rng(0)
        cells = {name: column.to_numpy() for name, column in outcomes.items()}
        resamples = (cells | {"rows": random.poisson(cells["rows"])} for _ in range(_RESAMPLES))
        f1_scores = [self._headline(resample)["f1"] for resample in resamples]
        f1_margin = max(_Z * float(np.std(f1_scores)), spread)
        bounds = {"accuracy": (centre, half), "f1": (self.f1, f1_margin)}
        return {
            name: (max(0.0, middle - margin), min(1.0, middle + margin))
            for name, (middle, margin) in bounds.items()
        }

    @property
    def abstaining(self) -> dict[str, float] | None:
        """With `min_precision`, the fraction of texts answered and of answers that are right.

        The other scores count the answers that were withheld, too.
        """
        if not len(self.tally.answers):
            return None
        answered, given, right = self.tally.answers.tolist()
        return {"coverage": answered / self.n_rows, "precision": right / max(1, given)}

    @property
    def macro(self) -> dict[str, float]:
        """Precision, recall and F1 averaged over the classes that were met or predicted."""
        return _macro(self._counts(self.tally.outcomes))

    @property
    def micro(self) -> dict[str, float]:
        """Precision, recall and F1 of the counts of all classes together."""
        return _macro(self._counts(self.tally.outcomes).sum(axis=1, keepdims=True))

    @property
    def precision_at_k(self) -> dict[int, float]:
        """The fraction of each text's k likeliest classes that are true, with over 5 classes."""
        ranks = np.arange(1, 1 + len(hits := self.tally.hits_by_rank.cumsum()))
        return dict(zip(ranks.tolist(), (hits / ranks / self.n_rows).tolist(), strict=True))

    @property
    def confusions(self) -> pd.DataFrame:
        """The number of texts with each true label and wrong prediction, unless multi-label."""
        outcomes = self.tally.outcomes[: 0 if self.multilabel else None]
        wrong = outcomes[outcomes["truth"] != outcomes["predicted"]]
        counts = (
            wrong.groupby(["truth", "predicted"])["rows"]
            .sum()
            .sort_values(ascending=False, kind="stable")
        )
        classes, frame = np.fromiter(self.classes, object), counts.rename("texts").reset_index()
        return frame.assign(truth=classes[frame["truth"]], predicted=classes[frame["predicted"]])

    @property
    def shared(self) -> dict[str, float] | None:
        """The scores of the shared model alone, without the clusters' classifiers."""
        if not self.has_shared_model:
            return None
        alone = self.tally.outcomes.assign(predicted=self.tally.outcomes["shared"])
        accuracy = float(self.tally.by_cluster[:, 2].sum() / self.n_rows)
        return {"accuracy": accuracy, **self._headline(alone)}

    @property
    def with_repeats(self) -> dict[str, float]:
        """The scores to expect on rows as they come, some of which repeat training texts.

        A validation's other scores are for new texts. Those of a test count every row already.
        """
        if (counts := self.tally.with_repeats) is None:
            return {"accuracy": self.accuracy, **self._headline(self.tally.outcomes)}
        by_class = counts[:, :-1] if self.positive is None else counts[:, [self.positive]]
        return {"accuracy": float(counts[0, -1] / counts[1, -1]), **_macro(by_class)}

    @property
    def calibration_curve(self) -> pd.DataFrame:
        """For ten equal bins, the cases, their mean probability, and the fraction that are true.

        A case is the positive class of two, the likeliest of many, or each label if multi-label.
        """
        bins = self._reliability.reshape(_CALIBRATION_BINS, -1, 3).sum(axis=1)
        cases, true, stated = bins[bins[:, 0] > 0].T
        return pd.DataFrame({"cases": cases, "stated": stated / cases, "observed": true / cases})

    @property
    def calibration_error(self) -> float:
        """The expected calibration error, which is the mean gap in `calibration_curve`."""
        curve = self.calibration_curve
        return float(np.average(abs(curve["stated"] - curve["observed"]), weights=curve["cases"]))

    @property
    def precision_recall_curve(self) -> pd.DataFrame:
        """The precision and recall of the cases of `calibration_curve` that reach a threshold."""
        accepted, right, _ = self._reliability[::-1].cumsum(axis=0).T
        one_of_many = not self.multilabel and len(self.classes) - len(self.tally.unknown) > 2
        wanted = max(1, self.n_rows if one_of_many else right[-1])
        curve = {"precision": right / accepted.clip(1), "recall": right / wanted}
        return pd.DataFrame({"threshold": np.arange(N_BINS)[::-1] / N_BINS, **curve})[accepted > 0]

    @property
    def _reliability(self) -> np.ndarray:
        """The tally is of the second class of two; mirror it if the first is the positive one."""
        bins = self.tally.reliability
        if self.positive != 0 or self.multilabel or len(self.classes) - len(self.tally.unknown) > 2:
            return bins
        return np.column_stack([bins[:, 0], bins[:, :1] - bins[:, 1:]])[::-1]

    @property
    def per_class(self) -> pd.DataFrame:
        """Each class's scores and support. A score that is undefined is NaN."""
        counts = self._counts(self.tally.outcomes)
        table = pd.DataFrame(_scores(counts) | {"support": counts[1]})
        table.loc[counts[1] == 0, ["recall", "f1"]] = np.nan
        table.loc[~counts.any(axis=0), "precision"] = np.nan
        return table.set_axis(pd.Index(self.classes, name="label"))

    @property
    def worst_classes(self) -> pd.DataFrame:
        """`per_class` by rising F1, without the classes that no text has."""
        table = self.per_class.query("support > 0")
        return table.sort_values(["f1", "support"], ascending=[True, False], kind="stable")

    @property
    def per_cluster(self) -> pd.DataFrame:
        """Sizes and scores, and how many of the shared model's predictions each cluster changed."""
        outcomes, (rows, right, _, changed) = self.tally.outcomes, self.tally.by_cluster.T
        scores = [self._headline(outcomes[outcomes["cluster"] == c]) for c in range(len(rows))]
        sizes = {
            "training rows": self.cluster_sizes,
            "rows": rows,
            "accuracy": right / rows.clip(1),
        }
        table = pd.DataFrame(sizes).join(pd.DataFrame(scores)).rename_axis("cluster")
        table.loc[rows == 0, ["accuracy", *_SCORES]] = np.nan
        return table.assign(changed=changed) if self.has_shared_model else table

    def confusion_matrix(self, cluster: int | None = None) -> pd.DataFrame:
        """Count the texts by their true and their predicted label.

        Parameters
        ----------
        cluster : int, default=None
            Count only the texts of this cluster. None means all texts.

        Returns
        -------
        matrix : pandas.DataFrame
            True labels go down and predictions across. With several labels per text, each label
            has a row with its true and false positives and negatives.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> report.confusion_matrix().to_numpy().tolist()
        [[1, 0], [0, 1]]
        """
        outcomes, n_rows = self.tally.outcomes, self.n_rows
        if cluster is not None:
            outcomes = outcomes[outcomes["cluster"] == cluster]
            n_rows = self.tally.by_cluster[cluster, 0]
        if self.multilabel:
            hits, true, claimed = self._counts(outcomes)
            cells = {
                "true positive": hits,
                "false positive": claimed - hits,
                "false negative": true - hits,
                "true negative": n_rows - true - claimed + hits,
            }
            return pd.DataFrame(cells, pd.Index(self.classes, name="label"))
        matrix = np.zeros((len(self.classes),) * 2, int)
        np.add.at(matrix, (outcomes["truth"], outcomes["predicted"]), outcomes["rows"])
        return pd.DataFrame(
            matrix, *(pd.Index(self.classes, name=n) for n in ("truth", "predicted"))
        )

    def cluster_summary(self) -> pd.DataFrame:
        """Give `per_cluster`, with each cluster's confusion matrix if there are two classes.

        Returns
        -------
        table : pandas.DataFrame
            A row for each cluster. The matrix is in the columns "TN", "FP", "FN" and "TP".

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> report.cluster_summary()[["TN", "FP", "FN", "TP"]].to_numpy().tolist()
        [[1, 0, 0, 1]]
        """
        table = self.per_cluster
        if len(self.classes) == 2 and not self.multilabel and self.positive is not None:
            order = slice(None, None, 1 if self.positive else -1)
            matrices = (self.confusion_matrix(cluster).to_numpy() for cluster in table.index)
            table[["TN", "FP", "FN", "TP"]] = [matrix[order, order].ravel() for matrix in matrices]
        return table

    def to_dict(self) -> dict[str, Any]:
        """Give the scores and tables as plain values, ready for JSON.

        Returns
        -------
        values : dict
            Most keys are the names of attributes, and `shared` is under "shared_model". The
            curves are left out, and so are the confusion matrices of over 1,000 exclusive classes.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> report.to_dict()["confusion_matrix"]
        [[1, 0], [0, 1]]
        """
        small = self.multilabel or len(self.classes) <= _MAX_CLASSES_AS_A_MATRIX
        clusters = range(len(self.cluster_sizes) if small else 0)
        return {
            "accuracy": self.accuracy,
            **self._headline(self.tally.outcomes),
            "intervals": self.intervals,
            "abstaining": self.abstaining,
            "seen_share": self.seen_share,
            "macro": self.macro,
            "micro": self.micro,
            "precision_at_k": self.precision_at_k,
            "calibration_error": self.calibration_error,
            "shared_model": self.shared,
            "with_repeats": self.with_repeats,
            "n_rows": self.n_rows,
            "n_unlabelled": self.tally.n_unlabelled,
            "classes": self.classes,
            "positive_label": None if self.positive is None else self.classes[self.positive],
            "per_class": _records(self.per_class),
            "confusion_matrix": self.confusion_matrix().to_numpy().tolist() if small else None,
            "confusions": self.confusions.to_dict("records"),
            "cluster_sizes": self.cluster_sizes,
            "per_cluster": _records(self.per_cluster),
            "cluster_confusion_matrices": [
                self.confusion_matrix(c).to_numpy().tolist() for c in clusters
            ],
            "choices": {name: {"value": v, "why": why} for name, (v, why) in self.choices.items()},
            "seconds": self.seconds,
            **self.terms,
        }

    def _counts(self, outcomes: _Outcomes) -> np.ndarray:
        """Count each class's true positives, true texts and predicted texts, as three rows."""
        truth, predicted, rows = (
            np.asarray(outcomes[name]) for name in ("truth", "predicted", "rows")
        )
        if self.multilabel:
            label = np.asarray(outcomes["label"])
            cases = [(label, flags * rows) for flags in (truth * predicted, truth, predicted)]
        else:
            cases = [(truth, (truth == predicted) * rows), (truth, rows), (predicted, rows)]
        return np.array([np.bincount(*case, len(self.classes)) for case in cases], int)

    def _headline(self, outcomes: _Outcomes) -> dict[str, float]:
        """Score the positive class, or give the macro averages if there is none."""
        counts = self._counts(outcomes)
        return _macro(counts if self.positive is None else counts[:, [self.positive]])


def _records(table: pd.DataFrame) -> list[dict]:
    """Turn a table into a dict for each row, with None for NaN, which JSON lacks."""
    return table.astype(object).where(table.notna(), None).reset_index().to_dict("records")


def positive_class(labels: Labels, given: Label | None) -> int | None:
    """Find the number of the positive class: the one given, or else the second of two."""
    if given is not None:
        return labels.number(given)
    return 1 if labels.n_outputs == 1 else None


def _scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    hits, true, claimed = counts
    values = hits / claimed.clip(1), hits / true.clip(1), f1(hits, true, claimed)
    return dict(zip(_SCORES, values, strict=True))


def _macro(counts: np.ndarray) -> dict[str, float]:
    met = counts[:, counts.any(axis=0)]
    return {
        name: float(by_class.sum() / max(1, len(by_class)))
        for name, by_class in _scores(met).items()
    }
