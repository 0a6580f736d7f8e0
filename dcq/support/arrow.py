"""Arrow, imported when it is first used. A predictor that labels single texts never uses it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, value := getattr(import_module(self._module), name))
        return value


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = _OnFirstUse("pyarrow"), _OnFirstUse("pyarrow.compute")
__all__ = ["pa", "pc"]
