"""On the CPU the last of equal extremes won: in `max` before 1.6, and `argmax` before 1.7.

Between two tensors, `max` and `min` ignored a NaN in the first before 1.5.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind
from modelarchive_migrations.operands import kind_of, uses_of

from ._sites import adapt, spellings

if TYPE_CHECKING:
    import torch


def last_extreme(
    reduce: Callable[..., Any], input: torch.Tensor, dim: int, keepdim: bool, by_layout: bool = True
) -> tuple[torch.Tensor, torch.Tensor]:
    """With `by_layout`, a tensor that is not contiguous went to a kernel where the first won."""
    is_strided = by_layout and not input.is_contiguous()
    if input.dim() == 0 or (is_strided and input._base is not None):
        return reduce(input, dim, keepdim)
    extreme, first = reduce(input.detach(), dim, True)
    last = input.size(dim) - 1 - reduce(input.detach().flip(dim), dim, True).indices
    # Among NaNs the first has always won.
    index = torch.where(extreme.isnan(), first, last)
    # Most operations gave contiguous results then, whatever their operands' strides, but not all.
    if is_strided and not torch.equal(index, first):
        warnings.warn("Among equal values, the old torch may have chosen another.", stacklevel=2)
    values = input.gather(dim, index)
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


def extreme(
    name: str, input: torch.Tensor, dim: Any = None, keepdim: bool = False, **options: Any
) -> Any:
    reduce = getattr(torch, name)
    dim = options.pop("axis", dim)
    if dim is None or isinstance(dim, torch.Tensor):
        return reduce(input, **options) if dim is None else reduce(input, dim, **options)
    pair = last_extreme(reduce, input, dim, options.get("keepdims", keepdim))
    if options.get("out") is not None:
        pair = tuple(
            to.resize_as_(it).copy_(it) for to, it in zip(options["out"], pair, strict=True)
        )
    return getattr(torch.return_types, name)(pair)


def max_of_last_tie(*args: Any, **kwargs: Any) -> Any:
    """Among equal maxima of a contiguous tensor, the last gives the index."""
    return extreme("max", *args, **kwargs)


def min_of_last_tie(*args: Any, **kwargs: Any) -> Any:
    """Among equal minima of a contiguous tensor, the last gives the index."""
    return extreme("min", *args, **kwargs)


def extreme_1_4(name: str, beats: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    pair = (*args, *kwargs.values())
    if len(pair) == 2 and "out" not in kwargs and isinstance(pair[1], torch.Tensor):
        return torch.where(beats(*pair), *pair)
    return extreme(name, *args, **kwargs)


def max_1_4(*args: Any, **kwargs: Any) -> Any:
    """Of two tensors the second wins against a NaN; among equal maxima, the last does."""
    return extreme_1_4("max", torch.gt, args, kwargs)


def min_1_4(*args: Any, **kwargs: Any) -> Any:
    """Of two tensors the second wins against a NaN; among equal minima, the last does."""
    return extreme_1_4("min", torch.lt, args, kwargs)


def last_index(
    reduce: Callable[..., Any],
    by_layout: bool,
    input: torch.Tensor,
    dim: Any = None,
    keepdim: bool = False,
    **numpy_style: Any,
) -> torch.Tensor:
    dim, keepdim = numpy_style.get("axis", dim), numpy_style.get("keepdims", keepdim)
    if dim is None:
        input, dim, keepdim = input.reshape(-1), 0, False
    return last_extreme(reduce, input, dim, keepdim, by_layout)[1]


def argmax_1_2(*args: Any, **kwargs: Any) -> torch.Tensor:
    """Among equal maxima of a contiguous tensor, the last gives the index."""
    return last_index(torch.max, True, *args, **kwargs)


def argmin_1_2(*args: Any, **kwargs: Any) -> torch.Tensor:
    """Among equal minima of a contiguous tensor, the last gives the index."""
    return last_index(torch.min, True, *args, **kwargs)


def last_argmax(*args: Any, **kwargs: Any) -> torch.Tensor:
    """Among equal maxima, the last gives the index."""
    return last_index(torch.max, False, *args, **kwargs)


def last_argmin(*args: Any, **kwargs: Any) -> torch.Tensor:
    """Among equal minima, the last gives the index."""
    return last_index(torch.min, False, *args, **kwargs)


def uses_indices(call: Call) -> bool:
    """Whether anything but the values is taken from a pair of values and indices."""
    return not uses_of(call) <= {"element:0", "values"}


def _may_pair_tensors(call: Call) -> bool:
    other = call.args[1] if len(call.args) == 2 else call.kwargs.get("other")
    return bool(kind_of(other) & Kind.FLOATING) and uses_indices(call)


def _may_give_indices(call: Call) -> bool:
    dim = call.args[1] if len(call.args) > 1 else call.kwargs.get("dim", call.kwargs.get("axis"))
    has_dim = kind_of(dim) & (Kind.INT | Kind.NUMPY)
    return bool(has_dim) and ("out" in call.kwargs or uses_indices(call))


adapt(max_1_4, *spellings("max"), before="1.5", where=_may_pair_tensors)
adapt(min_1_4, *spellings("min"), before="1.5", where=_may_pair_tensors)
adapt(max_of_last_tie, *spellings("max"), before="1.6", where=_may_give_indices)
adapt(min_of_last_tie, *spellings("min"), before="1.6", where=_may_give_indices)
adapt(argmax_1_2, *spellings("argmax"), before="1.3")
adapt(argmin_1_2, *spellings("argmin"), before="1.3")
adapt(last_argmax, *spellings("argmax"), before="1.7")
adapt(last_argmin, *spellings("argmin"), before="1.7")
