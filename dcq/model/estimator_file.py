"""scikit-learn's part of a model file, by skops."""

import re
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
import skops.io
from scipy import sparse

from dcq.support.errors import DCQError

# skops leaves these to us. They run no code of the file's choosing, but compiled code follows their
# indices unchecked, so `_check_indices` checks them first.
_INDEXED = {
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
}
# These only hold settings or do arithmetic; and so does all that the modules below define.
_PLAIN = {
    "dask_ml.model_selection._search.GridSearchCV",
    "dask_ml.model_selection._search.RandomizedSearchCV",
    "numpy.dtype",
    "numpy.mean",
}
_PLAIN_MODULES = re.compile(
    r"sklearn\.(calibration|multiclass|(cluster|feature_selection|metrics|neural_network)\._\w+"
    r"|gaussian_process\.(_gpc|kernels)|model_selection\._split|utils\._(bunch|metadata_requests))"
)


def dumps(estimator: Any) -> bytes:
    try:
        return skops.io.dumps(estimator)
    except skops.io.exceptions.UnsupportedTypeException as error:
        raise DCQError(f"the model cannot be saved, except by pickling: {error}") from None


def loads(content: bytes, trusted: set[str]) -> Any:
    estimator = skops.io.loads(content, trusted=check_trust([content], trusted))
    _check_indices(estimator, 0, set())
    return estimator


def check_trust(contents: Iterable[bytes], trusted: set[str]) -> list[str]:
    """Return the names that skops must be told to trust."""
    unknown = sorted(
        {name for each in contents for name in skops.io.get_untrusted_types(data=each)}
    )
    if refused := [name for name in unknown if name not in trusted and not _is_harmless(name)]:
        raise DCQError(
            "the model holds objects that could run code; if you trust its source, admit them "
            f"with trusted={refused} or --trust"
        )
    return unknown


def _is_harmless(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if not _PLAIN_MODULES.fullmatch(module):
        return name in _INDEXED | _PLAIN
    found = getattr(import_module(module), attribute, None)
    return getattr(found, "__module__", None) == module  # And not something that it imports.


def _check_indices(part: Any, n_features: int, seen: set[int]) -> None:
    if id(part) in seen or isinstance(part, type):
        return
    seen.add(id(part))
    if sparse.issparse(part) and part.format == "csr":
        part.check_format(full_check=True)
    elif type(part).__name__ == "Tree":
        left = part.children_left
        _check_tree(left != -1, left, part.children_right, part.feature, n_features)
    elif type(part).__name__ == "TreePredictor":
        nodes = part.nodes
        forks = nodes["is_leaf"] == 0
        _check_tree(forks, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
    elif type(part).__name__ in ("BallTree", "KDTree"):
        points, order, nodes, _ = part.get_arrays()
        ends = np.r_[order + 1, nodes["idx_start"], nodes["idx_end"]]
        if (
            len(order) != len(points)
            or order.min() < 0
            or not 0 <= ends.min() <= ends.max() <= len(points)
        ):
            raise ValueError("a tree points outside itself")
    elif isinstance(part, list | tuple) or getattr(part, "dtype", None) == np.dtype(object):
        for item in getattr(part, "flat", part):
            _check_indices(item, n_features, seen)
    else:
        fields = part if isinstance(part, dict) else getattr(part, "__dict__", {})
        for item in fields.values():
            _check_indices(item, fields.get("n_features_in_", n_features), seen)


def _check_tree(
    forks: np.ndarray, left: np.ndarray, right: np.ndarray, features: np.ndarray, n_features: int
) -> None:
    at = np.flatnonzero(forks)
    onwards = all(((at < side[at]) & (side[at] < len(forks))).all() for side in (left, right))
    if not (len(forks) and onwards and ((features[at] >= 0) & (features[at] < n_features)).all()):
        raise ValueError("a tree points outside itself")
