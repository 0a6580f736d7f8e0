"""Writing to a terminal: text in any encoding, and progress bars."""

import sys
import threading
import unicodedata

from tqdm import tqdm


def printable(text: str) -> str:
    """Escape any characters that the encoding of standard output cannot represent."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def is_invisible(word: str) -> bool:
    """Tell whether a word would show as nothing, as a variation selector does."""
    return all(unicodedata.category(character) in ("Cc", "Cf", "Mn") for character in word)


class ProgressBar(tqdm):
    """tqdm with a lock for threads. Its usual lock starts a process that outlives the program."""


ProgressBar.set_lock(threading.RLock())
