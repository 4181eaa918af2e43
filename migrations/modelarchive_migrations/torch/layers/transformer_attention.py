"""Transformer layers that source constructs get the attention of their release.

A saved layer holds its attention, which is migrated in its own right.
"""

from typing import Any

import torch

from modelarchive.hooks import adapter

from .attention import FillingMultiheadAttention, MultiheadAttention, UnfusedMultiheadAttention
from .transformer import DenseTransformer, TransformerDecoderLayer, TransformerEncoderLayer


class Unfused(torch.nn.Module):
    """Makes attention of the class `attention_class`."""

    attention_class: type = UnfusedMultiheadAttention

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for part in self.modules():
            if type(part) is MultiheadAttention:
                part.__class__ = self.attention_class


class Filling(Unfused):
    attention_class = FillingMultiheadAttention


@adapter("torch.nn.TransformerEncoderLayer", saved_with="torch<1.12")
class UnfusedTransformerEncoderLayer(Unfused, TransformerEncoderLayer):
    """An encoder layer whose attention has no fast path."""


@adapter("torch.nn.TransformerDecoderLayer", saved_with="torch<1.12")
class UnfusedTransformerDecoderLayer(Unfused, TransformerDecoderLayer):
    """A decoder layer whose attention has no fast path."""


@adapter("torch.nn.Transformer", saved_with="torch<1.12")
class UnfusedTransformer(Unfused, DenseTransformer):
    """A transformer whose attention has no fast path."""


@adapter("torch.nn.TransformerEncoderLayer", saved_with="torch<1.9")
class FillingTransformerEncoderLayer(Filling, TransformerEncoderLayer):
    """An encoder layer whose attention never adds a padding mask."""


@adapter("torch.nn.TransformerDecoderLayer", saved_with="torch<1.9")
class FillingTransformerDecoderLayer(Filling, TransformerDecoderLayer):
    """A decoder layer whose attention never adds a padding mask."""


@adapter("torch.nn.Transformer", saved_with="torch<1.9")
class FillingTransformer(Filling, DenseTransformer):
    """A transformer whose attention never adds a padding mask."""
