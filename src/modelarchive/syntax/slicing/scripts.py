"""A script or notebook as the slicer sees it: definitions, among statements that must not run."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Collection, Iterable, Iterator

from modelarchive.syntax.imports import is_main_guard
from modelarchive.syntax.nodes import (
    AssignmentNode,
    DefinitionNode,
    blocks_of,
    first_line,
    in_scope,
)
from modelarchive.syntax.parse import parse, split_lines
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.statements import Statement


class Script(SlicedModule):
    """A script or notebook. What it does when it runs is its training, and is left out."""

    is_imported = False

    def _top_level(self) -> Iterator[ast.stmt]:
        pending = self.tree.body[::-1]
        while pending:
            node = pending.pop()
            declares = any(
                isinstance(part, DefinitionNode | ast.Import | ast.ImportFrom)
                for part in in_scope([node])
            )
            blocks = _blocks(node)
            if blocks and (is_main_guard(node) or (declares and not self._stays_whole(node))):
                pending += [child for block in blocks for child in block][::-1]
            else:
                yield node

    def _stays_whole(self, node: ast.stmt) -> bool:
        """Whether a compound statement only chooses among imports and definitions."""
        return isinstance(node, ast.Try | ast.If) and all(
            isinstance(child, DefinitionNode | ast.Import | ast.ImportFrom | ast.Pass | ast.Raise)
            or (isinstance(child, ast.Assign) and not isinstance(child.value, ast.Call))
            or (isinstance(child, ast.Expr) and ast.unparse(child).startswith(("print", "warn")))
            or self._stays_whole(child)
            for block in _blocks(node)
            for child in block
        )

    def changers(self, name: str) -> list[Statement]:
        is_definition = self.is_definition(name)
        return [
            statement
            for statement in super().changers(name)
            if not is_definition or isinstance(statement.node, DefinitionNode | AssignmentNode)
        ]

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        futures = any(entry.module == "__future__" for entry in statement.imports)
        return futures or self.defines_operators(statement)

    def reflected(self) -> Iterable[str]:
        return [n for n in self.names() if isinstance(self.binders(n)[-1].node, DefinitionNode)]

    def render(self, kept: Collection[Statement]) -> str:
        lines = split_lines(self.text)
        text, previous = "", None
        for statement in self._in_order(kept):
            spaced = isinstance(statement.node, DefinitionNode) or isinstance(
                previous, DefinitionNode
            )
            text += "\n\n" * (spaced and bool(text))
            text += (self.text_of(statement) or own_text(statement.node, lines)).rstrip() + "\n"
            previous = statement.node
        return text

    def _in_order(self, kept: Collection[Statement]) -> list[Statement]:
        """Each after what it reads at import. A notebook's cells may have run in any order."""
        ordered: dict[Statement, None] = {}
        entered: set[Statement] = set()

        def place(statement: Statement) -> None:
            if statement in kept and statement not in entered:
                entered.add(statement)
                for code in [statement.eager, *self.called_by(statement.eager)]:
                    for path, _ in code.uses:
                        if not any(binder in ordered for binder in self.binders(path[0])):
                            for binder in self.binders(path[0]):
                                place(binder)
                ordered[statement] = None

        def rank(statement: Statement) -> int:
            if isinstance(statement.node, ast.Import | ast.ImportFrom):
                return 0 if getattr(statement.node, "module", "") == "__future__" else 1
            return 2 if self.text_of(statement) else 3

        for statement in sorted(self.statements, key=rank):
            place(statement)
        return list(ordered)


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(node, DefinitionNode):
        return []
    parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [block for part in parts for block in blocks_of(part)]


def own_text(node: ast.stmt, lines: list[str]) -> str:
    """A statement as it was written, moved to the margin; or spelled anew where that fails."""
    if isinstance(node, DefinitionNode | ast.Try | ast.If):
        text = textwrap.dedent("".join(lines[first_line(node) - 1 : node.end_lineno]))
        try:
            if [ast.dump(parsed) for parsed in parse(text).body] == [ast.dump(node)]:
                return text
        except SyntaxError:
            pass
    return ast.unparse(node)
