"""Saving and loading with skops, for the scikit-learn objects that `portable` does not cover."""

import io
import json
import re
import sys
import warnings
import zipfile
from importlib import import_module

import numpy as np
import sklearn
import skops.io
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from dcq.persistence import portable
from dcq.persistence.estimator_checks import check_indices, parts_of
from dcq.support.errors import DCQError

_SCHEMA = "schema.json"
_VERSION = re.compile(rb'"_sklearn_version": \{[^}]*?"content": "\\"([^"\\]+)')
# skops does not trust these by default. They run no code of the file's choosing, but compiled code
# follows their indices unchecked, so `check_indices` checks them first.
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


def dumps(estimator: object) -> bytes:
    try:
        return skops.io.dumps(estimator)
    except skops.io.exceptions.UnsupportedTypeException as error:
        raise DCQError(f"the model cannot be saved, except by pickling: {error}") from None


def loads(content: bytes, trusted: set[str]) -> object:
    names, version = check_trust([content], trusted), _saved_version(content)
    if version == sklearn.__version__:
        check_indices(estimator := skops.io.loads(content, trusted=names))
        return estimator
    try:
        return _load_from_another_version(content, names, version)
    except Exception as error:  # An estimator with the wrong state may raise anything.
        raise _version_error(version, error) from None


def check_trust(contents: list[bytes], trusted: set[str]) -> list[str]:
    """Refuse types that are neither harmless nor trusted, and return those for skops to trust."""
    unknown = sorted(
        {name for content in contents for name in skops.io.get_untrusted_types(data=content)}
    )
    if refused := [name for name in unknown if name not in trusted and not _is_harmless(name)]:
        versions = set(map(_saved_version, contents)) - {sklearn.__version__}
        if versions and (gone := list(filter(_was_removed, refused))):
            raise _version_error(min(versions), f"it has no {gone[0]}")
        raise DCQError(
            "the model holds objects that could run code; if you trust its source, allow them with "
            f"trusted={refused} or --trust"
        )
    return unknown


def _was_removed(name: str) -> bool:
    """Tell whether the installed scikit-learn lacks this name. skops imports all it has."""
    module, _, attribute = name.rpartition(".")
    return name.startswith("sklearn.") and not hasattr(sys.modules.get(module), attribute)


def _is_harmless(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if not _PLAIN_MODULES.fullmatch(module):
        return name in _INDEXED | _PLAIN
    found = getattr(import_module(module), attribute, None)
    return getattr(found, "__module__", None) == module  # And not something that it imports.


def _saved_version(content: bytes) -> str:
    """Return the version of scikit-learn that saved the content, which its estimators record."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        found = _VERSION.search(archive.read(_SCHEMA))
    return found[1].decode() if found else sklearn.__version__


def _migrated(content: bytes) -> bytes:
    """Rewrite a skops file so that each tree from before scikit-learn 1.10 loads as a dict."""

    def migrated(node: dict) -> dict:
        match node:
            case {"__loader__": "TreeNode", "__reduce__": {"args": {"content": [_, _, _]}}}:
                return node["content"]
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members[_SCHEMA] = json.dumps(json.loads(members[_SCHEMA], object_hook=migrated)).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name, member in members.items():
            new.writestr(name, member)
    return buffer.getvalue()


def _load_from_another_version(content: bytes, trusted: list[str], version: str) -> object:
    """Load an estimator that another version of scikit-learn saved, and test that it predicts."""
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        estimator = skops.io.loads(_migrated(content), trusted=trusted)
    unverified = set()
    for part, _ in parts_of(estimator):
        if isinstance(part, BaseEstimator) and type(part).__module__.startswith("sklearn."):
            portable.bring_up_to_date(part)
            if hasattr(part, "n_features_in_") and not portable.is_portable(part):
                unverified.add(type(part).__name__)
    check_indices(estimator)
    if hasattr(estimator, "n_features_in_") and hasattr(estimator, "classes_"):
        blank = np.zeros((1, estimator.n_features_in_), np.float32)
        for method in ("predict", "predict_proba", "decision_function"):
            if hasattr(estimator, method):  # A fault must show now, and not in service.
                getattr(estimator, method)(blank)
    for name in sorted(unverified):
        warnings.warn(
            InconsistentVersionWarning(
                estimator_name=name,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=version,
            ),
            stacklevel=2,
        )
    return estimator


def _version_error(version: str, cause: object) -> DCQError:
    return DCQError(
        f"the model has an estimator that was saved with scikit-learn {version}, and does not load "
        f"with scikit-learn {sklearn.__version__} ({cause}); open it where {version} is installed, "
        "or train it again"
    )
