"""Which dimension the margin losses over classes reduce, and the shape of one sample's loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def multilabel_soft_margin_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """The classes are along dimension 1, and not the last."""
    reduction = reduction_of(size_average, reduce, reduction)
    losses = -(target * F.logsigmoid(input) + (1 - target) * F.logsigmoid(-input))
    if weight is not None:
        losses = losses * weight
    classes = min(1, input.dim() - 1)
    return reduced(losses.sum(classes) / input.size(classes), reduction)


def multi_margin_loss(input: torch.Tensor, target: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """The input, and not the target, decides whether the losses have a dimension."""
    target = target.reshape(() if input.dim() < 2 else (-1,))
    return F.multi_margin_loss(input, target, *args, **kwargs)


def multilabel_margin_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """The loss of a lone sample has one dimension."""
    reduction = reduction_of(size_average, reduce, reduction)
    loss = F.multilabel_margin_loss(input, target, reduction=reduction)
    return loss.reshape(-1) if reduction == "none" and input.dim() else loss


def _has_options(call: Call) -> bool:
    """Without any the loss is a mean, which has no shape."""
    return len(call.args) + len(call.kwargs) > 2


adapt(multilabel_soft_margin_loss, *functionals("multilabel_soft_margin_loss"), before="1.11")
adapt(multi_margin_loss, *functionals("multi_margin_loss"), before="1.5", where=_has_options)
adapt(
    multilabel_margin_loss, *functionals("multilabel_margin_loss"), before="1.5", where=_has_options
)
