"""Before 1.12, `clamp` cast its bounds to an integer tensor's dtype instead of promoting it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import cast_scalar, is_integral
from ._sites import adapt, may_mix, operands, spellings

if TYPE_CHECKING:
    import torch


def bound(value: Any, input: torch.Tensor) -> Any:
    """Tensor bounds have promoted since they were first allowed, but a lone number has not."""
    is_cast = is_integral(input) and not (isinstance(value, torch.Tensor) and value.dim())
    return cast_scalar(value, input) if is_cast else value


def clamp(input: torch.Tensor, min: Any = None, max: Any = None, **out: Any) -> torch.Tensor:
    """Clamping an integer tensor truncates float bounds."""
    return torch.clamp(input, bound(min, input), bound(max, input), **out)


def clamp_(input: torch.Tensor, min: Any = None, max: Any = None) -> torch.Tensor:
    """Clamping an integer tensor truncates float bounds."""
    return input.clamp_(bound(min, input), bound(max, input))


def clamp_max(input: torch.Tensor, max: Any, **out: Any) -> torch.Tensor:
    """Clamping an integer tensor truncates float bounds."""
    return clamp(input, max=max, **out)


def clamp_max_(input: torch.Tensor, max: Any) -> torch.Tensor:
    """Clamping an integer tensor truncates float bounds."""
    return clamp_(input, max=max)


def _may_truncate(call: Call) -> bool:
    return bool(operands(call)[0] & Kind.INTEGRAL) and may_mix(call)


adapt(clamp, *spellings("clamp", "clip", "clamp_min"), before="1.12", where=_may_truncate)
adapt(clamp_, *spellings("clamp_", "clip_", "clamp_min_"), before="1.12", where=_may_truncate)
adapt(clamp_max, *spellings("clamp_max"), before="1.12", where=_may_truncate)
adapt(clamp_max_, *spellings("clamp_max_"), before="1.12", where=_may_truncate)
