"""The classifier that gives any text a topic, which is trained on the clustered sample."""

from copy import replace
from typing import cast

import numpy as np
import pyarrow as pa

from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.linear.model import LinearScorer
from dcq.conquer.linear.options import Linear
from dcq.conquer.stacking.model import ClusterClassifier
from dcq.corpus.chunks import LabelledRows
from dcq.corpus.loading import load_corpus
from dcq.estimators.classifier import DCQClassifier
from dcq.pipeline.model import Model
from dcq.pipeline.settings import Settings
from dcq.pipeline.train import fit_model
from dcq.running.run import Run
from dcq.text.tokens import tokenise

# The clusters are noisy labels. A strong penalty smooths them, and then agrees better with people's
# classes than they do. A search would choose a weak one, which copies the noise.
_COST = 0.2
_FEW_TEXTS_PER_TOPIC = 100  # With fewer the penalty is eased, or large topics would take them all.
# Character n-grams make assigning much slower, so they are used only if words will not do, as in
# Thai or in a small sample.
_MAX_UNSEEN_FRACTION = 0.2


def train_assigner(run: Run, texts: pa.Array, clusters: np.ndarray, seed: int) -> Model:
    characters = (4, 4) if _unseen_fraction(texts) > _MAX_UNSEEN_FRACTION else False
    cost = _COST * max(1, _FEW_TEXTS_PER_TOPIC * len(np.unique(clusters)) / len(texts))
    linear = Linear(["words", "pairs"], characters, cost, trees=0)
    classifier = DCQClassifier(
        1, random_state=seed, preset="fast", linear=linear, metric="accuracy"
    )
    settings = Settings.of(classifier.get_params(deep=False))
    corpus = load_corpus(run, LabelledRows(texts, clusters), settings.load_options)
    (model,) = run.compute(fit_model(corpus, settings).model)
    # What these say of the sample and its clusters does not hold for the corpus and its topics.
    stacked = replace(model.stacked, choices={}, prevalence_correction=None, repeated=None)
    return replace(model, classifier=stacked)


def _unseen_fraction(texts: pa.Array) -> float:
    """Estimate how much of a new text is in words that these lack, as Good and Turing would."""
    ids, types, _ = tokenise(texts)
    words = np.unique(types.word_hashes, return_inverse=True)[1][ids.values]
    lengths = types.words.lengths[ids.values]
    return lengths[np.bincount(words)[words] == 1].sum() / max(1, lengths.sum())


def renumbered(model: Model, order: np.ndarray) -> Model:
    """Give the number 0 to topic `order[0]`, and so on. The scores are otherwise the same."""
    stacked = model.stacked
    linear, (slopes, intercepts) = cast(LinearScorer, stacked.linear), stacked.shared_calibrator
    if len(order) > 2:
        table = linear.table.take(np.r_[0, 1 + order], axis=1)
        linear = replace(linear, table=table, offsets=linear.offsets[order])
        calibrator = Calibrator(slopes, intercepts[order])
    else:  # Two topics have one logit, which is that of the second.
        calibrator = Calibrator(-slopes, -intercepts) if order[0] else stacked.shared_calibrator
    stacked = replace(
        stacked,
        linear=replace(linear, names={}),
        shared_calibrator=calibrator,
        clusters=[ClusterClassifier(calibrator)],
    )
    labels = replace(model.labels, counts=model.labels.counts[order])
    return replace(model, labels=labels, classifier=stacked)
