"""Why a model says what it says, in readable terms."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcq.conquer.linear.explaining import contributions, counts_for
from dcq.conquer.linear.naming import TERMS_PER_CLASS
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts, Label
from dcq.support.errors import DCQError
from dcq.support.terminal import printable
from dcq.text.batch import Batch
from dcq.text.inputs import text_table


@dataclass(frozen=True, repr=False)
class Explanation:
    """A text's label, its cluster, and the terms that count most for and against the label.

    Attributes
    ----------
    label : str, int or bool
        The class that is explained.
    probability : float
        The model's probability of that class.
    cluster : int
        The text's cluster.
    terms : pandas.DataFrame
        Each "term" with its "effect", which is what it adds to the linear model's score for the
        label. A word's effect includes those of its characters, its case and its place. In a
        phrase, ``_`` stands for any word.
    """

    label: Label
    probability: float
    cluster: int
    terms: pd.DataFrame

    def __repr__(self) -> str:
        heading = (
            f"{self.label!r} with probability {self.probability:.3f}, in cluster {self.cluster}"
        )
        rows = (f"{effect:+8.3f}  {term}" for term, effect in self.terms.itertuples(index=False))
        return printable("\n".join([heading, *rows]))


def explain(model: Model, text: str | InMemoryTexts, n: int, label: Label | None) -> Explanation:
    linear, labels = model.stacked.linear, model.labels
    table = text_table([text] if isinstance(text, str) else text, model.columns)
    if len(table) != 1:
        raise DCQError(f"explain takes one text, not {len(table):,}")
    (cluster,), prediction = model.predict_batch(table)
    (probabilities,) = prediction.of_every_class(labels)
    number = int(probabilities.argmax() if labels.multilabel else prediction.classes().values[0])
    if label is not None:
        number = labels.number(label)
    output, sign = (0, 2 * number - 1) if labels.n_outputs == 1 else (number, 1)
    tokens = Batch.from_table(table, (), model.folds_width).tokens
    local = model.stacked.clusters[cluster]
    effects = defaultdict(
        float, contributions(linear, tokens, output, n if local.word_model is None else None)
    )
    if local.word_model is not None:
        ratio = local.calibrator.slopes[-1] / local.calibrator.slopes[0]
        for term, effect in contributions(local.word_model, tokens, output, None):
            effects[term] += ratio * effect
    terms = sorted(effects.items(), key=lambda item: -abs(item[1]))[:n]
    frame = pd.DataFrame(
        [(term, sign * effect) for term, effect in terms], columns=["term", "effect"]
    )
    return Explanation(
        labels.classes.tolist()[number], float(probabilities[number]), int(cluster), frame
    )


def top_terms(model: Model, n: int) -> pd.DataFrame:
    linear = model.stacked.linear
    columns = linear.vocabulary.columns_of(np.array(list(linear.names)))
    places, numbers, strengths = linear.strongest(columns, max(n, TERMS_PER_CLASS))
    order = np.lexsort((places, -strengths, numbers))
    order = order[strengths[order] > 0]
    numbers = numbers[order]
    terms = np.array(list(linear.names.values()), object)[places[order]].tolist()
    binary = model.labels.n_outputs == 1
    outputs, signs = (0 * numbers, 2 * numbers - 1) if binary else (numbers, np.ones(len(numbers)))
    kept = np.array([" " in term for term in terms], bool) | counts_for(
        linear, terms, outputs, signs
    )
    frame = pd.DataFrame(
        {
            "label": model.labels.classes[numbers],
            "term": terms,
            "strength": strengths[order].astype(float),
        }
    )
    return frame[kept].groupby(numbers[kept]).head(n).reset_index(drop=True)
