"""The triplet losses took any margin before 2.4, and tensors of different ranks before 2.0.

`pairwise_distance.py` has the oldest form of `triplet_margin_loss`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals, is_number
from .pairwise_distance import pairwise_distance, triplet_margin_loss

if TYPE_CHECKING:
    import torch


def triplet_loss_with_distance(
    anchor: torch.Tensor,
    positive: torch.Tensor,
    negative: torch.Tensor,
    *,
    distance_function: Any = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> torch.Tensor:
    """The margin may be zero or less, and the ranks may differ."""
    distance = torch.pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = torch.minimum(far, distance(positive, negative))
    return reduced((margin + near - far).clamp(min=0), reduction_of(None, None, reduction))


def triplet_loss_with_distance_1_9(*args: Any, distance_function: Any = None, **kwargs: Any) -> Any:
    """The default distance is along dimension 1."""
    distance = pairwise_distance if distance_function is None else distance_function
    return triplet_loss_with_distance(*args, distance_function=distance, **kwargs)


def triplet_loss_with_any_margin(
    anchor: torch.Tensor,
    positive: torch.Tensor,
    negative: torch.Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """The margin may be zero or less."""
    number = ("none", "mean", "sum").index(reduction_of(size_average, reduce, reduction))
    return torch.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, number)


def triplet_kernel_1_9(
    anchor: torch.Tensor,
    positive: torch.Tensor,
    negative: torch.Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: Any = 1,
) -> torch.Tensor:
    """The distances are along dimension 1."""
    return triplet_margin_loss(
        anchor, positive, negative, margin, p, eps, swap, None, None, reduction
    )


def _may_lack_margin(call: Call) -> bool:
    margin = call.bind(triplet_loss_with_any_margin)["margin"]
    return not is_number(margin) or margin <= 0


_WITH_DISTANCE = functionals("triplet_margin_with_distance_loss")
adapt(triplet_kernel_1_9, "torch.triplet_margin_loss", before="1.10")
adapt(triplet_loss_with_distance_1_9, *_WITH_DISTANCE, before="1.10", when=None)
adapt(triplet_loss_with_distance, *_WITH_DISTANCE, before="2.4", when=None, harmless=True)
adapt(
    triplet_loss_with_any_margin,
    *functionals("triplet_margin_loss"),
    before="2.4",
    where=_may_lack_margin,
    harmless=True,
)
