"""Code that tests for versions itself: which of its branches run, and for which releases."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from modelarchive.hooks.run.units import AppliedHooks, MigrationUnit
from modelarchive.hooks.source.version_tests import Evaluation, Numbers
from modelarchive.releases import release_numbers
from modelarchive.syntax.imports import never_runs, survives_import_error
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FUNCTIONS
from modelarchive.syntax.scopes import Scopes

_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
Floors = tuple[tuple[str, Numbers], ...]


class Branches:
    def __init__(self, module: Scopes, program: NameResolver, unit: MigrationUnit) -> None:
        self._module, self._program, self._unit = module, program, unit
        self._tests: dict[tuple[ast.expr, bool], Floors | None] = {}
        self._exits: dict[ast.AST, list[tuple[ast.If, bool]]] = {}

    def trail_at(self, node: ast.AST) -> AppliedHooks | None:
        """None if `node` cannot run today.

        A branch that the old release did not take was written for the first one that does.
        """
        floors: Floors = ()
        for parent, child in self._module.ancestors(node):
            if isinstance(parent, ast.If) and never_runs(parent) and child in parent.body:
                return None
            for test in self._tests_before(parent, child):
                if test not in self._tests:
                    self._tests[test] = self._floors(*test)
                if (found := self._tests[test]) is None:
                    return None
                floors += found
        return AppliedHooks(floors=floors)

    def is_tentative(self, node: ast.AST) -> bool:
        """Whether the code expects that `node` may fail."""
        for parent, child in self._module.ancestors(node):
            if isinstance(parent, FUNCTIONS):
                break
            if isinstance(parent, ast.ExceptHandler):
                return True
            is_try = isinstance(parent, ast.Try) and bool(parent.handlers)
            if (is_try or survives_import_error(parent)) and child in getattr(parent, "body", ()):
                return True
        return False

    def _tests_before(self, parent: ast.AST, child: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """Each test that has come out one way if `child` runs."""
        if isinstance(parent, ast.If) and child is not parent.test:
            yield parent.test, child in parent.body
        elif isinstance(parent, ast.IfExp) and child is not parent.test:
            yield parent.test, child is parent.body
        elif isinstance(parent, ast.BoolOp) and isinstance(child, ast.expr):
            for earlier in parent.values[: parent.values.index(child)]:
                yield earlier, isinstance(parent.op, ast.And)
        if isinstance(child, ast.stmt):
            for statement, outcome in self._early_exits(parent):
                same_block = (child in getattr(parent, "body", ())) == (
                    statement in getattr(parent, "body", ())
                )
                if statement.lineno < child.lineno and same_block:
                    yield statement.test, outcome

    def _early_exits(self, parent: ast.AST) -> list[tuple[ast.If, bool]]:
        if parent not in self._exits:
            tests = [node for node in ast.iter_child_nodes(parent) if isinstance(node, ast.If)]
            self._exits[parent] = [
                (node, outcome)
                for node in tests
                for block, outcome in ((node.body, False), (node.orelse, True))
                if block and isinstance(block[-1], _EXITS)
            ]
        return self._exits[parent]

    def _floors(self, test: ast.expr, wanted: bool) -> Floors | None:
        run = self._unit.run
        today = Evaluation(run, self._program)
        truth = today.truth(self._module, test)
        if truth is not None and truth != wanted and today.consulted:
            return None
        floors = []
        for library in sorted(today.consulted):
            if (written := self._unit.release(library)) is None:
                continue
            start = release_numbers(written.version)
            boundaries = [hook.boundary for hook in run.hooks if hook.boundary]
            later = {b.numbers for b in boundaries if b.library == library and b.numbers > start}
            floor = start
            # A test may name a release between two boundaries, so try the last one before each.
            for limit in sorted(later):
                probes = (floor, release_numbers(run.release_before(library, _text(limit))))
                outcomes = (
                    Evaluation(run, self._program, library, probe).truth(self._module, test)
                    for probe in probes
                )
                if any(outcome in (wanted, None) for outcome in outcomes):
                    break
                floor = limit
            if floor != start:
                floors.append((library, floor))
        return tuple(floors)


def _text(numbers: Numbers) -> str:
    return ".".join(map(str, numbers))
