"""Before 1.6, `addcdiv` took integer tensors. It now raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import is_integral
from ._sites import adapt, operands, spellings

if TYPE_CHECKING:
    import torch


def addcdiv(input: torch.Tensor, *args: Any, out: Any = None, **kwargs: Any) -> torch.Tensor:
    """`addcdiv` of integer tensors rounds the quotient towards zero."""
    if not is_integral(input):
        return torch.addcdiv(input, *args, out=out, **kwargs)
    named = (kwargs[name] for name in ("tensor1", "tensor2") if name in kwargs)
    *factor, dividend, divisor = *args, *named
    value = int(factor[0] if factor else kwargs.get("value", 1))
    return torch.add(input, torch.div(value * dividend, divisor, rounding_mode="trunc"), out=out)


def addcdiv_(input: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """`addcdiv_` of integer tensors rounds the quotient towards zero."""
    if is_integral(input):
        return input.copy_(addcdiv(input, *args, **kwargs))
    return input.addcdiv_(*args, **kwargs)


def _may_be_integral(call: Call) -> bool:
    return not any(kind in Kind.FLOATING for kind in operands(call))


adapt(addcdiv, *spellings("addcdiv"), before="1.6", where=_may_be_integral, harmless=True)
adapt(addcdiv_, "torch.Tensor.addcdiv_", before="1.6", where=_may_be_integral, harmless=True)
