"""The layers that several families of models share."""

import torch

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    add,
    add_identities,
    drop_average_pool,
    is_torch,
    make_gate_a_layer,
    put_in_order,
    split,
)
from modelarchive_migrations.timm._registration import mends, refuse, warn


@mends("layers.drop.DropPath")
def drop_path(module: Module) -> None:
    """Add `scale_by_keep`."""
    add(module, scale_by_keep=True)


@mends("layers.mlp.Mlp")
def mlp(module: Module) -> None:
    """Give it two dropouts and an empty norm."""
    norm = module.submodules.get("norm")
    has_norm = isinstance(norm, Module) and not is_torch(norm, "Identity")
    if has_norm and module.predates("timm<0.9.5"):
        warn(module, "before 0.9.5 it did not call its norm")
    gated_mlp(module)


@mends("layers.mlp.GatedMlp")
def gated_mlp(module: Module) -> None:
    """Give it two dropouts and an empty norm."""
    split(module, "drop")
    if "norm" not in module.submodules:
        add_identities(module, "norm")
        put_in_order(module, ["fc1", "act", "drop1", "gate", "norm", "fc2", "drop2"])


@mends("layers.mlp.GluMlp")
def glu_mlp(module: Module) -> None:
    """Gate by the second half of the last axis."""
    gated_mlp(module)
    add(module, chunk_dim=-1, gate_last=True)


@mends("layers.patch_embed.PatchEmbed")
def patch_embed(module: Module) -> None:
    """Keep it to one size of image, with the channels first."""
    state = module.state
    if "grid_size" not in state:
        sides = zip(state["img_size"], state["patch_size"], strict=True)
        state["grid_size"] = tuple(image // patch for image, patch in sides)
    if "output_fmt" not in state:
        from timm.layers import Format

        state["output_fmt"] = Format.NCHW
    add(module, flatten=True, strict_img_size=True, dynamic_img_pad=False)
    add_identities(module, "norm")


@mends("layers.norm.LayerNorm", "layers.norm.LayerNorm2d")
def layer_norm(module: Module) -> None:
    """Add `_fast_norm`."""
    if "_fast_norm" not in module.state and len(module.state["normalized_shape"]) != 1:
        refuse(module, "it normalises over several axes")
    add(module, _fast_norm=False)


@mends("layers.norm_act.BatchNormAct2d")
def batch_norm_act(module: Module) -> None:
    """Add an empty dropout."""
    add_identities(module, "drop", "act")
    put_in_order(module, ["drop", "act"])


@mends("layers.conv_bn_act.ConvNormAct")
def conv_norm_act(module: Module) -> None:
    """Add `aa`."""
    if "drop_block" in module.state:
        refuse(module, "it is older than timm 0.2")
    add(module, aa=None)


@mends("layers.squeeze_excite.SEModule")
def squeeze_excite(module: Module) -> None:
    """Add an empty norm, and make its gate function a layer."""
    drop_average_pool(module)
    make_gate_a_layer(module)
    if "gate" not in module.submodules:
        refuse(module, "it is older than timm 0.2")
    add(module, add_maxpool=False)
    add_identities(module, "bn")


@mends("layers.eca.EcaModule")
def channel_attention(module: Module) -> None:
    """Make its sigmoid a layer."""
    drop_average_pool(module)
    add(module, act=None, conv2=None)
    if "gate" not in module.submodules:
        module.submodules["gate"] = torch.nn.Sigmoid()


@mends("layers.blur_pool.BlurPool2d")
def blur_pool(module: Module) -> None:
    """Keep the filter in a buffer, and pad by reflection."""
    state = module.state
    add(module, pad_mode="reflect")
    if "_coeffs" in state:
        row = state.pop("_coeffs").float()
        del state["filt"]
        state["_buffers"]["filt"] = torch.outer(row, row).repeat(state["channels"], 1, 1, 1)
        state["_non_persistent_buffers_set"] = {"filt"}
        state["padding"] = list(module.submodules.pop("padding").state["padding"])
