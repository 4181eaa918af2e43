"""The statements of a module that bind a function to an instance."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from modelarchive.fit.methods import may_return
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import blocks_of, dotted_name
from modelarchive.syntax.scopes import Scopes

_BINDERS = ("MethodType", "instancemethod", "create_bound_method")
#: A text without a match binds no function.
BINDS = re.compile("|".join([*_BINDERS, r"\.__get__\b"]))


@dataclass(eq=False)
class Patch:
    """One value that one statement may give to an attribute."""

    module: Scopes
    #: The assignment; or, where that is not to be seen, the call that binds.
    node: ast.AST
    #: `function` is bound to `instance`, taken from it, or taken from `super()`.
    how: Literal["bound", "own", "super"]
    function: ast.expr
    instance: ast.expr | None
    #: The object that gets the attribute. None, and an empty name, where the source does not show.
    target: ast.expr | None = None
    attribute: str = ""

    @cached_property
    def companions(self) -> list[ast.stmt]:
        """The statements that run whenever this one does, itself among them."""
        for parent, child in self.module.ancestors(self.node):
            for block in (each for each in blocks_of(parent) if child in each):
                own = next(at for at, each in enumerate(block) if each is child)
                later = enumerate(block[own:], own)
                return block[: next((at for at, each in later if may_return(each)), None)]
        return []

    @cached_property
    def edits(self) -> dict[str, ast.expr | None]:
        """What those do to the target, in order: each attribute's value, or None for `del`."""
        found: dict[str, ast.expr | None] = {}
        for statement in self.companions if self.target else ():
            for target, name, value in _assignments(statement):
                if name and is_same(target, self.target):
                    found[name] = value
        return found


def is_same(first: ast.expr | None, second: ast.expr | None) -> bool:
    return first is not None and second is not None and ast.unparse(first) == ast.unparse(second)


def patches_in(module: Scopes, names: NameResolver) -> list[Patch]:
    found, assigned = [], set()
    for node in module.nodes:
        for target, attribute, value in _assignments(node):
            for each in _values(module, value) if value else ():
                if binding := _binding(module, names, each):
                    assigned.add(each)
                    found.append(Patch(module, node, *binding, target, attribute))
    for node in module.nodes:
        is_loose = isinstance(node, ast.Call) and node not in assigned
        if is_loose and (binding := _binding(module, names, node)):
            found.append(Patch(module, node, *binding))
    return found


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, str, ast.expr | None]]:
    """The object, the attribute and its new value. A computed name is empty."""
    match node:
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            for target in targets:
                if isinstance(target, ast.Attribute):
                    yield target.value, target.attr, getattr(node, "value", None)
        case ast.Expr(value=ast.Call(func=ast.Name(id="setattr"), args=[target, name, value])):
            is_spelled = isinstance(name, ast.Constant) and isinstance(name.value, str)
            yield target, vars(name)["value"] if is_spelled else "", value


def _values(module: Scopes, value: ast.expr) -> Iterator[ast.expr]:
    """Through conditional expressions and variables."""
    pending = [value]
    for each in pending:
        if isinstance(each, ast.IfExp):
            pending += [each.body, each.orelse]
        elif isinstance(each, ast.Name):
            given = (binding.value for binding in module.reaching(each.id, each))
            pending += [other for other in given if other and other not in pending]
        else:
            yield each


def _binding(
    module: Scopes, names: NameResolver, value: ast.AST
) -> tuple[Literal["bound", "own", "super"], ast.expr, ast.expr | None] | None:
    match value:
        case ast.Call(func=ast.Attribute(value=function, attr="__get__"), args=[instance, *_]):
            return "bound", function, instance
        case ast.Call(func=called, args=[function, instance, *_]) if dotted_name(called):
            meaning = names.meaning(module, called)
            if meaning and meaning.name.rpartition(".")[2] in _BINDERS:
                return "bound", function, instance
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
            return "super", value, None
        case ast.Attribute(value=instance):
            return "own", value, instance
    return None
