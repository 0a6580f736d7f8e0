"""The names that columns have once they are read."""

TEXT, LABEL, WEIGHT = "text", "label", "weight"
