"""Have Numba stop at a routine's LLVM code, which is only ever linked into programs.

Left alone, it optimises each routine and makes machine code of it, and again inside every caller.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        """Once it is finished, Numba only asks this to note where its Python objects are. It has none."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The program's does that."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class LinkedOnly(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Library(target.codegen(), "routine"), *rest)
