"""Reading the host and the path of a link as words."""

import re
from urllib.parse import unquote

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.text.scanner import LINK, WORD
from dcq.text.tokens import Tokens, Types, tokenise_strings

_LONGEST_LINK = 300  # This is in characters. What follows is mostly tracking codes.
_SCHEME_OR_QUERY = re.compile(r"^(https?://)?(www\.)?|[?#].*", re.IGNORECASE)
_SEPARATORS = re.compile(r"[!-/:-@\[-`{-~]+")


def rows_with_links(tokens: Tokens) -> np.ndarray:
    places = np.flatnonzero((tokens.types.kinds == LINK)[tokens.ids.values])
    return np.unique(tokens.ids.offsets.searchsorted(places, "right") - 1)


def with_links_opened(tokens: Tokens) -> Tokens:
    """Insert the words of each link's host and path after it. A second call changes nothing.

    >>> from dcq.text.tokens import tokenise_one
    >>> with_links_opened(tokenise_one("see https://www.a-b.example/c?d=1 now")).to_lists()
    [['see', 'https://www.a-b.example/c?d=1', 'a', 'b', 'example', 'c', 'now']]
    """
    ids, types, fingerprints = tokens
    links = np.flatnonzero(types.kinds == LINK)
    if not len(links):
        return tokens
    addresses = types.forms.take(links).truncate(_LONGEST_LINK).to_strings()
    parts = tokenise_strings(
        [_SEPARATORS.sub(" ", unquote(_SCHEME_OR_QUERY.sub("", link))) for link in addresses]
    )
    n_types, lengths = len(types.kinds), np.ones(len(types.kinds), np.int64)
    lengths[links] += parts.ids.lengths
    places = np.repeat(links + 1, parts.ids.lengths)
    spelt_out = np.insert(np.arange(n_types, dtype=np.int32), places, n_types + parts.ids.values)
    opened = Ragged.from_lengths(spelt_out, lengths).take(ids.values)
    kinds = np.where(types.kinds == LINK, WORD, types.kinds).astype(np.uint8)
    joined = Types.concatenate([types._replace(kinds=kinds), parts.types])
    return Tokens(Ragged(opened.values, opened.offsets[ids.offsets]), joined, fingerprints)
