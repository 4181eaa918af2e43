"""Imports by a computed name, as `import_module(f"models.{name}")`: what they can come to."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from modelarchive.syntax.imports import absolute_name, lineage
from modelarchive.syntax.slicing.modules import SlicedModule

_LONGEST_NAME = 250


class ComputedName(NamedTuple):
    #: Its known pieces, with None for each that is not known.
    parts: list[str | None]

    @property
    def package(self) -> str:
        return (self.parts[0] or "").rpartition(".")[0]

    def matches(self, name: str) -> bool:
        pattern = "".join(".+" if part is None else re.escape(part) for part in self.parts)
        return re.fullmatch(pattern, name) is not None

    def is_spelled(self, name: str, words: Collection[str]) -> bool:
        """Whether `words` has `name`, or the piece of it that is computed."""
        unknown = name.removeprefix(self.parts[0] or "").removesuffix(self.parts[-1] or "")
        return unknown in words or name in words


def names_in(strings: Iterable[str]) -> set[str]:
    """The modules that these strings may name, as `"ops.fast:run"` does `ops` and `ops.fast`."""
    short = (text for text in strings if len(text) < _LONGEST_NAME)
    return {name for text in short for name in lineage(text.partition(":")[0])}


def computed_name(
    call: ast.Call, source: SlicedModule, constants: Mapping[str, object]
) -> ComputedName:
    """`constants` has the values of the module's globals, as far as they are known."""
    parts = _name_parts(call.args[0], source, constants)
    if (parts[0] or "").startswith("."):
        bare = (parts[0] or "").lstrip(".")
        anchors = [*call.args[1:2], *(k.value for k in call.keywords if k.arg == "package")]
        anchor = _name_parts(anchors[0], source, constants)[0] if anchors else None
        level = len(parts[0] or "") - len(bare)
        parts[0] = f"{absolute_name(None, level, anchor or source.package)}.{bare}"
    return ComputedName(parts)


def _name_parts(
    node: ast.expr, source: SlicedModule, constants: Mapping[str, object]
) -> list[str | None]:
    match node:
        case ast.Name() if (assigned := _only_value(source, node)) is not None:
            pieces: list[str | None] = _name_parts(assigned, source, constants)
        case ast.Constant(value=str() as text):
            pieces = [text]
        case ast.Name(id="__package__"):
            pieces = [source.package]
        case ast.Name(id="__name__"):
            pieces = [source.name]
        case ast.Name(id=name) if name.isupper() and isinstance(value := constants.get(name), str):
            pieces = [value]
        case ast.FormattedValue():
            pieces = _name_parts(node.value, source, constants)
        case ast.JoinedStr():
            pieces = [
                piece for value in node.values for piece in _name_parts(value, source, constants)
            ]
        case ast.BinOp(op=ast.Add()):
            pieces = _name_parts(node.left, source, constants) + _name_parts(
                node.right, source, constants
            )
        case (
            ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str() as text))
            | ast.Call(func=ast.Attribute(attr="format", value=ast.Constant(value=str() as text)))
        ):
            pieces = [re.split(r"[%{]", text)[0], None]
        case _:
            pieces = [None]
    merged: list[str | None] = []
    for piece in pieces:
        if piece is not None and merged and merged[-1] is not None:
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged or [""]


def _only_value(source: SlicedModule, variable: ast.Name) -> ast.expr | None:
    """What a function assigns, just once, to a variable that it then reads."""
    for function in ast.walk(source.tree):
        if isinstance(function, ast.FunctionDef) and variable in (
            nodes := list(ast.walk(function))
        ):
            uses = [n for n in nodes if isinstance(n, ast.Name) and n.id == variable.id]
            stores = [use for use in uses if isinstance(use.ctx, ast.Store)]
            for node in nodes:
                if isinstance(node, ast.Assign) and node.targets == stores:
                    is_built = isinstance(node.value, ast.BinOp | ast.JoinedStr | ast.Call)
                    return (
                        node.value
                        if is_built and (node.end_lineno or 0) < variable.lineno
                        else None
                    )
    return None
