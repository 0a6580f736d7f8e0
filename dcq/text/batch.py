"""What the steps of the method pass to each other: tokenised texts, and sequences of tags."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.support.arrow import pa
from dcq.support.columns import TEXT
from dcq.text.fields import with_fields_apart
from dcq.text.tokens import Tokens, Types, tokenise, tokenise_one

_TAG_NAMES = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"
UPOS = tuple(_TAG_NAMES.split())

type Columns = dict[str, pa.Array]  # An alias is evaluated lazily, so this does not import Arrow.


class Batch(NamedTuple):
    """Tokenised texts, with those columns of the input that an annotator asked for."""

    tokens: Tokens
    columns: Columns

    @classmethod
    def from_table(
        cls, table: pa.Table, columns: Iterable[str] = (), fold_width: bool = True
    ) -> Batch:
        kept = {name: table[name].combine_chunks() for name in columns}
        tokens = tokenise(table[TEXT].combine_chunks(), fold_width)
        return cls(with_fields_apart(tokens) if fold_width else tokens, kept)

    @classmethod
    def from_text(cls, text: str, fold_width: bool = True) -> Batch:
        tokens = tokenise_one(text, fold_width)
        return cls(with_fields_apart(tokens) if fold_width else tokens, {})

    @classmethod
    def concatenate(cls, parts: list[Batch]) -> Batch:
        """Join batches. A token may then have several types, which does no harm."""
        ids, types, fingerprints = zip(*(part.tokens for part in parts), strict=True)
        firsts = accumulate((len(table.kinds) for table in types), initial=0)
        shifted = (
            Ragged(rows.values + first, rows.offsets)
            for rows, first in zip(ids, firsts, strict=False)
        )
        joined = Types.concatenate(types)
        columns = {
            name: pa.concat_arrays([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        return cls(
            Tokens(Ragged.concatenate(shifted), joined, np.concatenate(fingerprints)), columns
        )

    @property
    def n_rows(self) -> int:
        return self.tokens.ids.n_rows

    def take(self, rows: np.ndarray) -> Batch:
        ids, types, fingerprints = self.tokens
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Batch(Tokens(ids.take(rows), types, fingerprints[rows]), columns)


@dataclass(frozen=True)
class Tags:
    """A sequence of symbols, such as tags or words, for each text of a batch.

    An :class:`Annotator` returns this. :meth:`from_lists` is the simplest way to make one.

    Parameters
    ----------
    ids : Ragged
        A row of indices into ``names`` for each text.
    names : sequence of str
        The symbols.

    Attributes
    ----------
    ids : Ragged
        The rows, as the flat arrays ``ids.values`` and ``ids.offsets``.
    names : sequence of str
        The symbols.

    Examples
    --------
    >>> tags = Tags.from_lists([["DET", "NOUN"], ["NOUN"]])
    >>> tags.names, tags.ids.to_lists()
    (['DET', 'NOUN'], [[0, 1], [1]])
    """

    ids: Ragged
    names: Sequence[str]

    def __sizeof__(self) -> int:
        return self.ids.values.nbytes + self.ids.offsets.nbytes + 64 * len(self.names)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[str]]) -> Tags:
        """Make tags from lists of strings.

        Parameters
        ----------
        rows : sequence of sequences of str
            The symbols of each text.

        Returns
        -------
        tags : Tags
            The same sequences, with names numbered in order of first appearance.
        """
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int32)
        return cls(Ragged.from_lengths(ids, list(map(len, rows))), list(numbers))

    @classmethod
    def concatenate(cls, parts: Sequence[Tags]) -> Tags:
        """Join the tags of several batches.

        Parameters
        ----------
        parts : sequence of Tags
            The tags to join, which may have different names.

        Returns
        -------
        tags : Tags
            All the rows in order, with the sorted union of the names.
        """
        names = tuple(sorted({name for part in parts for name in part.names}))
        return cls(Ragged.concatenate(part.in_alphabet(names) for part in parts), names)

    def to_lists(self) -> list[list[str]]:
        """Convert the tags to lists of strings.

        Returns
        -------
        rows : list of lists of str
            The symbols of each text.
        """
        return Ragged(np.array(self.names, object)[self.ids.values], self.ids.offsets).to_lists()

    def take(self, rows: np.ndarray) -> Tags:
        """Select the tags of some texts.

        Parameters
        ----------
        rows : ndarray of int
            The positions of the texts.

        Returns
        -------
        tags : Tags
            Those rows, with the same names.
        """
        return Tags(self.ids.take(rows), self.names)

    def without_unused_names(self) -> Tags:
        """Drop the names that no text has.

        Returns
        -------
        tags : Tags
            The same sequences, numbered anew.
        """
        used, values = np.unique(self.ids.values, return_inverse=True)
        ids = Ragged(values.astype(self.ids.values.dtype), self.ids.offsets)
        return Tags(ids, tuple(self.names[number] for number in used))

    def in_alphabet(self, alphabet: Sequence[str]) -> Ragged:
        """Express the sequences as indices into another list of names.

        Parameters
        ----------
        alphabet : sequence of str
            The other names.

        Returns
        -------
        ids : Ragged
            A row per text. A symbol that is not in ``alphabet`` becomes ``len(alphabet)``.
        """
        if self.names == alphabet:
            return self.ids
        numbers = {name: number for number, name in enumerate(alphabet)}
        recoded = np.array([numbers.get(name, len(alphabet)) for name in self.names], np.int32)
        return Ragged(recoded[self.ids.values], self.ids.offsets)


@runtime_checkable
class Annotator(Protocol):
    """The protocol of anything that turns texts into sequences of symbols.

    The sequences can be clustered by :class:`~dcq.Clara`, or counted as features by
    :class:`~dcq.Terms`. A class needs only the two members below, and need not inherit from this.

    Examples
    --------
    >>> class Lengths:
    ...     columns = ()
    ...
    ...     def annotate(self, batch):
    ...         texts = batch.tokens.to_lists()
    ...         return Tags.from_lists([[str(len(token)) for token in text] for text in texts])
    >>> isinstance(Lengths(), Annotator)
    True
    >>> Lengths().annotate(Batch.from_text("I love it")).to_lists()
    [['1', '4', '2']]
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns that it reads, beyond the tokens."""

    def annotate(self, batch: Batch) -> Tags:
        """Turn each text of a batch into a sequence of symbols.

        Parameters
        ----------
        batch : Batch
            The tokenised texts in ``batch.tokens``, and the requested columns as a dictionary of
            Arrow arrays in ``batch.columns``.

        Returns
        -------
        tags : Tags
            A sequence for each text.
        """


@runtime_checkable
class TakesLanguage(Protocol):
    """An annotator that works in the classifier's language, unless it was given its own."""

    def in_language(self, language: str) -> Annotator: ...
