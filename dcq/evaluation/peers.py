"""Scoring another library's classifier of raw texts on one of dcq's folds."""

import numpy as np
from sklearn.base import clone

from dcq.conquer.prediction import Prediction, every_class
from dcq.corpus.labels import Labels
from dcq.corpus.shards import Shard
from dcq.evaluation.tally import Scored, Tally, merge, tally
from dcq.pipeline.types import Estimator
from dcq.support.columns import TEXT

_SCORES_PER_BATCH = 1 << 20


def tally_peer(train: list[Shard], test: list[Shard], peer: Estimator, labels: Labels) -> Tally:
    """Train a clone of `peer` and count its outcomes on the test shards.

    It gets all its training texts at once, and several labels per text as an indicator matrix.
    """
    rows, n_classes = Shard.concatenate(train), len(labels.classes)
    classes = rows.targets.classes
    truth = (
        rows.targets.indicator(n_classes).view(np.int8)
        if labels.multilabel
        else labels.decode(classes)
    )
    fitted, parts = clone(peer).fit(rows.batch.columns[TEXT].to_pylist(), truth), []
    rows, step = Shard.concatenate(test), max(1, _SCORES_PER_BATCH // n_classes)
    for start in range(0, rows.batch.n_rows, step):
        part = rows.take(np.arange(start, min(start + step, rows.batch.n_rows)))
        answers = fitted.predict(part.batch.columns[TEXT].to_pylist())
        if labels.multilabel:
            predicted = flags = (
                answers.toarray() if hasattr(answers, "toarray") else np.asarray(answers)
            ) > 0
        else:
            predicted = np.array(labels.numbers(np.asarray(answers).tolist()))
            flags = predicted[:, None] == np.arange(n_classes)
        prediction = Prediction(every_class(*flags.shape), flags.astype(float), predicted, None)
        parts.append(
            tally(Scored(np.zeros(len(flags), int), prediction, part.targets), labels, 1, [])
        )
    return merge(parts, n_classes)
