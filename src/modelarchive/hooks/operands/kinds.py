"""The kinds of value that an expression may have, and what Python's operators make of them."""

from __future__ import annotations

import ast
from enum import Flag, auto


class Kind(Flag):
    """A set of possibilities. `kind in Kind.NUMBER` proves; `kind & Kind.INTS` only allows."""

    NOTHING = 0
    #: Python's own numbers. A bool is an int.
    INT = auto()
    FLOAT = auto()
    #: A NumPy array or scalar.
    NUMPY = auto()
    #: A uint8 tensor, and one of any other integer dtype or of bools.
    BYTES = auto()
    INTS = auto()
    #: The tensor that a comparison returns.
    MASK = auto()
    #: A floating-point tensor with at least one dimension, and one with none.
    FLOATS = auto()
    FLOAT_0D = auto()
    #: A sequence of Python ints.
    SHAPE = auto()
    #: Values and their indices, as `topk` returns them.
    PAIR = auto()
    #: A callable that returns FLOATS, and one that returns the kind of tensor it is given.
    LAYER = auto()
    NEUTRAL_LAYER = auto()
    #: A string, None, a container or any other object.
    OTHER = auto()

    NUMBER = INT | FLOAT
    INTEGRAL = BYTES | INTS | MASK
    FLOATING = FLOATS | FLOAT_0D
    TENSOR = INTEGRAL | FLOATING
    ANY = NUMBER | NUMPY | TENSOR | SHAPE | PAIR | LAYER | NEUTRAL_LAYER | OTHER


def of_constant(value: object) -> Kind:
    if isinstance(value, int):
        return Kind.INT
    return Kind.FLOAT if isinstance(value, float) else Kind.OTHER


def with_dimensions(kind: Kind) -> Kind:
    return kind & ~Kind.FLOAT_0D | Kind.FLOATS if kind & Kind.FLOAT_0D else kind


def of_any_rank(kind: Kind) -> Kind:
    return kind | Kind.FLOATING if kind & Kind.FLOATING else kind


def of_arithmetic(left: Kind, right: Kind, operator: ast.operator | None = None) -> Kind:
    """What `left operator right` may be, in any release."""
    both = left | right
    if isinstance(operator, ast.Mod) and left == Kind.OTHER:
        return Kind.OTHER
    if Kind.FLOATS in (left, right):
        return Kind.FLOATS
    fractional = isinstance(operator, ast.Div | ast.Pow | None)
    if both in Kind.NUMBER:
        if Kind.FLOAT in (left, right):
            return Kind.FLOAT
        return Kind.NUMBER if fractional else both
    if both in Kind.SHAPE | Kind.INT:
        return Kind.SHAPE
    if both == Kind.MASK and isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor):
        return Kind.MASK
    if left in Kind.FLOATING and right in Kind.FLOATING | Kind.NUMBER:
        return both & Kind.FLOATING
    if right in Kind.FLOATING and left in Kind.NUMBER:
        return right
    if left in Kind.TENSOR or right in Kind.TENSOR:
        floats = (
            Kind.FLOATING if fractional or both not in Kind.INTEGRAL | Kind.INT else Kind.NOTHING
        )
        return floats | Kind.INTS | (both & (Kind.BYTES | Kind.MASK) and Kind.BYTES)
    if both in Kind.NUMBER | Kind.NUMPY:
        return Kind.NUMPY if Kind.NUMPY in (left, right) else Kind.NUMPY | Kind.NUMBER
    if not both & Kind.TENSOR:
        return both | Kind.NUMBER if both & Kind.NUMBER else both
    return Kind.ANY


def of_comparison(left: Kind, right: Kind) -> Kind:
    both = left | right
    if both in Kind.TENSOR | Kind.NUMBER and (left in Kind.TENSOR or right in Kind.TENSOR):
        return Kind.MASK
    return Kind.INT | both & Kind.NUMPY | (Kind.MASK if both & Kind.TENSOR else Kind.NOTHING)


def of_element(container: Kind) -> Kind:
    """What indexing or iterating over `container` may give."""
    if container == Kind.SHAPE:
        return Kind.INT
    if container == Kind.PAIR:
        return Kind.TENSOR
    return of_any_rank(container) if container in Kind.TENSOR else Kind.ANY
