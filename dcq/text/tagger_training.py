"""Trains the tagger's table: softmax regression by AdaGrad, on the tagger's own earlier tags."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcq.compiled import kernel
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError
from dcq.text.tagger import (
    GAP,
    N_CONTEXT_FEATURES,
    N_NAMING_THE_WORD,
    NO_TAG,
    TABLE_BITS,
    TEMPLATES,
    UPOS,
    context_rows,
    describe,
    trait_row,
)
from dcq.text.tokens import from_token_lists
from dcq.text.treebank import Sentence, raw_tokens, unzip

_EPOCHS = 12
_LEARNING_RATE = 0.3
_FEATURE_DROPOUT = 0.25
_WORD_DROPOUT = 1.5  # A word seen n times is treated as unseen with odds of this to n.
_N_FEATURES = len(TEMPLATES) + N_CONTEXT_FEATURES
_UNTAGGED = 255
_CASES: list[Callable[[str], str]] = [str, str.lower, str.title, str.upper]


class _Examples(NamedTuple):
    """Sentences as `describe` gives them, with each token's true tag."""

    line: np.ndarray
    offsets: np.ndarray
    traits: np.ndarray
    gold: np.ndarray


class _Epoch(NamedTuple):
    """The random draws of one pass."""

    order: np.ndarray  # The order of the sentences.
    hidden: np.ndarray  # The tokens that pass as unseen words.
    kept: np.ndarray  # Flags, by token and feature, for those that dropout keeps.


class _State(NamedTuple):
    """AdaGrad's tables, and room for one token's rows and scores."""

    weights: np.ndarray
    squares: np.ndarray
    rows: np.ndarray
    scores: np.ndarray


def train_tagger(sentences: list[Sentence], path: Path, seed: int = 0) -> None:
    """Write a weights file for `PosTagger(weights=path)`."""
    if not sentences:
        raise DCQError("there are no sentences to train the tagger on")
    random = np.random.default_rng(seed)
    token_lists, tag_lists = zip(*_variants(sentences, random), strict=True)
    tokens = from_token_lists(list(token_lists))
    number = {None: _UNTAGGED} | {tag: index for index, tag in enumerate(UPOS)}
    gold = np.array([number[tag] for tags in tag_lists for tag in tags], np.uint8)
    line, _, traits = describe(tokens)
    _, word, counts = np.unique(
        tokens.types.word_hashes[tokens.ids.values], return_inverse=True, return_counts=True
    )
    seen = counts[word] * len(sentences) / len(token_lists)

    weights = np.zeros((1 << TABLE_BITS, NO_TAG), np.float32)
    squares, average = np.full_like(weights, 1.0), np.zeros_like(weights)
    examples = _Examples(line, tokens.ids.offsets, traits, gold)
    state = _State(weights, squares, np.empty(_N_FEATURES, np.uint64), np.empty(NO_TAG, np.float32))
    for epoch in range(_EPOCHS):
        hidden = random.random(len(gold)) < _WORD_DROPOUT / (_WORD_DROPOUT + seen)
        kept = random.random((len(gold), _N_FEATURES), np.float32) > _FEATURE_DROPOUT
        _train_epoch(examples, _Epoch(random.permutation(len(token_lists)), hidden, kept), state)
        if epoch >= _EPOCHS // 2:
            average += weights
    rounded = np.rint(average * (127 / abs(average).max()))
    relative = (rounded[:, :-1] - rounded[:, -1:]).clip(-128, 127)
    with atomic_write(path) as file:
        np.savez_compressed(file, weights=relative.astype(np.int8))


def _variants(sentences: list[Sentence], random: np.random.Generator) -> list[tuple[list, list]]:
    """Give each sentence as the treebank splits it, as dcq does, and as it might be tweeted."""
    variants = []
    for sentence, raw in zip(sentences, raw_tokens(sentences), strict=True):
        variants += [unzip(sentence.words), raw, _tweeted(sentence, random)]
    return variants


def _tweeted(sentence: Sentence, random: np.random.Generator) -> tuple[list, list]:
    """Imitate a tweet, as treebanks mostly lack them.

    It has careless case and apostrophes, and now and then a mention, an emoji or a hashtag.
    """
    recase = _CASES[random.choice(len(_CASES), p=[0.75, 0.2, 0.03, 0.02])]
    source = sentence.written if random.random() < 0.5 else sentence.words
    tagged = [(recase(form.replace("'", "") or form), tag) for form, tag in source]
    if tagged[-1][0] == "." and random.random() < 0.5:
        tagged.pop()
    name = "".join(random.choice(list("abcdeilmnorstu"), 6))
    for chance, before, after in [
        (0.05, [(f"@{name}", "PROPN")], []),
        (0.05, [("RT", "X"), (f"@{name}", "PROPN"), (":", "PUNCT")], []),
        (0.03, [], [(str(random.choice(list("😂😍😭❤👍🔥🙏☺✨🎉"))), "SYM")]),
        (0.03, [], [(f"#{name}", "X")]),
    ]:
        if random.random() < chance:
            tagged = before + tagged + after
    return unzip(tagged)


@kernel
def _train_epoch(examples: _Examples, epoch: _Epoch, state: _State) -> None:
    line, offsets, traits, gold = examples
    order, hidden, kept = epoch
    weights, squares, rows, scores = state
    for text in order:
        last_tag = earlier_tag = np.int64(NO_TAG)
        for at in range(offsets[text], offsets[text + 1]):
            window, n_rows = line[at + GAP * text :], 0
            for template in range(len(TEMPLATES)):
                position, trait = TEMPLATES[template, 0], TEMPLATES[template, 1]
                if kept[at, template] and not (hidden[at] and position == 2 and trait < 2):
                    rows[n_rows] = trait_row(traits[window[position], trait], template)
                    n_rows += 1
            context = context_rows(traits, window[1], window[2], window[3], last_tag, earlier_tag)
            for feature in range(N_NAMING_THE_WORD if hidden[at] else 0, len(context)):
                if kept[at, len(TEMPLATES) + feature]:
                    rows[n_rows] = context[feature]
                    n_rows += 1

            best = 0
            for tag in range(NO_TAG):
                scores[tag] = 0
                for feature in range(n_rows):
                    scores[tag] += weights[rows[feature], tag]
                best = tag if scores[tag] > scores[best] else best
            earlier_tag, last_tag = last_tag, np.int64(best)
            if gold[at] == _UNTAGGED:
                continue
            greatest, total = scores[best], 0.0
            for tag in range(NO_TAG):
                scores[tag] = np.exp(scores[tag] - greatest)
                total += scores[tag]
            for tag in range(NO_TAG):
                gradient = scores[tag] / total - (tag == gold[at])
                if abs(gradient) > 0.01:  # Skipping tiny steps keeps the table sparse and small.
                    for feature in range(n_rows):
                        row = rows[feature]
                        squares[row, tag] += gradient**2
                        weights[row, tag] -= _LEARNING_RATE * gradient / np.sqrt(squares[row, tag])
