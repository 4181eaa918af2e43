"""What an exported graph assumes of its inputs, as statements that check it.

The graph has those sizes and values written into it, so other inputs could give wrong outputs.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from modelarchive.formats.torch.exported.spelling import call, is_plain, item, literal, method
from modelarchive.formats.torch.exported.trees import Record, parts_of
from modelarchive.formats.torch.fx.source import Tree

#: torch takes a size to be 2 or more while it traces, and lets 0 and 1 pass all the same.
_ASSUMED_MINIMUM = 2
#: Older releases wrote nearly the largest integer where there was no bound.
_UNBOUNDED = 1 << 62
_METHODS = ("size", "stride", "storage_offset", "dim")
_FUNCTIONS = {
    **{name: name for name in ("abs", "round", "float", "torch.sym_float", "torch.sym_int")},
    **{f"math.{name}": f"math.{name}" for name in ("floor", "ceil", "trunc", "sqrt", "isnan")},
    **{f"torch.sym_{name}": f"torch.sym_{name}" for name in ("max", "min")},
    **{name: f"torch.sym_{name}" for name in ("max", "min", "int")},
}


@dataclass(frozen=True)
class Symbolic:
    """An integer input that may vary, as an expression over the program's symbols."""

    text: str


#: An input as it was traced. A list has a tensor's sizes, and `...` is an input that may be any.
Traced = list[int | str] | Symbolic | object
Ranges = Mapping[str, tuple[float | None, float | None]]


def compared(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    return ast.Compare(left, [operator], [right])


def size(tensor: ast.expr, axis: int) -> ast.expr:
    return item(method(tensor, "size"), axis)


def assertions(conditions: Iterable[ast.expr]) -> list[ast.stmt]:
    unique = {ast.unparse(condition): condition for condition in conditions}
    return [
        ast.Expr(call("torch._assert", condition, literal(f"It was exported for {text}")))
        for text, condition in unique.items()
    ]


def leaves_of(arguments: Iterable[tuple[ast.expr, Tree]]) -> list[ast.expr]:
    return [part for each in arguments for part, tree in parts_of(*each) if tree is None]


def of_structure(arguments: Iterable[tuple[ast.expr, Tree]]) -> Iterator[ast.expr]:
    """An item too many would be passed over in silence."""
    for part, tree in (found for each in arguments for found in parts_of(*each)):
        if isinstance(tree, Record):
            for name in filter(is_plain, tree.absent):
                yield compared(ast.Attribute(part, name, ast.Load()), ast.Is(), literal(None))
        elif tree is not None:
            yield compared(call("len", part), ast.Eq(), literal(len(tree)))


def of_leaves(leaves: Iterable[tuple[ast.expr, Traced]], ranges: Ranges) -> Iterator[ast.expr]:
    varying: list[tuple[ast.expr, str]] = []
    for value, traced in leaves:
        if isinstance(traced, list):
            yield compared(method(value, "dim"), ast.Eq(), literal(len(traced)))
            for axis, length in enumerate(traced):
                if isinstance(length, str):
                    varying.append((size(value, axis), length))
                else:
                    yield compared(size(value, axis), ast.Eq(), literal(length))
        elif isinstance(traced, Symbolic):
            varying.append((value, traced.text))
        elif traced is None:
            yield compared(value, ast.Is(), literal(None))
        elif isinstance(traced, float) and math.isnan(traced):
            yield call("math.isnan", value)
        elif isinstance(traced, int | float | str):
            yield compared(value, ast.Eq(), literal(traced))
    yield from _of_symbols(varying, ranges)


def _of_symbols(varying: list[tuple[ast.expr, str]], ranges: Ranges) -> Iterator[ast.expr]:
    """A user can only ask for sizes of the form a * symbol + b. Other relations become guards."""
    forms = [(value, _linear(ast.parse(text, mode="eval").body)) for value, text in varying]
    linear = [(value, *form) for value, form in forms if form and form[0] and form[1]]
    known: dict[str, ast.expr] = {}
    for value, symbol, factor, offset in sorted(linear, key=lambda each: each[2:] != (1, 0)):
        found = ast.BinOp(value, ast.Sub(), literal(offset)) if offset else value
        if factor != 1:
            yield compared(ast.BinOp(found, ast.Mod(), literal(factor)), ast.Eq(), literal(0))
            found = ast.BinOp(found, ast.FloorDiv(), literal(factor))
        if symbol in known:
            yield compared(found, ast.Eq(), known[symbol])
            continue
        known[symbol] = found
        least, most = ranges.get(symbol, (None, None))
        if least is not None and least > _ASSUMED_MINIMUM:
            yield compared(found, ast.GtE(), literal(int(least)))
        if most is not None and most < _UNBOUNDED:
            yield compared(found, ast.LtE(), literal(int(most)))


def _linear(expression: ast.expr) -> tuple[str, int, int] | None:
    """The symbol, factor and offset of what sympy wrote with `str` or `srepr`."""
    match expression:
        case ast.Constant(int(number)):
            return "", 0, number
        case ast.Name(symbol) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(symbol))]):
            return symbol, 1, 0
        case ast.Call(ast.Name("Integer"), [inner]):
            return _linear(inner)
        case ast.UnaryOp(ast.USub(), inner):
            return _linear(ast.BinOp(ast.Constant(-1), ast.Mult(), inner))
        case ast.BinOp(left, ast.Sub(), right):
            return _linear(ast.BinOp(left, ast.Add(), ast.UnaryOp(ast.USub(), right)))
        case ast.Call(ast.Name("Add" | "Mul" as name), [left, right]):
            return _linear(ast.BinOp(left, ast.Add() if name == "Add" else ast.Mult(), right))
        case ast.BinOp(left, ast.Add() | ast.Mult() as operator, right):
            first, second = _linear(left), _linear(right)
            if first is None or second is None or (first[0] and second[0]):
                return None
            (symbol, factor, offset), (_, _, number) = (
                (second, first) if second[0] else (first, second)
            )
            if isinstance(operator, ast.Add):
                return symbol, factor, offset + number
            return symbol, factor * number, offset * number
    return None


