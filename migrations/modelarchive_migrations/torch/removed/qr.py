"""`qr` gave way to `linalg.qr`, which takes a mode in place of `some`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive import adapter

if TYPE_CHECKING:
    import torch


@adapter("torch.qr", "torch.Tensor.qr", saved_with="torch<2.14", harmless=True)
def qr(input: torch.Tensor, some: bool = True, *, out: Any = None) -> Any:
    """The reduced factors, or with `some=False` the complete ones."""
    return torch.linalg.qr(input, mode="reduced" if some else "complete", out=out)
