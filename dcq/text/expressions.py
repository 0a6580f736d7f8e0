"""Finding the multi-word expressions of a USAS lexicon, such as `take*_* effect_NOUN`."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate

import numpy as np

from dcq.compiled.ragged import Ragged

Slot = tuple[str, str]  # A word and a part of speech, in both of which * stands for anything.


class Expressions:
    """A trie over slots, walked for all the tokens of a batch at once."""

    def __init__(self, templates: Sequence[Sequence[Slot]]) -> None:
        self._slots: dict[Slot, int] = {}
        edges: dict[tuple[int, int], int] = {}
        template_of = {}
        for number, template in enumerate(templates):
            node = 0
            for slot in template:
                node = edges.setdefault(
                    (node, self._slots.setdefault(slot, len(self._slots))), len(edges) + 1
                )
            template_of[node] = number
        keys = np.array([node * len(self._slots) + slot for node, slot in edges], np.int64)
        self._edge_keys, self._edge_targets = np.sort(keys), keys.argsort() + 1
        self._template_at = np.full(len(edges) + 1, -1)
        self._template_at[list(template_of)] = list(template_of.values())
        self._wildcards = np.array(
            [sum((word + pos).count("*") for word, pos in slots) for slots in templates]
        )
        self._by_word: dict[str, list[tuple[str, int]]] = {}
        for (word, pos), slot_number in self._slots.items():
            self._by_word.setdefault(word, []).append((pos, slot_number))
        self._odd_patterns = {
            word: re.compile(translate(word)) for word in self._by_word if "*" in word[:-1]
        }
        self._any_odd = re.compile(
            "|".join(regex.pattern for regex in self._odd_patterns.values()) or "(?!)"
        )

    def slots_of(self, word: str, parts_of_speech: Iterable[str]) -> list[int]:
        """Return the numbers of the slots that a word with these parts of speech can fill."""
        patterns = [word, *(f"{word[:size]}*" for size in range(min(len(word), 40) + 1))]
        if self._any_odd.match(word):
            patterns += [odd for odd, regex in self._odd_patterns.items() if regex.match(word)]
        fitting = ("*", *parts_of_speech)
        return [
            slot
            for pattern in patterns
            for pos, slot in self._by_word.get(pattern, ())
            if pos in fitting
        ]

    def find(self, items: Ragged, spellings: list[Ragged]) -> np.ndarray:
        """Return for each token the number of the template that covers it, or -1.

        Tokens are `items`, whose slots each of `spellings` lists. As in PyMUSAS, a match with no
        wildcard goes first, then a longer one, one with fewer wildcards, one by an earlier
        spelling, and one that starts earlier.
        """
        ends = items.offsets[1:][items.row_of_each_value()]
        found = [np.empty((4, 0), np.int64)]
        for spelling, slots in enumerate(spellings):
            starts, nodes, length = np.arange(len(ends)), np.zeros(len(ends), np.int64), 0
            while len(starts):
                starts, nodes = self._step(starts, nodes, slots.take(items.values[starts + length]))
                length += 1
                whole = self._template_at[nodes] >= 0
                match = np.broadcast_arrays(
                    starts[whole], length, spelling, self._template_at[nodes[whole]]
                )
                found.append(np.array(match))
                room = starts + length < ends[starts]
                starts, nodes = starts[room], nodes[room]
        starts, lengths, spelt, templates = matches = np.hstack(found)
        wildcards = self._wildcards[templates]
        covered = [-1] * len(ends)
        order = np.lexsort((templates, starts, spelt, wildcards, -lengths, wildcards > 0))
        for start, length, _, template in matches[:, order].T.tolist():
            if max(covered[start : start + length]) < 0:
                covered[start : start + length] = [template] * length
        return np.array(covered, np.int64)

    def _step(
        self, starts: np.ndarray, nodes: np.ndarray, slots: Ragged
    ) -> tuple[np.ndarray, np.ndarray]:
        """Follow every edge of the trie that the next token allows, and drop the other matches."""
        walker = slots.row_of_each_value()
        keys = nodes[walker] * len(self._slots) + slots.values
        edges = self._edge_keys.searchsorted(keys).clip(max=len(self._edge_keys) - 1)
        exists = self._edge_keys[edges] == keys
        return starts[walker[exists]], self._edge_targets[edges[exists]]
