"""Margin and embedding losses whose functions changed. Each calls its function's adapter."""

from typing import Any

import torch

from modelarchive.hooks import adapter
from modelarchive_migrations.torch.semantics.class_margins import (
    multi_margin_loss,
    multilabel_margin_loss,
    multilabel_soft_margin_loss,
)
from modelarchive_migrations.torch.semantics.cosine_embedding import cosine_embedding_loss
from modelarchive_migrations.torch.semantics.triplets import (
    triplet_loss_with_any_margin,
    triplet_loss_with_distance,
)

from .distances import PairwiseDistance


@adapter("torch.nn.CosineEmbeddingLoss", saved_with="torch<1.10", harmless=True)
class CosineEmbeddingLoss(torch.nn.CosineEmbeddingLoss):
    """Inputs of any rank are compared along dimension 1, and the target is broadcast."""

    def forward(self, input1: Any, input2: Any, target: Any) -> Any:
        return cosine_embedding_loss(input1, input2, target, self.margin, reduction=self.reduction)


@adapter("torch.nn.MultiLabelSoftMarginLoss", saved_with="torch<1.11")
class MultiLabelSoftMarginLoss(torch.nn.MultiLabelSoftMarginLoss):
    """The classes are along dimension 1, and not the last."""

    def forward(self, input: Any, target: Any) -> Any:
        return multilabel_soft_margin_loss(input, target, self.weight, reduction=self.reduction)


@adapter("torch.nn.MultiMarginLoss", saved_with="torch<1.5")
class MultiMarginLoss(torch.nn.MultiMarginLoss):
    """The input, and not the target, decides whether the losses have a dimension."""

    def forward(self, input: Any, target: Any) -> Any:
        options = (self.p, self.margin, self.weight)
        return multi_margin_loss(input, target, *options, reduction=self.reduction)


@adapter("torch.nn.MultiLabelMarginLoss", saved_with="torch<1.5")
class MultiLabelMarginLoss(torch.nn.MultiLabelMarginLoss):
    """The loss of a lone sample has one dimension."""

    def forward(self, input: Any, target: Any) -> Any:
        return multilabel_margin_loss(input, target, reduction=self.reduction)


@adapter("torch.nn.TripletMarginLoss", saved_with="torch<2.4", harmless=True)
class AnyMarginTripletLoss(torch.nn.TripletMarginLoss):
    """The margin may be zero or less."""

    def __init__(self, margin: float = 1.0, *args: Any, **kwargs: Any) -> None:
        super().__init__(1.0, *args, **kwargs)
        self.margin = margin

    def forward(self, anchor: Any, positive: Any, negative: Any) -> Any:
        options = (self.margin, self.p, self.eps, self.swap, None, None, self.reduction)
        return triplet_loss_with_any_margin(anchor, positive, negative, *options)


@adapter("torch.nn.TripletMarginWithDistanceLoss", saved_with="torch<2.4", harmless=True)
class TripletMarginWithDistanceLoss(torch.nn.TripletMarginWithDistanceLoss):
    """The margin may be zero or less, and the ranks may differ."""

    def __init__(self, *, margin: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.margin = margin

    def forward(self, anchor: Any, positive: Any, negative: Any) -> Any:
        return triplet_loss_with_distance(
            anchor,
            positive,
            negative,
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )


@adapter("torch.nn.TripletMarginWithDistanceLoss", saved_with="torch<1.10")
class FirstTripletMarginWithDistanceLoss(TripletMarginWithDistanceLoss):
    """The default distance is along dimension 1."""

    def __init__(self, *, distance_function: Any = None, **options: Any) -> None:
        distance = PairwiseDistance() if distance_function is None else distance_function
        super().__init__(distance_function=distance, **options)
