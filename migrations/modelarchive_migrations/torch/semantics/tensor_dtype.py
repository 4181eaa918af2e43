"""`torch.tensor` made uint8 of bools before 1.2, and float32 of NumPy's doubles before 1.5."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from ._sites import adapt

if TYPE_CHECKING:
    import torch


def holds_only(data: Any, kind: type) -> bool:
    if isinstance(data, list | tuple):
        return all(holds_only(item, kind) for item in data)
    return isinstance(data, kind)


def with_old_dtype(
    make: Callable[..., torch.Tensor], data: Any, dtype: Any, bools: torch.dtype, **options: Any
) -> torch.Tensor:
    tensor = make(data, dtype=dtype, **options)
    if dtype is None and tensor.dtype == torch.bool and holds_only(data, bool):
        return make(data, dtype=bools, **options)
    if dtype is None and tensor.dtype == torch.float64 and holds_only(data, numbers.Real):
        return make(data, dtype=torch.get_default_dtype(), **options)
    return tensor


def tensor_1_1(data: Any, dtype: Any = None, **options: Any) -> torch.Tensor:
    """Python's bools become uint8, and NumPy's float64 scalars the default dtype."""
    return with_old_dtype(torch.tensor, data, dtype, torch.uint8, **options)


def as_tensor_1_1(data: Any, dtype: Any = None, device: Any = None) -> torch.Tensor:
    """Python's bools become uint8, and NumPy's float64 scalars the default dtype."""
    return with_old_dtype(torch.as_tensor, data, dtype, torch.uint8, device=device)


def tensor_1_4(data: Any, dtype: Any = None, **options: Any) -> torch.Tensor:
    """NumPy's float64 scalars become the default dtype."""
    return with_old_dtype(torch.tensor, data, dtype, torch.bool, **options)


def as_tensor_1_4(data: Any, dtype: Any = None, device: Any = None) -> torch.Tensor:
    """NumPy's float64 scalars become the default dtype."""
    return with_old_dtype(torch.as_tensor, data, dtype, torch.bool, device=device)


def _leaves(data: Any) -> list[Any]:
    if isinstance(data, Expression) and isinstance(data.node, ast.List | ast.Tuple):
        data = [data.part(item) for item in data.node.elts]
    if isinstance(data, list | tuple):
        return [leaf for item in data for leaf in _leaves(item)]
    is_literal = isinstance(data, Expression) and isinstance(data.node, ast.Constant)
    return [data.node.value if is_literal else data]


def _inferred_from(call: Call) -> list[Any]:
    """The values that the dtype is inferred from: none if it is given."""
    is_given = len(call.args) > 1 or call.kwargs.get("dtype") is not None
    return [] if is_given else _leaves(call.args[0] if call.args else call.kwargs.get("data"))


def _may_hold_bools(call: Call) -> bool:
    leaves = _inferred_from(call)
    return bool(leaves) and all(
        isinstance(leaf, bool)
        or (isinstance(leaf, Expression) and kind_of(leaf) & (Kind.INT | Kind.OTHER))
        for leaf in leaves
    )


def _may_hold_numpy(call: Call) -> bool:
    return any(kind_of(leaf) & (Kind.NUMPY | Kind.OTHER) for leaf in _inferred_from(call))


adapt(tensor_1_1, "torch.tensor", before="1.2", where=_may_hold_bools, when=None)
adapt(as_tensor_1_1, "torch.as_tensor", before="1.2", where=_may_hold_bools, when=None)
adapt(tensor_1_4, "torch.tensor", before="1.5", where=_may_hold_numpy, when=None)
adapt(as_tensor_1_4, "torch.as_tensor", before="1.5", where=_may_hold_numpy, when=None)
