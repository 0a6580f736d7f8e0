"""Updating a dense table of weights, by going on with the SVMs' dual coordinate descent.

Replayed rows stand in for the old ones. They start with the dual variables that they would have if
the old weights had been trained on them. So they pull on nothing at first, and resist just as far
as the new rows would move their scores.
"""

from copy import replace
from typing import NamedTuple

import numpy as np

from dcq.conquer.linear import class_mix as mix
from dcq.conquer.linear import steps
from dcq.conquer.linear.model import LinearScorer, linear_scores
from dcq.conquer.linear.ngrams import CHAR_NGRAM
from dcq.conquer.linear.plan import Plan, offsets_for
from dcq.conquer.linear.replay import replayed
from dcq.conquer.linear.steps import ClassCounts, Examples
from dcq.conquer.linear.summary import TrainingSummary, class_sizes
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.update import Update, old_columns
from dcq.corpus.labels import indicator
from dcq.corpus.shards import SHARDS_IN_MEMORY

# The weight of further rows of a class that has enough already. They teach mostly that their rare
# n-grams count for that class, as no other class had the chance to show them. At full weight they
# cost up to 3 points of accuracy.
_WEIGHT_OF_SURPLUS = 0.3
# An old class meets a new one's real rows, but the new one meets only replayed rows, which are less
# like its own, so the last class to come would win. Old classes therefore make only half of their
# change for a small batch, and all of it for one that is a quarter of the rows.
_YIELDING = (0.05, 0.25), (0.5, 1.0)


class Learnt(NamedTuple):
    """The scorer and its summary, at some point in an update."""

    scorer: LinearScorer
    summary: TrainingSummary
    shrinkage: float = 1.0  # The factor by which fading has shrunk the scores.


def with_room(
    old: LinearScorer, summary: TrainingSummary, vocabulary: Vocabulary, update: Update
) -> Learnt:
    """Widen the weights and counts for the new n-grams and classes.

    `old` already has outputs for the new classes.
    """
    columns, (table, totals, is_char_ngram) = old_columns(old, vocabulary), summary.counts
    places = np.arange(table.shape[1])
    if update.adds_classes:
        places = np.r_[0, 1 + update.places]
        if update.before.n_outputs == 1:
            table = np.insert(table, 1, table[:, 0] - np.minimum(*table.T), axis=1)
            totals = np.insert(totals, 1, totals[0] - totals[1])
    counts = ClassCounts.empty(vocabulary.n_columns, len(old.offsets))
    counts.table[columns[:, None], places], counts.totals[places] = table, totals
    counts.is_char_ngram[columns] = is_char_ngram
    weights = np.zeros(counts.table.shape, np.float32)
    weights[columns] = old.table
    summary = summary._replace(
        counts=counts,
        sampled=update.spread(summary.sampled, 0),
        class_weights=update.spread(summary.class_weights, 1),
    )
    scorer = LinearScorer(
        vocabulary=vocabulary,
        table=weights,
        offsets=old.offsets,
        document_frequency=counts.document_frequency,
    )
    return Learnt(scorer, summary)


class Rehearsal(NamedTuple):
    """Replayed rows, and how the old weights fare on them."""

    rows: Examples
    signs: np.ndarray  # By row and output: 1 where the score should be high, and otherwise -1.
    margins: np.ndarray  # The scores times the signs, without the intercepts.


def rehearse(before: Learnt) -> Rehearsal:
    """Make up rows that stand in for the old ones, and score them with the old weights."""
    scorer, counts = before.scorer, before.summary.counts
    random = np.random.default_rng(int(counts.totals[0]))  # Each update gets other rows.
    rows = replayed(counts, scorer.vocabulary.ngrams.char_ngram_weight, random)
    signs = 2 * indicator(rows.outputs, len(scorer.offsets)).astype(np.float32) - 1
    return Rehearsal(rows, signs, signs * linear_scores(scorer.table, rows.rows)[:, :, 0])


