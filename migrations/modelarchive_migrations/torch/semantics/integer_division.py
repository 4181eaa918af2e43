"""Dividing integer tensors rounded towards zero. 1.6 raised instead, and 1.7 gives floats."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import is_integral, is_real, with_scalars_cast
from ._sites import adapt, may_mix, operands, spellings

if TYPE_CHECKING:
    import torch


def truncating_div(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """Division of integer tensors rounds towards zero."""
    if is_integral(input) and is_integral(other):
        return torch.div(input, other, rounding_mode="trunc", out=out)
    return input / other if out is None else torch.div(input, other, out=out)


def truncating_div_(input: Any, other: Any) -> Any:
    """Division of integer tensors rounds towards zero."""
    if not isinstance(input, torch.Tensor):
        return truediv_1_5(input, other)
    if is_integral(input) and is_integral(other):
        return input.div_(other, rounding_mode="trunc")
    input /= other
    return input


def truediv_1_6(left: Any, right: Any) -> Any:
    """A number over an integer tensor takes the tensor's dtype."""
    if is_real(left) and is_integral(right):
        return (right.double().reciprocal() * left).to(right.dtype)
    return left / right


def itruediv_1_6(left: Any, right: Any) -> Any:
    """A number over an integer tensor takes the tensor's dtype."""
    if is_real(left):
        return truediv_1_6(left, right)
    left /= right
    return left


def truediv_1_5(left: Any, right: Any) -> Any:
    """Division of integer tensors rounds towards zero."""
    divide = truncating_div if isinstance(left, torch.Tensor) else truediv_1_6
    return divide(left, right)


def as_parsed(number: Any) -> Any:
    """1.3 and 1.4 took a NumPy integer for a float."""
    return float(number) if is_numpy_integer(number) else number


def is_numpy_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, int)


def truediv_1_4(left: Any, right: Any) -> Any:
    """Division of integer tensors rounds towards zero."""
    return truediv_1_5(left, as_parsed(right))


def div_1_4(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """Division of integer tensors rounds towards zero."""
    return truncating_div(input, as_parsed(other), out=out)


def truediv_1_2(left: Any, right: Any) -> Any:
    """Division of an integer tensor truncates a float divisor, and the quotient."""
    return div_1_2(left, right) if isinstance(left, torch.Tensor) else truediv_1_6(left, right)


def div_1_2(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """Division of an integer tensor truncates a float divisor, and the quotient."""
    return with_scalars_cast(truncating_div, input, other, out=out)


def idiv_1_2(input: Any, other: Any) -> Any:
    """Division of an integer tensor truncates a float divisor, and the quotient."""
    if not isinstance(input, torch.Tensor):
        return truediv_1_6(input, other)
    return with_scalars_cast(truncating_div_, input, other)


def may_divide_integers(call: Call) -> bool:
    kinds = operands(call)
    whole = Kind.INTEGRAL | Kind.INT | Kind.NUMPY
    return may_divide_a_number(call) or (
        all(kind & whole for kind in kinds) and any(kind & Kind.INTEGRAL for kind in kinds)
    )


def may_divide_a_number(call: Call) -> bool:
    left, right, *_ = *operands(call), Kind.NOTHING
    return bool(left & (Kind.NUMBER | Kind.NUMPY) and right & Kind.INTEGRAL)


def _may_divide_by_numpy(call: Call) -> bool:
    return may_divide_integers(call) and bool(operands(call)[-1] & Kind.NUMPY)


_OPERATOR = ["operator.truediv"]
_IN_PLACE = ["operator.itruediv", "torch.Tensor.div_"]
_STEPS: list[tuple[Callable[..., Any], list[str], str, Callable[[Call], bool]]] = [
    (truediv_1_2, _OPERATOR, "1.3", may_mix),
    (div_1_2, spellings("div"), "1.3", may_mix),
    (idiv_1_2, _IN_PLACE, "1.3", may_mix),
    (truediv_1_4, _OPERATOR, "1.5", _may_divide_by_numpy),
    (div_1_4, spellings("div"), "1.5", _may_divide_by_numpy),
    (truediv_1_5, _OPERATOR, "1.6", may_divide_integers),
    (truncating_div, spellings("div"), "1.6", may_divide_integers),
    (truncating_div_, _IN_PLACE, "1.6", may_divide_integers),
    (truediv_1_6, _OPERATOR, "1.7", may_divide_a_number),
    (itruediv_1_6, _IN_PLACE[:1], "1.7", may_divide_a_number),
]
for _function, _targets, _boundary, _condition in _STEPS:
    adapt(_function, *_targets, before=_boundary, where=_condition, floats_agree=True)
