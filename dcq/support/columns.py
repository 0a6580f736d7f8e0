"""The names that columns have once they are read."""

TEXT, LABEL, WEIGHT = "text", "label", "weight"
FIELD_BREAK = "␟"  # Stands between the fields of a text that was joined from several columns.
ROW = "\0row"  # Each row's position, which a corpus carries if this is among its columns.
QUOTED_CHARACTERS = 200  # Of a text that a page shows.
