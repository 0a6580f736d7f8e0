"""scikit-learn's part of a model file, by skops."""

from typing import Any

import numpy as np
import skops.io
from scipy import sparse

from dcq.errors import DCQError

# skops leaves these to us. They run no code of the file's choosing, but compiled code follows their
# indices unchecked, so `_check_indices` checks them first.
_INDEXED = {
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
}
# These hold only the settings of a search, or of the calibration of probabilities.
_PLAIN = {
    "dask_ml.model_selection._search.GridSearchCV",
    "dask_ml.model_selection._search.RandomizedSearchCV",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
}

dumps = skops.io.dumps


def loads(content: bytes, trusted: set[str]) -> Any:
    unknown = skops.io.get_untrusted_types(data=content)
    if refused := sorted(set(unknown) - trusted - _INDEXED - _PLAIN):
        raise DCQError(
            "the model holds objects that could run code; if you trust its source, admit them "
            f"with trusted={refused} or --trust"
        )
    estimator = skops.io.loads(content, trusted=unknown)
    _check_indices(estimator, 0, set())
    return estimator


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
