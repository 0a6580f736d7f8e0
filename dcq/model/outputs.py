"""A model's predictions in each of the forms that users ask for."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dcq.conquer.prediction import Prediction
from dcq.model.model import Model

if TYPE_CHECKING:
    import pandas as pd

# Turns the clusters and the prediction of a batch into an array or a frame with as many rows.
Output = Callable[[Model, np.ndarray, Prediction], Any]


def predict_rows(model: Model, table: pa.Table, output: Output) -> Any:
    """Every prediction, by an estimator or a predictor, goes through here."""
    return concatenate(
        [output(model, *model.predict_batch(batch)) for batch in model.batches(table)]
    )


def concatenate(parts: Sequence) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import pandas as pd
    from scipy import sparse

    return (
        sparse.vstack(parts) if sparse.issparse(parts[0]) else pd.concat(parts, ignore_index=True)
    )


def labels_of(
    model: Model, clusters: np.ndarray, prediction: Prediction, min_probability: float | None = None
) -> Any:
    if min_probability is None or model.labels.multilabel:
        return model.labels.decode(_at_least(prediction, min_probability))
    return np.where(
        prediction.confidence() >= min_probability, model.labels.decode(prediction.predicted), None
    )


def _at_least(prediction: Prediction, min_probability: float | None) -> np.ndarray:
    return (
        prediction.predicted
        if min_probability is None
        else prediction.predicted & (prediction.probabilities >= min_probability)
    )


def probabilities_of(model: Model, clusters: np.ndarray, prediction: Prediction) -> np.ndarray:
    return prediction.probabilities


def clusters_of(model: Model, clusters: np.ndarray, prediction: Prediction) -> np.ndarray:
    return clusters


def table_of(
    model: Model, clusters: np.ndarray, prediction: Prediction, min_probability: float | None = None
) -> "pd.DataFrame":
    import pandas as pd

    labels = model.labels
    if labels.multilabel:
        predicted = _at_least(prediction, min_probability)
        predicted = (
            labels.decode(predicted)
            if labels.gives_strings
            else labels.lists(predicted, labels.classes)
        )
        probabilities = labels.lists(predicted, prediction.probabilities)
    else:
        predicted, probabilities = (
            labels_of(model, clusters, prediction, min_probability),
            prediction.confidence(),
        )
    return pd.DataFrame(
        {
            "prediction": as_series(predicted, model),
            "probability": probabilities,
            "cluster": clusters,
        }
    )


def top_of(model: Model, clusters: np.ndarray, prediction: Prediction, k: int) -> "pd.DataFrame":
    import pandas as pd

    columns = {}
    for rank, best in enumerate(np.argsort(-prediction.probabilities, kind="stable").T[:k], 1):
        columns[f"label_{rank}"] = as_series(model.labels.classes[best], model, one_each=True)
        columns[f"probability_{rank}"] = prediction.probabilities[np.arange(len(best)), best]
    return pd.DataFrame(columns)


def as_series(values: np.ndarray, model: Model, one_each: bool = False) -> "pd.Series":
    """With a type that does not depend on the values, so that all partitions agree."""
    import pandas as pd

    strings = values.dtype == object and (one_each or model.labels.gives_strings)
    return pd.Series(values, dtype=pd.StringDtype(na_value=np.nan) if strings else values.dtype)


def arrow_types(model: Model) -> dict[str, pa.DataType]:
    label, labels = pa.array(model.labels.classes).type, model.labels
    if not labels.multilabel:
        return {"prediction": label, "probability": pa.float64()}
    prediction = pa.string() if labels.gives_strings else pa.list_(label)
    return {"prediction": prediction, "probability": pa.list_(pa.float64())}
