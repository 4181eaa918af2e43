"""A uint8 tensor served as a mask until 2.1, which raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from ._masks import stays_bool

if TYPE_CHECKING:
    import torch


def as_mask(index: Any) -> Any:
    """Bools in place of uint8, also in a tuple of indices. Anything else stays as it is."""
    if isinstance(index, torch.fx.Proxy):
        return index.tracer.create_proxy("call_function", as_mask, (index,), {})
    if type(index) is tuple:
        return tuple(as_mask(part) for part in index)
    return index.bool() if isinstance(index, torch.Tensor) and index.dtype == torch.uint8 else index


def masked_fill(input: torch.Tensor, mask: torch.Tensor, value: Any) -> torch.Tensor:
    return input.masked_fill(as_mask(mask), value)


def masked_fill_(input: torch.Tensor, mask: torch.Tensor, value: Any) -> torch.Tensor:
    return input.masked_fill_(as_mask(mask), value)


def masked_scatter(input: torch.Tensor, mask: torch.Tensor, source: Any) -> torch.Tensor:
    return input.masked_scatter(as_mask(mask), source)


def masked_scatter_(input: torch.Tensor, mask: torch.Tensor, source: Any) -> torch.Tensor:
    return input.masked_scatter_(as_mask(mask), source)


def masked_select(input: torch.Tensor, mask: torch.Tensor, **out: Any) -> torch.Tensor:
    return torch.masked_select(input, as_mask(mask), **out)


def index_put(input: torch.Tensor, indices: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    return input.index_put(as_mask(tuple(indices)), *args, **kwargs)


def index_put_(input: torch.Tensor, indices: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    return input.index_put_(as_mask(tuple(indices)), *args, **kwargs)


def _converted(call: Call, mask: Any) -> Any:
    """`mask` wrapped in `as_mask`, unless it cannot be uint8."""
    if isinstance(mask, tuple):
        return tuple(_converted(call, part) for part in mask)
    if not isinstance(mask, Expression) or stays_bool(mask):
        return mask
    kind = kind_of(mask)
    may_be_bytes = kind & Kind.BYTES or (kind & Kind.MASK and call.predates("torch<1.2"))
    return call.nested(as_mask, mask) if may_be_bytes else mask


_MASKED = (masked_fill, masked_fill_, masked_scatter, masked_scatter_, masked_select)
_ADAPTERS = {function.__name__: function for function in (*_MASKED, index_put, index_put_)}
_IN_FUNCTION_FORM = ["masked_fill", "masked_scatter", "masked_select", "index_put", "index_put_"]


@register_functional_loader(
    *(f"torch.{name}" for name in _IN_FUNCTION_FORM),
    *(f"torch.Tensor.{name}" for name in _ADAPTERS),
    saved_with="torch<2.1",
    when=object,
    harmless=True,
)
def _(call: Call) -> None:
    """A uint8 mask is converted to bools."""
    name = str(call.target).rpartition(".")[2]
    if not call.is_explicit or name.startswith("index_put"):
        call.target = _ADAPTERS[name]
    elif "mask" in call.kwargs:
        call.kwargs["mask"] = _converted(call, call.kwargs["mask"])
    elif len(call.args) > 1:
        call.args[1] = _converted(call, call.args[1])


@register_functional_loader("operator.setitem", saved_with="torch<2.1", when=object, harmless=True)
def _(call: Call) -> None:
    """Assignment through a uint8 mask converts it to bools."""
    if call.is_explicit and kind_of(call.args[0]) & Kind.TENSOR:
        call.args[1] = _converted(call, call.args[1])
