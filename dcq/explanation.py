"""Why a model says what it says, in readable terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dcq.conquer.explaining import contributions, strengths
from dcq.errors import DCQError
from dcq.inputs import text_table
from dcq.learning_on import default_classifier
from dcq.model import Model
from dcq.text.batch import Batch


@dataclass(frozen=True, repr=False)
class Explanation:
    """A text's likeliest label, its cluster, and the terms that count most for and against it.

    An `effect` is what a term adds to the shared model's score for the label. In a term, `[abc]`
    is a run of characters within a word, and `_` stands for any word.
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
        return "\n".join([heading, *rows])


def explain(model: Model, text: Any, n: int, label: Any) -> Explanation:
    shared, labels = default_classifier(model).shared, model.labels
    table = text_table([text] if isinstance(text, str) else text, model.columns)
    if len(table) != 1:
        raise DCQError(f"explain takes one text, not {len(table):,}")
    (cluster,), ((chances,), (chosen,), _) = model.judge(table)
    number = int(chances.argmax() if labels.multilabel else chosen)
    if label is not None:
        number = labels.number(label)
    mix = np.array([2 * number - 1]) if labels.n_outputs == 1 else np.arange(len(chances)) == number
    terms = contributions(shared.vocabulary, shared.table, Batch.from_table(table).tokens, mix, n)
    frame = pd.DataFrame(terms, columns=["term", "effect"])
    return Explanation(labels.classes.tolist()[number], float(chances[number]), int(cluster), frame)


def top_terms(model: Model, n: int) -> pd.DataFrame:
    shared = default_classifier(model).shared
    columns = shared.vocabulary.columns_of(np.array(list(shared.names)))
    by_class = strengths(shared.table[columns], shared.n_texts[columns]).T
    names = list(shared.names.values())
    rows = [
        (label, names[at], float(own[at]))
        for label, own in zip(model.labels.classes.tolist(), by_class, strict=True)
        for at in np.argsort(-own, kind="stable")[:n]
        if own[at] > 0
    ]
    return pd.DataFrame(rows, columns=["label", "term", "strength"])
