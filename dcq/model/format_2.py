"""The migration from format 2, whose parts lack a few fields."""

from typing import Any

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "medoid router": {"is_hashed": False},
    "n-grams": {"links": False},
    "stacked classifier": {"repeated": None},
}


def from_format_2(node: Any) -> Any:
    match node:
        case dict():
            added = _ADDED_FIELDS.get(node.get("kind", ""), {})
            return {key: from_format_2(value) for key, value in node.items()} | added
        case list():
            return list(map(from_format_2, node))
    return node
