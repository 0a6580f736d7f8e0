"""A model's predictions in each of the forms that users ask for."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dcq.conquer.prediction import Prediction
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts
from dcq.support.arrow import pa
from dcq.support.columns import TEXT
from dcq.text.inputs import in_chunks, single_text, text_table

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse

type Rows = np.ndarray | sparse.csr_matrix | pd.DataFrame
# An output turns a batch of texts, or one text, into a result with a row for each.
type Output = Callable[[Model, pa.Table | str], Any]


def predict_rows(model: Model, table: pa.Table, output: Output) -> Any:
    """Apply an output batch by batch. Estimators and predictors both predict through this."""
    return concatenate([output(model, batch) for batch in model.batches(table)])


def predict_in_chunks(
    model: Model,
    texts: InMemoryTexts,
    output: Output,
    predict_all: Callable[[list[pa.Table]], Sequence],
) -> Any:
    """Apply an output to texts in memory. `predict_all` spreads chunks over the cores."""
    if (text := single_text(texts)) is not None and not model.columns:
        return output(model, text)
    table, rows = text_table(texts, model.columns), None
    if model.encodes and table.num_columns == 1:  # Each distinct text is encoded once.
        coded = table[TEXT].combine_chunks().dictionary_encode()
        table, rows = pa.table({TEXT: coded.dictionary}), np.from_dlpack(coded.indices)
    chunks = in_chunks(table, max_rows=model.max_chunk_rows)
    result = (
        predict_rows(model, table, output) if len(chunks) == 1 else concatenate(predict_all(chunks))
    )
    if rows is None:
        return result
    return result.iloc[rows].reset_index(drop=True) if hasattr(result, "iloc") else result[rows]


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


def labels_of(model: Model, table: pa.Table, min_probability: float | None = None) -> Rows:
    return _labels(model, model.predict_unrouted(table), min_probability)


def threshold(model: Model, given: float | None) -> float | None:
    """Give the probability below which to abstain: the given one, or else the model's."""
    return model.min_probability if given is None else given or None


def _labels(model: Model, prediction: Prediction, min_probability: float | None) -> Rows:
    min_probability = threshold(model, min_probability)
    labels = model.labels.decode(prediction.sure_enough(min_probability).classes())
    if min_probability is None or model.labels.multilabel:
        return labels
    return np.where(prediction.confidence() >= min_probability, labels, None)


def probabilities_of(model: Model, table: pa.Table) -> np.ndarray:
    return model.predict_unrouted(table).of_every_class(model.labels)


def clusters_of(model: Model, table: pa.Table) -> np.ndarray:
    return model.predict_batch(table)[0]


def table_of(model: Model, table: pa.Table, min_probability: float | None = None) -> pd.DataFrame:
    import pandas as pd

    labels, (clusters, prediction) = model.labels, model.predict_batch(table)
    if labels.multilabel:
        sure = prediction.sure_enough(threshold(model, min_probability))
        predicted = (labels.decode if labels.gives_strings else labels.lists)(sure.classes())
        probabilities = np.fromiter(sure.of_predicted(sure.probabilities).to_lists(), object)
    else:
        predicted = _labels(model, prediction, min_probability)
        probabilities = prediction.confidence()
    return pd.DataFrame(
        {
            "prediction": as_series(predicted, model),
            "probability": probabilities,
            "cluster": clusters,
        }
    )


def top_of(model: Model, table: pa.Table, k: int) -> pd.DataFrame:
    import pandas as pd

    columns, (classes, probabilities) = {}, model.predict_unrouted(table).top(k, model.labels)
    for rank in range(classes.shape[1]):
        columns[f"label_{rank + 1}"] = as_series(
            model.labels.classes[classes[:, rank]], model, one_each=True
        )
        columns[f"probability_{rank + 1}"] = probabilities[:, rank]
    return pd.DataFrame(columns)


def as_series(values: np.ndarray, model: Model, one_each: bool = False) -> pd.Series:
    """Make a Series whose type does not depend on the values, so that all partitions agree.

    `one_each` says that each value is one class, even if the model gives several labels.
    """
    import pandas as pd

    strings = values.dtype == object and (one_each or model.labels.gives_strings)
    return pd.Series(values, dtype=pd.StringDtype(na_value=np.nan) if strings else values.dtype)


def arrow_types(model: Model) -> dict[str, pa.DataType]:
    """Give the Arrow types of the result columns that pandas may hold as objects."""
    label, labels = pa.array(model.labels.classes).type, model.labels
    if not labels.multilabel:
        return {"prediction": label, "probability": pa.float64()}
    prediction = pa.string() if labels.gives_strings else pa.list_(label)
    return {"prediction": prediction, "probability": pa.list_(pa.float64())}
