"""Python for a file's names and values. Its text reaches source only through these."""

from __future__ import annotations

import ast
import keyword
import math
import re

from modelarchive.formats.generated import unused_name

#: What generated code reads from outside its function, which no variable may hide.
RESERVED = frozenset(
    {"self", "torch", "math", "collections", "getattr", "len", "abs", "round", "float", "complex"}
)


def is_plain(name: str) -> bool:
    """Whether it can stand as a variable, a keyword or an attribute, and is not Python's own."""
    return bool(re.fullmatch(r"(?!__)[A-Za-z_]\w*", name, re.ASCII)) and not keyword.iskeyword(name)


class Variables:
    """The names that one function has used."""

    def __init__(self) -> None:
        self._taken = set(RESERVED)
        self._unnamed = 0

    def is_free(self, name: str) -> bool:
        return is_plain(name) and name not in self._taken

    def new(self, wanted: str) -> str:
        if not self.is_free(wanted):
            self._unnamed += 1
            stem = wanted if is_plain(wanted) else "value"
            wanted = unused_name(f"{stem}_{self._unnamed}", self._taken)
        self._taken.add(wanted)
        return wanted


def variable(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def dotted(path: str) -> ast.expr:
    """A name of our own choosing, or one that has been checked."""
    owner, _, name = path.rpartition(".")
    return ast.Attribute(dotted(owner), name, ast.Load()) if owner else variable(name)


def call(function: str | ast.expr, *args: ast.expr) -> ast.Call:
    return ast.Call(dotted(function) if isinstance(function, str) else function, list(args), [])


def method(owner: ast.expr, name: str, *args: ast.expr) -> ast.Call:
    return call(ast.Attribute(owner, name, ast.Load()), *args)


def item(container: ast.expr, key: object) -> ast.expr:
    return ast.Subscript(container, literal(key), ast.Load())


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def literal(value: object) -> ast.expr:
    if isinstance(value, float) and not math.isfinite(value):
        return call("float", ast.Constant(str(value)))
    if isinstance(value, int | float) and repr(value).startswith("-"):
        # As a constant, -2 to the power of x would be written `-2 ** x`.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    if value is None or isinstance(value, int | float | str):
        return ast.Constant(value)
    raise ValueError(f"{type(value).__name__} stands in place of a number or a string")
