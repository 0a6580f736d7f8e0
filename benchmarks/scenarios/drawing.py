"""Drawing a scenario: a sample of a corpus, with some of the mess that real data has."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_MAX_CLASSES = 30
_SYLLABLES = np.array([first + vowel for first in "bdfgklmnprstvz" for vowel in "aeiou"])


class Scenario(NamedTuple):
    """`train` and `test` are random parts of the same rows, with the columns text and label."""

    train: pd.DataFrame
    test: pd.DataFrame
    weights: np.ndarray | None
    description: str

    @property
    def multilabel(self):
        return has_several_labels(self.train)


def has_several_labels(rows):
    return isinstance(rows["label"].iloc[0], list | np.ndarray)


def main_labels(rows):
    return rows["label"].str[0] if has_several_labels(rows) else rows["label"]


def draw(corpus, random, min_rows=400, max_rows=5_000, n_test=1_500):
    """Each kind of mess comes into one scenario in four."""
    rows = corpus.assign(label=corpus["label"].map(_as_strings))
    classes = main_labels(rows).value_counts().index[:200]
    n_classes = min(len(classes), round(np.exp(random.uniform(np.log(2), np.log(_MAX_CLASSES)))))
    rows = rows[main_labels(rows).isin(random.choice(classes, n_classes, replace=False))]
    n_train = round(np.exp(random.uniform(np.log(min_rows), np.log(max_rows))))
    rows = rows.sample(min(len(rows), n_train + n_test), random_state=random)
    chosen = [mess for mess in MESSES if random.random() < 0.25 and len(rows) > 100]
    for mess in chosen:
        rows = mess(rows.reset_index(drop=True), random)
    rows = rows.sample(frac=1, random_state=random).reset_index(drop=True)
    cut = round(len(rows) * max(0.5, n_train / (n_train + n_test)))
    if cut < min_rows / 2 or (main_labels(rows[:cut]).value_counts() >= 10).sum() < 2:
        return draw(corpus, random, min_rows, max_rows, n_test)
    weights = random.lognormal(0, 0.7, cut) if random.random() < 0.2 else None
    names = [mess.__name__ for mess in chosen] + ["weights"] * (weights is not None)
    description = f"{cut} rows, {main_labels(rows).nunique()} classes, {' '.join(names)}"
    return Scenario(rows[:cut], rows[cut:], weights, description)


def _as_strings(label):
    return list(map(str, label)) if isinstance(label, list | np.ndarray) else str(label)


def _made_up_words(random, n_words):
    return ["".join(word) for word in random.choice(_SYLLABLES, (n_words, 3))]


def _with_more(rows, texts, random):
    """The texts get an old label or a new one, and sometimes a minority of them gets another."""
    usual, other = rows["label"].sample(2, random_state=random)
    if random.random() < 0.3:
        (name,) = _made_up_words(random, 1)
        usual = [name] if has_several_labels(rows) else name
    dissent = random.choice([0, 0, 0.02, 0.25])
    labels = [other if chance < dissent else usual for chance in random.random(len(texts))]
    return pd.concat([rows, pd.DataFrame({"text": texts, "label": labels})])


def _times(rows, random):
    return round(np.exp(random.uniform(np.log(10), np.log(10 + len(rows) / 2))))


def imbalance(rows, random):
    labels = main_labels(rows)
    classes = random.permutation(labels.unique())
    kept = dict(zip(classes, np.geomspace(1, 0.1, len(classes)), strict=True))
    return rows[random.random(len(rows)) < labels.map(kept)]


def tiny_class(rows, random):
    labels = main_labels(rows)
    if labels.nunique() < 3:
        return rows
    return rows.drop(rows.index[labels == random.choice(labels.unique())][random.integers(2, 8) :])


def numbers(rows, random):
    return rows.assign(text=rows["text"] + " " + random.integers(10**5, size=len(rows)).astype(str))


def links(rows, random):
    """A link's host usually goes with the label. In some scenarios a text is only its link."""
    codes, classes = pd.factorize(main_labels(rows))
    hosts = np.array(_made_up_words(random, 3 * len(classes)))
    codes = np.where(random.random(len(rows)) < 0.8, codes, random.permutation(codes))
    chosen = hosts[3 * codes + random.integers(3, size=len(rows))]
    addresses = [f"https://{host}.example/p/{random.integers(10**6)}" for host in chosen]
    texts = addresses if random.random() < 0.3 else rows["text"] + " " + addresses
    return rows.assign(text=rows["text"].mask(random.random(len(rows)) < 0.7, texts))


def retweets(rows, random):
    copies = rows.loc[rows.index.repeat(random.zipf(2.2, len(rows)).clip(max=200) - 1)]
    names = pd.Series(_made_up_words(random, len(copies)), copies.index, str)
    return pd.concat([rows, copies.assign(text="RT @" + names + ": " + copies["text"])])


def repeats(rows, random):
    for text in rows["text"].sample(random.integers(1, 4), random_state=random):
        rows = _with_more(rows, [text[:60]] * _times(rows, random), random)
    return rows


def templates(rows, random):
    """What varies is a number or a name."""
    for text in rows["text"].sample(random.integers(1, 4), random_state=random):
        n_rows = _times(rows, random)
        slots = random.integers(10**6, size=n_rows)
        slots = slots if random.random() < 0.5 else _made_up_words(random, n_rows)
        texts = [f"Notice for {slot}, sent by us: {text[:60]}" for slot in slots]
        rows = _with_more(rows, texts, random)
    return rows


MESSES = (imbalance, tiny_class, numbers, links, retweets, repeats, templates)


def batches(rows, random):
    """A name for a way to cut the rows into a series, and the positions in each batch."""
    codes, n_rows = pd.factorize(main_labels(rows))[0], len(rows)
    codes = random.permutation(codes.max() + 1)[codes]
    by_class, positions = codes.argsort(kind="stable"), np.arange(n_rows)
    late = codes >= max(2, random.integers(codes.max() + 1))
    start = round(n_rows * random.uniform(0.1, 0.6))
    rest_by_class = start + codes[start:].argsort(kind="stable")
    ways = {
        "random batches": np.array_split(positions, random.integers(2, 12)),
        "tiny batches": [positions[:-200], *np.array_split(positions[-200:], 25)],
        "a small start": np.split(positions, np.geomspace(40, n_rows, 8)[:-1].astype(int)),
        "one class at a time": np.split(by_class, np.bincount(codes).cumsum()[1:-1]),
        "late classes": [positions[~late], positions[late]],
        "sorted after a start": [positions[:start], *np.array_split(rest_by_class, 10)],
    }
    possible = [name for name, parts in ways.items() if len(set(codes[parts[0]])) > 1]
    name = random.choice([name for name in possible if sum(map(len, ways[name][1:]))])
    return name, [part for part in ways[name] if len(part)]
