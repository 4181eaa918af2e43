"""Small questions about the statements of a method."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from modelarchive.syntax.nodes import COMPREHENSIONS, FUNCTIONS, FunctionNode, dotted_name, in_scope
from modelarchive.syntax.scopes import Scopes

_REGISTERS = ("add_module", "register_buffer", "register_module", "register_parameter")
_MAY_SKIP = (ast.If, ast.IfExp, ast.While, ast.For, ast.BoolOp, ast.Try, ast.Match, ast.Assert)


def loads(module: Scopes, function: FunctionNode) -> Iterator[tuple[ast.Attribute, bool]]:
    """Each attribute that a function reads, and whether it always does."""
    is_certain = True
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and has_context(node, ast.Load):
                yield node, is_certain and _always_runs(module, node, function)
        is_certain = is_certain and not may_return(statement)


def _always_runs(module: Scopes, node: ast.AST, function: FunctionNode) -> bool:
    for outer, inner in module.ancestors(node):
        if outer is function:
            break
        fields = vars(outer)
        first = fields.get("test") or fields.get("iter") or (fields.get("values") or [None])[0]
        if isinstance(outer, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)) or (
            isinstance(outer, _MAY_SKIP) and inner is not first
        ):
            return False
    return True


def strings_among(nodes: Iterable[ast.AST]) -> set[str]:
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str)}


def has_context(node: ast.AST, context: type) -> bool:
    return isinstance(getattr(node, "ctx", None), context)


def may_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in in_scope([statement]))


def ends_in_raise(block: list[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], ast.Raise)


def own_attribute(node: ast.AST) -> str | None:
    is_own = isinstance(node, ast.Attribute) and dotted_name(node.value) == "self"
    return vars(node)["attr"] if is_own else None


def registered(node: ast.AST) -> ast.expr | None:
    """The name in a call such as `self.register_buffer(name, value)`."""
    match node:
        case ast.Call(func=ast.Name(id="setattr"), args=[ast.Name(id="self"), name, _]):
            return name
        case ast.Call(func=method, args=[name, *_]) if own_attribute(method) in _REGISTERS:
            return name
    return None
