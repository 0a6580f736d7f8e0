import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dcq
from dcq.compiled.cache import source_files

SALTED = """
import numpy as np
from dcq.compiled.hashing import salt
from dcq.compiled.balance import _cheapest, cheapest
print(cheapest(np.zeros((9, 30), np.uint8), np.zeros(9, np.float32), np.arange(30, dtype="u8")))
print(sum(_cheapest.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    """Gives a kernel's result in a copy of dcq, and whether its code came from the cache."""
    ignored = shutil.ignore_patterns("__pycache__", "*.npz")
    shutil.copytree(Path(dcq.__file__).parent, tmp_path / "dcq", ignore=ignored)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result():
        command = [sys.executable, "-B", "-c", SALTED]
        lines = subprocess.check_output(command, cwd=tmp_path, env=environment).splitlines()
        return lines[0], lines[1] == b"1"

    return result


def test_a_cached_caller_follows_its_helper_in_another_file(run, tmp_path):
    (before, _), again = run(), run()
    assert again == (before, True)
    helper = tmp_path / "dcq/compiled/hashing.py"
    helper.write_text(helper.read_text().replace("+ _OTHER_ODD)", "+ _ODD)"))
    after, cached = run()
    assert after != before
    assert not cached

    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run() == (after, False)


def test_a_kernel_depends_on_all_that_its_module_imports():
    import dcq.conquer.linear.svm

    names = {path.name for path in source_files(dcq.conquer.linear.svm.__name__)}
    assert names >= {"svm.py", "simd.py", "hashing.py", "ngrams.py", "scanner.py", "__init__.py"}


def test_no_cached_kernel_needs_the_runtime_that_loading_skips(model):
    cached = [path.read_bytes() for path in Path(dcq.__file__).parent.rglob("*.nbc")]
    if not cached:
        pytest.skip("the kernels are cached elsewhere")
    assert not any(b"NRT_" in code for code in cached)
