"""Globals that are stored by value, because the statements that made them must not run again.

These are a script's variables, and what a module reads from its arguments or its environment.
"""

from __future__ import annotations

import ast
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch

from modelarchive.capture.modules.expectations import UNKNOWN, is_as_expected
from modelarchive.capture.modules.literals import literal, narrowed
from modelarchive.syntax.nodes import AssignmentNode, FunctionNode
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, Statement

if TYPE_CHECKING:
    from modelarchive.capture.modules.live import LiveSource

#: A longer value goes into the graph, unless the module needs it while it is imported.
_LONGEST_LITERAL = 2000
#: Globals computed from these are recomputed on loading, not stored.
_ABOUT_THE_HOST = frozenset({"__file__", "is_available", "device_count"})


class StoredGlobals:
    def __init__(self, source: LiveSource) -> None:
        self._source = source
        #: How the kept code reads each pinned name.
        self.paths: dict[str, set[AccessPath]] = {}
        self._at_import: dict[str, set[AccessPath]] = {}
        self._stand_ins: dict[str, Statement] = {}
        #: Values that are needed at import, and can be neither written down nor made again.
        self.unavailable: dict[str, None] = {}

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        source, name = self._source, path[0]
        value = source.globals[name]
        if isinstance(value, ModuleType):
            if name not in self._stand_ins:
                [node] = ast.parse(f"import {source.plain_name(value.__name__)} as {name}").body
                self._stand_ins[name] = source.add(node)[0]
            return [self._stand_ins[name]]
        if self._follows_the_host(name):
            return source.binders(name)
        is_off_path = deferred and ring < Ring.FORWARD
        if is_off_path and source.is_imported and source.depends_on(name, {"environ", "getenv"}):
            # Most likely a credential, and `forward` does not need it.
            return []
        self.paths.setdefault(name, set()).add(path)
        if not deferred:
            if literal(narrowed(value, [path])) is None:
                statements = self.make_anew(name)
                if not statements:
                    self.unavailable[name] = None
                return statements
            self._at_import.setdefault(name, set()).add(path)
        if name not in self._stand_ins:
            self._stand_ins[name] = source.add_stand_in(name)
        return [self._stand_ins[name]]

    def _follows_the_host(self, name: str) -> bool:
        source = self._source
        return source.depends_on(name, _ABOUT_THE_HOST) and is_as_expected(
            source.expectations.of_name(name), source.globals[name]
        )

    def make_anew(self, name: str) -> list[Statement]:
        """The statement that gave `name` its value, if it is a plain and harmless assignment."""
        source = self._source
        functions = {s.node.name for s in source.statements if isinstance(s.node, FunctionNode)}
        value = source.globals[name]
        is_code = callable(value) and not isinstance(value, torch.nn.Module)
        return [
            binder
            for binder in source.binders(name)[-1:]
            if isinstance(binder.node, AssignmentNode)
            and (source.is_imported or not reads_outside(binder))
            and (is_code or functions.isdisjoint(binder.eager.calls))
        ]

    def value(self, name: str) -> Any:
        return narrowed(self._source.globals[name], self.paths[name])

    def is_written(self, name: str) -> bool:
        """Whether the module's text holds all that is read of `name`."""
        text = literal(self.value(name))
        return text is not None and len(text) <= _LONGEST_LITERAL

    def written_value(self, name: str) -> Any:
        """What `name` is while the stored module is imported, if it is pinned and plain."""
        if name not in self._at_import:
            return UNKNOWN
        return narrowed(self._source.globals[name], self._at_import[name])

    def text_of(self, statement: Statement) -> str | None:
        for name in statement.binds:
            if self._stand_ins.get(name) is statement and name in self.paths:
                if self.is_written(name):
                    return f"{name} = {literal(self.value(name))}"
                if name in self._at_import:
                    return f"{name} = {literal(self.written_value(name))}"
                return f"{name} = None  # The archive sets it after import."
        return None
