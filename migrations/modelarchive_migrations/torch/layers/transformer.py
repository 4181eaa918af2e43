"""Until torch 2 the transformer layers handed masks on as they came, and had no `is_causal`.

Today's convert the masks and pass more arguments, which breaks byte masks, custom layers and
overridden blocks. These adapters keep the plain order of calls.
"""

from typing import Any

import torch

from modelarchive.hooks import Module, adapter, register_module_loader
from modelarchive_migrations.torch.layers.attention import (
    AdditiveMultiheadAttention,
    MultiheadAttention,
    took_fast_path,
)


def attend(attention: Any, query: Any, memory: Any, mask: Any, padding: Any) -> Any:
    """The output of an attention layer. A custom one need not know `need_weights`."""
    options = {"need_weights": False} if isinstance(attention, torch.nn.MultiheadAttention) else {}
    return attention(query, memory, memory, attn_mask=mask, key_padding_mask=padding, **options)[0]


@adapter("torch.nn.TransformerEncoderLayer", saved_with="torch<2", revision=2)
class TransformerEncoderLayer(torch.nn.TransformerEncoderLayer):
    """An encoder layer that leaves masks to its attention."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.self_attn.__class__ = MultiheadAttention

    def forward(self, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None) -> Any:  # type: ignore[override]
        may_be_fast = src_key_padding_mask is not None and src_mask is None
        if (
            may_be_fast
            and self.activation_relu_or_gelu
            and took_fast_path(self, self.self_attn, src)
        ):
            src_key_padding_mask = src_key_padding_mask.bool()
        if self.norm_first:
            x = src + self._sa_block(self.norm1(src), src_mask, src_key_padding_mask)
            return x + self._ff_block(self.norm2(x))
        x = self.norm1(src + self._sa_block(src, src_mask, src_key_padding_mask))
        return self.norm2(x + self._ff_block(x))

    def _sa_block(self, x: Any, attn_mask: Any, key_padding_mask: Any) -> Any:  # type: ignore[override]
        return self.dropout1(attend(self.self_attn, x, x, attn_mask, key_padding_mask))


@adapter("torch.nn.TransformerDecoderLayer", saved_with="torch<2")
class TransformerDecoderLayer(torch.nn.TransformerDecoderLayer):
    """A decoder layer that leaves masks to its attention."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.self_attn.__class__ = self.multihead_attn.__class__ = MultiheadAttention

    def forward(  # type: ignore[override]
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        if self.norm_first:
            x = tgt + self._sa_block(self.norm1(tgt), tgt_mask, tgt_key_padding_mask)
            x = x + self._mha_block(self.norm2(x), memory, memory_mask, memory_key_padding_mask)
            return x + self._ff_block(self.norm3(x))
        x = self.norm1(tgt + self._sa_block(tgt, tgt_mask, tgt_key_padding_mask))
        x = self.norm2(x + self._mha_block(x, memory, memory_mask, memory_key_padding_mask))
        return self.norm3(x + self._ff_block(x))

    def _sa_block(self, x: Any, attn_mask: Any, key_padding_mask: Any) -> Any:  # type: ignore[override]
        return self.dropout1(attend(self.self_attn, x, x, attn_mask, key_padding_mask))

    def _mha_block(self, x: Any, mem: Any, attn_mask: Any, key_padding_mask: Any) -> Any:  # type: ignore[override]
        return self.dropout2(attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask))


def skipped_padding(encoder: Any, src: Any, padding: Any) -> bool:
    """Whether torch 1.12 to 2.0 would have run `encoder` on nested tensors, skipping `padding`."""
    layer = encoder.layers[0]
    return bool(
        encoder.enable_nested_tensor
        and isinstance(layer, torch.nn.TransformerEncoderLayer)
        and layer.activation_relu_or_gelu
        and layer.self_attn.batch_first
        and layer.self_attn.num_heads % 2 == 0
        and not (layer.norm_first or layer.training or torch.is_autocast_enabled())
        and not (
            torch.is_grad_enabled() and any(x.requires_grad for x in (src, *layer.parameters()))
        )
        and src.dim() == 3
        and (padding[:, :-1] <= padding[:, 1:]).all()
    )


