"""Finds the code that defines the torch operators which a model calls."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from modelarchive.capture.modules.naming import globals_of
from modelarchive.capture.modules.program import NeedsBinaries
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.environment.provenance import has_binaries
from modelarchive.restore.importer import namespace_of

_BUILT_IN = frozenset({"aten", "prim", "prims", "quantized", "higher_order", "profiler"})
_DEFINES_OPERATORS = re.compile(r"torch\.library|from torch import .*\blibrary\b")


class Operators:
    def __init__(self, code: CapturedCode, load_imports: Callable[[dict[str, Any]], None]) -> None:
        """`load_imports` makes loading import the module with those globals."""
        self._code, self._import = code, load_imports
        #: By carried library, the namespaces of the operators that its copy may define anew.
        self.renamed: dict[str, set[str]] = {}
        #: Whether a copy defines operators that cannot be renamed, and so cannot be tried here.
        self.are_fixed = False

    def find(self, namespace: str) -> None:
        """Import what defines `torch.ops.<namespace>`."""
        if namespace in _BUILT_IN:
            return
        defines = re.compile(rf"""["']{namespace}(::|["'])|load_library""")
        if self._find_in_libraries(namespace, defines):
            return
        for name in list(sys.modules):
            home = globals_of(name)
            if name == namespace and not self._code.ownership.archives(home):
                self._import(home)
                return
            is_own = "__file__" in home and not self._code.ownership.library_of(home)
            if is_own and "torch" in _packages_in(home) and self._code.ownership.archives(home):
                program = self._code.program(namespace_of(name))
                source = program.find(
                    program.namespace.plain_name(name) if program.namespace else name
                )
                if (
                    source
                    and defines.search(source.text)
                    and any(map(source.defines_operators, source.statements))
                ):
                    self._import(home)
                    return
        # It is a library's, so one of the imports that seem to serve nothing may be what it needs.
        for program in list(self._code.programs.values()):
            for source in program.reached():
                if f"ops.{namespace}" in source.text:
                    read = {p[0] for s in source.statements for c in s.code() for p, _ in c.uses}
                    for statement in source.statements:
                        if statement.imports and read.isdisjoint(statement.binds):
                            program.slicer.keep(source, statement)

    def _find_in_libraries(self, namespace: str, defines: re.Pattern[str]) -> bool:
        """Whether a carried library defines them."""
        ownership, is_found = self._code.ownership, False
        for name in filter(ownership.may_be_carried, list(sys.modules)):
            library = ownership.library_of(home := globals_of(name))
            text = "".join(linecache.getlines(home.get("__file__") or "")) if library else ""
            if library is None or not (name == namespace or defines.search(text)):
                continue
            is_named = name == namespace or f"{namespace}::" in text
            if is_named and has_binaries(ownership.carried[library]):
                raise NeedsBinaries(library)
            is_spelled = re.search(rf"""["']{namespace}::|Library\(\s*["']{namespace}["']""", text)
            program = self._code.program(self._code.host)
            source = program.find(name)
            for statement in (
                source.statements if source and _DEFINES_OPERATORS.search(text) else ()
            ):
                assert source is not None
                is_on_one = any("register_" in call for call in statement.eager.calls) and any(
                    source.defines_operators(binder)
                    for call in statement.eager.calls
                    for binder in source.binders(call.partition(".")[0])
                )
                if is_on_one or source.defines_operators(statement):
                    program.slicer.keep(source, statement)
                    self._import(home)
                    is_found = True
                    # Their names must be spelled out, and the object must hold none of them.
                    if is_spelled and namespace not in self._code.operators:
                        self.renamed.setdefault(library, set()).add(namespace)
                    else:
                        self.are_fixed = True
        return is_found


def _packages_in(home: dict[str, Any]) -> set[str]:
    """The top-level packages that a module's globals come from."""
    names = (
        value.__name__ if type(value) is type(sys) else value.__module__
        for value in list(home.values())
        if type(value) in (type(sys), type, FunctionType)
    )
    return {str(name).partition(".")[0] for name in names}
