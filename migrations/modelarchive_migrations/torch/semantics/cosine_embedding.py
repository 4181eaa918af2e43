"""Before 1.10, `cosine_embedding_loss` took any ranks, and broadcast its target. It now raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch


def cosine_embedding_loss(
    input1: torch.Tensor,
    input2: torch.Tensor,
    target: torch.Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: Any = "mean",
) -> torch.Tensor:
    """Inputs of any rank are compared along dimension 1, and the target is broadcast."""
    reduction = reduction_of(size_average, reduce, reduction)
    if input1.dim() == input2.dim() == target.dim() + 1 <= 2:
        loss = torch.nn.functional.cosine_embedding_loss
        return loss(input1, input2, target, margin, reduction=reduction)
    squares = (input1.square().sum(1) + 1e-12) * (input2.square().sum(1) + 1e-12)
    cosines = (input1 * input2).sum(1) / squares.sqrt()
    unlike = torch.where(target == -1, (cosines - margin).clamp(min=0), 0)
    return reduced(torch.where(target == 1, 1 - cosines, unlike), reduction)


def cosine_embedding_kernel(
    input1: torch.Tensor,
    input2: torch.Tensor,
    target: torch.Tensor,
    margin: float = 0.0,
    reduction: int = 1,
) -> torch.Tensor:
    """Inputs of any rank are compared along dimension 1, and the target is broadcast."""
    return cosine_embedding_loss(input1, input2, target, margin, reduction=reduction)


adapt(cosine_embedding_loss, *functionals("cosine_embedding_loss"), before="1.10", harmless=True)
adapt(cosine_embedding_kernel, "torch.cosine_embedding_loss", before="1.10", harmless=True)