def of_guard(text: str, inputs: Mapping[str, ast.expr]) -> ast.expr | None:
    """A condition that torch wrote as Python, built anew from the few parts that one may have.

    `inputs` has the value of each parameter. None if the text has any other part.
    """
    try:
        return _rebuilt(ast.parse(text.strip(), mode="eval").body, inputs)
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return None


def unchecked(guard: str) -> str:
    return (
        f"The program was exported for inputs that meet {guard!r}. That is not checked, and other "
        "inputs may give wrong outputs."
    )


def _rebuilt(expression: ast.expr, inputs: Mapping[str, ast.expr]) -> ast.expr:
    def again(part: ast.expr) -> ast.expr:
        return _rebuilt(part, inputs)

    def joined(operator: ast.operator, parts: Iterable[ast.expr]) -> ast.expr:
        # An fx graph has no branches, and `and` is one.
        return reduce(lambda left, right: ast.BinOp(left, operator, right), parts)

    match expression:
        case ast.Constant(value):
            return literal(value)
        case ast.Name(name) if name in inputs:
            return inputs[name]
        case ast.Name("inf") | ast.Attribute(ast.Name("math"), "inf"):
            return literal(float("inf"))
        case ast.Subscript(ast.Name("L"), ast.Constant(str(name))) if "L" not in inputs:
            return inputs[name]
        case ast.Subscript(
            ast.Subscript(ast.Name("L"), ast.Constant(str(name))), ast.Constant(key)
        ) if "L" not in inputs and name not in inputs:
            # Each item of `*args` and `**kwargs` is an input by itself.
            return inputs[key if isinstance(key, str) else f"{name}_{key!r}"]
        case ast.Subscript(container, index):
            return ast.Subscript(again(container), again(index), ast.Load())
        case ast.Call(function, args, []) if ast.unparse(function) in _FUNCTIONS:
            name, values = _FUNCTIONS[ast.unparse(function)], list(map(again, args))
            return (
                reduce(lambda a, b: call(name, a, b), values) if args[1:] else call(name, *values)
            )
        case ast.Call(ast.Attribute(owner, name), args, []) if name in _METHODS:
            return method(again(owner), name, *map(again, args))
        case ast.Attribute(owner, name) if is_plain(name):
            return ast.Attribute(again(owner), name, ast.Load())
        case ast.UnaryOp(sign, operand):
            return ast.UnaryOp(sign, again(operand))
        case ast.BinOp(left, operator, right):
            return ast.BinOp(again(left), operator, again(right))
        case ast.BoolOp(connective, values):
            is_and = isinstance(connective, ast.And)
            return joined(ast.BitAnd() if is_and else ast.BitOr(), map(again, values))
        case ast.IfExp(test, body, orelse):
            return call("torch.sym_ite", again(test), again(body), again(orelse))
        case ast.Compare(left, operators, rights) if not any(
            isinstance(each, ast.In | ast.NotIn) for each in operators
        ):
            sides = list(map(again, [left, *rights]))
            return joined(ast.BitAnd(), map(compared, sides, operators, sides[1:]))
    raise ValueError
