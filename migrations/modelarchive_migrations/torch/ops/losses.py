"""Losses and distances that changed at their edges. An operator takes its reduction as a number."""

from typing import Any

import torch

from modelarchive.hooks import Call, Expression
from modelarchive_migrations.torch.semantics.binary_cross_entropy import (
    binary_cross_entropy_1_4,
    binary_cross_entropy_2_0,
)
from modelarchive_migrations.torch.semantics.cosine_embedding import cosine_embedding_kernel
from modelarchive_migrations.torch.semantics.cosine_similarity import (
    cosine_similarity_1_9,
    cosine_similarity_1_11,
)
from modelarchive_migrations.torch.semantics.ignored_targets import cross_entropy, nll_loss
from modelarchive_migrations.torch.semantics.kl_div import kl_div_kernel
from modelarchive_migrations.torch.semantics.pairwise_distance import (
    pairwise_distance,
    triplet_margin_loss,
)

from ._registration import replace

_REDUCTIONS = ("none", "mean", "sum")


def nll_loss_kernel(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
) -> torch.Tensor:
    """The mean over no targets is zero, and the weights may have any shape."""
    return nll_loss(input, target, weight, None, ignore_index, None, _REDUCTIONS[reduction])


def cross_entropy_kernel(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> torch.Tensor:
    """The mean over no targets is zero, and smoothing counts the ignored targets."""
    return cross_entropy(
        input, target, weight, None, ignore_index, None, _REDUCTIONS[reduction], label_smoothing
    )


def binary_cross_entropy_kernel_1_4(
    input: torch.Tensor, target: torch.Tensor, weight: Any = None, reduction: int = 1
) -> torch.Tensor:
    """A certain, wrong answer costs 27.6, not 100."""
    return binary_cross_entropy_1_4(input, target, weight, reduction=_REDUCTIONS[reduction])


def binary_cross_entropy_kernel_2_0(
    input: torch.Tensor, target: torch.Tensor, weight: Any = None, reduction: int = 1
) -> torch.Tensor:
    """The target may have another shape, and values outside 0 to 1."""
    return binary_cross_entropy_2_0(input, target, weight, reduction=_REDUCTIONS[reduction])


def triplet_margin_kernel(*args: Any) -> torch.Tensor:
    """The distances are along dimension 1."""
    reduction = _REDUCTIONS[args[7]] if len(args) > 7 else "mean"
    return triplet_margin_loss(*args[:7], reduction=reduction)  # type: ignore[misc]


def margin_ranking_kernel(*args: Any) -> torch.Tensor:
    """The inputs and the target are broadcast."""
    return torch.ops.aten.margin_ranking_loss(*torch.broadcast_tensors(*args[:3]), *args[3:])


def _may_differ(call: Call) -> bool:
    given = call.bind(cross_entropy_kernel)
    is_plain = given["weight"] is None and not isinstance(given["label_smoothing"], Expression)
    reduction = given["reduction"]
    may_average = isinstance(reduction, Expression) or reduction == 1
    return may_average or not is_plain or given["label_smoothing"] > 0


_NLL = "nll_loss nll_loss2d nll_loss_nd"
replace(_NLL, nll_loss_kernel, before="1.11", where=_may_differ, revision=2)
replace("cross_entropy_loss", cross_entropy_kernel, before="1.11", where=_may_differ, revision=2)
replace("cosine_embedding_loss", cosine_embedding_kernel, before="1.10", harmless=True)
replace("binary_cross_entropy", binary_cross_entropy_kernel_1_4, before="1.5")
replace("binary_cross_entropy", binary_cross_entropy_kernel_2_0, before="2.1", harmless=True)
replace("kl_div", kl_div_kernel, before="1.13")
replace("triplet_margin_loss", triplet_margin_kernel, before="1.10")
replace("margin_ranking_loss", margin_ranking_kernel, before="1.11", harmless=True)
replace("pairwise_distance", pairwise_distance, before="1.10")
replace("cosine_similarity", cosine_similarity_1_9, before="1.10")
replace("cosine_similarity", cosine_similarity_1_11, before="1.12")
