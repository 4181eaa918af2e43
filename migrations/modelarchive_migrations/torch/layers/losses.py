"""Loss layers whose functions changed. Each calls its function's adapter."""

from typing import Any

import torch

from modelarchive.hooks import Module, adapter, register_module_loader
from modelarchive_migrations.torch.semantics.binary_cross_entropy import (
    binary_cross_entropy_1_4,
    binary_cross_entropy_2_0,
)
from modelarchive_migrations.torch.semantics.ctc_lengths import ctc_loss
from modelarchive_migrations.torch.semantics.gaussian_nll import gaussian_nll_loss
from modelarchive_migrations.torch.semantics.ignored_targets import cross_entropy, nll_loss
from modelarchive_migrations.torch.semantics.kl_div import kl_div
from modelarchive_migrations.torch.semantics.pairwise_distance import triplet_margin_loss

from .margin_losses import AnyMarginTripletLoss


@adapter("torch.nn.BCELoss", saved_with="torch<2.1", harmless=True, revision=2)
class BCELoss(torch.nn.BCELoss):
    """The target may have another shape, and values outside 0 to 1."""

    def forward(self, input: Any, target: Any) -> Any:
        return binary_cross_entropy_2_0(input, target, self.weight, reduction=self.reduction)


@adapter("torch.nn.BCELoss", saved_with="torch<1.5")
class SmoothedBCELoss(torch.nn.BCELoss):
    """An epsilon keeps the logarithms finite, and the target may have another shape."""

    def forward(self, input: Any, target: Any) -> Any:
        return binary_cross_entropy_1_4(input, target, self.weight, reduction=self.reduction)


@adapter("torch.nn.CrossEntropyLoss", saved_with="torch<1.11", revision=2)
class CrossEntropyLoss(torch.nn.CrossEntropyLoss):
    """The mean over no targets is zero, and smoothing counts the ignored targets."""

    def forward(self, input: Any, target: Any) -> Any:
        options = (self.weight, None, self.ignore_index, None, self.reduction)
        return cross_entropy(input, target, *options, self.label_smoothing)


@adapter("torch.nn.NLLLoss", "torch.nn.NLLLoss2d", saved_with="torch<1.11", revision=2)
class NLLLoss(torch.nn.NLLLoss):
    """The mean over no targets is zero, and the weights may have any shape."""

    def forward(self, input: Any, target: Any) -> Any:
        return nll_loss(input, target, self.weight, None, self.ignore_index, None, self.reduction)


@adapter("torch.nn.CTCLoss", saved_with="torch<1.1", harmless=True)
class CTCLoss(torch.nn.CTCLoss):
    """The lengths may be floats."""

    def forward(self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any) -> Any:
        options = (self.blank, self.reduction, self.zero_infinity)
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)


@adapter("torch.nn.GaussianNLLLoss", saved_with="torch<1.9")
class GaussianNLLLoss(torch.nn.GaussianNLLLoss):
    """The loss of a sample is the sum over its elements."""

    def forward(self, input: Any, target: Any, var: Any) -> Any:
        return gaussian_nll_loss(
            input, target, var, full=self.full, eps=self.eps, reduction=self.reduction
        )


@adapter("torch.nn.KLDivLoss", saved_with="torch<1.13", revision=2)
class KLDivLoss(torch.nn.KLDivLoss):
    """Targets that are not positive add nothing."""

    def forward(self, input: Any, target: Any) -> Any:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


@adapter("torch.nn.MarginRankingLoss", saved_with="torch<1.11", harmless=True)
class MarginRankingLoss(torch.nn.MarginRankingLoss):
    """The inputs and the target are broadcast."""

    def forward(self, input1: Any, input2: Any, target: Any) -> Any:
        return super().forward(*torch.broadcast_tensors(input1, input2, target))


@adapter("torch.nn.TripletMarginLoss", saved_with="torch<1.10")
class TripletMarginLoss(AnyMarginTripletLoss):
    """The distances are along dimension 1."""

    def forward(self, anchor: Any, positive: Any, negative: Any) -> Any:
        options = (self.margin, self.p, self.eps, self.swap)
        return triplet_margin_loss(anchor, positive, negative, *options, reduction=self.reduction)


@register_module_loader("torch.nn.PoissonNLLLoss", saved_with="torch<1.4")
def drop_stirling_term(module: Module) -> None:
    """In 1.2 and 1.3, `full=True` adds nothing."""
    if module.is_instance and module.state.get("full") and not module.predates("torch<1.2"):
        module.state["full"] = False
    for call in module.constructions:
        if len(call.args) > 1 and call.args[1] is not False and not call.predates("torch<1.2"):
            call.args[1] = False
        elif call.kwargs.get("full", False) is not False and not call.predates("torch<1.2"):
            call.kwargs["full"] = False
