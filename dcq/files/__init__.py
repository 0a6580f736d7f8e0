"""Finding, reading and writing files of texts."""
