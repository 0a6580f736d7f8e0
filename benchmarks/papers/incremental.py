"""The dissertation's closing proposal: does learning from confident predictions help over time?

    python benchmarks/papers/incremental.py SENTIMENT140_ARCHIVE

Within each class the corpus is in time order. A model starts from the earliest rows, meets those
of the next periods one period at a time, and is scored on the last tenth.
"""

import copy
from argparse import ArgumentParser
from itertools import pairwise

import dcq

PERIODS = [0.1, 0.3, 0.5, 0.7, 0.9]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    rows = dcq.read_corpus(parser.parse_args().archive, format="sentiment140")[
        ["text", "label"]
    ].compute()
    by_class = rows.groupby("label")["text"]
    moment = by_class.cumcount() / by_class.transform("size")
    first, last = rows[moment < PERIODS[0]], rows[moment >= PERIODS[-1]]
    periods = [rows[(start <= moment) & (moment < stop)] for start, stop in pairwise(PERIODS)]

    def report(name, model):
        print(f"{name}: {model.score(last['text'], last['label']):.2%}", flush=True)

    start = dcq.DCQClassifier().fit(first["text"], first["label"])
    report("the first tenth alone", start)
    updates = {
        "self_train": lambda model, new: model.self_train(new["text"]),
        "self_train, from 0.7": lambda model, new: model.self_train(
            new["text"], min_probability=0.7
        ),
        "self_train, fade 0.1": lambda model, new: model.self_train(new["text"], fade=0.1),
        "partial_fit, true labels": lambda model, new: model.partial_fit(new["text"], new["label"]),
    }
    for name, update in updates.items():
        model = copy.copy(start)
        for period in periods:
            update(model, period)
        report(name, model)
    earlier = rows[moment < PERIODS[-1]]
    report("fit on all nine tenths", dcq.DCQClassifier().fit(earlier["text"], earlier["label"]))


if __name__ == "__main__":
    main()
