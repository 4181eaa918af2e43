"""Finds the statement or lambda that a pickled function or class was compiled from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from modelarchive.formats.pickles.by_value.code import CompiledNode, PickledCode
from modelarchive.syntax.nodes import first_line, in_scope, names_bound, parameters
from modelarchive.syntax.parse import parse, split_lines
from modelarchive.syntax.slicing.scripts import own_text


class NotFound(Exception):
    """Says why, as a clause."""


@dataclass(eq=False)
class Home:
    """A module in which the pickled code may have been written."""

    name: str
    text: str
    is_package: bool

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def globals(self) -> set[str]:
        return {name for node in in_scope(self.tree.body) for name in names_bound(node)}

    def scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        """The functions and classes around `node`, innermost first."""
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, CompiledNode | ast.ClassDef):
                yield node

    def text_of(self, node: ast.ClassDef) -> str:
        return own_text(node, split_lines(self.text))


@dataclass
class SourceMatch:
    home: Home
    node: ast.ClassDef | CompiledNode
    #: What the source and the bytecode do not share.
    differences: list[str] = field(default_factory=list)
    #: Whether it stands on the line that the bytecode records.
    in_place: bool = True


def _best(matches: list[SourceMatch]) -> SourceMatch:
    def rank(match: SourceMatch) -> tuple[int, bool]:
        return len(match.differences), not match.in_place

    if not matches:
        raise NotFound("its source was not found")
    first = min(matches, key=rank)
    ties = [match for match in matches if rank(match) == rank(first)]
    if len({ast.dump(match.node) for match in ties}) > 1:
        lines = ", ".join(str(match.node.lineno) for match in ties)
        raise NotFound(
            f"the definitions on lines {lines} fit it equally, so pass a source= that has only "
            "the right one"
        )
    return first


def find_function(code: PickledCode, homes: list[Home]) -> SourceMatch:
    matches = [
        SourceMatch(home, node, code.differences(node), first_line(node) == code.line)
        for home in homes
        for node in home.parents
        if isinstance(node, CompiledNode)
        and getattr(node, "name", "<lambda>") == code.name
        and {arg.arg for arg in parameters(node)} == code.parameters
    ]
    # Only its place tells an edited lambda from any other.
    return _best([m for m in matches if code.name != "<lambda>" or m.in_place or not m.differences])


def methods_of(statement: ast.ClassDef) -> list[ast.FunctionDef]:
    return [node for node in in_scope(statement.body) if isinstance(node, ast.FunctionDef)]


def find_class(name: str, methods: list[PickledCode], homes: list[Home]) -> SourceMatch:
    matches = []
    for home in homes:
        for statement in home.parents:
            if isinstance(statement, ast.ClassDef) and statement.name == name:
                match = SourceMatch(home, statement)
                for code in methods:
                    written = [node for node in methods_of(statement) if node.name == code.name]
                    if not written and statement.decorator_list and code.name.startswith("__"):
                        continue  # `dataclass` generated it.
                    odd = min(map(code.differences, written), key=len, default=["all of it"])
                    match.differences += [f"{part} in {code.name}" for part in odd]
                    match.in_place &= any(first_line(node) == code.line for node in written)
                matches.append(match)
    return _best(matches)
