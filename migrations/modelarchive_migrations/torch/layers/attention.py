"""How `MultiheadAttention` took its keys and masks, and its first form."""

from typing import Any

import torch

from modelarchive.hooks import Module, adapter, register_module_loader, rename
from modelarchive_migrations.torch.semantics.attention import (
    added_mask,
    lowest_bytes,
    nan_if_all_masked,
    one_sequence,
    todays_masks,
)

rename(
    "torch.nn.modules.linear._LinearWithBias",
    "torch.nn.modules.linear.NonDynamicallyQuantizableLinear",
    saved_with="torch<1.9",
)


def took_fast_path(layer: Any, attention: Any, x: torch.Tensor) -> bool:
    """Whether torch 1.13 would have run self-attention, with no `attn_mask`, as one kernel."""
    return bool(
        getattr(attention, "has_fast_path", False)
        and attention.batch_first
        and attention._qkv_same_embed_dim
        and attention.num_heads % 2 == 0
        and x.dim() == 3
        and not (layer.training or torch.is_autocast_enabled())
        and not (torch.is_grad_enabled() and any(t.requires_grad for t in (x, *layer.parameters())))
    )


@adapter("torch.nn.MultiheadAttention", saved_with="torch<2", revision=2)
class MultiheadAttention(torch.nn.MultiheadAttention):
    """Keys of any shape are one sequence, masks have any dtype, and masking all keys gives NaN."""

    #: That path read a padding mask of any dtype as bools.
    has_fast_path = True

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        has_extra_keys = self.bias_k is not None or self.add_zero_attn
        is_plain = query is key is value and attn_mask is None and not has_extra_keys
        may_be_fast = is_plain and key_padding_mask is not None and not self.dropout
        if may_be_fast and took_fast_path(self, self, query):
            key_padding_mask = key_padding_mask.bool()
        padding, mask = todays_masks(key_padding_mask, attn_mask, query.dtype)
        key, value = (one_sequence(each, query, self.batch_first) for each in (key, value))
        output, weights = super().forward(
            query, key, value, padding, need_weights, mask, *more, **options
        )
        if not has_extra_keys:
            output = nan_if_all_masked(output, padding, mask, self.batch_first)
        return output, weights


@adapter("torch.nn.MultiheadAttention", saved_with="torch<1.12")
class UnfusedMultiheadAttention(MultiheadAttention):
    """Attention that reads its masks alike in inference and in training."""

    has_fast_path = False


@adapter("torch.nn.MultiheadAttention", saved_with="torch<1.9")
class FillingMultiheadAttention(UnfusedMultiheadAttention):
    """A padding mask is never added to the scores: the lowest byte of each element decides."""

    #: From 1.6 to 1.8, `bias=False` left the output's bias in place.
    keeps_output_bias = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.keeps_output_bias and self.out_proj.bias is None:
            self.out_proj.bias = torch.nn.Parameter(self.out_proj.weight.new_zeros(self.embed_dim))

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        return super().forward(query, key, value, lowest_bytes(key_padding_mask), *args, **kwargs)


@adapter("torch.nn.MultiheadAttention", saved_with="torch<1.6", revision=2)
class AdditiveMultiheadAttention(FillingMultiheadAttention):
    """`attn_mask` is broadcast, and is added to the scores even if it is boolean."""

    keeps_output_bias = False

    def forward(  # type: ignore[override]
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        **options: Any,
    ) -> Any:
        mask = added_mask(attn_mask, query, key)
        return super().forward(query, key, value, key_padding_mask, need_weights, mask, **options)


@adapter("torch.nn.MultiheadAttention", saved_with="torch<1.2", revision=2)
class FirstMultiheadAttention(AdditiveMultiheadAttention):
    """Attention with the arguments of torch 1.1, where `incremental_state` never worked."""

    def forward(  # type: ignore[override]
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        incremental_state: None = None,
        need_weights: bool = True,
        static_kv: bool = False,
        attn_mask: Any = None,
    ) -> Any:
        return super().forward(query, key, value, key_padding_mask, need_weights, attn_mask)


@register_module_loader("torch.nn.MultiheadAttention", saved_with="torch<1.4")
def add_projections(module: Module) -> None:
    """Add the sizes and empty slots of separate projections for keys and values."""
    if module.is_instance:
        for name in ("kdim", "vdim"):
            module.state.setdefault(name, module.state["embed_dim"])
        for name in ("q_proj_weight", "k_proj_weight", "v_proj_weight"):
            module.state["_parameters"].setdefault(name, None)
