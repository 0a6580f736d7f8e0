"""`dcq dedupe` and datasketch's MinHash LSH, from file to file, on copies planted in a corpus.

    python -m benchmarks.duplicates DATA [--rows 100000] [--format sentiment140]

Each contestant is a whole process that reads a CSV file and writes the rows that it keeps. A
planted copy is found if the contestant puts it in the group of its original.

The corpus has duplicates of its own, so dropping an original is not always a mistake. Two measures
of false merges need no judgement. Decoys are planted texts that open as an original does, and go on
as another does. And in a corpus with labels, true copies seldom have different ones.
"""

import argparse
import csv
import random
import string
import sys
import tempfile
from pathlib import Path

_PEER_SETTINGS = [("words", 0.7), ("words", 0.8), ("shingles", 0.7), ("shingles", 0.8)]
_PERMUTATIONS, _SHINGLE_LENGTH = 128, 5
_COPIES_PER_ROW = 0.1
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


def edits(rng, vocabulary):
    """Return a function for each kind of copy."""

    def name():
        return "".join(rng.choices(string.ascii_lowercase, k=8))

    def spliced(text, n_dropped, n_added):
        words = text.split()
        at = rng.randrange(len(words))
        return " ".join(words[:at] + rng.choices(vocabulary, k=n_added) + words[at + n_dropped :])

    return {
        "identical": lambda text: text,
        "retweet": lambda text: f"RT @{name()}: {text}",
        "case": lambda text: rng.choice([str.upper, str.lower, str.title])(text),
        "punctuation": lambda text: text.translate(_WITHOUT_PUNCTUATION) + "!",
        "link": lambda text: f"{text} https://t.co/{name()}",
        "hashtag": lambda text: f"{text} #{name()}",
        "mention": lambda text: f"{text} @{name()}",
        "word added": lambda text: spliced(text, 0, 1),
        "word dropped": lambda text: spliced(text, 1, 0),
        "word changed": lambda text: spliced(text, 1, 1),
        "two changed": lambda text: spliced(spliced(text, 1, 1), 1, 1),
        "cut short": lambda text: text[: int(len(text) * rng.uniform(0.6, 0.9))] + "…",
    }


def planted(texts, min_words=4, seed=0):
    """Return the texts to add after the corpus, as triples of a text, its kind and its original."""
    rng = random.Random(seed)
    long_enough = [row for row, text in enumerate(texts) if len(text.split()) >= min_words]
    vocabulary = [word for text in texts[:20_000] for word in text.split() if word.isalpha()]

    def decoy(text):
        words, others = text.split(), texts[rng.choice(long_enough)].split()
        return " ".join(words[: len(words) // 2] + others[len(others) // 2 :])

    makers = list((edits(rng, vocabulary) | {"decoy": decoy}).items())
    originals = rng.sample(long_enough, int(_COPIES_PER_ROW * len(long_enough)))
    kinds = (makers[number % len(makers)] for number in range(len(originals)))
    return [
        (make(texts[row]), kind, row) for row, (kind, make) in zip(originals, kinds, strict=True)
    ]


def peer_firsts(texts, unit, threshold):
    """Give each text the group of the first kept text that datasketch's index returns for it."""
    from datasketch import MinHash, MinHashLSH

    def pieces(text):
        text = text.lower()
        starts = range(max(1, len(text) - _SHINGLE_LENGTH + 1))
        found = (
            text.split() if unit == "words" else (text[at : at + _SHINGLE_LENGTH] for at in starts)
        )
        return [piece.encode() for piece in set(found)]

    index = MinHashLSH(threshold, _PERMUTATIONS)
    for row, sketch in enumerate(MinHash.generator(map(pieces, texts), num_perm=_PERMUTATIONS)):
        if (first := min(index.query(sketch), default=row)) == row:
            index.insert(row, sketch, check_duplication=False)
        yield first


def run_peer(source, target, unit, threshold):
    csv.field_size_limit(1 << 30)
    with Path(source).open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    firsts = list(peer_firsts((row[1] for row in rows), unit, float(threshold)))
    with Path(target).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(rows[row] for row in sorted(set(firsts)))])
    Path(f"{target}.firsts").write_text(" ".join(map(str, firsts)))


def scores(firsts, copies, labels):
    """Return percentages: of each kind that is in its original's group, and of the corpus."""
    import numpy as np
    import pandas as pd

    _, kinds, originals = zip(*copies, strict=True)
    firsts, n_rows = np.asarray(firsts), len(labels)
    found = pd.Series(firsts[n_rows:] == firsts[list(originals)], kinds)
    dropped = np.flatnonzero(firsts[:n_rows] != np.arange(n_rows))
    return {
        **100 * found.drop("decoy").groupby(level=0, sort=False).mean(),
        "all copies": 100 * found.drop("decoy").mean(),
        "decoys merged": 100 * found["decoy"].mean(),
        "originals dropped": 100 * len(dropped) / n_rows,
        "merged across labels": 100 * np.sum(labels[dropped] != labels[firsts[dropped]]) / n_rows,
    }


def main():
    import pandas as pd

    import dcq
    from benchmarks.measuring import measure_process
    from benchmarks.peers import require

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a file of texts and labels")
    parser.add_argument("--format", help="its format, if its name does not tell")
    parser.add_argument("--rows", type=int, default=100_000, help="the most rows to sample")
    parser.add_argument("--settings", type=int, default=4, help="how many of datasketch's to run")
    options = parser.parse_args()
    require("datasketch")
    corpus = dcq.read_corpus(options.data, format=options.format)[["text", "label"]].compute()
    corpus = corpus.sample(min(options.rows, len(corpus)), random_state=0)
    texts, labels = corpus["text"].tolist(), corpus["label"].map(str).to_numpy()
    copies = planted(texts)
    texts += [text for text, _, _ in copies]
    results = {}
    with tempfile.TemporaryDirectory() as name:
        source, target = Path(name, "texts.csv"), Path(name, "kept.csv")
        pd.DataFrame({"text": texts}).to_csv(source, index_label="id", lineterminator="\r\n")
        command = [sys.executable, "-m", "dcq", "dedupe", source, "-o", target]
        measure_process(command)  # This compiles the kernels.
        figures, firsts = measure_process(command), dcq.find_duplicates(texts)
        assert pd.read_csv(target)["id"].tolist() == sorted(set(firsts))
        results["dcq"] = scores(firsts, copies, labels) | figures
        for unit, threshold in _PEER_SETTINGS[: options.settings]:
            command = [sys.executable, __file__, "--peer", source, target, unit, threshold]
            figures = measure_process(command)
            firsts = list(map(int, Path(f"{target}.firsts").read_text().split()))
            results[f"{unit} {threshold}"] = scores(firsts, copies, labels) | figures
    table = pd.DataFrame(results)
    table.loc["times dcq's seconds"] = table.loc["seconds"] / table.loc["seconds", "dcq"]
    print(f"{len(texts):,} rows, of which {len(copies):,} were planted\n{table.round(2)}")


if __name__ == "__main__":
    run_peer(*sys.argv[2:]) if sys.argv[1:2] == ["--peer"] else main()
