"""Before 1.11, the mean loss was zero if every target was ignored. It is now NaN.

Before 1.10 the weights of the classes could have any shape, and 1.10 smoothed ignored targets.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals, is_number, may_equal

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def zero_if_all_ignored(
    loss: torch.Tensor, target: torch.Tensor, weight: Any, ignore_index: int
) -> torch.Tensor:
    if target.is_floating_point() or target.numel() == 0:
        return loss
    counts = target != ignore_index
    if weight is not None:
        counts = counts & (weight[target * counts] != 0)
    return torch.where(counts.any(), loss, 0)


def nll_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """The mean over no targets is zero, and the weights may have any shape."""
    reduction = reduction_of(size_average, reduce, reduction)
    weight = None if weight is None else weight.flatten()
    loss = F.nll_loss(input, target, weight, ignore_index=ignore_index, reduction=reduction)
    return zero_if_all_ignored(loss, target, weight, ignore_index)


def cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> torch.Tensor:
    """The mean over no targets is zero, and smoothing counts the ignored targets."""
    reduction = reduction_of(size_average, reduce, reduction)
    weight = None if weight is None else weight.flatten()
    if target.is_floating_point():
        return F.cross_entropy(
            input, target, weight, None, ignore_index, None, reduction, label_smoothing
        )
    loss = F.cross_entropy(input, target, weight, None, ignore_index, None, reduction)
    loss = zero_if_all_ignored(loss, target, weight, ignore_index)
    if label_smoothing <= 0:
        return loss
    spread = _loss_of_even_targets(input, target, weight, ignore_index, reduction)
    return (1 - label_smoothing) * loss + label_smoothing * spread


def _loss_of_even_targets(
    input: torch.Tensor, target: torch.Tensor, weight: Any, ignore_index: int, reduction: str
) -> torch.Tensor:
    """A negative `ignore_index` has no effect on it, and a mean divides by every target."""
    even = torch.full_like(input, 1 / input.size(min(1, input.dim() - 1)))
    losses = F.cross_entropy(input, even, weight, reduction="none")
    if ignore_index >= 0:
        losses = losses.masked_fill(target == ignore_index, 0)
    if reduction == "mean" and weight is not None:
        return losses.sum() / weight[target].sum()
    return reduced(losses, reduction)


def _may_differ(call: Call) -> bool:
    given = call.bind(cross_entropy)
    if given["weight"] is not None or not is_number(smoothing := given["label_smoothing"]):
        return True
    is_off = given["size_average"] is False or given["reduce"] is False
    may_average = not is_off and may_equal(given["reduction"], "mean", "elementwise_mean")
    return may_average or smoothing > 0


adapt(nll_loss, *functionals("nll_loss"), before="1.11", where=_may_differ, revision=2)
adapt(cross_entropy, *functionals("cross_entropy"), before="1.11", where=_may_differ, revision=2)
