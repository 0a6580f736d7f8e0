"""Programs that use a saved model, each as its users would write it.

python -m benchmarks.at_work NAME ARGUMENT...
"""

import json
import multiprocessing
import sys
import time
from functools import partial
from pathlib import Path

_loaded = {}  # Forked workers inherit it.


def load(library, path):
    if library == "dcq":
        import dcq

        return dcq.load_predictor(path)
    import fasttext

    return fasttext.load_model(path)


def answer(library, path, texts_path):
    """Print the time to the first answer, the peak memory by then, and the time for each text."""
    start, model = time.perf_counter(), load(library, path)
    model.predict(["ready"])
    figures = {"seconds": time.perf_counter() - start, "megabytes": _peak_megabytes()}
    texts, start = json.loads(Path(texts_path).read_text()), time.perf_counter()
    for text in texts:
        model.predict([text])
    print(json.dumps(figures | {"microseconds": 1e6 * (time.perf_counter() - start) / len(texts)}))


def start_numba():
    """The least that any program with cached kernels takes."""
    start = time.perf_counter()
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": _peak_megabytes()}))


def _peak_megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def fasttext_filter(path, shards, out):
    _loaded["model"] = load("fastText", path)
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(partial(_filter_shard, Path(out)), sorted(Path(shards).iterdir()), 1)


def _filter_shard(folder, shard):
    with shard.open() as rows, (folder / shard.name).open("w") as kept:
        while lines := rows.readlines(4 << 20):
            texts = [" ".join(json.loads(line)["text"].lower().split()) for line in lines]
            answers = zip(lines, _loaded["model"].predict(texts)[0], strict=True)
            kept.writelines(line for line, (label,) in answers if label == "__label__4")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
