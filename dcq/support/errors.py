"""The one exception that dcq raises for a problem its user can put right."""


class DCQError(ValueError):
    """Bad input or settings. The message is one line that names the cause."""
