"""Folding new rows into a trained default model, without the rows that it was trained on."""

from dataclasses import replace
from itertools import compress
from operator import attrgetter

import numpy as np
from dask.delayed import Delayed

from dcq.conquer import learner
from dcq.conquer.heads import Head, refit_head
from dcq.conquer.learner import Learner
from dcq.conquer.naming import UNKNOWN_OWNER
from dcq.conquer.presets import Plan, make_plan
from dcq.conquer.shared import HeldOut, SharedModel, Training, score_held_out
from dcq.conquer.stacked import Stacked
from dcq.conquer.vocabulary import Vocabulary
from dcq.corpus.shards import Corpus
from dcq.labels import Labels

# A weight moves all the way to what the new rows want while few texts stand behind it, and then by
# their share of the evidence. This many texts are "few".
_FEW_TEXTS = 30


def update_stacked(
    corpus: Corpus, stacked: Stacked, old: Delayed, n_old_rows: int, fade: float, recalibrate: bool
) -> Delayed:
    """`old` is `stacked` on the workers."""
    run, shared, plan = corpus.run, stacked.shared, make_plan(corpus, "default")
    room = max(0, plan.most_columns - shared.vocabulary.n_columns)
    plan = replace(
        plan, ngrams=shared.vocabulary.ngrams, offsets=shared.offsets, most_columns=room,
        most_columns_if_rare=min(room, plan.most_columns_if_rare),
    )  # fmt: skip
    training = Training(corpus, plan)
    vocabulary = run.task("vocabulary", _widen, old, training.vocabulary(), room=room)
    examples = training.examples(vocabulary)
    counts = training.class_counts(vocabulary, examples)
    start = run.task(
        "scales", _start, old, vocabulary, counts, plan=plan, n_old_rows=n_old_rows, fade=fade
    )

    def tempered(state: Delayed) -> Delayed:
        return run.task("shared", _temper, old, vocabulary, start, state, fade=fade)

    held = plan.folds[0] if recalibrate else []
    state = training.go_on(start, [e for number, e in enumerate(examples) if number not in held])
    so_far, last = tempered(state), [examples[number] for number in held]
    networks = run.task("shared", attrgetter("shared.networks"), old)  # They stay as they are.
    held_out = [
        run.task("validate", score_held_out, so_far, examples[n], networks, corpus.shards[n])
        for n in held
    ]
    state = tempered(training.go_on(state, last)) if last else so_far
    return run.task(
        "conquer", _assemble, old, training.finish(vocabulary, state, networks), held_out,
        labels=corpus.labels, n_old_rows=n_old_rows,
    )  # fmt: skip


def _widen(old: Stacked, new: Vocabulary, room: int) -> Vocabulary:
    known = old.shared.vocabulary
    return Vocabulary.from_flags(new.ngrams, known.flags | new.flags) if room else known


def _old_columns(old: Stacked, vocabulary: Vocabulary) -> np.ndarray:
    return vocabulary.columns_of(old.shared.vocabulary.buckets())


def _start(
    old: Stacked, vocabulary: Vocabulary, counts: list, plan: Plan, n_old_rows: int, fade: float
) -> Learner:
    state, weighted = learner.start(counts, plan, n_old_rows), old.shared.table[:, 0] > 0
    columns = _old_columns(old, vocabulary)[weighted]
    state.table[columns] = old.shared.table[weighted]
    state.table[:, 1:] *= 1 - fade
    return state


def _temper(
    old: Stacked, vocabulary: Vocabulary, start: Learner, end: Learner, fade: float
) -> Learner:
    n_texts = end.n_texts.copy()
    n_texts[_old_columns(old, vocabulary)] += (1 - fade) * old.shared.n_texts
    shares = (end.n_texts + _FEW_TEXTS) / (n_texts + _FEW_TEXTS)
    table = start.table + shares[:, None] * (end.average - start.table)
    return Learner(table, table, 0, n_texts)


def _assemble(
    old: Stacked, shared: SharedModel, held_out: list[HeldOut], labels: Labels, n_old_rows: int
) -> Stacked:
    before = old.shared_head
    after = refit_head(before, held_out, labels, n_old_rows) if held_out else before
    heads = [
        Head(
            own.slopes + after.slopes - before.slopes,
            own.intercepts + after.intercepts - before.intercepts,
        )
        for own in old.heads
    ]
    owners, known = shared.owners.copy(), old.shared.owners != UNKNOWN_OWNER
    owners[_old_columns(old, shared.vocabulary)[known]] = old.shared.owners[known]
    # New rows may hold another n-gram of an old column, which must not give it its name.
    columns = shared.vocabulary.columns_of(np.array(list(shared.names)))
    unchanged = owners[columns] == shared.owners[columns]
    names = dict(compress(shared.names.items(), unchanged)) | old.shared.names
    shared = replace(shared, names=names, owners=owners)
    return Stacked(shared, after, heads, old.decision)
