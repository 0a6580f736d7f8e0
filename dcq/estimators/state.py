"""All that a `DCQClassifier` knows once it is fitted."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

from dcq.conquer.linear.summary import TrainingSummary
from dcq.dashboard.board import Figures
from dcq.evaluation import captions, figures
from dcq.evaluation.report import Report
from dcq.evaluation.scores import Context
from dcq.evaluation.tally import PlainTally, Tally
from dcq.pipeline import explanation
from dcq.pipeline.model import Model
from dcq.running.events import Event
from dcq.running.run import Run

_FOLDERS = re.compile(r"""(?<=['"])(~?/|\w:\\)[^'"]*[/\\]""")
_NAME_ON_THE_HUB = re.compile(r"\w[\w.-]*/[\w.-]+")
_TERMS_IN_A_REPORT = 8


@dataclass(frozen=True, repr=False, eq=False)
class FittedState:
    """The model and the figures of its training.

    The estimator shows most of these fields as attributes whose names end in an underscore. A
    figure is None if it was not measured on the model as it now is.
    """

    model: Model
    settings: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    training_summary: TrainingSummary | None = None
    validation_counts: PlainTally | None = None  # A `Tally`, as plain values.
    n_copies: int | None = None
    n_unlabelled: int | None = None
    n_textless: int | None = None
    n_self_taught: int | None = None
    agreement: float | None = None
    compression_cost: dict[str, tuple[float, ...]] | None = None
    training_data: str | None = None  # What a report calls it. Only a command knows its files.
    # The events of training quote its texts, so they must not travel with the model.
    events: Sequence[Event] = ()
    # This tells the dashboard which runs are of one model.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def stored_values(self) -> dict[str, object]:
        """Give what a file holds beside the model, under the names of the attributes."""
        values = {f"{name}_": getattr(self, name) for name in self._stored_fields()}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def restored(cls, model: Model, values: Mapping[str, Any]) -> FittedState:
        """Rebuild a state from a model and what `stored_values` gave."""
        known = (name for name in cls._stored_fields() if f"{name}_" in values)
        return cls(model, **{name: values[f"{name}_"] for name in known})

    @classmethod
    def _stored_fields(cls) -> list[str]:
        return [
            entry.name for entry in fields(cls) if entry.name not in ("model", "events", "identity")
        ]

    def __reduce__(self) -> tuple:
        return self.restored, (self.model, self.stored_values())

    def with_model(self, model: Model) -> FittedState:
        """Replace the model, and drop the figures that were measured on the old one."""
        return replace(
            self,
            model=model,
            validation_counts=None,
            n_self_taught=None,
            agreement=None,
            compression_cost=None,
        )

    @property
    def validation_tally(self) -> Tally | None:
        return None if self.validation_counts is None else Tally.from_plain(self.validation_counts)

    @property
    def figures(self) -> Figures:
        return figures.of_model(self.model, self.validation_tally)

    @property
    def current_settings(self) -> dict[str, str]:
        """The settings of training, less those of the parts that the model has since lost."""
        n_clusters, stacked = len(self.model.cluster_sizes), self.model.classifier.as_stacked()
        is_lost = {
            "partitioner": n_clusters == 1,
            "encoder": not self.model.encodes,
            "scorers": stacked is not None and not stacked.scorers,
        }
        settings = self.settings | {"n_clusters": str(n_clusters)}
        return {name: value for name, value in settings.items() if not is_lost.get(name)}

    @contextmanager
    def new_run(self, title: str) -> Iterator[Run]:
        """Open a run, and tell the dashboard of the model, whose fit it may never have seen."""
        shown = self.figures
        with Run(title, self.identity) as run:
            run.announce("figures", model=shown)
            yield run

    def in_context(self, report: Report, events: Sequence[Event] = ()) -> Report:
        """Add to the report what its saved page says of the model."""
        has_terms = report.has_shared_model
        terms = explanation.top_terms(self.model, _TERMS_IN_A_REPORT) if has_terms else None
        shown = self.figures | {
            "description": captions.of_model(self.model),
            "training_data": self.training_data,
            "n_unlabelled": self.n_unlabelled,
            "n_textless": self.n_textless,
        }
        report.context = Context([*self.events, *events], self.current_settings, terms, shown)
        return report


def without_local_paths(parameters: Mapping[str, object]) -> dict[str, object]:
    """Drop the work folder and the path to an encoder's folder, as files are passed on."""
    encoder = parameters["encoder"]
    if isinstance(encoder, str | PathLike):
        is_on_hub = _NAME_ON_THE_HUB.fullmatch(str(encoder)) and not Path(encoder).is_dir()
        encoder = str(encoder) if is_on_hub else Path(encoder).name
    return {**parameters, "work_dir": None, "encoder": encoder}


def described(parameters: Mapping[str, object], model: Model) -> dict[str, str]:
    """Write the parameters that were used as text, for `settings_`."""
    used = without_local_paths(parameters) | {"n_clusters": len(model.cluster_sizes)}
    labels = tuple(map(repr, model.labels.classes.tolist()))

    def written(value: object) -> str:
        text = re.sub(r"\n\s*", " ", repr(value))
        # A label such as "/News/Sports" looks like a path. A match starts after its opening quote.
        return _FOLDERS.sub(
            lambda found: found[0] if text.startswith(labels, found.start() - 1) else "", text
        )

    return {
        name: value if isinstance(value, str) else written(value)
        for name, value in used.items()
        if value is not None and not (name == "encoder" and value is False)
    }
