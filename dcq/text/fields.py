"""Keeping apart the words of a text's fields: "good" in the second becomes "2␟good"."""

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.support.columns import FIELD_BREAK
from dcq.text.tokens import Tokens, Types

BREAK_POINT, MAX_FIELDS = ord(FIELD_BREAK), 99


def with_fields_apart(tokens: Tokens) -> Tokens:
    """Prefix each word after a text's first field with the number of its field."""
    ids, types, fingerprints = tokens
    if BREAK_POINT not in types.forms.values:
        return tokens
    is_break = (types.forms.lengths == 1) & (
        types.forms.values.take(types.forms.offsets[:-1], mode="clip") == BREAK_POINT
    )
    passed = np.append(0, is_break[ids.values].cumsum())
    fields = (passed[1:] - passed[ids.offsets[:-1]].repeat(ids.lengths)).clip(max=MAX_FIELDS - 1)
    pairs, new_ids = np.unique(fields * len(is_break) + ids.values, return_inverse=True)
    field, old = np.divmod(pairs, len(is_break))
    marks = Ragged.from_strings(["", *(f"{n}{FIELD_BREAK}" for n in range(2, MAX_FIELDS + 1))])
    order = np.column_stack([field, MAX_FIELDS + old]).ravel()
    halves = Ragged.concatenate([marks, types.words]).take(order)
    words = Ragged(halves.values, halves.offsets[::2].copy())
    types = Types(
        types.forms.take(old), words, types.form_hashes[old], words.hashes(), types.kinds[old]
    )
    return Tokens(Ragged(new_ids.astype(np.int32), ids.offsets), types, fingerprints)


def mark_and_word(word: str) -> tuple[str, str]:
    """Split a word into the mark of its field, if it has one, and the rest.

    >>> mark_and_word("2␟good"), mark_and_word("good")
    (('2␟', 'good'), ('', 'good'))
    """
    end = word.find(FIELD_BREAK, 1, 3) + 1 if word[:1].isdigit() else 0
    return word[:end], word[end:]
