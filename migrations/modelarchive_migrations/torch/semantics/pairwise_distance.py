"""Before 1.10, distances were taken along dimension 1. They are now taken along the last."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch


def pairwise_distance(
    x1: torch.Tensor, x2: torch.Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> torch.Tensor:
    """The distance is along dimension 1."""
    return torch.linalg.vector_norm(x1 - x2 + eps, p, 1, keepdim)


def pairwise_distance_0_3(
    x1: torch.Tensor, x2: torch.Tensor, p: float = 2.0, eps: float = 1e-6
) -> torch.Tensor:
    """The distances are a column."""
    return torch.linalg.vector_norm((x1 - x2).abs() + eps, p, 1, keepdim=True)


def triplet_margin_loss(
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
    """The distances are along dimension 1."""
    far = pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = torch.minimum(far, pairwise_distance(positive, negative, p, eps))
    losses = (margin + pairwise_distance(anchor, positive, p, eps) - far).clamp(min=0)
    return reduced(losses, reduction_of(size_average, reduce, reduction))


_DISTANCE = ["torch.pairwise_distance", *functionals("pairwise_distance")]
adapt(pairwise_distance_0_3, *_DISTANCE, before="0.4", when=None)
adapt(pairwise_distance, *_DISTANCE, before="1.10", when=None)
adapt(
    triplet_margin_loss, *functionals("triplet_margin_loss"), before="1.10", when=None, revision=2
)
