"""Before 1.2 a comparison gave bytes, so masks could be added, negated and taken from 1."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._masks import dtype_is_hidden
from ._sites import adapt, operands, spellings
from .compared_scalars import eq_1_2, ge_1_2, gt_1_2, le_1_2, lt_1_2, ne_1_2

if TYPE_CHECKING:
    import torch


def as_bytes(result: Any) -> Any:
    is_bool = isinstance(result, torch.Tensor) and result.dtype == torch.bool
    return result.byte() if is_bool else result


def byte_eq(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(eq_1_2(*args, **kwargs))


def byte_ne(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(ne_1_2(*args, **kwargs))


def byte_lt(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(lt_1_2(*args, **kwargs))


def byte_le(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(le_1_2(*args, **kwargs))


def byte_gt(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(gt_1_2(*args, **kwargs))


def byte_ge(*args: Any, **kwargs: Any) -> Any:
    """A comparison gives uint8."""
    return as_bytes(ge_1_2(*args, **kwargs))


def byte_isnan(tensor: torch.Tensor) -> torch.Tensor:
    """`isnan` gives uint8."""
    return torch.isnan(tensor).byte()


def byte_isinf(tensor: torch.Tensor) -> torch.Tensor:
    """`isinf` gives uint8."""
    return torch.isinf(tensor).byte()


def byte_isfinite(tensor: torch.Tensor) -> torch.Tensor:
    """`isfinite` gives uint8."""
    return torch.isfinite(tensor).byte()


def byte_isclose(*args: Any, **kwargs: Any) -> torch.Tensor:
    """`isclose` gives uint8."""
    return torch.isclose(*args, **kwargs).byte()


def _dtype_may_show(call: Call) -> bool:
    kinds = operands(call)
    if Kind.OTHER in kinds or Kind.SHAPE in kinds or not any(k & Kind.TENSOR for k in kinds):
        return False
    return not dtype_is_hidden(call)


for _function in (byte_eq, byte_ne, byte_lt, byte_le, byte_gt, byte_ge):
    _name = _function.__name__.removeprefix("byte_")
    adapt(_function, f"operator.{_name}", *spellings(_name), before="1.2", where=_dtype_may_show)
for _test in (byte_isnan, byte_isinf, byte_isfinite):
    adapt(_test, _test.__name__.replace("byte_", "torch."), before="1.2", where=_dtype_may_show)
adapt(byte_isclose, *spellings("isclose"), before="1.2", where=_dtype_may_show)
