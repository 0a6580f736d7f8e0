"""Choosing the encoder that the `encoder` parameter stands for."""

import re
from itertools import chain
from os import PathLike

from dcq.conquer.encoder.encoder import Encoder
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_CLASSES = 5_000  # Each has a dense row of weights.
_SAMPLED_ROWS, _SAMPLED_CHARACTERS = 40, 300  # Per shard, and per text.
_MIN_ENGLISH_FRACTION = 0.6


def choose_encoder(corpus: Corpus, setting: bool | str | PathLike, language: str | None) -> Encoder:
    """Open the encoder that `setting` names. If it is True, choose one by the corpus's language."""
    if len(corpus.labels.classes) > MAX_CLASSES:
        raise DCQError(
            f"with an encoder the limit is {MAX_CLASSES:,} classes; train without the encoder"
        )
    if isinstance(setting, bool):
        setting = (
            ENGLISH
            if language == "en" or (language is None and _is_english(corpus))
            else MULTILINGUAL
        )
    return corpus.run.once(lambda: Encoder.open(setting), "encoder", str(setting))


def _is_english(corpus: Corpus) -> bool:
    samples = [
        corpus.run.task("sample", _words, shard) for shard in corpus.shards[:SHARDS_IN_MEMORY]
    ]
    (fraction,) = corpus.run.compute(corpus.run.task("sample", _english_fraction, samples))
    return fraction >= _MIN_ENGLISH_FRACTION


def _words(shard: Shard) -> list[str]:
    """Sample a shard's words of three letters or more, without mentions, hashtags and links."""
    texts = shard.batch.columns[TEXT][:_SAMPLED_ROWS].to_pylist()
    plain = re.sub(
        r"[@#&]\S+|\S+://\S+", " ", " ".join(text[:_SAMPLED_CHARACTERS] for text in texts)
    )
    return re.findall(r"[^\W\d_]{3,}", plain.lower())


def _english_fraction(by_shard: list[list[str]]) -> float:
    """Measure the fraction that is English, in letters: a script without spaces has few words."""
    import simplemma

    words = list(chain(*by_shard))
    known = sum(len(word) for word in words if simplemma.is_known(word, "en"))
    return known / max(1, sum(map(len, words)))
