"""The migration to format 2 from format 1, whose tree named Python classes and their attributes."""

from typing import Any

from dcq.persistence.parts import Node

_KINDS = {
    "CentroidRouter": "centroid router",
    "Clara": "CLARA",
    "Decision": "decision",
    "HashRouter": "hash router",
    "Head": "calibrator",
    "Independent": "estimators",
    "KMeans": "k-means",
    "Labels": "labels",
    "MedoidRouter": "medoid router",
    "Member": "fitted estimator",
    "Model": "model",
    "Network": "recurrent network",
    "Ngrams": "n-grams",
    "Pam": "PAM",
    "PosTagger": "part-of-speech tagger",
    "Ragged": "rows",
    "RandomSplit": "random split",
    "ReferenceRouter": "reference router",
    "Select": "selection",
    "SemanticTagger": "semantic tagger",
    "SharedModel": "linear scorer",
    "SpacyTagger": "spaCy tagger",
    "Stacked": "stacked classifier",
    "TagColumn": "tag column",
    "Terms": "terms",
    "TermVocabulary": "term vocabulary",
    "Vocabulary": "hashed vocabulary",
    "Weights": "recurrent weights",
    "Words": "words",
}
_FIELDS = {
    "hurdles": "thresholds",
    "members": "estimators",
    "n_texts": "document_frequency",
    "shared_head": "shared_calibrator",
}


def sections_of_format_1(root: dict) -> dict:
    state = {name: _migrated(node) for name, node in root["state"].items()}
    model = state.pop("model_")
    return {"model": model, "estimator": {"keys": list(state), "values": list(state.values())}}


def _migrated(node: Any) -> Node:
    match node:
        case {"class": name, "state": state}:
            fields = {_FIELDS.get(field, field): _migrated(child) for field, child in state.items()}
            return _reshaped({"kind": _KINDS[name], **fields})
        case dict():
            return {key: _migrated(child) for key, child in node.items()}
        case list():
            return [_migrated(item) for item in node]
    return node


def _reshaped(part: dict) -> dict:
    """Add and move the fields in which a part of format 2 differs from one of format 1."""
    match part["kind"]:
        case "spaCy tagger":
            part["packed"] = None
        case "model":
            part["folds_width"] = False  # It has weights for full-width characters as they are.
            part["text_columns"] = part["seen"] = {"tuple": []}
        case "decision":
            part["min_probability"] = None
        case "n-grams":
            part["piece_share"] = 0.5
        case "linear scorer":
            part["owners"] = {"empty": "u2"}
        case "recurrent network":
            words = part.pop("word_hashes")
            part["lexicon"] = {"kind": "lexicon", "word_hashes": words, "pairs": None}
        case "stacked classifier":
            linear = part.pop("shared")
            part |= {"linear": linear, "scorers": [], "choices": {"keys": [], "values": []}}
            part["share_correction"] = part["linear_calibrator"] = None
            if networks := linear.pop("networks", None):
                part["scorers"].append({"kind": "recurrent scorer", "networks": networks})
            part["clusters"] = [
                {"kind": "cluster classifier", "calibrator": head, "own": None}
                for head in part.pop("heads")
            ]
    return part
