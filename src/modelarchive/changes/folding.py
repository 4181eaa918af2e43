"""What is left of new code once its new parameters and attributes have certain values."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from modelarchive.changes.canonical import plain, text_of, variable
from modelarchive.fit.methods import own_attribute
from modelarchive.syntax.nodes import NOT_LITERAL, literal_value

#: By a parameter's name, or by `self.` and an attribute's.
Values = Mapping[str, ast.expr]

_UNLESS = "<unless>"
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: lambda left, right: type(left) is type(right) and left == right,
    ast.IsNot: lambda left, right: type(left) is not type(right) or left != right,
    ast.In: lambda left, right: left in right,
    ast.NotIn: lambda left, right: left not in right,
}


def does_nothing(value: ast.AST) -> bool:
    """Whether a canonical expression makes a layer that returns its input, in any mode."""
    match value:
        case ast.Call(func=ast.Name(id="torch.nn.Identity")):
            return True
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            rates = [*args[:1], *(each.value for each in keywords if each.arg == "p")]
            return name.startswith("torch.nn.Dropout") and list(map(literal_value, rates)) == [0]
    return False


def unless_it_is(argument: ast.expr, default: ast.expr) -> ast.expr:
    """An argument that folding leaves out if it comes to the value that it would have anyway."""
    return ast.Call(variable(_UNLESS), [argument, plain(default)], [])


def _is_left_out(value: ast.expr) -> bool:
    match value:
        case ast.Call(func=ast.Name(id=name), args=[argument, default]) if name == _UNLESS:
            return text_of(argument) == text_of(default)
    return False


def folded(node: Any, values: Values) -> Any:
    """A copy of canonical code, with `values` put in and whatever they decide worked out."""
    return _Folder(values).visit(plain(node))


def decision(test: ast.expr) -> bool | None:
    """Which way a folded test goes, if that is settled. Its settled operands are taken out."""
    if isinstance(test, ast.BoolOp):
        decisive = isinstance(test.op, ast.Or)
        if any(decision(each) is decisive for each in test.values):
            return decisive
        test.values = [each for each in test.values if decision(each) is None]
        return None if test.values else not decisive
    return None if (value := literal_value(test)) is NOT_LITERAL else bool(value)


class _Folder(ast.NodeTransformer):
    def __init__(self, values: Values) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        value = self._values.get(node.id, node)
        return value if isinstance(node.ctx, ast.Load) or isinstance(value, ast.Name) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        value = self._values.get(f"self.{own_attribute(node)}")
        if value is not None and (isinstance(node.ctx, ast.Load) or own_attribute(value)):
            return value
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.keywords = [each for each in node.keywords if not _is_left_out(each.value)]
        is_plain = len(node.args) == 1 and not node.keywords
        return node.args[0] if is_plain and does_nothing(node.func) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        left, right = literal_value(node.left), literal_value(node.comparators[0])
        if len(node.ops) > 1 or NOT_LITERAL in (left, right):
            return node
        try:
            return ast.Constant(_COMPARISONS[type(node.ops[0])](left, right))
        except TypeError:
            return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        value = literal_value(node.operand)
        is_known = isinstance(node.op, ast.Not) and value is not NOT_LITERAL
        return ast.Constant(not value) if is_known else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        while len(node.values) > 1 and (first := literal_value(node.values[0])) is not NOT_LITERAL:
            if bool(first) == isinstance(node.op, ast.Or):
                return node.values[0]
            del node.values[0]
        return node if len(node.values) > 1 else node.values[0]

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Only a value that was put in is dropped: code may have `* 1.0` for its dtype."""
        self.generic_visit(node)
        neutral = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1}.get(type(node.op))
        sides = [(node.right, node.left)] + [(node.left, node.right)] * (
            type(node.op) is not ast.Sub
        )
        for given, other in sides if neutral is not None else ():
            is_put_in = any(given is value for value in self._values.values())
            if (
                is_put_in
                and type(value := literal_value(given)) in (int, float)
                and value == neutral
            ):
                return other
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        is_taken = decision(node.test)
        return node if is_taken is None else node.body if is_taken else node.orelse

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        is_taken = decision(node.test)
        if is_taken is None:
            return node if node.body or node.orelse else None
        return node.body if is_taken else node.orelse

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        self.generic_visit(node)
        return None if list(map(ast.unparse, node.targets)) == [ast.unparse(node.value)] else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for name in ("body", "orelse"):
            block = getattr(node, name, None)
            if isinstance(block, list):
                ends = [
                    i for i, each in enumerate(block) if isinstance(each, ast.Return | ast.Raise)
                ]
                del block[min(ends, default=len(block)) + 1 :]
        return node
