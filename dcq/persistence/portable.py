"""scikit-learn's linear models and forests, as plain arrays that any of its versions can take back.

scikit-learn's own state differs between versions: parameters come and go, and a tree is a C struct.
So a file holds only the public attributes. On loading, the installed version builds the estimator
again, and a tiny fit shows which other attributes that version expects.
"""

import inspect
import warnings
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier

from dcq.persistence.estimator_checks import check_indices

_LINEAR_MODELS = {
    "LinearSVC": "sklearn.svm",
    "LogisticRegression": "sklearn.linear_model",
    "SGDClassifier": "sklearn.linear_model",
}
_TREE_MODELS = {
    "DecisionTreeClassifier": "sklearn.tree",
    "ExtraTreeClassifier": "sklearn.tree",
    "ExtraTreesClassifier": "sklearn.ensemble",
    "RandomForestClassifier": "sklearn.ensemble",
}
MODULES = _LINEAR_MODELS | _TREE_MODELS
# A file from before scikit-learn 1.10 has these values though nobody set them, and they now warn.
_FORMER_DEFAULTS = {"LogisticRegression": {"C": 1.0, "dual": False, "intercept_scaling": 1}}
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
)


class PortableEstimator(NamedTuple):
    """The saved form of an estimator, which does not depend on scikit-learn's version."""

    name: str  # The name of its class, which is a key of MODULES.
    parameters: dict[str, object]  # Those that differ from their defaults.
    attributes: dict[str, Any]  # What it learnt. A tree is a dict of arrays.

    @classmethod
    def of(cls, estimator: BaseEstimator) -> PortableEstimator:
        defaults = _defaults(type(estimator))
        parameters = {
            name: value
            for name, value in estimator.get_params(deep=False).items()
            if repr(value) != repr(defaults[name])
        }
        attributes = {name: value for name, value in vars(estimator).items() if _is_learnt(name)}
        if "tree_" in attributes:
            state = estimator.tree_.__getstate__()
            nodes = {field: state["nodes"][field].copy() for field in _NODE_FIELDS}
            attributes["tree_"] = state | {"nodes": nodes}
        return cls(type(estimator).__name__, parameters, attributes)

    @staticmethod
    def restore(
        name: str, parameters: dict[str, object], attributes: dict[str, Any]
    ) -> BaseEstimator:
        kind = resolve_name(f"{MODULES[name]}:{name}")
        known = _defaults(kind)
        if removed := sorted(parameters.keys() - known.keys()):
            warnings.warn(
                f"scikit-learn {sklearn.__version__} no longer has the parameters {removed} of "
                f"{name}. The model predicts as it did, but a new fit would be made without them",
                stacklevel=2,
            )
        estimator = kind(**{key: value for key, value in parameters.items() if key in known})
        vars(estimator).update({key: attributes[key] for key in filter(_is_learnt, attributes)})
        bring_up_to_date(estimator)
        check_indices(estimator)
        if not _sizes_agree(estimator):
            raise ValueError(f"the sizes within its {name} do not agree")
        return estimator


def is_portable(value: object) -> bool:
    """Tell whether the value can be saved as a `PortableEstimator`.

    A subclass cannot, as it may behave differently. Nor can a tree that splits on categories, which
    needs more than these arrays.
    """
    kind = type(value)
    is_listed = kind.__name__ in MODULES and kind.__module__.startswith("sklearn.")
    return is_listed and getattr(value, "is_categorical_", None) is None


def bring_up_to_date(estimator: BaseEstimator) -> None:
    """Give an estimator of another version the parameters and the attributes that it lacks.

    Its tree, if it has one, may be a dict with the state of a tree.
    """
    state = vars(estimator)
    for name, default in _FORMER_DEFAULTS.get(type(estimator).__name__, {}).items():
        if state.get(name) == default:
            del state[name]
    state |= _defaults(type(estimator)) | state
    if isinstance(state.get("tree_"), dict):
        state["tree_"] = _tree(state["tree_"], estimator.n_features_in_)
    is_forest = type(estimator).__name__ in _TREE_MODELS and "estimators_" in state
    if is_forest or "tree_" in state:
        kind: type = type(estimator)
        state |= _unused_attributes(kind) | state


def _sizes_agree(estimator: BaseEstimator) -> bool:
    if not hasattr(estimator, "classes_"):
        return True
    n_classes, n_features = len(estimator.classes_), estimator.n_features_in_
    if hasattr(estimator, "coef_"):
        n_outputs = 1 if n_classes == 2 else n_classes
        has_intercepts = np.shape(estimator.intercept_) in ((), (n_outputs,))
        return has_intercepts and estimator.coef_.shape == (n_outputs, n_features)
    trees = getattr(estimator, "estimators_", [estimator])
    shapes = {(tree.tree_.max_n_classes, tree.n_features_in_) for tree in trees}
    return shapes == {(n_classes, n_features)}


def _is_learnt(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")


def _defaults(kind: type) -> dict[str, object]:
    parameters = inspect.signature(kind).parameters.values()
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.default is not parameter.empty
    }


@cache
def _unused_attributes(kind: type) -> dict[str, None]:
    """Find the attributes that a default fit sets to None, as it does not use their options."""
    fitted = kind(random_state=0).fit([[0], [1]], [0, 1])
    return {name: None for name, value in vars(fitted).items() if value is None}


def _tree(state: Mapping[str, Any], n_features: int) -> object:
    """Build a tree from its saved state.

    Node fields that were not saved take the values that a split or a leaf usually has.
    """
    saved, values = state["nodes"], state["values"]
    (kind, arguments), split_and_leaf = _constructor(n_features, values.shape[2]), _split_and_leaf()
    nodes = split_and_leaf[(saved["left_child"] < 0).astype(int)]
    for field in _NODE_FIELDS:
        nodes[field] = saved[field]
    tree = kind(*arguments)
    tree.__setstate__({**state, "nodes": nodes, "node_count": len(nodes)})
    return tree


@cache
def _split_and_leaf() -> np.ndarray:
    """Return a split node and a leaf node, as the installed scikit-learn lays them out."""
    stump = DecisionTreeClassifier(random_state=0).fit([[0], [1]], [0, 1])
    return stump.tree_.__getstate__()["nodes"][:2].copy()


@cache
def _constructor(n_features: int, n_classes: int) -> tuple[type, tuple]:
    """Return the class and the arguments that make an empty tree of this size."""
    labels = np.arange(n_classes).repeat(2)
    blank = sparse.csr_array((len(labels), n_features), dtype=np.float32)
    return DecisionTreeClassifier(random_state=0).fit(blank, labels).tree_.__reduce__()[:2]
