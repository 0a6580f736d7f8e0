"""The entries of `choices_` in words, for a printed report and for the pages."""

from dcq.conquer.prediction import Choices

_TITLES = {
    "agreement": "Agreement with the teacher",
    "C": "Regularisation parameter C",
    "characters": "Character n-grams",
    "compression": "Bytes available to the compressed model",
    "copies": "Duplicates",
    "links": "Words inside links",
    "min_probability": "Least probability for an answer",
    "ngrams": "Word n-grams",
    "trees": "Label trees",
}
_NGRAM_FAMILIES = {
    "pairs": "bigrams",
    "triples": "trigrams",
    "skips": "skip-grams",
    "forms": "words with their case",
    "places": "words with their position",
}


def in_words(choices: Choices) -> list[tuple[str, str, str]]:
    """Give the title, the value and the reason of each choice."""
    return [
        (_TITLES.get(name) or _capitalised(name), _value(name, value), _sentence(reason))
        for name, (value, reason) in choices.items()
    ]


def _value(name: str, value: object) -> str:
    match name, value:
        case "copies", 0:
            return "none found"
        case "copies", int(count):
            return f"{count:,} rows"
        case "ngrams", [*families]:
            return ", ".join(_NGRAM_FAMILIES.get(family, family) for family in map(str, families))
        case "characters", (int(shortest), int(longest)):
            return f"of length {shortest}" + f" to {longest}" * (shortest < longest)
        case "agreement", float(fraction):
            return f"{fraction:.1%}"
        case (_, False) | ("trees", 0):
            return "not used"
        case _, True:
            return "used"
        case _, int(number):
            return f"{number:,}"
    return str(value)


def _sentence(reason: str) -> str:
    """Models of earlier releases have reasons with no capital letter or full stop."""
    return reason and _capitalised(reason).removesuffix(".") + "."


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
