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
        """A token may then have several types, which does no harm."""
        ids, types, fingerprints = zip(*(part.tokens for part in parts), strict=True)
        firsts = accumulate((len(each.kinds) for each in types), initial=0)
        shifted = (
            Ragged(own.values + first, own.offsets) for own, first in zip(ids, firsts, strict=False)
        )
        joined = Types.concatenate(types)
        columns = {
            name: pa.concat_arrays([p.columns[name] for p in parts]) for name in parts[0].columns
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
    """A sequence of symbols for each text of a batch, as indices into `names`."""

    ids: Ragged
    names: Sequence[str]

    def __sizeof__(self) -> int:
        return self.ids.values.nbytes + self.ids.offsets.nbytes + 64 * len(self.names)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[str]]) -> Tags:
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int32)
        return cls(Ragged.from_lengths(ids, list(map(len, rows))), list(numbers))

    @classmethod
    def concatenate(cls, parts: Sequence[Tags]) -> Tags:
        names = tuple(sorted({name for part in parts for name in part.names}))
        return cls(Ragged.concatenate(part.in_alphabet(names) for part in parts), names)

    def to_lists(self) -> list[list[str]]:
        return Ragged(np.array(self.names, object)[self.ids.values], self.ids.offsets).to_lists()

    def take(self, rows: np.ndarray) -> Tags:
        return Tags(self.ids.take(rows), self.names)

    def without_unused_names(self) -> Tags:
        used, values = np.unique(self.ids.values, return_inverse=True)
        ids = Ragged(values.astype(self.ids.values.dtype), self.ids.offsets)
        return Tags(ids, tuple(self.names[number] for number in used))

    def in_alphabet(self, alphabet: Sequence[str]) -> Ragged:
        """The sequences as indices into another list of names; one past its end if not in it."""
        if self.names == alphabet:
            return self.ids
        numbers = {name: number for number, name in enumerate(alphabet)}
        recoded = np.array([numbers.get(name, len(alphabet)) for name in self.names], np.int32)
        return Ragged(recoded[self.ids.values], self.ids.offsets)


@runtime_checkable
class Annotator(Protocol):
    """Anything that turns texts into sequences of symbols, to be clustered or counted."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns it reads, beyond the tokens."""

    def annotate(self, batch: Batch) -> Tags: ...


@runtime_checkable
class TakesLanguage(Protocol):
    """An annotator that works in the classifier's language, unless it was given its own."""

    def in_language(self, language: str) -> Annotator: ...
