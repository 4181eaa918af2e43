"""In 1.8, `gaussian_nll_loss` summed over each sample. It now keeps every element."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._losses import reduced
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def gaussian_nll_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    var: torch.Tensor,
    *,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> torch.Tensor:
    """The loss of a sample is the sum over its elements."""
    rows = [each.reshape(input.size(0), -1) for each in (input, target, var)]
    losses = F.gaussian_nll_loss(rows[0], rows[1], rows[2], full, eps, "none")
    return reduced(losses.sum(1), reduction)


adapt(gaussian_nll_loss, *functionals("gaussian_nll_loss"), before="1.9")
