"""The label counts of texts that a corpus repeats."""
