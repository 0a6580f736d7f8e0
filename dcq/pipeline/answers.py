"""What the commands write beside each row, as Arrow columns."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.conquer.prediction import Prediction
from dcq.corpus.labels import Labels
from dcq.support.arrow import from_numpy, from_strings


class Answers(NamedTuple):
    """Turns a prediction into the columns that a command was asked for."""

    labels: Labels
    classes: pa.Array
    min_probability: float | None
    scored: list[int]  # The classes whose probabilities are asked for.
    n_top: int

    @classmethod
    def of(
        cls, labels: Labels, min_probability: float | None, scored: list[str], n_top: int
    ) -> Answers:
        names = labels.classes
        if names.dtype.kind in "biuf":
            classes = from_numpy(names)
        else:
            classes = (
                from_strings(names).cast(pa.string())
                if isinstance(names[0], str)
                else pa.array(names)
            )
        return cls(labels, classes, min_probability, labels.numbers(scored), n_top)

    def columns(self, prediction: Prediction) -> pa.Table:
        columns = dict(zip(["prediction", "probability"], self._decided(prediction), strict=True))
        for number in self.scored:
            name = f"probability_of_{self.labels.classes[number]}"
            columns[name] = from_numpy(prediction.of_class(number, self.labels))
        if self.n_top:
            classes, probabilities = prediction.top(self.n_top, self.labels)
            for rank in range(classes.shape[1]):
                columns[f"label_{rank + 1}"] = self.classes.take(from_numpy(classes[:, rank]))
                columns[f"probability_{rank + 1}"] = from_numpy(probabilities[:, rank])
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _decided(self, prediction: Prediction) -> tuple[pa.Array, pa.Array]:
        """Give the predicted labels, less any abstentions, and their probabilities."""
        sure = prediction.sure_enough(self.min_probability)
        numbers, probabilities = sure.classes(), sure.of_predicted(sure.probabilities).values
        if not self.labels.multilabel:
            answered = probabilities >= (self.min_probability or 0)
            return self.classes.take(from_numpy(numbers.values, answered)), from_numpy(
                probabilities
            )
        bounds = from_numpy(numbers.offsets.astype(np.int32))
        lists = pa.ListArray.from_arrays(bounds, self.classes.take(from_numpy(numbers.values)))
        if self.labels.gives_strings:
            lists = pc.binary_join(lists, self.labels.separator)
        return lists, pa.ListArray.from_arrays(bounds, from_numpy(probabilities))
