"""The migration from format 2, whose parts lack a few fields, and name others differently."""

from dcq.persistence.parts import Node

_ADDED_FIELDS: dict[str, dict[str, Node]] = {
    "medoid router": {"is_hashed": False},
    "n-grams": {"links": False},
    "stacked classifier": {"repeated": None},
}
_RENAMED_FIELDS = {
    "longest_piece": "longest_char_ngram",
    "own": "word_model",
    "pairs": "bigrams",
    "piece_share": "char_ngram_weight",
    "replica_shares": "replica_fractions",
    "share_correction": "prevalence_correction",
    "shortest_piece": "shortest_char_ngram",
}


def from_format_2(sections: dict[str, Node]) -> dict[str, Node]:
    return {name: _migrated(node) for name, node in sections.items()}


def _migrated(node: Node) -> Node:
    match node:
        case dict():
            added = _ADDED_FIELDS.get(node.get("kind", ""), {})
            part = {
                _RENAMED_FIELDS.get(key, key): _migrated(value) for key, value in node.items()
            } | added
            return _reshaped(part)
        case list():
            return list(map(_migrated, node))
    return node


def _reshaped(part: dict) -> dict:
    match part:
        case {"kind": "packed scorer", "offsets": None}:  # One kind served for trees too.
            del part["offsets"]
            part["kind"] = "packed trees"
        case {"kind": "packed scorer"}:
            del part["trees"], part["n_candidates"]
        case {"kind": "stacked classifier", "linear": {"kind": "label trees" | "packed trees"}}:
            choices = dict(zip(part["choices"]["keys"], part["choices"]["values"], strict=True))
            part["linear"]["cost"] = float(choices["C"]["tuple"][0])  # It was kept only there.
    return part
