"""The settings that training the default classifier reads."""

from typing import Protocol

from dcq.conquer.linear.options import Linear
from dcq.conquer.trainer import ScorerTrainer


class StackingSettings(Protocol):
    """The part of the pipeline's `Settings` that the default classifier needs."""

    @property
    def preset(self) -> str: ...

    @property
    def seed(self) -> int: ...

    @property
    def linear(self) -> Linear: ...

    @property
    def scorers(self) -> list[ScorerTrainer]: ...

    @property
    def encoder(self) -> object: ...

    @property
    def metric(self) -> str: ...

    @property
    def min_precision(self) -> float | None: ...
