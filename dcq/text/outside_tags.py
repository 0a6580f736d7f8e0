"""Tags that come from elsewhere: a column of the user's, or a spaCy pipeline."""

from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.text.batch import Batch, Tags

if TYPE_CHECKING:
    from spacy.language import Language


@dataclass(frozen=True)
class TagColumn:
    """An annotator that reads tags that you already have from a column of the input.

    ``X`` is then a frame with this column and a column "text", in training and in prediction.

    Parameters
    ----------
    name : str, default="tags"
        The column. Each row holds a list of tags, or a string with spaces between them.

    Attributes
    ----------
    columns : tuple of str
        The one input column that it reads.

    Examples
    --------
    >>> import pyarrow as pa
    >>> table = pa.table({"text": pa.array(["Dogs bark"], pa.large_string()), "pos": ["NOUN VERB"]})
    >>> TagColumn("pos").annotate(Batch.from_table(table, ["pos"])).to_lists()
    [['NOUN', 'VERB']]
    """

    name: str = "tags"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    def annotate(self, batch: Batch) -> Tags:
        """Read the tags of a batch.

        Parameters
        ----------
        batch : Batch
            Texts with the column of tags.

        Returns
        -------
        tags : Tags
            The tags of each text, without any that are empty or missing.
        """
        column = batch.columns[self.name]
        if not pa.types.is_nested(column.type):
            column = pc.utf8_split_whitespace(column.cast(pa.large_string()))
        coded = column.flatten().cast(pa.large_string()).fill_null("").dictionary_encode()
        names, lengths = coded.dictionary.to_pylist(), pc.list_value_length(column).fill_null(0)
        ids = Ragged.from_lengths(coded.indices.to_numpy().copy(), lengths.to_numpy())
        return Tags(ids.where(ids.values != names.index("")) if "" in names else ids, names)


@dataclass(frozen=True, repr=False, eq=False)
class SpacyTagger:
    """An annotator that takes tags from a spaCy pipeline, for other languages.

    It needs dcq's ``spacy`` extra. spaCy is hundreds of times slower than :class:`PosTagger`.

    Parameters
    ----------
    pipeline : str or path-like
        An installed package, which a saved model only names, or a folder, whose pipeline a saved
        model holds.
    attribute : str, default ``"pos_"``
        What to read from each token, such as ``"pos_"``, the finer ``"tag_"``, or ``"morph"``.
    packed : ndarray of uint8, default=None
        The bytes of a pipeline that was read from a folder. :meth:`portable` sets this.

    Attributes
    ----------
    columns : tuple of str
        The input columns that it reads: just the raw text.

    Examples
    --------
    The pipeline is not loaded until there are texts to tag.

    >>> SpacyTagger("de_core_news_sm", attribute="tag_")
    SpacyTagger('de_core_news_sm', 'tag_')
    """

    pipeline: str | PathLike
    attribute: str = "pos_"
    packed: np.ndarray | None = None
    columns = (TEXT,)

    @property
    def has_tag_set(self) -> bool:
        """Whether the attribute's values are grammatical tags, and not words of the texts."""
        return self.attribute in ("pos_", "tag_", "dep_", "morph")

    def __repr__(self) -> str:
        return f"SpacyTagger({Path(self.pipeline).name!r}, {self.attribute!r})"

    def __getstate__(self) -> dict[str, object]:
        return vars(self.portable())

    def portable(self) -> SpacyTagger:
        """Return a tagger that needs no local folder.

        Returns
        -------
        tagger : SpacyTagger
            A tagger that holds the pipeline's bytes, or this one if it reads no folder.
        """
        if self.packed is not None or not Path(self.pipeline).is_dir():
            return self
        return SpacyTagger(Path(self.pipeline).name, self.attribute, _pack(self._loaded()))

    def annotate(self, batch: Batch) -> Tags:
        """Tag a batch of texts.

        Parameters
        ----------
        batch : Batch
            Texts with their raw column "text", which spaCy tokenises in its own way.

        Returns
        -------
        tags : Tags
            The attribute of each token that is not white space.
        """
        # Texts go one at a time, as a network's rounding, and so now and then a tag, depends on the
        # batch.
        documents = map(self._loaded(), batch.columns[TEXT].to_pylist())
        return Tags.from_lists(
            [
                [str(getattr(token, self.attribute)) for token in tokens if not token.is_space]
                for tokens in documents
            ]
        )

    def _loaded(self) -> Language:
        try:
            return _load(str(self.pipeline)) if self.packed is None else _unpack(bytes(self.packed))
        except (ImportError, OSError) as error:
            raise DCQError(
                f"cannot load the spaCy pipeline {str(self.pipeline)!r}: {error}"
            ) from None


@cache
def _load(name: str) -> Language:
    import spacy

    return spacy.load(name, exclude=["parser", "ner", "lemmatizer"])


@cache
def _pack(pipeline: Language) -> np.ndarray:
    config = pipeline.config.copy()
    # The paths of its training data are local too.
    config["paths"] = dict.fromkeys(config["paths"])
    return np.frombuffer(
        config.to_bytes() + b"\0" + pipeline.to_bytes(exclude=["config"]), np.uint8
    )


@cache
def _unpack(packed: bytes) -> Language:
    import spacy

    config, _, weights = packed.partition(b"\0")
    settings = spacy.util.load_config_from_str(config.decode())
    return spacy.util.load_model_from_config(settings).from_bytes(weights)
