"""Tags that come from elsewhere: a column of the user's, or a spaCy pipeline."""

from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.text.batch import Batch, Tags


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


@dataclass(frozen=True, repr=False, eq=False)
class SpacyTagger:
    """Tags from a spaCy pipeline, for other languages. It needs dcq's `spacy` extra.

    spaCy is hundreds of times slower than `PosTagger`.

    Parameters
    ----------
    pipeline : str or path
        An installed package, which a saved model only names; or a folder, whose pipeline it holds.
    attribute : str
        What to read from each token: "pos_", the finer "tag_", or "morph".
    """

    pipeline: str | PathLike
    attribute: str = "pos_"
    packed: np.ndarray | None = None  # The pipeline's bytes, once it has left its folder.
    columns = (TEXT,)

    @property
    def has_tag_set(self) -> bool:
        return self.attribute in ("pos_", "tag_", "dep_", "morph")

    def __repr__(self) -> str:
        return f"SpacyTagger({Path(self.pipeline).name!r}, {self.attribute!r})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.portable())

    def portable(self) -> SpacyTagger:
        """One that needs no folder of this machine."""
        if self.packed is not None or not Path(self.pipeline).is_dir():
            return self
        return SpacyTagger(Path(self.pipeline).name, self.attribute, _pack(self._loaded()))

    def annotate(self, batch: Batch) -> Tags:
        # One at a time: a network's rounding, and so now and then a tag, depends on the batch.
        documents = map(self._loaded(), batch.columns[TEXT].to_pylist())
        return Tags.from_lists(
            [
                [str(getattr(t, self.attribute)) for t in tokens if not t.is_space]
                for tokens in documents
            ]
        )

    def _loaded(self) -> Any:
        try:
            return _load(str(self.pipeline)) if self.packed is None else _unpack(bytes(self.packed))
        except (ImportError, OSError) as error:
            raise DCQError(
                f"cannot load the spaCy pipeline {str(self.pipeline)!r}: {error}"
            ) from None


@cache
def _load(name: str) -> Any:
    import spacy

    return spacy.load(name, exclude=["parser", "ner", "lemmatizer"])


@cache
def _pack(pipeline: Any) -> np.ndarray:
    config = pipeline.config.copy()
    config["paths"] = dict.fromkeys(config["paths"])  # Those of its training are local too.
    return np.frombuffer(
        config.to_bytes() + b"\0" + pipeline.to_bytes(exclude=["config"]), np.uint8
    )


@cache
def _unpack(packed: bytes) -> Any:
    import spacy

    config, _, weights = packed.partition(b"\0")
    settings = spacy.util.load_config_from_str(config.decode())
    return spacy.util.load_model_from_config(settings).from_bytes(weights)
