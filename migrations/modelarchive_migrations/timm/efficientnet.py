"""EfficientNet, MobileNet and MixNet, which are built of the same blocks."""

from torch import nn

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    add,
    add_config,
    add_identities,
    add_in_chans,
    drop_average_pool,
    is_timm,
    make_gate_a_layer,
    put_in_order,
    set_head_width,
)
from modelarchive_migrations.timm._fusing import fuse
from modelarchive_migrations.timm._registration import changes, mends, refuse

_BLOCKS = "models._efficientnet_blocks"
_MOBILENET = ["conv_stem", "bn1", "blocks", "global_pool", "conv_head", "norm_head", "act2"]


@mends(f"{_BLOCKS}.SqueezeExcite")
def squeeze_excite(module: Module) -> None:
    """Make its gate function a layer."""
    drop_average_pool(module)
    make_gate_a_layer(module)


def _mend_block(block: Module, norms: dict[str, str | None]) -> None:
    """`norms` has the activation that followed each."""
    state = block.state
    if "drop_connect_rate" in state:
        refuse(block, "it is older than timm 0.2")
    if "act1" in block.submodules:
        from timm.layers import DropPath

        changes(block, *norms, "act1", "act2", "has_residual", "drop_path_rate")
        for norm, act in norms.items():
            fuse(block, norm, act)
        state["has_skip"] = state.pop("has_residual", False)
        if rate := state.pop("drop_path_rate", 0.0):
            block.submodules["drop_path"] = DropPath(rate)
    add_identities(block, "aa", "drop_path")


@mends(f"{_BLOCKS}.ConvBnAct")
def convolution(block: Module) -> None:
    """Move the activation into the norm."""
    _mend_block(block, {"bn1": "act1"})


@mends(f"{_BLOCKS}.EdgeResidual")
def edge_residual(block: Module) -> None:
    """Move the activation into the norm."""
    _mend_block(block, {"bn1": "act1", "bn2": None})
    add_identities(block, "se")


@mends(f"{_BLOCKS}.DepthwiseSeparableConv")
def depthwise_separable(block: Module) -> None:
    """Move the activations into the norms."""
    _mend_block(block, {"bn1": "act1", "bn2": "act2"})
    add_identities(block, "se")
    add(block, conv_s2d=None, bn_s2d=None)


@mends(f"{_BLOCKS}.InvertedResidual")
def inverted_residual(block: Module) -> None:
    """Move the activations into the norms."""
    _mend_block(block, {"bn1": "act1", "bn2": "act2", "bn3": None})
    add_identities(block, "se")
    add(block, conv_s2d=None, bn_s2d=None)


def _mend_model(model: Module, norms: dict[str, str]) -> None:
    state = model.state
    if "act1" in model.submodules:
        changes(model, *norms, *norms.values(), *LISTINGS)
        for norm, act in norms.items():
            fuse(model, norm, act)
    for feature in state["feature_info"]:
        if feature["module"] == "act1":
            feature["module"] = "bn1"
    ends = [feature["stage"] for feature in state["feature_info"]]
    add(model, grad_checkpointing=False, stage_ends=ends)
    add_in_chans(model, "conv_stem")
    add_config(model)


@mends("models.efficientnet.EfficientNet")
def efficientnet(model: Module) -> None:
    """Move the activations into the norms, and add the sizes that it gained."""
    _mend_model(model, {"bn1": "act1", "bn2": "act2"})
    set_head_width(model)


@mends("models.mobilenetv3.MobileNetV3")
def mobilenet(model: Module) -> None:
    """Move the activation into the norm. `num_features` is now the width before the head."""
    state, children = model.state, model.submodules
    if "grad_checkpointing" not in state:
        changes(model, "forward_features")
    _mend_model(model, {"bn1": "act1"})
    if "flatten" not in children:
        pool = children["global_pool"]
        is_selected = is_timm(pool, "layers.adaptive_avgmax_pool.SelectAdaptivePool2d")
        is_flat = not is_selected or pool.state["pool_type"]
        children["flatten"] = nn.Flatten(1) if is_flat else nn.Identity()
    if "norm_head" not in children:
        changes(model, *LISTINGS)
        add_identities(model, "norm_head")
        put_in_order(model, [*_MOBILENET, "flatten", "classifier"])
    if "head_hidden_size" not in state:
        changes(model, "num_features")
        state["head_hidden_size"] = state["num_features"]
        state["num_features"] = state["feature_info"][-1]["num_chs"]
