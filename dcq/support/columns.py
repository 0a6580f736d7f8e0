"""The names that columns have once they are read."""

TEXT, LABEL, WEIGHT = "text", "label", "weight"
REPRESENTATIVE = "representative"  # Flags for the rows that are a random sample of the corpus.
FIELD_BREAK = "␟"  # Stands between the fields of a text that was joined from several columns.
ROW = "\0row"  # Each row's position, which a corpus carries if this is among its columns.
GROUP = "\0group"  # A hash of the group that the user gave each row.
SOFT_LABEL = "\0soft label"  # A map from each row's classes to their probabilities.
QUOTED_CHARACTERS = 200  # Of a text that a page shows.
