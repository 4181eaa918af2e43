"""Factories that gave floats whatever their arguments, and now infer the dtype from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Kind
from modelarchive_migrations.operands import kind_of

from ._sites import adapt, is_number, may_equal

if TYPE_CHECKING:
    import torch


def of_floats(factory: Callable[..., torch.Tensor], *args: Any, **options: Any) -> torch.Tensor:
    if options.get("dtype") is None and options.get("out") is None:
        options["dtype"] = torch.get_default_dtype()
    return factory(*args, **options)


def float_full(*args: Any, **options: Any) -> torch.Tensor:
    return of_floats(torch.full, *args, **options)


def float_arange(*args: Any, **options: Any) -> torch.Tensor:
    """`arange` gives floats."""
    return of_floats(torch.arange, *args, **options)


def float_randint(*args: Any, **options: Any) -> torch.Tensor:
    """`randint` gives floats."""
    return of_floats(torch.randint, *args, **options)


def _may_infer_dtype(call: Call) -> bool:
    dtype = call.kwargs.get("dtype")
    return may_equal(dtype, None) and not str(getattr(dtype, "name", "")).startswith("torch.")


# 1.6 raised where 1.7 infers the dtype.
@register_functional_loader("torch.full", saved_with="torch<1.6")
def _(call: Call) -> None:
    """`full` gives floats, whatever it is filled with."""
    if not call.is_explicit:
        call.target = float_full
    elif _may_infer_dtype(call):
        value = call.args[1] if len(call.args) > 1 else call.kwargs.get("fill_value")
        if len(call.args) > 1 and is_number(value) and not call.kwargs.keys() & {"dtype", "out"}:
            call.args[1] = float(call.args[1])
        elif kind_of(value) != Kind.FLOAT:
            call.target = float_full


adapt(float_arange, "torch.arange", before="0.4.1", where=_may_infer_dtype, when=None)
adapt(float_randint, "torch.randint", before="1.0", where=_may_infer_dtype, when=None)
