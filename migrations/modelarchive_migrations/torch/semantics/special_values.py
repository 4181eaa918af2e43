"""Functions that changed their answer at a pole, at NaN, or for a dtype they now treat apart."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from modelarchive.hooks import Call, Kind

from ._sites import adapt, functionals, operands, spellings

if TYPE_CHECKING:
    import torch


def digamma(input: torch.Tensor) -> torch.Tensor:
    """`digamma` is infinite at zero and at the negative integers."""
    return input.digamma().masked_fill((input <= 0) & (input == input.floor()), math.inf)


def softshrink(input: torch.Tensor, lambd: float = 0.5) -> torch.Tensor:
    """`softshrink` of NaN is zero."""
    return torch.nn.functional.softshrink(input, lambd).masked_fill(input.isnan(), 0)


def angle(input: torch.Tensor) -> torch.Tensor:
    """The angle of a real number is zero, even a negative one's."""
    return input.angle() if input.is_complex() else torch.zeros_like(input)


def imag(input: torch.Tensor) -> torch.Tensor:
    """The imaginary part of a real tensor is zero."""
    return input.imag if input.is_complex() else torch.zeros_like(input)


def trace(input: torch.Tensor) -> torch.Tensor:
    """The trace of integers has their dtype."""
    return input.trace().to(input.dtype)


def _may_be_integral(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.INTEGRAL)


adapt(digamma, *spellings("digamma"), before="1.8")
adapt(softshrink, *functionals("softshrink"), before="2.6")
adapt(angle, *spellings("angle"), before="1.8")
adapt(imag, "torch.imag", before="1.6", harmless=True)
adapt(trace, *spellings("trace"), before="1.8", where=_may_be_integral)
