"""Choosing the encoder that the `encoder` parameter stands for."""

import re
from itertools import chain
from os import PathLike

from dcq.conquer.encoder.encoder import Encoder
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError

ENGLISH = "intfloat/e5-small-v2"
# This one was trained to put texts of one subject close together, and takes half the time.
ENGLISH_FOR_TOPICS = "sentence-transformers/all-MiniLM-L6-v2"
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
    run = corpus.run
    samples = [
        run.task("sample", _first_texts, shard) for shard in corpus.shards[:SHARDS_IN_MEMORY]
    ]
    return run.compute(run.task("sample", are_english, samples))[0]


def _first_texts(shard: Shard) -> list[str]:
    return shard.batch.columns[TEXT][:_SAMPLED_ROWS].to_pylist()


def are_english(samples: list[list[str]]) -> bool:
    """Tell whether most of these lists of texts is in English.

    It is measured in letters, as a script without spaces has few words. Mentions, hashtags, links
    and words of under three letters are left out.
    """
    import simplemma

    joined = " ".join(text[:_SAMPLED_CHARACTERS] for text in chain(*samples))
    words = re.findall(r"[^\W\d_]{3,}", re.sub(r"[@#&]\S+|\S+://\S+", " ", joined).lower())
    known = sum(len(word) for word in words if simplemma.is_known(word, "en"))
    return known / max(1, sum(map(len, words))) >= _MIN_ENGLISH_FRACTION
