"""How well topics agree with people's classes, and how fast they are found, beside BERTopic.

    python -m benchmarks.topics agreement FILE...
    python -m benchmarks.topics speed SENTIMENT140

A file needs the columns "text" and "label". Encoders need the extra `encoder`. BERTopic runs in the
Python that the variable BERTOPIC_PYTHON names, as it brings PyTorch, and is left out without one.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

import dcq
from benchmarks.data import prepare
from benchmarks.measuring import alternate, measure_process

PEER_PYTHON = os.environ.get("BERTOPIC_PYTHON")
ROWS_FOR_BERTOPIC = 50_000
# BERTopic has its default settings. To be scored, its outliers then go to their nearest topics.
BERTOPIC = """
import sys, numpy, pandas
from bertopic import BERTopic
from sentence_transformers import SentenceTransformer
texts = pandas.read_csv(sys.argv[1], keep_default_na=False)["text"].tolist()
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
model, vectors = BERTopic(embedding_model=encoder), encoder.encode(texts)
topics = model.fit_transform(texts, vectors)[0]
if len(sys.argv) > 2:
    if -1 in topics:
        topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=vectors)
    numpy.save(sys.argv[2], topics)
"""


def agreement(paths, folder):
    """Adjusted mutual information of each text's topic with its class, times 100."""
    for path in paths:
        rows = dcq.read_corpus(path).compute()
        found = {}
        for encoder in (False, True):
            for number, n_topics in {"given": rows["label"].nunique(), "chosen": None}.items():
                model = dcq.TopicModel(n_topics, encoder=encoder).fit(rows["text"])
                found[f"dcq, {encoder=}, number {number}"] = model.predict(rows["text"])
        if PEER_PYTHON:
            rows[["text"]].to_csv(folder / "texts.csv")
            measure_process([PEER_PYTHON, "-c", BERTOPIC, folder / "texts.csv", folder / "t.npy"])
            found["BERTopic"] = np.load(folder / "t.npy")
        for name, topics in found.items():
            score = 100 * adjusted_mutual_info_score(rows["label"].to_numpy(), topics)
            yield {"corpus": path, "model": name, "topics": len(set(topics)), "AMI": score}


def speed(paths, folder):
    """Whole commands on all the tweets. BERTopic's time is scaled up from a sample of them."""
    data = prepare(paths[0], folder)
    tweets = pd.concat([data.train, data.test]).sample(frac=1, random_state=0)
    tweets.to_csv(whole := folder / "all.csv", index=False)
    tweets[:ROWS_FOR_BERTOPIC].to_csv(sample := folder / "sample.csv", index=False)

    def command(name, *options):
        words = [sys.executable, "-m", "dcq", name, whole, "-o", folder / "model.dcq", *options]
        return partial(measure_process, words)

    yield from alternate({"dcq train": command("train"), "dcq topics": command("topics")}, 3)
    slow = {"dcq topics --encoder": command("topics", "--encoder")}
    if PEER_PYTHON:

        def scaled():
            run = measure_process([PEER_PYTHON, "-c", BERTOPIC, sample])
            return run | {"seconds": run["seconds"] * len(tweets) / ROWS_FOR_BERTOPIC}

        slow["BERTopic, scaled"] = scaled
    yield from alternate(slow, 1)


if __name__ == "__main__":
    section = {"agreement": agreement, "speed": speed}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        results = pd.DataFrame(section(sys.argv[2:], Path(folder)))
    print(results.round(2).to_string(index=False))
