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
    """Refuse a delimited file whose labels only look like fastText's, as in `__label__a,text`."""
    labels = [found[1] for found in map(_LABEL.search, head_lines(source)) if found]
    joined = [label for label in labels if re.search("[,;|].", label)]
    if len(joined) > len(labels) / 2 or any(re.search('[,;|]"', label) for label in joined):
        raise DCQError(
            f"{source}: a comma or another separator joins the label {joined[0]!r} to its text, "
            f"where fastText's format has a space; {_AS_A_TABLE}"
        )


class _FastText(NamedTuple):
    """The `LineFormat` of fastText. Its fields are the names to give the two columns."""

    text: str
    label: str

    @property
    def bad_lines(self) -> None:
        """Every line is a text in this format, so none is skipped."""

    def parse(self, line: str) -> dict:
        """Split a line into text and labels. As in fastText, a label may stand anywhere."""
        segments = _LABEL.split(line)
        labels = segments[1::2]
        label = labels if labels[1:] else next(iter(labels), None)
        return {self.text: "".join(segments[::2]), self.label: label}

    def checker(self, previous: str) -> Parse:
        """Return a parser that refuses a quoted text which continues on a line with no label."""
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
        """Parse all lines at once if each starts with its labels, or else return None."""
        lines = without_line_breaks(lines)
        starts = pc.extract_regex(lines, _FIRST_LABELS)
        texts = pc.replace_substring_regex(lines, _FIRST_LABELS, "", max_replacements=1)
        if starts.null_count or pc.any(pc.match_substring_regex(texts, "__label__")).as_py():
            return None
        coded = starts.field(0).dictionary_encode()
        labels = [_LABEL.findall(start) for start in coded.dictionary.to_pylist()]
        distinct = pa.array(
            labels
            if any(line_labels[1:] for line_labels in labels)
            else [line_labels[0] for line_labels in labels]
        )
        return pa.table({self.text: texts, self.label: distinct.take(coded.indices)})
