"""Train text classifiers on millions of short texts on an ordinary desktop."""

import lazy_loader

from dcq.support.process import collection_paused  # That module must also hear of every fork.

__version__ = "0.3.0.dev0"

# The names of `__init__.pyi` are imported on first use, so a script loads only what it needs.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with collection_paused():
        globals()[name] = value = _import_name(name)
    return value
