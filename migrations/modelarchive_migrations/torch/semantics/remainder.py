"""`%`, `remainder` and `fmod`.

Before 1.8 they truncated the divisor of an integer tensor, and `a %= b` made a new tensor.
Before 1.6 a float remainder was `a - b * floor(a / b)`, so `6.0 % 0.1` was near 0, not near 0.1.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import with_scalars_cast
from ._sites import adapt, is_number, may_mix, operands, spellings

if TYPE_CHECKING:
    import torch


def remainder_1_7(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """The remainder of an integer tensor truncates a float divisor."""
    if not isinstance(input, torch.Tensor):
        return input % other
    if isinstance(other, torch.Tensor):
        return torch.remainder(input, other, out=out)
    return with_scalars_cast(torch.remainder, input, other, out=out)


def floored_remainder(input: Any, other: Any, out: torch.Tensor | None, is_fused: bool) -> Any:
    if not (isinstance(input, torch.Tensor) and input.is_floating_point()):
        return remainder_1_7(input, other, out=out)
    divisor = torch.as_tensor(other, dtype=input.dtype, device=input.device)
    # A fused multiply-add rounds once, as the same sum in doubles does.
    width = torch.float64 if is_fused and input.device.type == "cpu" else input.dtype
    multiple = divisor.to(width) * (input / divisor).floor().to(width)
    result = (input.to(width) - multiple).to(input.dtype)
    return result if out is None else out.resize_as_(result).copy_(result)


def fused_remainder(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """The remainder of floats is `a - b * floor(a / b)`, rounded once."""
    return floored_remainder(input, other, out, is_fused=True)


def remainder_1_4(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """The remainder of floats is `a - b * floor(a / b)`."""
    return floored_remainder(input, other, out, is_fused=False)


def remainder_in_place_1_7(input: torch.Tensor, other: Any) -> torch.Tensor:
    """The remainder of an integer tensor truncates a float divisor."""
    return input.copy_(remainder_1_7(input, other))


def remainder_in_place_1_5(input: torch.Tensor, other: Any) -> torch.Tensor:
    """The remainder of floats is `a - b * floor(a / b)`."""
    return input.copy_(fused_remainder(input.clone(), other))


def fmod(input: torch.Tensor, other: Any, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """`fmod` of an integer tensor truncates a float divisor."""
    return with_scalars_cast(torch.fmod, input, other, out=out)


def fmod_(input: torch.Tensor, other: Any) -> torch.Tensor:
    """`fmod_` of an integer tensor truncates a float divisor."""
    return with_scalars_cast(torch.Tensor.fmod_, input, other)


def _may_round(call: Call) -> bool:
    divisor = call.args[-1] if call.args else None
    is_exact = is_number(divisor) and math.frexp(divisor)[0] == 0.5
    return bool(operands(call)[0] & Kind.FLOATING) and not is_exact


def _may_truncate(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.INTEGRAL) and may_mix(call)


def _may_be_a_tensor(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.TENSOR)


_COPYING = ["operator.mod", *spellings("remainder")]
adapt(fused_remainder, *_COPYING, "operator.imod", before="1.2", where=_may_round)
adapt(remainder_1_4, *_COPYING, "operator.imod", before="1.5", where=_may_round)
adapt(fused_remainder, *_COPYING, "operator.imod", before="1.6", where=_may_round)
adapt(remainder_1_7, *_COPYING, before="1.8", where=_may_truncate)
adapt(remainder_1_7, "operator.imod", before="1.8", where=_may_be_a_tensor)
adapt(remainder_in_place_1_5, "torch.Tensor.remainder_", before="1.6", where=_may_round)
adapt(remainder_in_place_1_7, "torch.Tensor.remainder_", before="1.8", where=_may_truncate)
adapt(fmod, *spellings("fmod"), before="1.8", where=_may_truncate)
adapt(fmod_, "torch.Tensor.fmod_", before="1.8", where=_may_truncate)
