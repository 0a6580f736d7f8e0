"""Checks of the indices in a loaded estimator, which compiled code would follow unchecked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse


def parts_of(part: Any, n_features: int = 0, seen: set[int] | None = None) -> Iterator[tuple]:
    """Yield every object in an estimator, with `n_features_in_` of the estimator that holds it."""
    seen = set() if seen is None else seen
    if id(part) in seen or isinstance(part, type):
        return
    seen.add(id(part))
    yield part, n_features
    if isinstance(part, list | tuple) or getattr(part, "dtype", None) == np.dtype(object):
        items = getattr(part, "flat", part)
    else:
        fields = part if isinstance(part, dict) else getattr(part, "__dict__", {})
        items, n_features = list(fields.values()), fields.get("n_features_in_", n_features)
    for item in items:
        yield from parts_of(item, n_features, seen)


def check_indices(estimator: object) -> None:
    """Raise ValueError if a sparse matrix or a tree in the estimator has an index out of range."""
    for part, n_features in parts_of(estimator):
        if sparse.issparse(part) and part.format == "csr":
            part.check_format(full_check=True)
        elif type(part).__name__ == "Tree":
            left = part.children_left
            _check_tree(left != -1, left, part.children_right, part.feature, n_features)
        elif type(part).__name__ == "TreePredictor":
            nodes = part.nodes
            is_split = nodes["is_leaf"] == 0
            _check_tree(is_split, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
        elif type(part).__name__ in ("BallTree", "KDTree"):
            points, order, nodes, _ = part.get_arrays()
            ends = np.r_[order + 1, nodes["idx_start"], nodes["idx_end"]]
            if (
                len(order) != len(points)
                or order.min() < 0
                or not 0 <= ends.min() <= ends.max() <= len(points)
            ):
                raise ValueError("a tree points outside itself")


def _check_tree(
    is_split: np.ndarray, left: np.ndarray, right: np.ndarray, features: np.ndarray, n_features: int
) -> None:
    """Check that each split's children come after it in the tree, and that its feature exists."""
    splits = np.flatnonzero(is_split)
    children_follow = all(
        ((splits < children[splits]) & (children[splits] < len(is_split))).all()
        for children in (left, right)
    )
    if not (
        len(is_split)
        and children_follow
        and ((features[splits] >= 0) & (features[splits] < n_features)).all()
    ):
        raise ValueError("a tree points outside itself")
