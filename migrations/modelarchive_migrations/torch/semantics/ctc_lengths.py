"""In 1.0, the lengths of `ctc_loss` could be floats, as `torch.Tensor([5, 4])` gives them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._sites import adapt, functionals

if TYPE_CHECKING:
    import torch


def ctc_loss(
    log_probs: torch.Tensor,
    targets: torch.Tensor,
    input_lengths: Any,
    target_lengths: Any,
    *args: Any,
    **kwargs: Any,
) -> torch.Tensor:
    """The lengths may be floats."""
    inputs, outputs = (
        each.long() if isinstance(each, torch.Tensor) and each.is_floating_point() else each
        for each in (input_lengths, target_lengths)
    )
    return torch.nn.functional.ctc_loss(log_probs, targets, inputs, outputs, *args, **kwargs)


adapt(ctc_loss, *functionals("ctc_loss"), before="1.1", harmless=True)
