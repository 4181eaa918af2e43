"""Where `interpolate` samples its input.

| Before | |
|---|---|
| 0.4 | the linear modes aligned corners |
| 1.6 | a scale factor only set the size, and the ratio of the sizes placed the samples |
| 1.9 | that still held for 1-D nearest when it kept or doubled the size, and for bicubic |
| 1.10 | a linear or cubic output of size 1 took the first pixel, not the middle |
| 2.0 | it still held for 3-D nearest |
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from ._sites import adapt, functionals, is_number, may_equal

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def each(value: Any, input: torch.Tensor) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value] * (input.dim() - 2)


def scaled_size(input: torch.Tensor, scale_factor: Any) -> list[int]:
    factors = zip(input.shape[2:], each(scale_factor, input), strict=True)
    return [math.floor(n * factor) for n, factor in factors]


def snapped(input: torch.Tensor, scale_factor: Any) -> list[float]:
    """The factors, made whole wherever they keep or double the size."""
    sizes = zip(
        input.shape[2:], scaled_size(input, scale_factor), each(scale_factor, input), strict=True
    )
    return [new / old if new in (old, 2 * old) else factor for old, new, factor in sizes]


def first_pixel(input: torch.Tensor, dim: int, mode: str) -> torch.Tensor:
    first = input.narrow(dim, 0, 1)
    # The cubic kernel, centred half a pixel before the first, overshoots it.
    return first + 0.09375 * (first - input.narrow(dim, 1, 1)) if mode == "bicubic" else first


def interpolate_1_13(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    *rest: Any,
    **options: Any,
) -> torch.Tensor:
    """Nearest sampling of a volume keeps or doubles a size evenly, whatever the factor."""
    if scale_factor is not None and mode == "nearest" and input.dim() == 5:
        scale_factor = snapped(input, scale_factor)
    return F.interpolate(input, size, scale_factor, mode, *rest, **options)


def interpolate_1_9(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> torch.Tensor:
    """Interpolating to a size of 1 takes the first pixel."""
    if mode not in ("nearest", "area") and not align_corners:
        sizes = scaled_size(input, scale_factor) if size is None else each(size, input)
        for position, n in enumerate(sizes):
            if n == 1 and input.size(position + 2) > 1:
                input = first_pixel(input, position + 2, mode)
                if size is None:
                    scale_factor = each(scale_factor, input)
                    scale_factor[position] = 1.0
    return interpolate_1_13(input, size, scale_factor, mode, align_corners, recompute_scale_factor)


def interpolate_1_8(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    *rest: Any,
    **options: Any,
) -> torch.Tensor:
    """A factor that keeps the size copies the input, and nearest sampling doubles it evenly."""
    if scale_factor is not None and (
        mode == "nearest" or scaled_size(input, scale_factor) == list(input.shape[2:])
    ):
        scale_factor = snapped(input, scale_factor)
    return interpolate_1_9(input, size, scale_factor, mode, *rest, **options)


def interpolate_1_5(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> torch.Tensor:
    """A fractional scale factor only sets the size of the output."""
    if scale_factor is not None and recompute_scale_factor is not False:
        size, scale_factor = scaled_size(input, scale_factor), None
    return interpolate_1_8(input, size, scale_factor, mode, align_corners)


def upsample_0_3(
    input: torch.Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest"
) -> torch.Tensor:
    """The linear modes align corners."""
    return F.interpolate(input, size, scale_factor, mode, None if mode == "nearest" else True)


def _arguments(call: Call) -> dict[str, Any]:
    return call.bind(interpolate_1_9)


def _factors(call: Call) -> list[Any]:
    factor = _arguments(call)["scale_factor"]
    return [] if factor is None else list(factor) if isinstance(factor, tuple | list) else [factor]


def _may_be_fractional(call: Call) -> bool:
    """With aligned corners, and for areas, only the sizes have ever counted."""
    given = _arguments(call)
    return (
        given["align_corners"] is not True
        and may_equal(given["mode"], "nearest", "linear", "bilinear", "trilinear", "bicubic")
        and any(
            factor % 1 if is_number(factor) else kind_of(factor) not in Kind.INT | Kind.SHAPE
            for factor in _factors(call)
        )
    )


def _may_snap(call: Call) -> bool:
    given = _arguments(call)
    return (
        _may_be_fractional(call)
        and given["recompute_scale_factor"] is not True
        and may_equal(given["mode"], "nearest", "bicubic")
        and any(not is_number(factor) or 1 < factor < 3 for factor in _factors(call))
    )


def _may_snap_a_volume(call: Call) -> bool:
    is_planar = len(_factors(call)) == 2
    return _may_snap(call) and may_equal(_arguments(call)["mode"], "nearest") and not is_planar


def _may_shrink_to_one(call: Call) -> bool:
    given = _arguments(call)
    if given["align_corners"] is True or not may_equal(
        given["mode"], "linear", "bilinear", "trilinear", "bicubic"
    ):
        return False
    sizes = given["size"] if isinstance(given["size"], tuple | list) else [given["size"]]
    return any(may_equal(n, 1) for n in sizes) or any(
        isinstance(factor, Expression) or factor < 1 for factor in _factors(call)
    )


_BOTH = functionals("interpolate", "upsample")
adapt(
    interpolate_1_5,
    *_BOTH,
    *functionals("upsample_nearest"),
    before="1.6",
    where=_may_be_fractional,
)
adapt(interpolate_1_8, *_BOTH, *functionals("upsample_nearest"), before="1.9", where=_may_snap)
adapt(interpolate_1_9, *_BOTH, before="1.10", where=_may_shrink_to_one)
adapt(interpolate_1_13, *_BOTH, before="2.0", where=_may_snap_a_volume)


@register_functional_loader(*functionals("upsample"), saved_with="torch<0.4")
def _(call: Call) -> None:
    """The linear modes align corners."""
    mode = _arguments(call)["mode"] if call.is_explicit else None
    if not isinstance(mode, str):
        call.target = upsample_0_3
    elif mode != "nearest" and len(call.args) < 5:
        call.kwargs.setdefault("align_corners", True)
