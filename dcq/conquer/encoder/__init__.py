"""A pretrained sentence encoder as a scorer. It needs the extra "encoder"."""
