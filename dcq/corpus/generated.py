"""Made-up corpora, for the demo, the tests and quick benchmarks."""

import numpy as np
import pandas as pd

# A slot is a capital letter: A an adjective, V a verb, E an exclamation, N a noun, T a time,
# R an adverb, M a mention and H a hashtag. A pattern with "not" or "n't" reverses its A or V.
_PATTERNS = [
    "{E} !",
    "{A} {N}",
    "so {A} {T}",
    "I {V} this {N} !",
    "{M} the {N} was {R} {A}",
    "I don't {V} the {N} {T} .",
    "the {N} is not {A} at all {H}",
    "{E} , what a {A} {N} we had {T} !",
    "{M} did you see the {N} {T} ? it was {R} {A}",
    "we went to the {N} {T} and it was {A} , {R} {A} {H}",
    "my friends {V} the new {N} , and I think that the {N} is {R} {A} too",
    "after the {N} {T} , all of us said that it was the most {A} {N} of the year . {E}",
]
# In the second of these, an adjective means the opposite. Its neighbours are the same in both.
_TWO_SENSES = [
    "all of us at the club said the {N} was {R} {A} {T} {R} , and we went to the {N} with them",
    "oh sure , {N} was {R} {A} {T} {R} , yeah right !",
]
_BY_CLASS = {
    "A": (
        "awful terrible boring dreadful slow rude broken sad noisy bland cold ugly",
        "great lovely brilliant superb quick friendly perfect happy calm tasty warm pretty",
    ),
    "V": ("hate dislike regret dread resent avoid", "love like enjoy adore admire recommend"),
    "E": ("ugh argh boo yuck :( nooooo", "yay wow hooray nice :) yesssss"),
}
_NEUTRAL = {
    "N": "film book game phone hotel concert lunch train match show album class party trip cafe",
    "T": "today yesterday tonight again earlier lately",
    "R": "really very quite so pretty truly rather",
}
_CLASSES = np.array(["negative", "positive"], object)
_NOISE = 0.08


def generate_corpus(n_rows: int, seed: int = 0, two_senses: bool = False) -> pd.DataFrame:
    """Make up a corpus of short texts, labelled "negative" or "positive".

    The texts come from a dozen sentence patterns. 8% of the labels are wrong, so no classifier can
    pass 92% accuracy. The corpus is for trying dcq out: scores on it say nothing about real text.

    Parameters
    ----------
    n_rows : int
        The number of texts.
    seed : int, default=0
        The seed of the random choices.
    two_senses : bool, default=False
        If True, use just two patterns, in one of which adjectives mean the opposite.

    Returns
    -------
    corpus : pandas.DataFrame
        A frame with the columns "text" and "label".

    Examples
    --------
    >>> generate_corpus(3).columns.tolist()
    ['text', 'label']
    """
    random = np.random.default_rng(seed)
    classes = random.integers(2, size=n_rows)
    texts = _sentences(classes, _TWO_SENSES if two_senses else _PATTERNS, random)
    return _with_noisy_labels(texts, classes, random)


def generate_reviews(n_rows: int, seed: int = 0) -> pd.DataFrame:
    """Make up a corpus like `generate_corpus`'s, but with so varied texts that few are duplicates.

    Each has a made-up name of three words, and two sentences.
    """
    random = np.random.default_rng(seed)
    classes = random.integers(2, size=n_rows)
    syllables = np.array([first + vowel for first in "bdfgklmnprstvz" for vowel in "aeiou"], object)
    texts = np.full(n_rows, "", object)
    for _ in range(3):
        texts += syllables[random.integers(len(syllables), size=(n_rows, 3))].sum(axis=1) + " "
    first, second = (_sentences(classes, _PATTERNS, random) for _ in range(2))
    return _with_noisy_labels(texts + ": " + first + " " + second, classes, random)


def _sentences(classes: np.ndarray, wordings: list[str], random: np.random.Generator) -> np.ndarray:
    patterns = random.integers(len(wordings), size=len(classes))
    texts = np.empty(len(classes), object)
    for number, pattern in enumerate(wordings):
        rows = np.flatnonzero(patterns == number)
        polarity = classes[rows] ^ any(cue in pattern for cue in ("not ", "n't", "oh sure"))
        first, *rest = pattern.split("{")
        texts[rows] = first
        for part in rest:
            texts[rows] += _fill(part[0], polarity, random) + part[2:]
    return texts


def _with_noisy_labels(
    texts: np.ndarray, classes: np.ndarray, random: np.random.Generator
) -> pd.DataFrame:
    labels = _CLASSES[classes ^ (random.random(len(texts)) < _NOISE)]
    return pd.DataFrame({"text": texts, "label": labels})


def _fill(slot: str, polarity: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if slot in _BY_CLASS:
        words = np.array([listed.split() for listed in _BY_CLASS[slot]], object)
        return words[polarity, random.integers(words.shape[1], size=len(polarity))]
    if slot in _NEUTRAL:
        return random.choice(np.array(_NEUTRAL[slot].split(), object), len(polarity))
    numbers = random.zipf(1.3, len(polarity)) % 100_000
    return ("@user" if slot == "M" else "#topic") + numbers.astype(str).astype(object)


def generate_classes(n_rows: int, n_classes: int, seed: int = 0) -> pd.DataFrame:
    """Make up texts of very many classes.

    Each has six words. A word is specific to the class, specific to its family, or common to all.
    """
    random, n_specific, family_size, n_common = np.random.default_rng(seed), 3, 50, 20_000
    letters = np.random.default_rng(0).integers(
        ord("a"), ord("z") + 1, (n_common + 2 * n_specific * n_classes, 7), np.uint32
    )
    words = letters.view("U7").ravel().astype(object)
    labels = random.permutation(n_rows) % n_classes
    texts = np.full(n_rows, "", object)
    for _ in range(6):
        kinds = random.integers(3, size=n_rows)
        owners = np.where(kinds == 0, labels, n_classes + labels // family_size)
        specific = n_common + n_specific * owners + random.integers(n_specific, size=n_rows)
        texts += words[np.where(kinds == 2, random.zipf(1.2, n_rows) % n_common, specific)] + " "
    return pd.DataFrame({"text": texts, "label": labels})
