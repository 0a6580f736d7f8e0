"""Training the encoder's scorer.

Encoding is slow, so on a large corpus the number of encoded rows doubles only while that helps.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.calibration.train import fit_shared_calibrator, log_loss
from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.model import EncoderScorer, Probe
from dcq.conquer.encoder.probe import Encoded, costs_to_try, fit_probe
from dcq.conquer.encoder.vectors import VectorStore
from dcq.conquer.held_out import (
    MAX_ENCODED_HELD_OUT_ROWS,
    FirstScores,
    Folds,
    OutOfFoldScores,
    held_out_task,
)
from dcq.conquer.linear.search import change_of_loss
from dcq.conquer.trainer import TrainedScorer
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import COUNTED_SHARDS, Corpus

_ALWAYS_ENCODED_ROWS = 12_000
_FIRST_ROWS, _FIRST_ROWS_PER_CLASS, _MAX_ROWS = 4_000, 10, 128_000
_MIN_GAIN, _MIN_GAIN_OF_DOUBLING = 0.01, 0.01  # As fractions of the held-out loss.
ENCODER_WEIGHT = 0.6  # The encoder's weight in the logits, until held-out rows say otherwise.


class EncoderTraining(NamedTuple):
    trained: TrainedScorer | None  # None where it does not help.
    choice: tuple[str | bool, str]  # The encoder's name or False, and the reason, for `choices_`.


def train_on_vectors(
    corpus: Corpus, encoder: Encoder, folds: Folds, linear: TrainedScorer
) -> EncoderTraining:
    """Train the encoder's scorer, and decide whether it is worth its time.

    The shards and the linear scorer's results must be persisted, as each doubling reads them again.
    """
    trainer = _ProbeTrainer(corpus, VectorStore.of(corpus.run, encoder), folds, linear)
    if corpus.n_rows <= _ALWAYS_ENCODED_ROWS:
        trained = trainer.train(dict.fromkeys(range(len(corpus.shards)), corpus.n_rows))[0]
        return EncoderTraining(
            trained, (str(encoder), f"it encoded all {corpus.n_rows:,} distinct texts")
        )
    n_rows = max(_FIRST_ROWS, _FIRST_ROWS_PER_CLASS * len(corpus.labels.classes)) // 2
    _, linear_loss, loss = trainer.train(trainer.counts(n_rows))
    while True:
        n_rows, previous_loss = 2 * n_rows, loss
        trained, _, loss = trainer.train(trainer.counts(n_rows))
        has_levelled_off = previous_loss - loss < _MIN_GAIN_OF_DOUBLING * linear_loss
        if has_levelled_off or n_rows >= min(corpus.n_rows, _MAX_ROWS):
            break
    gain = 1 - loss / linear_loss
    why = f"With {trainer.n_encoded:,} texts encoded, {encoder} {change_of_loss(gain)}."
    if gain < _MIN_GAIN:
        return EncoderTraining(None, (False, f"{why} That is not worth the time that it takes."))
    return EncoderTraining(trained, (str(encoder), f"{why} More texts would add little."))


@dataclass
class _ProbeTrainer:
    corpus: Corpus
    store: VectorStore
    folds: Folds
    linear: TrainedScorer
    n_encoded: int = 0

    def counts(self, n_rows: int) -> dict[int, int]:
        """Say how many rows to take from each shard, to have `n_rows` besides the held-out ones."""
        held = list(chain(*self.folds))
        rest = [n for n in range(len(self.corpus.shards)) if n not in held][:COUNTED_SHARDS]
        return dict.fromkeys(rest, -(-n_rows // len(rest))) | dict.fromkeys(
            held, MAX_ENCODED_HELD_OUT_ROWS // len(held)
        )

    def train(self, counts: dict[int, int]) -> tuple[TrainedScorer, float, float]:
        """Train on so many first rows of each shard, with the better value of C.

        Also return two held-out losses: of the linear scorer alone, and of both scorers together.
        """
        run, labels = self.corpus.run, self.corpus.labels
        texts, targets = zip(*self.corpus.first_rows(counts), strict=True)
        shards = np.repeat(list(counts), list(map(len, texts)))
        vectors, self.n_encoded = self.store.vectors(pa.concat_arrays(texts)), len(shards)
        rows = run.broadcast(Encoded(vectors, Targets.concatenate(list(targets)), shards))
        fits = [
            partial(run.task, "probe", fit_probe, rows, labels=labels, cost=cost)
            for cost in costs_to_try(len(labels.classes))
        ]
        numbers, tasks = list(chain(*self.folds)), []
        for fit, fold in product(fits, self.folds):
            probe = fit(without=fold)
            tasks += [run.task("validate", _score, probe, rows, shard=n) for n in fold]
        scores = iter(run.persist(tasks))
        by_cost = [{n: next(scores) for n in numbers} for _ in fits]
        losses = run.compute(*map(self._losses, by_cost))
        best = int(np.argmin([both for _, both in losses]))
        scorer = run.task("probe", EncoderScorer, self.store.encoder, fits[best](without=[]))
        return TrainedScorer(scorer, by_cost[best]), losses[best][0], losses[best][1]

    def _losses(self, scores: dict[int, Delayed]) -> Delayed:
        corpus = self.corpus
        held_out = [
            held_out_task(corpus, n, [self.linear.out_of_fold[n], of_shard])
            for n, of_shard in scores.items()
        ]
        return corpus.run.task(
            "calibrate", _losses, held_out, labels=corpus.labels, priors=corpus.priors
        )


def _score(probe: Probe, rows: Encoded, shard: int) -> FirstScores:
    return FirstScores(probe.logits(rows.vectors[rows.shards == shard]))


def _losses(
    held_out: list[OutOfFoldScores], labels: Labels, priors: np.ndarray
) -> tuple[float, float]:
    def loss(parts: list[OutOfFoldScores], encoder_weight: float) -> float:
        return log_loss(fit_shared_calibrator(parts, labels, priors, encoder_weight), parts, labels)

    linear_alone = [part._replace(scores=part.scores[:, :, :-1]) for part in held_out]
    return loss(linear_alone, 0), loss(held_out, ENCODER_WEIGHT)
