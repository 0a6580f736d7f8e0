"""USAS semantic tags, from a lexicon that the user supplies."""

import copy
import csv
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from os import PathLike

import numpy as np
import pandas as pd

from dcq.compiled.ragged import Ragged
from dcq.support.errors import DCQError
from dcq.support.locations import location
from dcq.text.batch import UPOS, Batch, Tags
from dcq.text.expressions import Expressions
from dcq.text.tagger import PosTagger, tag_tokens
from dcq.text.words import lemma

Item = tuple[str, str, str]  # A token, its lemma and its part of speech.

# Some lexicons name parts of speech in UPOS, and others in USAS's own core set.
_CORE_NAMES = {
    "ADJ": ["adj"],
    "ADP": ["prep"],
    "ADV": ["adv"],
    "AUX": ["verb"],
    "CCONJ": ["conj"],
    "DET": ["det", "art"],
    "INTJ": ["intj"],
    "NOUN": ["noun"],
    "NUM": ["num"],
    "PART": ["part"],
    "PRON": ["pron"],
    "PROPN": ["pnoun"],
    "PUNCT": ["punc"],
    "SCONJ": ["conj"],
    "SYM": ["code"],
    "VERB": ["verb"],
    "X": ["fw", "xx"],
}
_NAMES = {tag: (tag, *names) for tag, names in _CORE_NAMES.items()}
_UNLISTED, _UNLISTED_BY_POS = "Z99", {"PUNCT": "PUNCT", "NUM": "N1"}


