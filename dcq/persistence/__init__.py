"""The model file: an archive and its codec, which know no component."""
