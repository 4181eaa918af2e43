"""`binary_cross_entropy` took 1e-12 for a probability of 0 before 1.5, and has grown stricter.

It took a target of another shape before 1.7, and one outside 0 to 1 before 2.1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._losses import reduced, reduction_of
from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def weighted(
    if_true: torch.Tensor, if_false: torch.Tensor, target: torch.Tensor, weight: Any, reduction: str
) -> torch.Tensor:
    if weight is not None:
        weight = torch.broadcast_tensors(weight, target)[0].reshape(if_true.shape).to(if_true.dtype)
    target = target.reshape(if_true.shape)
    losses = target * if_true + (1 - target) * if_false
    return reduced(losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_1_4(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """A certain, wrong answer costs 27.6, not 100."""
    if_true, if_false = (-p.masked_fill(p == 0, 1e-12).log() for p in (input, 1 - input))
    return weighted(
        if_true, if_false, target, weight, reduction_of(size_average, reduce, reduction)
    )


def binary_cross_entropy_2_0(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """The target may have another shape, and values outside 0 to 1."""
    if_true = F.binary_cross_entropy(input, torch.ones_like(input), reduction="none")
    if_false = F.binary_cross_entropy(input, torch.zeros_like(input), reduction="none")
    return weighted(
        if_true, if_false, target, weight, reduction_of(size_average, reduce, reduction)
    )


_TARGETS = functionals("binary_cross_entropy")
adapt(binary_cross_entropy_1_4, *_TARGETS, before="1.5", revision=2)
adapt(binary_cross_entropy_2_0, *_TARGETS, before="2.1", harmless=True, revision=2)
