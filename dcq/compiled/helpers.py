"""Compiling the functions that only kernels call, with no work that the kernel will do again.

numba would optimise each on its own, turn it into machine code that nothing runs, and do it all
anew for each constant that it is called with. That is half of a first run's wait.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.types import unliteral


class _OnlyToLink(JITCodeLibrary):
    """A library of code that is only linked into kernels, and so is not optimised by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _OnlyToLink(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class _Helper(CPUDispatcher):
    def get_call_template(self, args: Sequence, kws: Sequence | dict) -> tuple:
        """Treat constants as plain values, so that one compilation serves them all."""
        return super().get_call_template(tuple(map(unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        key = object()  # This stands in for the machine code, by which callers would look it up.
        self.targetctx.insert_user_function(key, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=key)

    def _make_finalizer(self) -> Callable[[], None]:
        return lambda: None  # It has no machine code to release.


def helper(function: Callable[..., object], **options: object) -> Callable[..., Any]:
    return _Helper(function, {}, {"nopython": True, **options}, _HelperCompiler)
