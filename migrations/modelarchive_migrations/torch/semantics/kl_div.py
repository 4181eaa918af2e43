"""Before 1.13, a target of zero or less added nothing to `kl_div`. It can now give NaN."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch


def kl_div(
    input: torch.Tensor,
    target: torch.Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: Any = "mean",
    log_target: bool = False,
) -> torch.Tensor:
    """Targets that are not positive add nothing."""
    if log_target:
        losses = target.exp() * (target - input)
    else:
        counts = target > 0
        losses = torch.where(counts, target * (torch.where(counts, target, 1).log() - input), 0)
    reduction = reduction_of(size_average, reduce, reduction)
    if reduction == "batchmean":  # The batch is the input's, whatever it is broadcast to.
        return losses.sum() / (input.size(0) if input.dim() else 1)
    return reduced(losses, reduction)


def kl_div_kernel(
    input: torch.Tensor, target: torch.Tensor, reduction: int = 1, log_target: bool = False
) -> torch.Tensor:
    """Targets that are not positive add nothing."""
    return kl_div(input, target, reduction=reduction, log_target=log_target)


adapt(kl_div, *functionals("kl_div"), before="1.13", revision=2)
adapt(kl_div_kernel, "torch.kl_div", before="1.13")
