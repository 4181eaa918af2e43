"""Before 1.13, `//` and `floor_divide` rounded towards zero, not down."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Kind
from modelarchive_migrations.operands import uses_of

from ._scalars import is_real
from ._sites import adapt, may_mix, operands, spellings
from .integer_division import may_divide_a_number, truediv_1_2, truediv_1_6

if TYPE_CHECKING:
    import torch


def truncating_floor_divide(input: Any, other: Any, *, out: torch.Tensor | None = None) -> Any:
    """`//` on tensors rounds towards zero."""
    if out is None and not (is_operand(input) and is_operand(other)):
        return input // other
    return torch.div(input, other, rounding_mode="trunc", out=out)


def truncating_floor_divide_(input: Any, other: Any) -> Any:
    """`//=` on tensors rounds towards zero."""
    if isinstance(input, torch.Tensor):
        return input.div_(other, rounding_mode="trunc")
    return truncating_floor_divide(input, other)


def is_operand(value: Any) -> bool:
    """Whether torch computes with `value`, as it does not with an array."""
    return isinstance(value, torch.Tensor) or getattr(value, "ndim", 0) == 0


def truncated(quotient: Any) -> Any:
    is_float = isinstance(quotient, torch.Tensor) and quotient.is_floating_point()
    return quotient.trunc() if is_float else quotient


def floordiv_1_6(left: Any, right: Any) -> Any:
    """`//` on tensors rounds towards zero, and a number over a tensor takes its dtype."""
    if is_real(left):
        return truncated(truediv_1_6(left, right))
    return truncating_floor_divide(left, right)


def floordiv_1_2(left: Any, right: Any) -> Any:
    """`//` on tensors rounds towards zero, and truncates the divisor of an integer tensor."""
    if is_operand(left) and is_operand(right):
        return truncated(truediv_1_2(left, right))
    return left // right


#: Where only a size fits. Sizes are not negative, so both roundings agree.
_SIZES = {f"{name}:{position}" for name in ("view", "reshape") for position in range(1, 7)} | {
    f"{layer}{position}"
    for layer in ("Linear", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d", "BatchNorm2d")
    for position in ("", ":1", ":padding")
}


def _may_round_a_tensor(call: Call) -> bool:
    return any(kind & Kind.TENSOR for kind in operands(call)) and not (
        (uses := uses_of(call)) and uses <= _SIZES
    )


def _may_round_a_number(call: Call) -> bool:
    return may_divide_a_number(call) and _may_round_a_tensor(call)


def _may_round_a_fraction(call: Call) -> bool:
    return may_mix(call) and _may_round_a_tensor(call)


# Before 1.5, `a //= b` made a new tensor, as `a // b` does.
_BOTH = ["operator.floordiv", "operator.ifloordiv"]
adapt(floordiv_1_2, *_BOTH, before="1.3", where=_may_round_a_fraction)
adapt(floordiv_1_6, "operator.ifloordiv", before="1.5", where=_may_round_a_tensor)
adapt(floordiv_1_6, "operator.floordiv", before="1.7", where=_may_round_a_number)
adapt(
    truncating_floor_divide,
    "operator.floordiv",
    *spellings("floor_divide"),
    before="1.13",
    where=_may_round_a_tensor,
)
adapt(
    truncating_floor_divide_,
    "operator.ifloordiv",
    "torch.Tensor.floor_divide_",
    before="1.13",
    where=_may_round_a_tensor,
)
