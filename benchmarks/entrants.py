"""Programs that train on one CSV file and label another, each as its users would write it.

    python -m benchmarks.entrants NAME TRAIN TEST OUT.npz [SETTINGS]

Each imports what it needs itself, since start-up is part of its time. Labels are 0 and 4.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FIGURES = {}  # What an entrant measures of itself.


def classifier(settings):
    """`settings` are the arguments of `DCQClassifier`, as Python source."""
    import dcq

    names = {"dcq": dcq}
    if "LinearSVC" in settings:
        from sklearn.svm import LinearSVC

        names["LinearSVC"] = LinearSVC
    return eval(f"dcq.DCQClassifier({settings})", names)


def dcq_on_dask(train_path, test_path, settings=""):
    import dcq

    with dcq.local_cluster():
        train, test = dcq.read_corpus(train_path), dcq.read_corpus(test_path)
        model, start = classifier(settings), time.perf_counter()
        labels = model.fit(train["text"], train["label"]).predict(test["text"]).compute()
        FIGURES["start_up_aside"] = time.perf_counter() - start
        return labels


def dcq_on_lists(train_path, test_path, settings=""):
    from pyarrow.csv import read_csv

    train, test = read_csv(train_path).to_pydict(), read_csv(test_path).to_pydict()
    return classifier(settings).fit(train["text"], train["label"]).predict(test["text"])


def dcq_commands(train_path, test_path):
    from pyarrow.parquet import read_table

    with tempfile.TemporaryDirectory() as folder:
        model, out = Path(folder, "model.dcq"), Path(folder, "out.parquet")
        for arguments in (
            ["train", train_path, "-o", model],
            ["predict", model, test_path, "-o", out],
        ):
            subprocess.run([sys.executable, "-m", "dcq", *arguments], check=True)
        return read_table(out, columns=["prediction"])["prediction"]


def tidied(path, shuffle=False):
    """Texts and labels for a peer: lower case, names and links masked, punctuation set apart."""
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow.csv import read_csv

    def tidy(texts):
        for pattern, replacement in ((r"(@|https?://)\S+", r"\1"), (r"[^\pL\pN\s']", r" \0 ")):
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return pc.utf8_lower(texts)

    table = read_csv(path)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        table = pa.table(
            {
                "text": pa.chunked_array(pool.map(tidy, table["text"].chunks)),
                "label": table["label"],
            }
        )
    if shuffle:
        table = table.take(np.random.default_rng(0).permutation(len(table)))
    return table["text"].to_pylist(), table["label"].to_numpy()


def fasttext(train_path, test_path):
    from fasttext import train_supervised

    texts, labels = tidied(train_path, shuffle=True)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "rows").open("w") as file:
            file.writelines(map("__label__{} {}\n".format, labels.tolist(), texts, strict=True))
        settings = {"wordNgrams": 3, "dim": 10, "epoch": 3, "lr": 0.05, "bucket": 10_000_000}
        model = train_supervised(file.name, thread=os.cpu_count(), verbose=0, **settings)
    return [int(best[-1]) for (best,) in model.predict(tidied(test_path)[0])[0]]


def vowpal_wabbit(train_path, test_path):
    from vowpalwabbit import Workspace

    with tempfile.TemporaryDirectory() as folder:
        for name, path in (("train", train_path), ("test", test_path)):
            texts, labels = tidied(path, shuffle=name == "train")
            plain = (text.replace(":", "COLON").replace("|", "BAR") for text in texts)
            with Path(folder, name).open("w") as file:
                file.writelines(
                    map("{} | {}\n".format, (labels // 2 - 1).tolist(), plain, strict=True)
                )
        learning = "--loss_function logistic --ngram 3 -b 24 -l 0.3"
        Workspace(f"--quiet -d {folder}/train {learning} -f {folder}/model").finish()
        Workspace(f"--quiet -d {folder}/test -t -i {folder}/model -p {folder}/out").finish()
        return 4 * (np.loadtxt(f"{folder}/out") > 0)


_TERMS = {"ngram_range": (1, 3), "token_pattern": r"\S+", "lowercase": False, "dtype": np.float32}


def scikit_learn(train_path, test_path):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    texts, labels = tidied(train_path, shuffle=True)
    terms = TfidfVectorizer(min_df=2, sublinear_tf=True, **_TERMS)
    svm = LinearSVC(C=0.2).fit(terms.fit_transform(texts), labels)
    return svm.predict(terms.transform(tidied(test_path)[0]))


def dask_ml(train_path, test_path):
    import dask.array as da
    from dask_ml.feature_extraction.text import HashingVectorizer
    from dask_ml.wrappers import Incremental
    from sklearn.linear_model import SGDClassifier

    def vectors(texts):
        chunks = da.from_array(np.array(texts, object), 50_000)
        return HashingVectorizer(n_features=2**23, alternate_sign=False, **_TERMS).transform(chunks)

    texts, labels = tidied(train_path, shuffle=True)
    learner = Incremental(SGDClassifier(alpha=1 / len(texts), average=True, random_state=0))
    learner.fit(vectors(texts), da.from_array(labels, 50_000), classes=[0, 4])
    return learner.predict(vectors(tidied(test_path)[0])).compute()


if __name__ == "__main__":
    entrant, train_file, test_file, out_file, *rest = sys.argv[1:]
    predicted = globals()[entrant](train_file, test_file, *rest)
    np.savez(out_file, labels=np.asarray(predicted, np.int8), **FIGURES)
