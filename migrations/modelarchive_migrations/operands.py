"""The kinds of a call's arguments, and the uses of its result."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from modelarchive.hooks import Call, Expression, Kind


@dataclass(frozen=True)
class Codebase:
    """The source around a call. It equals that of the other calls there, so it can key a cache."""

    trees: tuple[ast.Module, ...]
    array_attributes: frozenset[tuple[str, str]]
    expression: Callable[[ast.expr], Expression] = field(compare=False)

    @classmethod
    def of(cls, call: Call) -> Codebase:
        return cls(tuple(call.trees.values()), call.array_attributes, call.expression)


def kind_of(argument: object) -> Kind:
    if isinstance(argument, Expression):
        return argument.kind
    if isinstance(argument, tuple) and all(kind_of(item) == Kind.INT for item in argument):
        return Kind.SHAPE
    if isinstance(argument, int | float):
        return Kind.INT if isinstance(argument, int) else Kind.FLOAT
    is_plain = argument is None or isinstance(argument, str | bytes | tuple | list)
    return Kind.OTHER if is_plain else Kind.ANY


def uses_of(call: Call, through: Collection[str] = ()) -> set[str]:
    return (
        call.expression(call.node).uses(through) if isinstance(call.node, ast.expr) else {"unknown"}
    )
