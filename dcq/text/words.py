"""The words of a text, cleaned, filtered or lemmatised as the two papers do it."""

import re
from collections.abc import Collection
from copy import replace
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dcq.compiled.ragged import Ragged
from dcq.support.bases import Parameters
from dcq.support.errors import DCQError, check_choice
from dcq.text.batch import UPOS, Batch, Tags
from dcq.text.fields import mark_and_word
from dcq.text.inputs import as_texts
from dcq.text.scanner import EMOTICON, LINK, MENTION
from dcq.text.tagger import PosTagger, tag_tokens
from dcq.text.tokens import tokenise

if TYPE_CHECKING:
    from simplemma import Lemmatizer

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u2027]")
_DIGIT = re.compile(r"\d")
_PLACEHOLDERS = {MENTION: "USERNAME", LINK: "URL", EMOTICON: ""}


@dataclass(repr=False, eq=False)
class Words(Parameters):
    """An annotator that gives the words of a text, optionally cleaned, filtered or lemmatised.

    Words are tokens in lower case, with stretched letters cut to two, and with mentions and links
    masked. They are the default features of :class:`~dcq.Terms`.

    Parameters
    ----------
    clean : bool, default=False
        If True, also remove punctuation and words of one character, as in section 5.10.1 of Santos.
    stop_words : {"en", "pt", "smart"} or collection of str, default=None
        Words to drop. "en" is scikit-learn's list, and "pt" Snowball's. "smart" is that of the
        "santos2019" recipe, for which no licence is known.
    lemmas : bool, default=False
        If True, replace each word with its lemma, by simplemma.
    digits : bool, default=True
        Whether to keep words that hold a digit.
    parts_of_speech : collection of str, default=None
        Keep only the words with these UPOS tags, as Gonçalves and Quaresma do.
    language : str, default=None
        The language of lemmas and tags. By default, the classifier's.
    tagger : PosTagger, default=None
        The tagger for ``parts_of_speech``. By default, dcq's own for the language.

    Attributes
    ----------
    columns : tuple of str
        The input columns that it reads beyond the tokens: none.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019).

    Teresa Gonçalves and Paulo Quaresma, *Enhancing a Portuguese Text Classifier using
    Part-of-Speech tags*.

    Examples
    --------
    >>> words = Words(clean=True, stop_words=["the"]).in_language("en")
    >>> words.annotate(Batch.from_text("The film was goooood!")).to_lists()
    [['film', 'was', 'good']]
    """

    clean: bool = False
    stop_words: str | Collection[str] | None = None
    lemmas: bool = False
    digits: bool = True
    parts_of_speech: Collection[str] | None = None
    language: str | None = None
    tagger: PosTagger | None = None
    columns = ()

    def in_language(self, language: str) -> Words:
        """Return a copy that holds its stop words and tagger, and so is ready to annotate.

        A saved model then outlives any change to the named lists of stop words.

        Parameters
        ----------
        language : str
            The language to use, unless this annotator was given its own.

        Returns
        -------
        words : Words
            The completed copy.
        """
        language, tagger, wanted = self.language or language, self.tagger, self.parts_of_speech
        if wanted is not None:
            wanted = sorted([wanted] if isinstance(wanted, str) else wanted)
            for tag in wanted:
                check_choice("each of parts_of_speech", tag, UPOS)
            tagger = tagger or PosTagger(language)
        stop_words = self.stop_words or []
        listed = stop_list(stop_words) if isinstance(stop_words, str) else stop_words
        # Entries go through the tokeniser, so that "don't" stops both "do" and "n't".
        stopped = sorted(set(tokenise(as_texts(list(listed))).types.words.to_strings()))
        return replace(
            self, language=language, tagger=tagger, parts_of_speech=wanted, stop_words=stopped
        )

    def annotate(self, batch: Batch) -> Tags:
        """Find the words of a batch of texts. Call :meth:`in_language` first.

        Parameters
        ----------
        batch : Batch
            The tokenised texts.

        Returns
        -------
        words : Tags
            The words that are kept of each text.
        """
        ids, types, _ = batch.tokens
        _, first, distinct = np.unique(types.word_hashes, return_index=True, return_inverse=True)
        stopped = frozenset(self.stop_words or ())
        words = zip(types.words.take(first).to_strings(), types.kinds[first].tolist(), strict=True)
        marked = ((*mark_and_word(word), kind) for word, kind in words)
        kept = ((mark, self._term(word, kind, stopped)) for mark, word, kind in marked)
        terms = np.array([mark + term if term else None for mark, term in kept], object)
        numbers, names = pd.factorize(terms)  # A dropped word is numbered -1.
        values = numbers.astype(np.int32)[distinct][ids.values]
        keep = values >= 0
        if self.tagger is not None and self.parts_of_speech is not None:
            wanted = np.isin(UPOS, list(self.parts_of_speech))
            keep &= wanted[tag_tokens(batch.tokens, self.tagger.table).values]
        return Tags(Ragged(values, ids.offsets).where(keep), names.tolist())

    def _term(self, word: str, kind: int, stopped: frozenset[str]) -> str:
        if self.clean:
            word = _PLACEHOLDERS[kind] if kind in _PLACEHOLDERS else _PUNCTUATION.sub("", word)
        if len(word) <= self.clean or word in stopped or (not self.digits and _DIGIT.search(word)):
            return ""
        if self.lemmas and kind not in _PLACEHOLDERS:
            return lemma(word, self.language).lower()
        return word


@lru_cache(1 << 20)
def lemma(word: str, language: str) -> str:
    try:
        return _lemmatiser().lemmatize(word, language)
    except ValueError as error:
        raise DCQError(f"no lemmas for language {language!r}: {error}") from None


@cache
def _lemmatiser() -> Lemmatizer:
    import simplemma

    return simplemma.Lemmatizer(cache_max_size=0)


def stop_list(name: str) -> Collection[str]:
    check_choice("a named stop list", name, ["en", "pt", "smart"])
    if name == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    return (Path(__file__).parent / "data" / f"stop_words_{name}.txt").read_text("utf-8").split()
