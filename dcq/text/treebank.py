"""Reading CoNLL-U treebanks, and scoring a tagger on them."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from os import PathLike
from typing import NamedTuple

import fsspec

from dcq.support.errors import DCQError
from dcq.text.batch import UPOS
from dcq.text.inputs import as_texts
from dcq.text.tagger import PosTagger
from dcq.text.tokens import tokenise

Tagged = list[tuple[str, str]]


class Sentence(NamedTuple):
    text: str
    words: Tagged  # The treebank's own tokens, with contractions split: "de", "o".
    written: Tagged  # With contractions as written, under the tag of their first part: "do".

    def retokenised(self, tokens: list[str]) -> list[str | None]:
        """Return the gold tag of each token, or None where it is not a token of the treebank."""
        tags: list[str | None] = [None] * len(tokens)
        for gold in (self.written, self.words):
            forms = [form.replace("’", "'") for form, _ in gold]
            for at, gold_at, size in SequenceMatcher(
                None, tokens, forms, False
            ).get_matching_blocks():
                for step in range(size):
                    tags[at + step] = tags[at + step] or gold[gold_at + step][1]
        return tags


def read_conllu(path: str | PathLike) -> list[Sentence]:
    """Read a CoNLL-U file, gzipped or not."""
    try:
        with fsspec.open(str(path), "rt", compression="infer", encoding="utf-8-sig") as file:
            blocks = file.read().split("\n\n")
    except (OSError, EOFError, UnicodeError) as error:
        raise DCQError(f"cannot read {path} as CoNLL-U: {error}") from None
    sentences = [_parse(block, path) for block in blocks]
    sentences = [sentence for sentence in sentences if sentence.words]
    if not sentences:
        raise DCQError(f"{path} holds no sentences")
    return sentences


def _parse(block: str, path: str | PathLike) -> Sentence:
    text, words, written = "", [], []
    contraction, last_part = None, 0
    for line in filter(None, block.split("\n")):
        fields = line.split("\t")
        if line.startswith("#"):
            text = line.removeprefix("# text = ") if line.startswith("# text = ") else text
        elif fields[0].partition("-")[2].isdecimal() and len(fields) > 3:
            contraction, last_part = fields[1], int(fields[0].partition("-")[2])
        elif len(fields) > 3 and fields[0].isdecimal() and fields[3] in UPOS:
            words.append((fields[1], fields[3]))
            if contraction or int(fields[0]) > last_part:
                written.append((contraction or fields[1], fields[3]))
            contraction = None
        elif len(fields) <= 3 or "." not in fields[0]:  # Empty nodes, numbered 1.1, are no words.
            raise DCQError(f"{path} is not CoNLL-U with UPOS tags: {line[:60]!r}")
    return Sentence(text or " ".join(form for form, _ in written), words, written)


def raw_tokens(sentences: list[Sentence]) -> Iterator[tuple[list[str], list[str | None]]]:
    """Yield each sentence as dcq's tokeniser splits it, with gold tags where there are any."""
    token_lists = tokenise(as_texts([sentence.text for sentence in sentences])).to_lists()
    for sentence, tokens in zip(sentences, token_lists, strict=True):
        yield tokens, sentence.retokenised(tokens)


def score_tagger(tagger: PosTagger, sentences: list[Sentence]) -> dict[str, float]:
    """Measure accuracy on the treebank's tokens, on contractions as written, and from raw text.

    From raw text, a token that is not in the treebank counts as an error.
    """

    def accuracy(pairs: list[tuple[list[str], list]]) -> float:
        predicted = [tag for tags in tagger.tag(tokens for tokens, _ in pairs) for tag in tags]
        gold = [tag for _, tags in pairs for tag in tags]
        return sum(guess == truth for guess, truth in zip(predicted, gold, strict=True)) / len(gold)

    return {
        "gold tokens": accuracy([unzip(sentence.words) for sentence in sentences]),
        "contractions as written": accuracy([unzip(sentence.written) for sentence in sentences]),
        "raw text": accuracy(list(raw_tokens(sentences))),
    }


def unzip(tagged: Tagged) -> tuple[list[str], list]:
    return [form for form, _ in tagged], [tag for _, tag in tagged]
