"""A trained model at work, without the libraries that trained it."""

from collections.abc import Callable, Iterable
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from dcq.persistence.archive import read_sections
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import (
    Output,
    clusters_of,
    labels_of,
    predict_in_chunks,
    predict_rows,
    probabilities_of,
    table_of,
    top_of,
)
from dcq.pipeline.schema import PARTS
from dcq.support.arrow import pa
from dcq.support.errors import DCQError, check_count, check_share
from dcq.support.process import in_threads
from dcq.text.inputs import is_dask


class Predictor:
    """Labels texts as `DCQClassifier` does, on this process's threads. See `load_predictor`."""

    def __init__(self, model: Model) -> None:
        self.model_ = model

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.labels.classes

    def predict(self, X: Any, min_probability: float | None = None) -> Any:
        """A label for each text.

        Where a label's probability is below `min_probability`, the model abstains: the label is
        missing (None), or left out if there can be several. By default it abstains only if it
        was trained with `min_precision`; 0 turns that off.
        """
        return self._apply(X, _abstaining(labels_of, min_probability), "prediction")

    def predict_proba(self, X: Any) -> Any:
        """Each text's probability of each of `classes_`."""
        return self._apply(X, probabilities_of, "probability")

    def predict_cluster(self, X: Any) -> Any:
        """The cluster whose classifier each text goes to."""
        return self._apply(X, clusters_of, "cluster")

    def predict_table(self, X: Any, min_probability: float | None = None) -> Any:
        """A frame of each text's prediction, its probability and its cluster, in one pass."""
        return self._apply(X, _abstaining(table_of, min_probability), "prediction")

    def predict_top(self, X: Any, k: int = 3) -> Any:
        """A frame of each text's `k` likeliest labels: label_1, probability_1, label_2, ..."""
        check_count("k", k)
        return self._apply(X, partial(top_of, k=k), "top")

    def _apply(self, texts: Any, output: Output, name: str) -> Any:
        if is_dask(texts):
            raise DCQError("a predictor takes texts in memory; for Dask, open it with dcq.load")

        def predict_all(chunks: list[pa.Table]) -> list:
            return list(in_threads(partial(predict_rows, self.model_, output=output), chunks))

        return predict_in_chunks(self.model_, texts, output, predict_all)


def _abstaining(output: Callable[..., Any], min_probability: float | None) -> Output:
    if min_probability is None:
        return output
    check_share("min_probability", min_probability)
    return partial(output, min_probability=min_probability)


def load_predictor(path: str | PathLike, trusted: Iterable[str | type] = ()) -> Predictor:
    """Read a saved model, only to predict with it. It starts sooner than with `dcq.load`.

    For a default model it imports none of Dask, scikit-learn, pandas and Bokeh, except pandas for
    the methods that give a frame. `trusted` is as for `dcq.load`.
    """
    return Predictor(*read_sections(path, ["model"], PARTS, trusted))
