"""The linear algebra that gave way to `linalg`."""

from collections.abc import Callable
from typing import Any

from modelarchive import register_op_loader
from modelarchive.hooks import Call
from modelarchive_migrations.torch.removed._signs import warn_of_signs
from modelarchive_migrations.torch.removed.cholesky import cholesky, potri, potrs
from modelarchive_migrations.torch.removed.eig import eig
from modelarchive_migrations.torch.removed.lstsq import lstsq
from modelarchive_migrations.torch.removed.lu import btrifact, btrifact_with_info, btrisolve
from modelarchive_migrations.torch.removed.matrix_rank import matrix_rank
from modelarchive_migrations.torch.removed.qr import qr
from modelarchive_migrations.torch.removed.solve import gesv, solve
from modelarchive_migrations.torch.removed.symeig import symeig, symeig_of
from modelarchive_migrations.torch.removed.trtrs import trtrs

from ._registration import aten, replace


def _use(call: Call, function: Callable[..., Any], *outputs: str) -> None:
    """An operator took each output by its own keyword, and the function takes them as `out`."""
    call.target = function
    if call.is_explicit and outputs[0] in call.kwargs:
        call.kwargs["out"] = tuple(call.kwargs.pop(name) for name in outputs)


@register_op_loader("aten::symeig", saved_with="torch<2")
def _(call: Call) -> None:
    """Eigenvalues from the upper triangle. Warns that eigenvectors may change sign."""
    _use(call, symeig_of(call), "e", "V")
    warn_of_signs(call, symeig)


@register_op_loader("aten::eig", saved_with="torch<1.13")
def _(call: Call) -> None:
    """Eigenvalues as rows of (real, imaginary). Warns that eigenvectors may change sign."""
    _use(call, eig, "e", "v")
    warn_of_signs(call, eig)


@register_op_loader("aten::lstsq", saved_with="torch<1.13")
def _(call: Call) -> None:
    """The right-hand side comes first. Rows below the solution hold the residuals."""
    _use(call, lstsq, "X", "qr")


@register_op_loader("aten::solve", saved_with="torch<1.12")
def _(call: Call) -> None:
    """The right-hand side comes first, and the LU factors are returned too."""
    _use(call, solve, "solution", "lu")


@register_op_loader("aten::qr", saved_with="torch<2.14", harmless=True)
def _(call: Call) -> None:
    """The reduced factors, or with `some=False` the complete ones."""
    _use(call, qr, "Q", "R")


replace("cholesky", cholesky, before="2.14", harmless=True)
replace("matrix_rank", matrix_rank, before="1.13")
replace("gels", lstsq, before="1.3")
for _function in (gesv, potrs, potri, trtrs, btrifact, btrifact_with_info, btrisolve):
    replace(_function.__name__, _function, before="1.1")

_RENAMED_ARGUMENTS = {"self": "A", "input": "A", "other": "B"}


@register_op_loader(
    *aten("linalg_det linalg_inv linalg_inv_ex linalg_slogdet linalg_solve"),
    saved_with="torch<1.13",
    harmless=True,
)
def _(call: Call) -> None:
    """The matrices are now named `A` and `B`."""
    if call.is_explicit:
        call.kwargs = {_RENAMED_ARGUMENTS.get(key, key): arg for key, arg in call.kwargs.items()}
