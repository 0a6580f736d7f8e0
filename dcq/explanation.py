"""Why a model says what it says, in readable terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dcq.conquer.explaining import contributions, counts_for
from dcq.conquer.naming import TERMS_PER_CLASS, strengths
from dcq.errors import DCQError
from dcq.inputs import text_table
from dcq.learning_on import default_classifier
from dcq.model import Model
from dcq.terminal import printable
from dcq.text.batch import Batch


@dataclass(frozen=True, repr=False)
class Explanation:
    """A text's likeliest label, its cluster, and the terms that count most for and against it.

    An `effect` is what a term adds to the shared model's score for the label. A word's includes
    those of its characters, its case and its place. In a phrase, `_` stands for any word.
    """

    label: Any
    probability: float
    cluster: int
    terms: pd.DataFrame

    def __repr__(self) -> str:
        heading = (
            f"{self.label!r} with probability {self.probability:.3f}, in cluster {self.cluster}"
        )
        rows = (f"{effect:+8.3f}  {term}" for term, effect in self.terms.itertuples(index=False))
        return printable("\n".join([heading, *rows]))


def explain(model: Model, text: Any, n: int, label: Any) -> Explanation:
    shared, labels = default_classifier(model).shared, model.labels
    table = text_table([text] if isinstance(text, str) else text, model.columns)
    if len(table) != 1:
        raise DCQError(f"explain takes one text, not {len(table):,}")
    (cluster,), ((chances,), (chosen,), _) = model.judge(table)
    number = int(chances.argmax() if labels.multilabel else chosen)
    if label is not None:
        number = labels.number(label)
    output, sign = (0, 2 * number - 1) if labels.n_outputs == 1 else (number, 1)
    terms = contributions(shared, Batch.from_table(table).tokens, output, n)
    frame = pd.DataFrame(
        [(term, sign * effect) for term, effect in terms], None, ["term", "effect"]
    )
    return Explanation(labels.classes.tolist()[number], float(chances[number]), int(cluster), frame)


def top_terms(model: Model, n: int) -> pd.DataFrame:
    shared = default_classifier(model).shared
    columns = shared.vocabulary.columns_of(np.array(list(shared.names)))
    by_class = strengths(shared.table[columns], shared.n_texts[columns]).T
    best = np.argsort(-by_class, kind="stable")[:, : max(n, TERMS_PER_CLASS)]
    numbers = np.arange(len(best)).repeat(best.shape[1])
    terms = np.array(list(shared.names.values()), object)[best.ravel()].tolist()
    binary, strength = model.labels.n_outputs == 1, by_class[numbers, best.ravel()].astype(float)
    outputs, signs = (0 * numbers, 2 * numbers - 1) if binary else (numbers, np.ones(len(numbers)))
    is_phrase = np.array([" " in term for term in terms], bool)
    kept = (strength > 0) & (is_phrase | counts_for(shared, terms, outputs, signs))
    frame = pd.DataFrame(
        {"label": model.labels.classes[numbers], "term": terms, "strength": strength}
    )
    return frame[kept].groupby(numbers[kept]).head(n).reset_index(drop=True)
