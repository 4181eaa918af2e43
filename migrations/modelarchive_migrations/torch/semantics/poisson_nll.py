"""Two faults of `poisson_nll_loss`: 1.0.0 summed it, and 1.2 and 1.3 ignored `full`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, register_functional_loader

from ._sites import doubt, functionals, may_equal

if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F


def poisson_nll_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Any = None,
    eps: float = 1e-8,
    reduce: Any = None,
    reduction: str = "mean",
) -> torch.Tensor:
    return F.poisson_nll_loss(input, target, log_input, False, size_average, eps, reduce, reduction)


@register_functional_loader(*functionals("poisson_nll_loss"), saved_with="torch<1.4")
def drop_stirling_term(call: Call) -> None:
    """In 1.2 and 1.3, `full=True` adds nothing."""
    may_be_full = not call.is_explicit or may_equal(call.bind(poisson_nll_loss)["full"], True)
    if may_be_full and not call.predates("torch<1.2"):
        call.target = poisson_nll_loss


def may_keep_elements(options: Mapping[str, Any]) -> bool:
    return may_equal(options.get("reduction"), "none") or may_equal(options.get("reduce"), False)


doubt(
    'In torch 1.0.0 reduction="none" gave the sum of this loss, and now it gives each element.',
    *functionals("poisson_nll_loss"),
    before="1.1",
    where=lambda call: may_keep_elements(call.bind(poisson_nll_loss)),
)
