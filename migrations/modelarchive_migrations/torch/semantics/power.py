"""Before 1.6, a power with an integer tensor in it was an integer tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import is_integral, is_real, with_scalars_cast
from ._sites import adapt, may_mix, operands, spellings

if TYPE_CHECKING:
    import torch


def power(base: Any, exponent: Any, out: torch.Tensor | None) -> Any:
    return base**exponent if out is None else torch.pow(base, exponent, out=out)


def pow_1_5(input: Any, exponent: Any, *, out: torch.Tensor | None = None) -> Any:
    """A power of an integer tensor is truncated, and so is the base of an integer exponent."""
    if not isinstance(input, torch.Tensor):
        return pow_1_2(input, exponent, out=out)
    if is_integral(input) and not is_integral(exponent):
        result = (input.double() ** exponent).to(input.dtype)
        return result if out is None else out.resize_as_(result).copy_(result)
    return power(input, exponent, out)


def pow_1_2(input: Any, exponent: Any, *, out: torch.Tensor | None = None) -> Any:
    """A float beside an integer tensor in a power is truncated."""
    return with_scalars_cast(power, input, exponent, out=out)


def pow_1_0(base: Any, exponent: Any) -> Any:
    """A number to the power of a tensor has at least one dimension."""
    result = pow_1_2(base, exponent)
    return torch.atleast_1d(result) if is_real(base) else result


def ipow_1_5(input: torch.Tensor, exponent: Any) -> torch.Tensor:
    """A power of an integer tensor is truncated."""
    return input.copy_(pow_1_5(input, exponent)) if is_integral(input) else input.pow_(exponent)


def ipow_1_2(input: torch.Tensor, exponent: Any) -> torch.Tensor:
    """The float exponent of an integer tensor is truncated."""
    return with_scalars_cast(torch.Tensor.pow_, input, exponent)


def _may_raise_a_number(call: Call) -> bool:
    base, exponent = operands(call)
    return bool(base & Kind.NUMBER and exponent & (Kind.INTEGRAL | Kind.FLOAT_0D))


adapt(pow_1_0, "operator.pow", before="1.1", where=_may_raise_a_number)
_COPYING = ["operator.pow", "builtins.pow", *spellings("pow")]
adapt(pow_1_2, *_COPYING, before="1.3", where=may_mix)
adapt(pow_1_5, *_COPYING, before="1.6", where=may_mix)
adapt(ipow_1_2, "torch.Tensor.pow_", before="1.3", where=may_mix)
adapt(ipow_1_5, "torch.Tensor.pow_", before="1.6", where=may_mix)
