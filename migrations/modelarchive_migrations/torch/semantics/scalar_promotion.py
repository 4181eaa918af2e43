"""Before 1.3, arithmetic on an integer tensor truncated its scalars: `lengths * 2.5` doubled."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind

from ._scalars import with_scalars_cast
from ._sites import adapt, may_mix, operands, spellings

if TYPE_CHECKING:
    import torch


def arithmetic(
    symbol: Callable[..., Any], function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """The operator also takes lists and arrays; only the function takes `alpha` and `out`."""
    is_plain = len(args) == 2 and not kwargs
    return with_scalars_cast(symbol if is_plain else function, *args, **kwargs)


def add_1_2(*args: Any, **kwargs: Any) -> Any:
    """Adding a float to an integer tensor truncates the float."""
    return arithmetic(operator.add, torch.add, args, kwargs)


def iadd_1_2(*args: Any, **kwargs: Any) -> Any:
    """Adding a float to an integer tensor truncates the float."""
    return arithmetic(operator.iadd, torch.Tensor.add_, args, kwargs)


def sub_1_2(*args: Any, **kwargs: Any) -> Any:
    """Subtraction with an integer tensor truncates a float."""
    return arithmetic(operator.sub, torch.sub, args, kwargs)


def isub_1_2(*args: Any, **kwargs: Any) -> Any:
    """Subtraction with an integer tensor truncates a float."""
    return arithmetic(operator.isub, torch.Tensor.sub_, args, kwargs)


def rsub_1_2(*args: Any, **kwargs: Any) -> Any:
    """Subtraction with an integer tensor truncates a float."""
    return with_scalars_cast(torch.rsub, *args, **kwargs)


def mul_1_2(*args: Any, **kwargs: Any) -> Any:
    """Multiplying an integer tensor by a float truncates the float."""
    return arithmetic(operator.mul, torch.mul, args, kwargs)


def imul_1_2(*args: Any, **kwargs: Any) -> Any:
    """Multiplying an integer tensor by a float truncates the float."""
    return arithmetic(operator.imul, torch.Tensor.mul_, args, kwargs)


def sum_1_2(items: Any, start: Any = 0) -> Any:
    """In 1.2 alone, a sum of masks is a mask."""
    for item in items:
        start = add_1_2(start, item)
    return start


def _sums_masks(call: Call) -> bool:
    compares = call.node and any(isinstance(node, ast.Compare) for node in ast.walk(call.node))
    return bool(compares) and not call.predates("torch<1.2")


adapt(sum_1_2, "builtins.sum", before="1.3", where=_sums_masks, when=None)


def _may_truncate(call: Call) -> bool:
    # In 1.2 alone a comparison gave bools, and an int beside them became a bool too.
    kinds = operands(call)
    has_mask = any(kind & Kind.MASK and not kind & Kind.FLOATS for kind in kinds)
    return may_mix(call) or (has_mask and Kind.INT in kinds and not call.predates("torch<1.2"))


for _function, _targets in {
    add_1_2: ["operator.add", *spellings("add")],
    sub_1_2: ["operator.sub", *spellings("sub")],
    mul_1_2: ["operator.mul", *spellings("mul")],
    rsub_1_2: ["torch.rsub"],
    iadd_1_2: ["operator.iadd", "torch.Tensor.add_"],
    isub_1_2: ["operator.isub", "torch.Tensor.sub_"],
    imul_1_2: ["operator.imul", "torch.Tensor.mul_"],
}.items():
    adapt(_function, *_targets, before="1.3", where=_may_truncate)
