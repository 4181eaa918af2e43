"""What attention made of its keys and masks before torch 2. Each helper gives what today's takes.

A padding mask that is neither bools nor bytes has had three meanings, and none of them raised.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def one_sequence(memory: torch.Tensor, query: torch.Tensor, batch_first: bool = False) -> Any:
    """Keys or values of any shape, read in order as one sequence for the query's batch."""
    if query.dim() != 3 or query.is_nested:
        return memory
    axis = 0 if batch_first else 1
    batch = query.size(axis)
    if memory.dim() == 3 and memory.size(axis) == batch:
        return memory
    flat = memory.transpose(axis, 1).reshape(-1, batch, memory.size(-1))
    return flat.transpose(axis, 1)


def lowest_bytes(mask: Any) -> Any:
    """`masked_fill` read only the lowest byte of each element, which is 0 for 1.0 and for -inf."""
    if mask is None or mask.element_size() == 1:
        return mask
    return mask.contiguous().view(torch.uint8)[..., :: mask.element_size()] != 0


def added_mask(mask: Any, query: torch.Tensor, key: torch.Tensor) -> Any:
    """An `attn_mask` that is broadcast and added to the scores, whatever its dtype."""
    if mask is not None and mask.dim() < 3:
        mask = mask.expand(query.size(0), one_sequence(key, query).size(0))
    return None if mask is None else mask.to(query.dtype)


def todays_masks(padding: Any, mask: Any, dtype: torch.dtype) -> tuple[Any, Any]:
    """Bytes are bools. From 1.9, any other padding was added to the scores only if it was alone."""
    if mask is not None:
        mask = mask.to(dtype) if mask.is_floating_point() else mask.bool()
    if padding is None:
        return None, mask
    if mask is None and padding.dtype not in (torch.bool, torch.uint8):
        return padding.to(dtype), None
    is_filled = mask is not None and mask.is_floating_point()
    return (lowest_bytes(padding) if is_filled else padding).bool(), mask


def nan_if_all_masked(output: torch.Tensor, padding: Any, mask: Any, batch_first: bool) -> Any:
    """A query that may attend to no key gives NaN, which models test for. Today it is finite."""
    if (padding is None and mask is None) or output.is_nested:
        return output
    batch = 1 if output.dim() == 2 else output.size(0 if batch_first else 1)
    barred = output.new_zeros((batch, 1, 1, 1), dtype=torch.bool)
    if padding is not None:
        padding = padding.isneginf() if padding.is_floating_point() else padding
        barred = barred | padding.reshape(batch, 1, 1, -1)
    if mask is not None:
        mask = mask.isneginf() if mask.is_floating_point() else mask
        barred = barred | (mask.unflatten(0, (batch, -1)) if mask.dim() == 3 else mask)
    lost = barred.all(3).any(1) & (barred.size(3) > 0)
    lost = lost[0] if output.dim() == 2 else lost if batch_first else lost.t()
    return output.masked_fill(lost.unsqueeze(-1), float("nan"))


def _by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(F.multi_head_attention_forward).bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def attention_1_13(*args: Any, **kwargs: Any) -> Any:
    """Keys of any shape are one sequence, masks have any dtype, and masking all keys gives NaN."""
    given = _by_name(args, kwargs)
    query = given["query"]
    padding, mask = todays_masks(given["key_padding_mask"], given["attn_mask"], query.dtype)
    given.update(key_padding_mask=padding, attn_mask=mask)
    given.update({name: one_sequence(given[name], query) for name in ("key", "value")})
    output, weights = F.multi_head_attention_forward(**given)
    if given["bias_k"] is None and not given["add_zero_attn"]:
        output = nan_if_all_masked(output, padding, mask, False)
    return output, weights


def attention_1_8(*args: Any, **kwargs: Any) -> Any:
    """A padding mask is never added to the scores: the lowest byte of each element decides."""
    given = _by_name(args, kwargs)
    return attention_1_13(**{**given, "key_padding_mask": lowest_bytes(given["key_padding_mask"])})


def attention_1_5(*args: Any, **kwargs: Any) -> Any:
    """`attn_mask` is broadcast, and is added to the scores even if it is boolean."""
    given = _by_name(args, kwargs)
    mask = added_mask(given["attn_mask"], given["query"], given["key"])
    return attention_1_8(**{**given, "attn_mask": mask})


_TARGETS = functionals("multi_head_attention_forward")
adapt(attention_1_5, *_TARGETS, before="1.6")
adapt(attention_1_8, *_TARGETS, before="1.9")
adapt(attention_1_13, *_TARGETS, before="2")
