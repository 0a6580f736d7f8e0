"""Text that standard output can take, whatever its encoding."""

import sys


def printable(text: str) -> str:
    """With escapes for any characters that printing would fail on."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
