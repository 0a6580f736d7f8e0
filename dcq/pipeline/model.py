"""A trained model: a router that gives each text a cluster, and a classifier."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from dcq.conquer.encoder.encoder import ROWS_PER_TASK
from dcq.conquer.prediction import Choices, Prediction
from dcq.conquer.repeats.model import RepeatedTexts
from dcq.conquer.stacking.model import ClusterClassifier, StackedClassifier
from dcq.conquer.stacking.prevalence import PrevalenceCorrection
from dcq.corpus.labels import Labels
from dcq.divide.routing import HashRouter, Router, checked_route
from dcq.pipeline.seen import SeenSample
from dcq.support.arrow import pa
from dcq.support.bases import Sized
from dcq.support.errors import DCQError
from dcq.text.batch import Annotator, Batch, Tags
from dcq.text.inputs import ROWS_PER_CHUNK, in_chunks

_SCORES_PER_BATCH = 1 << 20


class ReadsColumns(Protocol):
    @property
    def columns(self) -> Sequence[str]: ...


class Classifier(Protocol):
    """The part of a model that labels texts once they have their clusters.

    It is the default `StackedClassifier`, or `PerClusterEstimators`.
    """

    @property
    def annotator(self) -> Annotator | None: ...

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def uses_clusters(self) -> bool:
        """Whether a text's cluster makes any difference."""

    @property
    def encodes(self) -> bool:
        """Whether it runs an encoder, and so needs small tasks."""

    @property
    def min_probability(self) -> float | None:
        """The probability below which it abstains by default."""

    @property
    def repeated(self) -> RepeatedTexts | None: ...

    @property
    def choices(self) -> Choices: ...

    def description(self) -> dict[str, tuple[str, str]]:
        """Give facts about its structure, each with a remark, for a page to show."""

    def as_stacked(self) -> StackedClassifier | None: ...

    def fits(self, labels: Labels, n_clusters: int) -> bool:
        """Check that the sizes of its parts agree with these, and with each other."""

    def width(self, labels: Labels) -> int:
        """Give the most scores that it holds at once for a text."""

    def predict_batch(
        self, batch: Batch, tags: Any, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction: ...

    def predict_text(self, text: str, fold_width: bool, labels: Labels) -> Prediction | None:
        """Take a short path for one text; or give None if that text must go as a batch."""


@dataclass(frozen=True)
class Model(Sized):
    labels: Labels
    router: Router
    classifier: Classifier
    cluster_sizes: np.ndarray
    # Whether full-width characters are read as plain ones, and a text's fields are kept apart.
    # Only models of file format 1 do neither.
    folds_width: bool = True
    text_columns: tuple[str, ...] = ()  # What the training texts' columns were called, if known.
    seen: tuple[SeenSample, ...] = ()  # One for the fit, and for each of the latest updates.

    @property
    def annotators(self) -> tuple[Annotator | None, Annotator | None]:
        return self.router.annotator, self.classifier.annotator

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(*self.annotators, self.classifier)

    @property
    def stacked(self) -> StackedClassifier:
        if (stacked := self.classifier.as_stacked()) is None:
            raise DCQError(
                "this needs the default classifier, not one with an estimator; fit the model "
                "without estimator=, or inspect its estimators_ and terms_"
            )
        return stacked

    @property
    def choices(self) -> Choices:
        return self.classifier.choices

    @cached_property
    def min_probability(self) -> float | None:
        return self.classifier.min_probability

    @property
    def max_batch_rows(self) -> int:
        return max(1, _SCORES_PER_BATCH // self.classifier.width(self.labels))

    @property
    def encodes(self) -> bool:
        return self.classifier.encodes

    @property
    def max_chunk_rows(self) -> int:
        """The most texts that one task should label."""
        return ROWS_PER_TASK if self.encodes else ROWS_PER_CHUNK

    @property
    def prevalence_correction(self) -> PrevalenceCorrection:
        if (correction := self.stacked.prevalence_correction) is None:
            raise DCQError(
                "this model has no record of its held-out errors, which are needed to estimate "
                "class prevalence; fit it again, or give a labelled sample with labelled= or "
                "--labelled. A model has none if it is from dcq 0.1.0, was compressed, or was "
                "updated with new classes or with rows that were not a random sample"
            )
        return correction

    def undivided(self) -> Model:
        """Keep the shared model alone, as one cluster, which needs no tags."""
        stacked = replace(
            self.stacked, clusters=[ClusterClassifier(self.stacked.shared_calibrator)]
        )
        sizes = self.cluster_sizes.sum(keepdims=True)
        return replace(self, router=HashRouter(1, 0), classifier=stacked, cluster_sizes=sizes)

    def with_linear_alone(self) -> Model:
        return replace(self, classifier=self.stacked.with_linear_alone()).undivided()

    def batches(self, table: pa.Table) -> list[pa.Table]:
        """Cut a table into slices whose texts and scores take little memory."""
        return in_chunks(table, 1, self.max_batch_rows)

    def predict_unrouted(self, texts: pa.Table | str) -> Prediction:
        """Predict as `predict_batch` does, but without tagging if the clusters do not matter."""
        if isinstance(texts, str):
            prediction = self.classifier.predict_text(texts, self.folds_width, self.labels)
            if prediction is not None:
                return prediction
        if self.classifier.uses_clusters or self.classifier.annotator:
            return self.predict_batch(texts)[1]
        batch = self._batch(texts, self.classifier.columns)
        clusters = np.zeros(batch.n_rows, np.int32)
        return self.classifier.predict_batch(batch, None, clusters, self.labels, False)

    def predict_batch(
        self, texts: pa.Table | str, compare: bool = False
    ) -> tuple[np.ndarray, Prediction]:
        """Give each text's cluster, and the prediction of that cluster's classifier.

        With `compare`, the prediction also has the answers of the shared model alone.
        """
        return self.predict_tokenised(self._batch(texts, self.columns), compare)

    def predict_tokenised(self, batch: Batch, compare: bool) -> tuple[np.ndarray, Prediction]:
        routing, features = (
            None if annotator is None else annotator.annotate(batch)
            for annotator in self.annotators
        )
        return self.predict_tagged(batch, routing, features, compare)

    def _batch(self, texts: pa.Table | str, columns: Sequence[str]) -> Batch:
        if isinstance(texts, str):
            return Batch.from_text(texts, self.folds_width)
        return Batch.from_table(texts, columns, self.folds_width)

    def predict_tagged(
        self, batch: Batch, routing_tags: Tags | None, feature_tags: Tags | None, compare: bool
    ) -> tuple[np.ndarray, Prediction]:
        clusters = checked_route(self.router, batch, routing_tags, len(self.cluster_sizes))
        return clusters, self.classifier.predict_batch(
            batch, feature_tags, clusters, self.labels, compare
        )


def columns_of(*readers: ReadsColumns | None) -> list[str]:
    """List the input columns that any of these annotators, scorers or trainers read."""
    return sorted({column for reader in readers if reader is not None for column in reader.columns})
