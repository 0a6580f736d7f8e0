"""Which peers this Python has. Some have no build for the newest one."""

import sys
from functools import cache
from importlib.util import find_spec

MODULES = {
    "dask-ml": "dask_ml",
    "datasketch": "datasketch",
    "fastText": "fasttext",
    "scikit-learn": "sklearn",
    "sentence-transformers": "sentence_transformers",
    "spaCy": "en_core_web_sm",
    "Vowpal Wabbit": "vowpalwabbit",
}
left_out = []


@cache
def is_installed(peer):
    """A peer that is not is named once on standard error, and kept in `left_out`."""
    if find_spec(MODULES[peer]):
        return True
    left_out.append(peer)
    print(f"Left out {peer}: this Python has no module {MODULES[peer]}.", file=sys.stderr)
    return False


def require(peer):
    """For a script that has nothing to compare without this peer."""
    if not is_installed(peer):
        sys.exit("There is nothing to compare dcq with.")
