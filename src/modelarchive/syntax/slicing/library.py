"""A module of a carried library. Unlike the user's own, it keeps only what the model needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from functools import cached_property

from modelarchive.syntax.nodes import AssignmentNode, decorator_names, is_docstring
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import changes_torch
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, Statement, Use

#: Calls that tell Python or torch how to treat a class, in tables that no archive can store.
_TELLS_THE_PLATFORM = re.compile(r".*\.register|copyreg\..*|.*register_pytree_node")
_DEFINE_BY_NAME = frozenset({"exec", "globals"})


class LibraryModule(SlicedModule):
    is_rationed = True

    def may_have(self, name: str) -> bool:
        """Whether importing it may give it this variable."""
        return True

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        added = [*self._declarers.get(path[0], ()), *self._fillers(path[0])]
        if f"{path[0]}.__subclasses__" in self.raw_text:
            added += [
                s
                for s in self.statements
                if Use.INHERITED in s.frame.get((path[:1], None), Use.NAMED)
            ]
        if self.may_have(path[0]) and not (
            self.binders(path[0]) or self.stars() or "__" in path[0]
        ):
            added += [
                statement
                for statement in self.statements
                if not _DEFINE_BY_NAME.isdisjoint(statement.changes)
                or (statement.eager.is_reflective and path[0] in statement.strings)
            ]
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

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        """What it does to its own tables and classes is kept only where the model reads them."""
        is_dtype = isinstance(statement.node, ast.Expr) and changes_torch(self, statement)
        return is_dtype or any(entry.module == "__future__" for entry in statement.imports)

    def is_harmless(self, statement: Statement, own: Collection[str]) -> bool:
        # The docstring often holds the notice of copyright.
        return statement is self.statements[0] and is_docstring(statement.node)

    def render(self, kept: Collection[Statement]) -> str:
        text = super().render(kept).rstrip()
        return text and text + "\n"