@adapter("torch.nn.TransformerEncoder", saved_with="torch<2")
class TransformerEncoder(torch.nn.TransformerEncoder):
    """An encoder that takes any layer and leaves masks to it."""

    def __init__(
        self,
        encoder_layer: Any,
        num_layers: int,
        norm: Any = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm, False, mask_check)
        self.enable_nested_tensor = enable_nested_tensor

    def forward(self, src: Any, mask: Any = None, src_key_padding_mask: Any = None) -> Any:  # type: ignore[override]
        output = src
        for layer in self.layers:
            output = layer(output, src_mask=mask, src_key_padding_mask=src_key_padding_mask)
        if self.enable_nested_tensor and mask is None and src_key_padding_mask is not None:
            padding = src_key_padding_mask.bool()
            if skipped_padding(self, src, padding):
                output = output.masked_fill(padding[..., None], 0)[:, ~padding.all(0)]
        return output if self.norm is None else self.norm(output)


@adapter("torch.nn.TransformerEncoder", saved_with="torch<1.13")
class DenseTransformerEncoder(TransformerEncoder):
    """An encoder from before nested tensors were the default."""

    def __init__(
        self,
        encoder_layer: Any,
        num_layers: int,
        norm: Any = None,
        enable_nested_tensor: bool = False,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm, enable_nested_tensor)


@adapter("torch.nn.TransformerEncoder", saved_with="torch<2.1")
class TrimmingTransformerEncoder(torch.nn.TransformerEncoder):
    """An encoder whose output, when it skips padding, is as long as the longest sequence."""

    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
    ) -> Any:
        output = super().forward(src, mask, src_key_padding_mask, is_causal)
        if mask is None and src_key_padding_mask is not None:
            padding = src_key_padding_mask.bool()
            if skipped_padding(self, src, padding):
                return output[:, ~padding.all(0)]
        return output


@register_module_loader("torch.nn.TransformerEncoder", saved_with="torch<2.1")
def decide_nesting(module: Module) -> None:
    """Record whether the encoder skips padding, which torch 2.0 decided at each call."""
    state = module.state
    if module.is_instance and "use_nested_tensor" not in state:
        layers = state["_modules"]["layers"].state["_modules"].values()
        enabled = state.get("enable_nested_tensor", False)
        state["use_nested_tensor"] = enabled and all(_can_nest(layer.state) for layer in layers)


def _can_nest(layer: Any) -> bool:
    if not layer.get("activation_relu_or_gelu") or layer["norm_first"]:
        return False
    attention = layer["_modules"]["self_attn"].state
    return bool(attention.get("batch_first")) and attention["num_heads"] % 2 == 0


@adapter("torch.nn.TransformerDecoder", saved_with="torch<2")
class TransformerDecoder(torch.nn.TransformerDecoder):
    """A decoder that takes any layer and leaves masks to it."""

    def forward(  # type: ignore[override]
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        output = tgt
        for layer in self.layers:
            output = layer(
                output,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
            )
        return output if self.norm is None else self.norm(output)


@adapter("torch.nn.Transformer", saved_with="torch<2")
class Transformer(torch.nn.Transformer):
    """A transformer that takes any encoder and decoder, and leaves masks to them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        adapters = {
            torch.nn.MultiheadAttention: MultiheadAttention,
            torch.nn.TransformerEncoderLayer: TransformerEncoderLayer,
            torch.nn.TransformerDecoderLayer: TransformerDecoderLayer,
            torch.nn.TransformerEncoder: TransformerEncoder,
            torch.nn.TransformerDecoder: TransformerDecoder,
        }
        for part in self.modules():
            part.__class__ = adapters.get(type(part), type(part))

    def forward(  # type: ignore[override]
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )


@adapter("torch.nn.Transformer", saved_with="torch<1.13")
class DenseTransformer(Transformer):
    """A transformer from before its encoder skipped padding."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if type(self.encoder) is TransformerEncoder:
            self.encoder.enable_nested_tensor = False


class AddsMasks(torch.nn.Module):
    """Makes attention that adds `attn_mask` even if it is boolean, as until torch 1.6."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for part in self.modules():
            if type(part) is MultiheadAttention:
                part.__class__ = AdditiveMultiheadAttention


@adapter("torch.nn.TransformerEncoderLayer", saved_with="torch<1.6")
class AdditiveTransformerEncoderLayer(AddsMasks, TransformerEncoderLayer):
    """An encoder layer whose attention adds its mask."""


@adapter("torch.nn.TransformerDecoderLayer", saved_with="torch<1.6")
class AdditiveTransformerDecoderLayer(AddsMasks, TransformerDecoderLayer):
    """A decoder layer whose attention adds its masks."""


@adapter("torch.nn.Transformer", saved_with="torch<1.6")
class AdditiveTransformer(AddsMasks, DenseTransformer):
    """A transformer whose attention adds its masks."""
