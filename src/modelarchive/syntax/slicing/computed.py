"""Imports by a computed name, as `import_module(f"models.{name}")`: what they can come to."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from modelarchive.syntax.imports import absolute_name, lineage
from modelarchive.syntax.nodes import dotted_name
from modelarchive.syntax.scopes import Binding, start_of
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer

_LONGEST_NAME = 250
_LISTS_MODULES = frozenset({"iter_modules", "walk_packages", "listdir", "glob", "iterdir"})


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
    """The text that a function builds in a variable, if it does so in just one way."""
    if source.scopes.scope_of(variable) is not source.tree:
        match source.scopes.reaching(variable.id, variable):
            case [Binding(value=ast.BinOp() | ast.JoinedStr() | ast.Call() as value) as binding]:
                return value if binding.position <= start_of(variable) else None
    return None


def follow_computed_imports(
    slicer: Slicer, strings: Callable[[], set[str]], modules: Callable[[], Collection[str]]
) -> None:
    """Take what each `import_module(name)` in the rings can come to.

    `modules` are the names that may be imported. The computed part is looked for among `strings`,
    and on the forward path in the code too.
    """
    for code, source, ring in slicer.running(Ring.PUBLIC):
        for call in code.computed_imports:
            if serves_a_lazy_package(source, call):
                continue
            quoted = [each.strings() for each in slicer.reached if ring is Ring.FORWARD]
            words = names_in(strings().union(*quoted))
            computed = computed_name(call, source, {})
            # Plug-ins are found by listing their package, and no string need name them.
            lists = computed.package and not _LISTS_MODULES.isdisjoint(code.attributes | code.calls)
            for name in sorted(filter(computed.matches, modules())):
                if (lists or computed.is_spelled(name, words)) and (module := slicer.find(name)):
                    slicer.want(module, (), ring, deferred=True)


def serves_a_lazy_package(source: SlicedModule, call: ast.Call) -> bool:
    """The slicer follows such imports one name at a time. Here they would take a whole package."""
    for outer, _ in source.scopes.ancestors(call):
        if isinstance(outer, ast.ClassDef):
            return any((dotted_name(base) or "").endswith("ModuleType") for base in outer.bases)
    loaders = [body for each in source.lazy_loaders for body in each.bodies.values()]
    return source.is_package and any(call in body.computed_imports for body in loaders)
