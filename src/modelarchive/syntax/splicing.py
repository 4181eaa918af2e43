"""Replacing the text of syntax nodes, and leaving every other byte as it is."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from typing import Any

from modelarchive.syntax.parse import without_stray_bytes

_LINE_END = re.compile(r"\r\n|\r|\n")


class Splicer:
    """Edits are made from the inside out: a wider one takes in the text of those that it covers."""

    def __init__(self, text: str) -> None:
        self.original = text
        self._lines = [0, *(match.end() for match in _LINE_END.finditer(text))]
        self._edits: list[tuple[int, int, str]] = []
        #: An edit may also cover brackets around its node.
        self._replaced: dict[ast.AST, str] = {}
        first = _LINE_END.search(text)
        self.newline = first[0] if first else "\n"

    def line_start(self, line: int) -> int:
        return self._lines[line - 1] if line <= len(self._lines) else len(self.original)

    def _offset(self, line: int, column: int) -> int:
        start = self.line_start(line)
        head = self.original[start : start + column]
        if not head.isascii():  # `ast` counts the bytes of UTF-8.
            column = len(without_stray_bytes(head).encode()[:column].decode(errors="ignore"))
        return start + column

    def span(self, node: Any) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def indentation(self, node: Any) -> str | None:
        """What precedes `node` on its line, if that is only space."""
        before = self.original[self.line_start(node.lineno) : self.span(node)[0]]
        return None if before.strip() else before

    def ends_line(self, node: Any) -> bool:
        rest = self.original[self.span(node)[1] : self.line_start(node.end_lineno + 1)]
        return not rest.partition("#")[0].strip()

    def _within(self, start: int, end: int) -> slice:
        return slice(bisect_left(self._edits, (start,)), bisect_left(self._edits, (end,)))

    def between(self, start: int, end: int) -> str:
        pieces: list[str] = []
        for edit_start, edit_end, text in self._edits[self._within(start, end)]:
            pieces += (self.original[start:edit_start], text)
            start = edit_end
        return "".join([*pieces, self.original[start:end]])

    def text(self, node: ast.AST) -> str:
        return self._replaced.get(node) or self.between(*self.span(node))

    def is_replaced(self, node: ast.AST) -> bool:
        return node in self._replaced

    def replace(self, node: ast.AST, text: str, margin: int = 0) -> None:
        start, end = self.span(node)
        start, end = start - margin, end + margin
        self._replaced[node] = text
        # `return-x` must not become `return_neg(x)`.
        before = _gap(self.original[max(start - 1, 0) : start], text[:1])
        after = _gap(text[-1:], self.original[end : end + 1])
        self._edits[self._within(start, end)] = [(start, end, before + text + after)]

    def result(self, position: int, insertion: str) -> str:
        """The edited text, with `insertion` at a position that no edit covers."""
        return self.between(0, position) + insertion + self.between(position, len(self.original))


def _gap(left: str, right: str) -> str:
    return " " if re.fullmatch(r"\w\w", left + right) else ""
