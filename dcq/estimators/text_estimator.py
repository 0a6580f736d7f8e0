"""What all of dcq's estimators have in common."""

from copy import replace
from typing import Any, Protocol, Self, cast

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dcq.estimators.bases import BaseEstimator
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import Output
from dcq.pipeline.predictions import apply_model
from dcq.pipeline.predictor import Predictor
from dcq.pipeline.types import Texts


class _Fitted(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def seconds(self) -> dict[str, float]: ...

    @property
    def identity(self) -> str: ...

    def __replace__(self, /, *_: Any, **changes: Any) -> Self: ...


class TextEstimator[State: _Fitted](BaseEstimator, Predictor):
    """An estimator of raw texts that keeps all that it learns in one immutable `State`."""

    _fitted: State | None = None

    @property
    def model_(self) -> Model:
        return self._state.model

    @model_.setter
    def model_(self, model: Model) -> None:
        self._fitted = cast(State, replace(self._state, model=model))

    @property
    def seconds_(self) -> dict[str, float]:
        return self._state.seconds

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    @property
    def _state(self) -> State:
        if self._fitted is None:
            check_is_fitted(self)
        return cast(State, self._fitted)

    def _apply(self, texts: Texts, output: Output, name: str) -> Any:
        return apply_model(self.model_, texts, output, name, self._state.identity)
