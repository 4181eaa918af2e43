"""How a loss is reduced, in each of the ways that could be asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: Any) -> str:
    if size_average is not None or reduce is not None:
        if reduce is not None and not reduce:
            return "none"
        return "mean" if size_average is None or size_average else "sum"
    if isinstance(reduction, int):
        return ("none", "mean", "sum")[reduction]
    return "mean" if reduction == "elementwise_mean" else reduction


def reduced(losses: torch.Tensor, reduction: str) -> torch.Tensor:
    if reduction == "batchmean":
        return losses.sum() / losses.size(0) if losses.dim() else losses
    return losses if reduction == "none" else getattr(losses, reduction)()
