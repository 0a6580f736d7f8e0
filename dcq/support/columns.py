"""The names that columns have once they are read, and how several columns make one text."""

from collections.abc import Sequence

from dcq.support.arrow import ArrowColumn, from_strings, pa, pc

TEXT, LABEL, WEIGHT = "text", "label", "weight"
REPRESENTATIVE = "representative"  # Flags for the rows that are a random sample of the corpus.
FIELD_BREAK = "␟"  # Stands between the fields of a text that was joined from several columns.
ROW = "\0row"  # Each row's position, which a corpus carries if this is among its columns.
GROUP = "\0group"  # A hash of the group that the user gave each row.
SOFT_LABEL = "\0soft label"  # A map from each row's classes to their probabilities.
QUOTED_CHARACTERS = 200  # The most characters of a text that a page shows.


def joined_fields(columns: Sequence[ArrowColumn]) -> ArrowColumn:
    """Join several text columns into one, with `FIELD_BREAK` between the fields.

    A missing cell becomes an empty field.
    """
    if len(columns) == 1:
        return columns[0]
    fields = [
        pc.replace_substring(column.cast(pa.large_string()), FIELD_BREAK, " ") for column in columns
    ]
    between = from_strings([f" {FIELD_BREAK} "])[0]
    return pc.binary_join_element_wise(*fields, between, null_handling="replace")