def learn(
    before: Learnt, rehearsal: Rehearsal, shards: list[Examples], plan: Plan, update: Update
) -> Learnt:
    """Train on the new shards together with the replayed rows.

    `plan.costs` holds the C that the user gave, or else 0.
    """
    (scorer, old, shrinkage), (replay, signs, margins) = before, rehearsal
    summary, kept = _with_rows(old, shards, scorer.vocabulary, update), 1 - update.fade
    sizes, cost = class_sizes(summary.counts), plan.costs[0] or _cost(old, summary)
    priors, weighted_priors = (
        ((by_class + 0.5) / (summary.counts.n_rows + 1)).clip(max=0.999)[-len(scorer.offsets) :]
        for by_class in (sizes, sizes * summary.class_weights)
    )
    plan = replace(plan, priors=priors, costs=(cost, cost))
    state = steps.start(summary.counts, plan)
    state.table[:, 1:] = kept * scorer.table[:, 1:]
    state = replace(state, average=state.table.copy(), offsets=offsets_for(weighted_priors))

    # At the optimum of the squared hinge loss, a dual variable is 2 C times the row's shortfall.
    # Fading shrinks the weights, and the replayed rows win some back, but less the more has faded.
    costs = old.cost * kept * _weighted(replay, old.class_weights).targets.weights
    duals = (
        2 * costs[:, None] * (1 - (1 - update.fade**2) * margins - signs * scorer.offsets).clip(0)
    )
    faded = _weighted(replay, max(kept, 1e-9) * summary.class_weights)
    caution = 1 - (1 - _WEIGHT_OF_SURPLUS) * mix.unwanted_growth(old, summary) * (
        not update.is_sample
    )
    new = [_weighted(shard, summary.class_weights * caution) for shard in shards]
    turns, all_duals = _interleaved(faded, duals, new)
    state = steps.train_in_place(state, turns, plan, all_duals)
    if update.adds_classes and not (update.is_sample or update.after.multilabel):
        absent = 1 + np.flatnonzero(update.after.counts == 0)
        new_fraction = 1 - kept * old.counts.n_rows / summary.counts.n_rows
        kept_change, earlier = np.interp(new_fraction, *_YIELDING), kept * scorer.table[:, absent]
        state.average[:, absent] = earlier + kept_change * (state.average[:, absent] - earlier)
    if update.fade and margins.sum() > 0:
        after = signs * steps.score(state, replay)[:, :, 0]
        shrinkage *= float(np.clip(after.sum() / margins.sum(), kept, 1))
    return Learnt(steps.finish(scorer.vocabulary, state), summary._replace(cost=cost), shrinkage)


def _with_rows(
    old: TrainingSummary, shards: list[Examples], vocabulary: Vocabulary, update: Update
) -> TrainingSummary:
    """Fade the old counts, add the new rows, and work out the class weights again."""
    counts, kept = old.counts.copy(), 1 - update.fade
    if update.fade:
        counts.table[:], counts.totals[:] = (
            np.rint(kept * counts.table),
            np.rint(kept * counts.totals),
        )
    earlier = class_sizes(counts)
    for shard in shards:
        counts.add(shard, with_char_ngrams=CHAR_NGRAM in vocabulary.ngrams.families)
    sizes = class_sizes(counts)
    sampled = kept * old.sampled + (sizes - earlier) * (update.is_sample and not old.keeps_mix)
    weights = (
        np.ones(len(sizes))
        if update.after.multilabel
        else mix.class_weights(sizes, sampled, old.keeps_mix)
    )
    return old._replace(counts=counts, sampled=sampled, class_weights=weights)


def _cost(old: TrainingSummary, new: TrainingSummary) -> float:
    """Scale the old C as the usual C changes with the numbers of rows and of classes."""
    return old.cost * new.usual_cost / old.usual_cost


def _weighted(shard: Examples, by_class: np.ndarray) -> Examples:
    classes, weights = shard.targets
    factors = by_class[classes.values] if (classes.lengths == 1).all() else by_class.mean()
    return replace(
        shard, targets=shard.targets._replace(weights=(weights * factors).astype(np.float32))
    )


def _interleaved(
    replay: Examples, duals: np.ndarray, shards: list[Examples]
) -> tuple[list[Examples], list[np.ndarray]]:
    """Shuffle the replayed and the new rows into shards, each with its dual variables."""
    whole = Examples.concatenate([replay, *shards])
    n_rows = whole.outputs.n_rows
    duals = np.pad(duals.astype(np.float32), [(0, n_rows - len(duals)), (0, 0)])
    parts = np.array_split(np.random.default_rng(0).permutation(n_rows), SHARDS_IN_MEMORY)
    return [whole.take(rows) for rows in parts], [duals[rows] for rows in parts]
