"""Before 1.2, `~` on bytes was `1 - x`. It now flips every bit, so that no element is false."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from ._masks import stays_bool
from ._sites import adapt

if TYPE_CHECKING:
    import torch


def invert_mask(mask: torch.Tensor) -> torch.Tensor:
    """`~` on uint8 is a logical not."""
    return 1 - mask if mask.dtype == torch.uint8 else ~mask


def _may_be_bytes(call: Call) -> bool:
    mask = call.args[0]
    if isinstance(mask, Expression) and stays_bool(mask):
        return False
    return bool(kind_of(mask) & (Kind.BYTES | Kind.MASK))


adapt(invert_mask, "operator.invert", before="1.2", where=_may_be_bytes)
