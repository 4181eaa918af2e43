"""Python 2's `/` rounded the quotient of two integers down."""

import ast

from modelarchive.hooks import Call, Kind, register_functional_loader, rename
from modelarchive_migrations.operands import kind_of

_FLOORING = {"operator.truediv": "operator.floordiv", "operator.itruediv": "operator.ifloordiv"}


def _is_classic(call: Call) -> bool:
    return isinstance(call.node, ast.BinOp | ast.AugAssign) and "division" not in call.futures


@register_functional_loader(*_FLOORING, saved_with="python<3", when=object)
def floor_divide(call: Call) -> None:
    """Write `//` where both operands are known to be integers."""
    if _is_classic(call) and all(kind_of(operand) in Kind.INT for operand in call.args):
        call.target = _FLOORING[call.target]


@register_functional_loader(*_FLOORING, saved_with="python<3", when=(int, int))
def floor_divide_if_integers(call: Call) -> None:
    """Divide with `//` if the operands turn out to be integers."""
    if _is_classic(call) and all(kind_of(operand) & Kind.INT for operand in call.args):
        call.target = _FLOORING[call.target]


@register_functional_loader("operator.div", saved_with="python<3", when=(int, int))
def floor_divide_by_name(call: Call) -> None:
    """Divide integers with `//`, which `from __future__ import division` did not change here."""
    call.target = "operator.floordiv"


rename("operator.div", "operator.truediv", saved_with="python<3")
