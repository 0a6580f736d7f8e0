"""The scores of a model on labelled texts."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dcq.evaluation.tally import N_BINS, Tally
from dcq.model import Model

_SCORES = ["precision", "recall", "f1"]
_CALIBRATION_BINS = 10
_MOST_CLASSES_PRINTED = 10


@dataclass(repr=False)
class Report:
    """What `DCQClassifier.evaluate` returns. Print it, or read its attributes and tables.

    `precision`, `recall` and `f1` are those of the positive class if there are two classes, and
    otherwise macro averages. With several labels per text, `accuracy` counts the texts that got
    exactly their labels.
    """

    tally: Tally
    classes: list  # The model's, then any other labels that were met.
    positive: int | None
    cluster_sizes: list[int]
    has_shared_model: bool
    seconds: dict[str, float]
    terms: dict[str, int]

    @classmethod
    def of(
        cls, model: Model, tally: Tally, positive_label: Any, seconds: dict[str, float]
    ) -> "Report":
        labels, classifier = model.labels, model.classifier
        classes = labels.classes.tolist()
        positive = 1 if labels.n_outputs == 1 else None
        if positive_label is not None:
            positive = labels.number(positive_label)
        vocabulary = getattr(classifier, "vocabulary", None)
        terms = {} if vocabulary is None else {
            "n_terms_before_selection": vocabulary.n_candidates, "n_terms": len(vocabulary.names)
        }  # fmt: skip
        sizes = model.cluster_sizes.tolist()
        return cls(
            tally, classes + tally.unknown, positive, sizes, vocabulary is None, seconds, terms
        )

    @property
    def multilabel(self) -> bool:
        return "label" in self.tally.outcomes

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

    @property
    def macro(self) -> dict[str, float]:
        """Precision, recall and F1 averaged over the classes that were met or predicted."""
        return _macro(self._counts(self.tally.outcomes))

    @property
    def micro(self) -> dict[str, float]:
        """Precision, recall and F1 of the counts of all classes together."""
        return _scores(self._counts(self.tally.outcomes).sum().to_frame().T).iloc[0].to_dict()

    @property
    def shared(self) -> dict[str, float] | None:
        """The scores of the shared model alone, without the clusters' classifiers."""
        if not self.has_shared_model:
            return None
        alone = self.tally.outcomes.assign(predicted=self.tally.outcomes["shared"])
        accuracy = float(self.tally.by_cluster[:, 2].sum() / self.n_rows)
        return {"accuracy": accuracy, **self._headline(alone)}

    @property
    def calibration_error(self) -> float:
        """The mean gap between stated probability and frequency, over ten bins of equal width."""
        bins = self.tally.reliability.reshape(_CALIBRATION_BINS, N_BINS // _CALIBRATION_BINS, 3)
        cases, true_cases, expected = bins.sum(axis=1).T
        return float(abs(true_cases - expected).sum() / cases.sum())

    @property
    def per_class(self) -> pd.DataFrame:
        counts = self._counts(self.tally.outcomes)
        table = _scores(counts).assign(support=counts["true"])
        return table.set_axis(pd.Index(self.classes, name="label"))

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
        return table.assign(changed=changed) if self.has_shared_model else table

    def confusion_matrix(self, cluster: int | None = None) -> pd.DataFrame:
        """True labels down and predictions across, for one cluster or summed over all.

        With several labels per text, a row of four counts for each label.
        """
        outcomes, n_rows = self.tally.outcomes, self.n_rows
        if cluster is not None:
            outcomes, n_rows = (
                outcomes[outcomes["cluster"] == cluster],
                self.tally.by_cluster[cluster, 0],
            )
        if self.multilabel:
            hits, true, claimed = self._counts(outcomes).to_numpy().T
            cells = {
                "true positive": hits, "false positive": claimed - hits,
                "false negative": true - hits, "true negative": n_rows - true - claimed + hits,
            }  # fmt: skip
            return pd.DataFrame(cells, pd.Index(self.classes, name="label"))
        matrix = np.zeros((len(self.classes),) * 2, int)
        np.add.at(matrix, (outcomes["truth"], outcomes["predicted"]), outcomes["rows"])
        return pd.DataFrame(
            matrix, *(pd.Index(self.classes, name=n) for n in ("truth", "predicted"))
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        clusters = range(len(self.cluster_sizes))
        return {
            "accuracy": self.accuracy,
            **self._headline(self.tally.outcomes),
            "macro": self.macro,
            "micro": self.micro,
            "calibration_error": self.calibration_error,
            "shared_model": self.shared,
            "n_rows": self.n_rows,
            "n_unlabelled": self.tally.n_unlabelled,
            "classes": self.classes,
            "positive_label": None if self.positive is None else self.classes[self.positive],
            "per_class": self.per_class.reset_index().to_dict("records"),
            "confusion_matrix": self.confusion_matrix().to_numpy().tolist(),
            "cluster_sizes": self.cluster_sizes,
            "per_cluster": self.per_cluster.reset_index().to_dict("records"),
            "cluster_confusion_matrices": [
                self.confusion_matrix(c).to_numpy().tolist() for c in clusters
            ],
            "seconds": self.seconds,
            **self.terms,
        }

    def __repr__(self) -> str:
        scope = "macro averages" if self.positive is None else f"of {self.classes[self.positive]!r}"
        rows = {"dcq": {"accuracy": self.accuracy, **self._headline(self.tally.outcomes)}}
        if self.shared:
            rows["shared model alone"] = self.shared
        if self.positive is None:
            rows["micro average"] = self.micro
        clusters = self.per_cluster
        sections = {
            f"Scores on {self.n_rows:,} texts (precision, recall and F1 {scope})": pd.DataFrame(
                rows
            ).T
        }
        if len(self.classes) <= _MOST_CLASSES_PRINTED:
            sections["Confusion matrix"] = self.confusion_matrix()
        if len(self.classes) == 2 and not self.multilabel and self.positive is not None:
            flip = slice(None, None, 1 if self.positive else -1)
            cells = [
                self.confusion_matrix(c).to_numpy()[flip, flip].ravel() for c in clusters.index
            ]
            clusters[["TN", "FP", "FN", "TP"]] = cells
        sections["Clusters"] = clusters.reset_index()
        lines = [
            f"{title}\n{table.to_string(index=title != 'Clusters', na_rep='', float_format='%.4f')}"
            for title, table in sections.items()
        ]
        return "\n\n".join([*lines, *self._remarks()])

    def _remarks(self) -> list[str]:
        remarks = []
        if self.terms:
            remarks.append(
                "Terms: {n_terms_before_selection:,} before selection, {n_terms:,} after".format(
                    **self.terms
                )
            )
        if self.tally.n_unlabelled:
            remarks.append(f"Rows left out for having no label: {self.tally.n_unlabelled:,}")
        if self.tally.unknown:
            remarks.append(
                f"Labels that the model never saw, counted as errors: {self.tally.unknown[:20]}"
            )
        stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in self.seconds.items())
        return [*remarks, textwrap.fill(f"Seconds by stage, added over cores: {stages}", 100)]

    def _counts(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """For each class: texts rightly given it, texts that have it, and texts given it."""
        truth, predicted, rows = (
            outcomes[name].to_numpy() for name in ("truth", "predicted", "rows")
        )
        if self.multilabel:
            label = outcomes["label"].to_numpy()
            cases = [
                (label, truth * predicted * rows),
                (label, truth * rows),
                (label, predicted * rows),
            ]
        else:
            cases = [(truth, (truth == predicted) * rows), (truth, rows), (predicted, rows)]
        counts = [np.bincount(classes, weights, len(self.classes)) for classes, weights in cases]
        return pd.DataFrame(np.transpose(counts).astype(int), columns=["hits", "true", "claimed"])

    def _headline(self, outcomes: pd.DataFrame) -> dict[str, float]:
        counts = self._counts(outcomes)
        return (
            _macro(counts)
            if self.positive is None
            else _scores(counts).iloc[self.positive].to_dict()
        )


def _scores(counts: pd.DataFrame) -> pd.DataFrame:
    hits, true, claimed = counts.to_numpy().T
    values = [hits / claimed.clip(1), hits / true.clip(1), 2 * hits / (true + claimed).clip(1)]
    return pd.DataFrame(dict(zip(_SCORES, values, strict=True)))


def _macro(counts: pd.DataFrame) -> dict[str, float]:
    return _scores(counts[counts.any(axis=1)]).mean().fillna(0).to_dict()
