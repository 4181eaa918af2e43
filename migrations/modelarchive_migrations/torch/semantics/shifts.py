"""`<<` and `>>` scaled float tensors before 1.12, and `>>` ignored the sign before 1.7."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import is_integral
from ._sites import adapt, operands

if TYPE_CHECKING:
    import torch


def lshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting a float tensor left multiplies it by a power of two."""
    return input * 2.0**other if input.is_floating_point() else input << other


def ilshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting a float tensor left multiplies it by a power of two."""
    return input.copy_(lshift(input, other))


def rshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting a float tensor right divides it by a power of two."""
    return input / 2.0**other if input.is_floating_point() else input >> other


def irshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting a float tensor right divides it by a power of two."""
    return input.copy_(rshift(input, other))


def logical_rshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting integers right fills with zeros, not with the sign."""
    shifted = rshift(input, other)
    if not is_integral(input) or input.dtype == torch.uint8:
        return shifted
    sign = input & torch.iinfo(input.dtype).min
    return shifted ^ (sign >> other << 1)


def logical_irshift(input: torch.Tensor, other: Any) -> torch.Tensor:
    """Shifting integers right fills with zeros, not with the sign."""
    return input.copy_(logical_rshift(input, other))


def _may_be_floats(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.FLOATING)


def _may_be_signed(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.INTS)


_TENSOR_FIRST = ("torch.Tensor", object)
for _function in (lshift, ilshift, rshift, irshift):
    _target = f"operator.{_function.__name__}"
    adapt(
        _function, _target, before="1.12", where=_may_be_floats, when=_TENSOR_FIRST, harmless=True
    )
adapt(logical_rshift, "operator.rshift", before="1.7", where=_may_be_signed, when=_TENSOR_FIRST)
adapt(logical_irshift, "operator.irshift", before="1.7", where=_may_be_signed, when=_TENSOR_FIRST)
