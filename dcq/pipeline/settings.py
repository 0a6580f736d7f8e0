"""A classifier's parameters, checked and with the defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.files import check_installed
from dcq.conquer.encoder.model import EncoderScorer
from dcq.conquer.linear.options import Linear
from dcq.conquer.per_cluster.terms import Terms
from dcq.conquer.stacking.deciding import METRICS
from dcq.conquer.stacking.presets import PRESETS
from dcq.conquer.trainer import ScorerTrainer
from dcq.corpus.loading import LoadOptions
from dcq.divide.baselines import RandomSplit
from dcq.divide.clara import Clara
from dcq.divide.partitioner import Partitioner
from dcq.pipeline.model import columns_of
from dcq.pipeline.types import Estimator
from dcq.support.errors import DCQError, check_choice, check_count, check_fraction, check_kind
from dcq.text.batch import Annotator

MAX_CLUSTERS = 1_024
_USUAL_CLUSTERS = 7
_ROWS_PER_CLUSTER = 10_000


@dataclass(frozen=True)
class Settings:
    n_clusters: int | None
    given_language: str | None
    seed: int
    preset: str
    linear: Linear
    scorers: list[ScorerTrainer]  # Those beyond the preset's.
    encoder: bool | str | PathLike | Encoder  # An `Encoder` once the corpus has decided which.
    partitioner: Partitioner
    estimators: list[Estimator]  # Empty, or one for all clusters, or one for each.
    features: Terms
    class_weight: str | dict | None
    label_separator: str | None
    metric: str
    min_precision: float | None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Settings:
        estimators, n_clusters = _listed(parameters["estimator"]), parameters["n_clusters"]
        if isinstance(parameters["estimator"], list | tuple):
            if n_clusters not in (None, len(estimators)):
                raise DCQError(
                    f"n_clusters is {n_clusters}, but {len(estimators)} estimators are given; give "
                    "one for each cluster, or leave n_clusters out"
                )
            n_clusters = len(estimators)
        partitioner, features = parameters["partitioner"], parameters["features"]
        settings = cls(
            n_clusters=n_clusters,
            given_language=parameters["language"],
            seed=seed_of(parameters["random_state"]),
            preset=parameters["preset"],
            linear=Linear() if parameters["linear"] is None else parameters["linear"],
            scorers=_listed(parameters["scorers"]),
            encoder=parameters["encoder"] or False,
            partitioner=Clara() if partitioner is None else partitioner,
            estimators=estimators,
            features=Terms(min_count=2) if features is None else features,
            class_weight=parameters["class_weight"],
            label_separator=parameters["label_separator"],
            metric=parameters["metric"],
            min_precision=parameters["min_precision"],
        )
        if features is not None and not estimators:
            raise DCQError("features are for an estimator; pass one too, such as LinearSVC()")
        if estimators and (
            settings.scorers
            or settings.encoder
            or settings.min_precision
            or parameters["linear"] is not None
        ):
            raise DCQError(
                "linear, encoder, min_precision and scorers are for the default classifier, not "
                "one with an estimator; leave out either them or estimator"
            )
        return settings

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        check_choice("metric", self.metric, METRICS)
        if self.min_precision is not None:
            check_fraction("min_precision", self.min_precision)
        if self.n_clusters is not None:
            check_count("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        check_kind("partitioner", self.partitioner, Partitioner, "Clara()")
        check_kind("features", self.features, Terms, "Terms(ngrams=(1, 2))")
        check_kind("linear", self.linear, Linear, "Linear(C=0.5)")
        self.linear.check()
        check_encoder(self.encoder)
        for trainer in self.scorers:
            check_kind("each of scorers", trainer, ScorerTrainer, "the one in docs/extending.md")
        for estimator in self.estimators:
            if not hasattr(estimator, "fit") or isinstance(estimator, type):
                raise DCQError(f"estimator must be a scikit-learn classifier, not {estimator!r}")

    @property
    def columns(self) -> list[str]:
        scorers = [*self.scorers, EncoderScorer if self.encoder else None]
        return columns_of(*self.annotators(n_clusters=2), *scorers)

    @property
    def language(self) -> str:
        return "en" if self.given_language is None else self.given_language

    @property
    def load_options(self) -> LoadOptions:
        return LoadOptions(self.columns, self.seed, self.label_separator, self.class_weight)

    def clusters_for(self, n_rows: int) -> int:
        if self.n_clusters is None:
            usual = 1 if self.preset == "fast" and not self.estimators else _USUAL_CLUSTERS
            return min(usual, max(1, n_rows // _ROWS_PER_CLUSTER))
        if self.n_clusters > n_rows:
            raise DCQError(
                f"n_clusters is {self.n_clusters}, but there are only {n_rows} rows; use fewer "
                "clusters"
            )
        return self.n_clusters

    def partitioner_for(self, n_clusters: int) -> Partitioner:
        return self.partitioner if n_clusters > 1 else RandomSplit()  # One cluster needs no tags.

    def annotators(self, n_clusters: int) -> tuple[Annotator | None, Annotator | None]:
        """Give the annotators that the model will have: one for routing, and one for features."""
        for_features = self.features.annotator(self.language) if self.estimators else None
        return self.partitioner_for(n_clusters).annotator(self.language), for_features

    def filled_in(self, n_clusters: int) -> dict[str, object]:
        """Give the values that the optional parameters took, or None where they played no part."""
        return {
            "language": self.language,
            "random_state": self.seed,
            "partitioner": self.partitioner if n_clusters > 1 else None,
            "features": self.features if self.estimators else None,
            "preset": None if self.estimators else self.preset,
            "metric": None if self.estimators else self.metric,
        }

    def estimator_types(self) -> list[type]:
        """List the estimators' classes. The user chose them, so a work folder may hold them."""
        return [
            type(part)
            for estimator in self.estimators
            for part in (estimator, *estimator.get_params().values())
        ]


def check_encoder(encoder: object) -> None:
    if not isinstance(encoder, bool | str | PathLike | Encoder):
        raise DCQError(
            f"encoder must be True, a name on the Hugging Face hub or a folder, not {encoder!r}"
        )
    if encoder:
        check_installed()


def _listed(value: object) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return (random_state or np.random.RandomState()).randint(2**31 - 1)
    check_count("random_state", random_state, 0, 2**32 - 1)
    return int(random_state)
