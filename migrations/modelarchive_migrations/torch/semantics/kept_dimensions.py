"""Shapes of results: `keepdim` without a `dim` was ignored, and `flatten` left a scalar alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind
from modelarchive_migrations.operands import kind_of

from ._sites import adapt, may_equal, spellings

if TYPE_CHECKING:
    import torch


def norm(
    input: torch.Tensor,
    p: Any = "fro",
    dim: Any = None,
    keepdim: bool = False,
    *rest: Any,
    **options: Any,
) -> torch.Tensor:
    """`norm` of a whole tensor ignores `keepdim`."""
    return torch.norm(input, p, dim, keepdim and dim is not None, *rest, **options)


def argmax(input: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> torch.Tensor:
    """`argmax` of a whole tensor ignores `keepdim`."""
    return torch.argmax(input, dim, keepdim and dim is not None)


def argmin(input: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> torch.Tensor:
    """`argmin` of a whole tensor ignores `keepdim`."""
    return torch.argmin(input, dim, keepdim and dim is not None)


def flatten(input: torch.Tensor, start_dim: int = 0, end_dim: int = -1) -> torch.Tensor:
    """Flattening a tensor with no dimensions gives it none."""
    return input.flatten(start_dim, end_dim) if input.dim() else input


def _may_keep_without_dim(call: Call) -> bool:
    position = 2 if str(call.target).endswith("norm") else 1
    dim, keepdim, *_ = *call.args[position:], None, None
    dim, keepdim = call.kwargs.get("dim", dim), call.kwargs.get("keepdim", keepdim)
    has_dim = "axis" in call.kwargs or kind_of(dim) in Kind.INT | Kind.SHAPE
    return may_equal(keepdim, True) and may_equal(dim, None) and not has_dim


def _may_flatten_a_scalar(call: Call) -> bool:
    is_whole = len(call.args) == 1 and not call.kwargs
    return is_whole and bool(kind_of(call.args[0]) & (Kind.INTEGRAL | Kind.FLOAT_0D))


adapt(norm, *spellings("norm"), before="1.7", where=_may_keep_without_dim)
adapt(argmax, *spellings("argmax"), before="1.10", where=_may_keep_without_dim)
adapt(argmin, *spellings("argmin"), before="1.10", where=_may_keep_without_dim)
adapt(flatten, *spellings("flatten"), before="1.3", where=_may_flatten_a_scalar)