class SemanticTagger:
    """An annotator that gives each token the first USAS semantic tag that a lexicon lists for it.

    Parameters
    ----------
    lexicon : str or path-like
        A TSV file with the columns "lemma", "semantic_tags" and, optionally, "pos".
    expressions : str or path-like, default=None
        A TSV file of multi-word expressions, with the columns "mwe_template" and "semantic_tags".
        Templates with optional parts in curly braces are passed over, as they are by PyMUSAS.
    language : {"en", "pt"}, default=None
        The language of lemmas and parts of speech. By default, the classifier's.

    Attributes
    ----------
    words : list of lists of str
        The lemma, part of speech and tag of each entry of the lexicon.
    templates : list of lists of str
        The template and tag of each multi-word expression.
    tagger : PosTagger or None
        The part-of-speech tagger, once the language is known.

    References
    ----------
    The rules are those of PyMUSAS, and the files are laid out as the Multilingual-USAS lexicons.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> entries = pd.DataFrame({"lemma": ["dog"], "semantic_tags": ["L2"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     entries.to_csv(path := Path(folder, "lexicon.tsv"), sep="\\t", index=False)
    ...     tagger = SemanticTagger(path)
    >>> tagger.tag([["Dogs", "bark"]], [["dog", "bark"]], [["NOUN", "VERB"]])
    [['L2', 'Z99']]
    """

    columns: tuple[str, ...] = ()
    has_tag_set = True

    def __init__(
        self,
        lexicon: str | PathLike,
        expressions: str | PathLike | None = None,
        language: str | None = None,
    ) -> None:
        self.words = [
            [row["lemma"], row.get("pos", ""), tag] for row, tag in _read(lexicon, "lemma")
        ]
        listed = _read(expressions, "mwe_template") if expressions else []
        templates = ([row["mwe_template"], tag] for row, tag in listed)
        self.templates = [
            [template, tag]
            for template, tag in templates
            if "{" not in template and len(template.split()) > 1
        ]
        self.tagger = None if language is None else PosTagger(language)

    @classmethod
    def from_entries(cls, words: list, templates: list, tagger: PosTagger | None) -> SemanticTagger:
        """Make a tagger from entries that were already read, as a saved model holds them.

        Parameters
        ----------
        words : list of lists of str
            The lemma, part of speech and tag of each word.
        templates : list of lists of str
            The template and tag of each multi-word expression.
        tagger : PosTagger or None
            The part-of-speech tagger.

        Returns
        -------
        tagger : SemanticTagger
            A tagger with these attributes.
        """
        made = cls.__new__(cls)
        made.words, made.templates, made.tagger = words, templates, tagger
        return made

    def __repr__(self) -> str:
        return f"SemanticTagger({len(self.words):,} words, {len(self.templates):,} expressions)"

    def __getstate__(self) -> dict[str, object]:
        return {"words": self.words, "templates": self.templates, "tagger": self.tagger}

    def in_language(self, language: str) -> SemanticTagger:
        """Return a copy that works in a language, unless this tagger was given its own.

        Parameters
        ----------
        language : {"en", "pt"}
            The classifier's language.

        Returns
        -------
        tagger : SemanticTagger
            A copy that has a part-of-speech tagger.
        """
        completed = copy.copy(self)
        completed.tagger = self.tagger or PosTagger(language)
        return completed

    def tag(
        self,
        sentences: Sequence[Sequence[str]],
        lemmas: Iterable[Sequence[str]],
        parts_of_speech: Iterable[Sequence[str]],
    ) -> list[list[str]]:
        """Tag sentences whose tokens, lemmas and parts of speech are known.

        Parameters
        ----------
        sentences : sequence of sequences of str
            The tokens of each sentence.
        lemmas : iterable of sequences of str
            The lemma of each token.
        parts_of_speech : iterable of sequences of str
            The UPOS tag of each token.

        Returns
        -------
        tags : list of lists of str
            The USAS tag of each token. A word that the lexicon lacks gets "Z99".
        """
        numbers: dict[Item, int] = {}
        items = zip(*map(chain.from_iterable, (sentences, lemmas, parts_of_speech)), strict=True)
        ids = np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)
        return self._tags(
            Ragged.from_lengths(ids, list(map(len, sentences))), list(numbers)
        ).to_lists()

    def annotate(self, batch: Batch) -> Tags:
        """Tag a batch of texts, after finding their lemmas and parts of speech.

        Parameters
        ----------
        batch : Batch
            The tokenised texts.

        Returns
        -------
        tags : Tags
            The USAS tag of each token.
        """
        tagger, (ids, types, _) = self.tagger or PosTagger(), batch.tokens
        pos = tag_tokens(batch.tokens, tagger.table).values
        numbers, pairs = pd.factorize(ids.values.astype(np.int64) * len(UPOS) + pos)
        forms = types.forms.take(pairs // len(UPOS)).to_strings()
        items = [
            (form, lemma(form, tagger.language), UPOS[tag])
            for form, tag in zip(forms, (pairs % len(UPOS)).tolist(), strict=True)
        ]
        return self._tags(Ragged(numbers, ids.offsets), items)

    def _tags(self, ids: Ragged, items: list[Item]) -> Tags:
        names, chosen = [self._word_tag(*item) for item in items], ids.values
        if self.templates:
            spellings = [
                [
                    self._expressions.slots_of(_spellings(*words)[n], _NAMES.get(pos, [pos]))
                    for *words, pos in items
                ]
                for n in range(4)
            ]
            covering = self._expressions.find(
                ids, [Ragged.from_rows(slots, np.int64) for slots in spellings]
            )
            chosen = np.where(covering < 0, chosen, len(names) + covering)
            names += [tag for _, tag in self.templates]
        numbers, distinct = pd.factorize(np.array(names, object))
        return Tags(Ragged(numbers.astype(np.int32)[chosen], ids.offsets), distinct.tolist())

    def _word_tag(self, token: str, lemma: str, pos: str) -> str:
        """Look up a word's tag. An entry with this part of speech wins, whatever the spelling."""
        lexicon, fallback = self._lexicon, None
        for spelling in _spellings(token, lemma):
            if entries := lexicon.get(spelling):
                for name in _NAMES.get(pos, (pos,)):
                    if name in entries:
                        return entries[name]
                fallback = fallback or entries[""]
        return fallback or _UNLISTED_BY_POS.get(pos, _UNLISTED)

    @cached_property
    def _lexicon(self) -> dict[str, dict[str, str]]:
        lexicon: dict[str, dict[str, str]] = {}
        for word, pos, tag in self.words:
            lexicon.setdefault(word, {}).update({pos: tag, "": tag})
        return lexicon

    @cached_property
    def _expressions(self) -> Expressions:
        slots = [
            [part.rpartition("_") for part in template.split()] for template, _ in self.templates
        ]
        return Expressions([[(word, pos) for word, _, pos in template] for template in slots])


def _spellings(token: str, lemma: str) -> tuple[str, ...]:
    return token, lemma, token.lower(), lemma.lower()


def _read(path: str | PathLike, key: str) -> list[tuple[dict[str, str], str]]:
    """Return each row of a lexicon that has tags, with the first of them."""
    with location(path).open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", restval="", quoting=csv.QUOTE_NONE)
        if not {key, "semantic_tags"} <= set(rows.fieldnames or ()):
            raise DCQError(
                f"{path} needs the columns {key} and semantic_tags, but has {rows.fieldnames}"
            )
        return [(row, tags[0]) for row in rows if (tags := row["semantic_tags"].split())]
