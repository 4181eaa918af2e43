"""`potrf`, `potrs` and `potri` defaulted to the upper factor. `cholesky` moved to `linalg`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive import adapter
from modelarchive_migrations.torch.removed._results import as_columns, delivered, mirrored

if TYPE_CHECKING:
    import torch


@adapter("torch.potrf", "torch.Tensor.potrf", saved_with="torch<1.2")
def potrf(a: torch.Tensor, upper: bool = True, out: Any = None) -> torch.Tensor:
    """The Cholesky factor, upper by default."""
    return delivered(torch.linalg.cholesky(a, upper=upper), out)


@adapter("torch.potrf", "torch.Tensor.potrf", saved_with="torch<1.1")
def potrf_1_0(a: torch.Tensor, upper: bool = True, out: Any = None) -> torch.Tensor:
    """The gradient goes to the triangle that is read."""
    return potrf(mirrored(a, upper), upper, out)


@adapter("torch.potrs", "torch.Tensor.potrs", saved_with="torch<1.2")
def potrs(b: torch.Tensor, u: torch.Tensor, upper: bool = True, out: Any = None) -> torch.Tensor:
    """Solves with a Cholesky factor, upper by default."""
    return delivered(torch.cholesky_solve(as_columns(b), u, upper=upper), out)


@adapter("torch.potri", "torch.Tensor.potri", saved_with="torch<1.2")
def potri(a: torch.Tensor, upper: bool = True, out: Any = None) -> torch.Tensor:
    """Inverts from a Cholesky factor, upper by default."""
    return delivered(torch.cholesky_inverse(a, upper=upper), out)


@adapter("torch.cholesky", "torch.Tensor.cholesky", saved_with="torch<2.14", harmless=True)
def cholesky(input: torch.Tensor, upper: bool = False, *, out: Any = None) -> torch.Tensor:
    """The Cholesky factor, lower by default."""
    return torch.linalg.cholesky(input, upper=upper, out=out)
