"""Tags that come from elsewhere: a column of the user's, or a spaCy pipeline."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.errors import DCQError
from dcq.inputs import TEXT
from dcq.model_file import storable
from dcq.text.batch import Batch, Tags


@storable
@dataclass(frozen=True)
class TagColumn:
    """Tags that you already have: a list per row, or a string with spaces between them.

    `X` is then a frame with this column and a column "text", in training and in prediction.
    """

    name: str = "tags"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    def annotate(self, batch: Batch) -> Tags:
        column = batch.columns[self.name]
        if not pa.types.is_nested(column.type):
            column = pc.utf8_split_whitespace(column.cast(pa.large_string()))
        coded = column.flatten().cast(pa.large_string()).fill_null("").dictionary_encode()
        names, lengths = coded.dictionary.to_pylist(), pc.list_value_length(column).fill_null(0)
        ids = Ragged.from_lengths(coded.indices.to_numpy().copy(), lengths.to_numpy())
        return Tags(ids.where(ids.values != names.index("")) if "" in names else ids, names)


@storable
@dataclass(frozen=True)
class SpacyTagger:
    """Tags from a spaCy pipeline, for other languages. It needs dcq's `spacy` extra.

    Every worker loads the pipeline, by name or path; a saved model holds only that name. spaCy is
    hundreds of times slower than `PosTagger`.

    Parameters
    ----------
    pipeline : str
    attribute : str
        What to read from each token: "pos_", the finer "tag_", or "morph".
    """

    pipeline: str
    attribute: str = "pos_"
    columns = (TEXT,)

    def annotate(self, batch: Batch) -> Tags:
        # One at a time: a network's rounding, and so now and then a tag, depends on the batch.
        documents = map(_pipeline(str(self.pipeline)), batch.columns[TEXT].to_pylist())
        return Tags.from_lists(
            [
                [str(getattr(t, self.attribute)) for t in tokens if not t.is_space]
                for tokens in documents
            ]
        )


@cache
def _pipeline(name: str) -> Any:
    try:
        import spacy

        return spacy.load(name, exclude=["parser", "ner", "lemmatizer"])
    except (ImportError, OSError) as error:
        raise DCQError(f"cannot load the spaCy pipeline {name!r}: {error}") from None
