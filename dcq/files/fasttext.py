"""fastText's format: a text on each line, with its labels among its words."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import ColumnSurvey
from dcq.files.header import head_lines
from dcq.files.line_records import Content, Parse, surveyed_parts
from dcq.files.lines import without_line_breaks
from dcq.files.source import Source
from dcq.files.table import ReadOptions, Table
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError

_LABEL = re.compile(r"(?<![^ \t])__label__([^ \t]*)[ \t]?")
_FIRST_LABELS = r"^(?P<labels>(?:__label__[^ \t]*[ \t])+)"
_AS_A_TABLE = "read it as a table, with columns= or --columns label,text"


def read_fasttext(source: Source, options: ReadOptions) -> Table:
    format = _FastText(options.text, options.label or LABEL)
    survey = ColumnSurvey(format.label)
    for name in format:
        survey.add(name, [""] * (name == format.text))
    _check_is_no_table(source)
    return survey.table(surveyed_parts(source, options, format, survey))._replace(layout="lines")


def has_fasttext_label(line: str) -> bool:
    return bool(_LABEL.search(line))


def _check_is_no_table(source: Source) -> None:
    labels = [found[1] for found in map(_LABEL.search, head_lines(source)) if found]
    joined = [label for label in labels if re.search("[,;|].", label)]
    if len(joined) > len(labels) / 2 or any(re.search('[,;|]"', own) for own in joined):
        raise DCQError(
            f"{source}: a comma or the like joins the label {joined[0]!r} to its text, where "
            f"fastText's format has a space; {_AS_A_TABLE}"
        )


class _FastText(NamedTuple):
    text: str
    label: str

    @property
    def bad_lines(self) -> None:
        """Every line is a text in this format, so none is skipped."""

    def parse(self, line: str) -> dict:
        """As in fastText, a label may stand anywhere on the line."""
        pieces = _LABEL.split(line)
        labels = pieces[1::2]
        label = labels if labels[1:] else next(iter(labels), None)
        return {self.text: "".join(pieces[::2]), self.label: label}

    def checker(self, previous: str) -> Parse:
        """It refuses a quoted text that goes on in a line with no label."""
        last = self.parse(previous)

        def check(line: str) -> dict:
            nonlocal last
            before, last = last, self.parse(line)
            if last[self.label] is None and before[self.label] is not None:
                text = before[self.text].lstrip()
                if text[:1] == '"' and text.count('"') % 2:
                    raise DCQError(
                        "a quoted text goes on over a line break, which fastText's format cannot "
                        f"hold; {_AS_A_TABLE}"
                    )
            return last

        return check

    def by_arrow(
        self, content: Content, lines: pa.Array, schema: pa.Schema | None
    ) -> pa.Table | None:
        """If every line starts with its labels."""
        lines = without_line_breaks(lines)
        starts = pc.extract_regex(lines, _FIRST_LABELS)
        texts = pc.replace_substring_regex(lines, _FIRST_LABELS, "", max_replacements=1)
        if starts.null_count or pc.any(pc.match_substring_regex(texts, "__label__")).as_py():
            return None
        coded = starts.field(0).dictionary_encode()
        labels = [_LABEL.findall(start) for start in coded.dictionary.to_pylist()]
        distinct = pa.array(
            labels if any(own[1:] for own in labels) else [own[0] for own in labels]
        )
        return pa.table({self.text: texts, self.label: distinct.take(coded.indices)})
