"""A module of a carried library. Unlike the user's own, it keeps only what the model needs."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from modelarchive.capture.modules.live import LiveSource, Origin
from modelarchive.environment.installed import distribution_of
from modelarchive.environment.provenance import has_binaries
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import AssignmentNode, decorator_names, is_docstring
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import changes_torch
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, Statement

#: Calls that tell Python or torch how to treat a class, in tables that no archive can store.
_TELLS_THE_PLATFORM = re.compile(r".*\.register|copyreg\..*|.*register_pytree_node")


_DEFINE_BY_NAME = frozenset({"exec", "globals"})


@lru_cache(maxsize=1024)
def _analysed(name: str, text: str, is_package: bool) -> SlicedModule:
    """Every checkpoint of a run needs the same modules, so each is read once."""
    return SlicedModule(name, text, is_package)


class LibrarySource(LiveSource):
    is_rationed = True

    def __init__(self, name: str, text: str, is_package: bool, origin: Origin) -> None:
        super().__init__(name, text, is_package, origin)
        self.may_have_run = bool(origin.globals)
        self._shared = _analysed(name, text, is_package)

    @cached_property
    def tree(self) -> ast.Module:
        return self._shared.tree

    @cached_property
    def _index(self) -> Any:
        return self._shared._index

    @cached_property
    def scopes(self) -> Any:
        return self._shared.scopes

    @cached_property
    def _compiled(self) -> dict[tuple[str, int], list[CodeType]]:
        kept = vars(self._shared)
        if "compiled" not in kept:
            kept["compiled"] = super()._compiled
        return kept["compiled"]

    def is_pinned(self, name: str) -> bool:
        """Its text must stay comparable, so what it reads from outside is stored as state."""
        return False

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        added = [*self._declarers.get(path[0], ()), *self._fillers(path[0])]
        if path[0] in self.globals and not (
            self.binders(path[0]) or self.stars() or "__" in path[0]
        ):
            added += [s for s in self.statements if not _DEFINE_BY_NAME.isdisjoint(s.changes)]
        return [*super().providers(path, ring, deferred), *added]

    def _fillers(self, name: str) -> list[Statement]:
        """The definitions that join one of the module's registries, as by `@NORMS.register`."""
        if not any(isinstance(binder.node, AssignmentNode) for binder in self.binders(name)):
            return []
        return [
            statement
            for statement in self.statements
            if any(
                call.partition(".")[0] == name != call for call in decorator_names(statement.node)
            )
        ]

    @cached_property
    def _declarers(self) -> dict[str, list[Statement]]:
        """The calls such as `Sequence.register(Shape)`, by the class that they are about."""
        found: dict[str, list[Statement]] = {}
        for statement in self.statements:
            calls = statement.changes if isinstance(statement.node, ast.Expr) else ()
            if any(_TELLS_THE_PLATFORM.fullmatch(self.resolve(call)) for call in calls):
                for name in statement.eager.passed:
                    if any(isinstance(each.node, ast.ClassDef) for each in self.binders(name)):
                        found.setdefault(name, []).append(statement)
        return found

    def nearest_ring(self, entry: Import) -> Ring:
        """A large library puts off the imports that most models never come to."""
        if not entry.deferred or entry.module in sys.modules:
            return Ring.FORWARD
        # The model may not have run yet, so another library is carried if that is sure to work.
        other = distribution_of(entry.module)
        is_plain = other is not None and other.name != self.library and not has_binaries(other)
        return Ring.FORWARD if is_plain else Ring.PUBLIC

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        """What importing the library has done to its own tables and classes is stored as state."""
        is_dtype = isinstance(statement.node, ast.Expr) and changes_torch(self, statement)
        return is_dtype or any(entry.module == "__future__" for entry in statement.imports)

    def is_harmless(self, statement: Statement, own: Collection[str]) -> bool:
        # The docstring often holds the notice of copyright.
        return statement is self.statements[0] and is_docstring(statement.node)

    def render(self, kept: Collection[Statement]) -> str:
        text = super().render(kept).rstrip()
        return text and text + "\n"
