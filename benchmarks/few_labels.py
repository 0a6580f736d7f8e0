"""What a few labelled tweets give: with an encoder, after distilling, and for shares of classes.

    python -m benchmarks.few_labels SENTIMENT140 [encoding] [student] [shares]

`encoding` and `student` need the extra `encoder`, and so Python 3.14.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import dcq
from benchmarks.data import prepare
from benchmarks.peers import is_installed
from dcq.conquer.encoder.choosing import ENGLISH
from dcq.conquer.encoder.encoder import ROWS_PER_TASK, Encoder


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def encoding(train, test):
    """Speed on all cores, and the F1 of one logistic regression on each one's vectors."""
    rows = pd.concat([train[:1_000], test[:5_000]])
    ours = Encoder.open(ENGLISH)

    def by_dcq(texts):
        texts, order = np.array(texts, object), np.argsort(list(map(len, texts)))
        parts = (
            texts[order[at : at + ROWS_PER_TASK]] for at in range(0, len(texts), ROWS_PER_TASK)
        )
        with ThreadPoolExecutor(psutil.cpu_count()) as pool:
            return np.concatenate(list(pool.map(ours.encode, parts)))[order.argsort()].astype(float)

    encoders = {"dcq": by_dcq}
    if is_installed("sentence-transformers"):
        from sentence_transformers import SentenceTransformer

        encoders["sentence-transformers"] = partial(
            SentenceTransformer(ENGLISH).encode, prompt=ours.prompt, normalize_embeddings=True
        )
    for name, encode in encoders.items():
        encode(["ready"])
        vectors, seconds = timed(encode, rows["text"].tolist())
        vectors = (vectors - vectors.mean(axis=0)) / np.sqrt(vectors.var(axis=0).sum())
        predicted = (
            LogisticRegression()
            .fit(vectors[:1_000], rows["label"][:1_000])
            .predict(vectors[1_000:])
        )
        f1 = f1_score(rows["label"][1_000:], predicted, average="macro")
        yield {"encoder": name, "texts a second": len(rows) / seconds, "f1": f1}


def student(train, test):
    few, unlabelled, test = train[:1_000], train["text"][1_000:31_000], test[:200_000]

    def plain():
        return dcq.DCQClassifier().fit(few["text"], few["label"])

    def distilled():
        return dcq.DCQClassifier(encoder=True).fit(few["text"], few["label"]).distill(unlabelled)

    for fit in (plain, distilled):
        model, seconds = timed(fit)
        report = model.evaluate(test["text"], test["label"])
        yield {
            "model": fit.__name__,
            "f1": report.macro["f1"],
            "calibration error": report.calibration_error,
            "agreement": getattr(model, "agreement_", None),
            "seconds to train": seconds,
            "texts a second": len(test)
            / min(timed(model.predict, test["text"])[1] for _ in range(3)),
        }


def shares(train, test, n_draws=50, n_labels=2_000, n_texts=10_000):
    positive, negative = (test["text"][(test["label"] == 4) == side] for side in (True, False))
    found, truths = [], (0.1, 0.3, 0.9)
    pools = [
        pd.concat([positive[: round(s * n_texts)], negative[: round((1 - s) * n_texts)]])
        for s in truths
    ]
    for draw in range(n_draws):
        rows = train[draw * n_labels : (draw + 1) * n_labels]
        model = dcq.DCQClassifier().fit(rows["text"], rows["label"])
        for truth, texts in zip(truths, pools, strict=True):
            _, share, low, high = model.estimate_shares(texts).iloc[1]
            counted = (model.predict(texts) == 4).mean()
            found.append(
                (truth, counted, share, abs(share - truth), high - low, low <= truth <= high)
            )
    table = pd.DataFrame(found, columns=["truth", "counted", "estimate", "error", "width", "held"])
    yield from table.groupby("truth", as_index=False).mean().to_dict("records")


if __name__ == "__main__":
    data = prepare(sys.argv[1], None)
    sections = {own.__name__: own for own in (encoding, student, shares)}
    for name in sys.argv[2:] or sections:
        rows = sections[name](data.train.sample(frac=1, random_state=0), data.test)
        print(pd.DataFrame(rows).round(4).to_string(index=False), end="\n\n", flush=True)
