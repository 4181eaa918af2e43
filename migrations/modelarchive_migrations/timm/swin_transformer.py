"""Swin. Since timm 0.9 its tokens stay on a grid, and a stage merges patches first, not last."""

from torch import nn

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    Unbuilt,
    add,
    add_config,
    add_in_chans,
    is_timm,
    is_torch,
    make_sequential,
    put_in_order,
    split,
)
from modelarchive_migrations.timm._registration import changes, mends, refuse, warn
from modelarchive_migrations.timm.heads import add_head_sizes
from modelarchive_migrations.timm.layers import patch_embed

_SWIN = "models.swin_transformer"
_ALONE = "it now takes a grid, so it is converted only with its whole SwinTransformer"


@mends(f"{_SWIN}.WindowAttention")
def attention(module: Module) -> None:
    """Add `window_area`. It stays unfused, since the fused kernel would ignore its `scale`."""
    height, width = module.state["window_size"]
    add(module, window_area=height * width, fused_attn=False)
    _leave_out_of_state_dict(module, "relative_position_index")


@mends(f"{_SWIN}.SwinTransformerBlock")
def block(module: Module) -> None:
    """Give windows two sides."""
    state = module.state
    if "drop_path" in module.submodules and _takes_a_sequence(module):
        refuse(module, _ALONE)
    split(module, "drop_path")
    for name in ("window_size", "shift_size"):
        if isinstance(state[name], int):
            state[name] = (state[name], state[name])
    height, width = state["window_size"]
    add(module, window_area=height * width, target_shift_size=state["shift_size"])
    add(module, always_partition=False, dynamic_mask=False)
    _leave_out_of_state_dict(module, "attn_mask")


def _takes_a_sequence(block: Module) -> bool:
    """The release that brought the grid also brought the fused attention."""
    return "fused_attn" not in block.submodules["attn"].state


def _leave_out_of_state_dict(module: Module, buffer: str) -> None:
    """So the keys are those of a model that is built today."""
    left_out = module.state.get("_non_persistent_buffers_set", set())
    if buffer not in left_out:
        module.state["_non_persistent_buffers_set"] = {*left_out, buffer}


@mends(f"{_SWIN}.PatchMerging")
def merging(module: Module) -> None:
    """Refuse one that its model has not converted."""
    if "input_resolution" in module.state:
        refuse(module, _ALONE)


@mends(f"{_SWIN}.SwinTransformerStage")
def stage(module: Module) -> None:
    """Refuse one that its model has not converted."""
    if "output_resolution" not in module.state:
        refuse(module, _ALONE)


@mends(f"{_SWIN}.SwinTransformer")
def swin(model: Module) -> None:
    """Put the tokens on a grid, and add what `set_input_size` needs."""
    state = model.state
    if is_sequence := "output_fmt" not in state:
        _require(model, model.submodules["patch_embed"], "layers.patch_embed.PatchEmbed")
        patch_embed(model.submodules["patch_embed"])
        changes(model, "forward_features", "forward_head", "patch_embed", "layers", "head")
        changes(model, "pos_drop", "avgpool", "absolute_pos_embed", *LISTINGS)
        _merge_first(model)
        _pool_in_the_head(model)
    if "_ref_window_sizes" not in state:
        stages = model.submodules["layers"].submodules.values()
        firsts = [each.submodules["blocks"].submodules["0"] for each in stages]
        windows = [tuple(each.submodules["attn"].state["window_size"]) for each in firsts]
        grid = model.submodules["patch_embed"].state["grid_size"]
        add(model, _ref_window_sizes=tuple(windows), _ref_grid_size=grid)
    add(model, dynamic_img_size=False, weight_init_mode="")
    add_head_sizes(model)
    add_in_chans(model, "patch_embed")
    add_config(model)
    if is_sequence:
        _embed_as_grid(model)


def _require(model: Module, layer: Module, name: str) -> None:
    if not is_timm(layer, name):
        refuse(model, f"a {name.rpartition('.')[2]} in it has been replaced")


def _embed_as_grid(model: Module) -> None:
    """The saved embedding is not edited, so other code that holds it never gets a grid unawares."""
    from timm.layers import Format, PatchEmbed

    if model.tensors.get("absolute_pos_embed") is not None:
        refuse(model, "it has an absolute position embedding")
    if model.submodules.pop("pos_drop").state.get("p"):
        warn(model, "in training, no dropout follows the patch embedding any more")
    state = {**model.submodules["patch_embed"].state, "flatten": False, "output_fmt": Format.NHWC}
    model.state["_modules"]["patch_embed"] = Unbuilt(PatchEmbed, state)
    model.state["output_fmt"] = "NHWC"


def _merge_first(model: Module) -> None:
    make_sequential(model.submodules["layers"])
    reduction = max(model.submodules["patch_embed"].state["patch_size"])
    features, merge = [], None
    for name, stage in model.submodules["layers"].submodules.items():
        _require(model, stage, f"{_SWIN}.SwinTransformerStage")
        state, blocks = stage.state, stage.submodules["blocks"]
        features.append(
            {"num_chs": state["dim"], "reduction": reduction, "module": f"layers.{name}"}
        )
        reduction *= 2
        make_sequential(blocks)
        for each in blocks.submodules.values():
            _require(model, each, f"{_SWIN}.SwinTransformerBlock")
            split(each, "drop_path")
        state.pop("downsample", None)
        state["output_resolution"] = state["input_resolution"]
        add(stage, grad_checkpointing=state.pop("use_checkpoint", False))
        if merge is not None:
            _require(model, merge, f"{_SWIN}.PatchMerging")
            add(merge, out_dim=state["dim"])
            state.update(
                dim=merge.state["dim"], input_resolution=merge.state.pop("input_resolution")
            )
        following = stage.submodules.get("downsample")
        stage.submodules["downsample"] = nn.Identity() if merge is None else merge
        put_in_order(stage, ["downsample", "blocks"])
        merge = following
    if merge is not None:
        refuse(model, "its last stage merges patches")
    add(model, feature_info=features)


def _pool_in_the_head(model: Module) -> None:
    from timm.layers import ClassifierHead

    state, children = model.state, model.submodules
    pool = children.pop("avgpool", None)
    if pool is not None and not (
        is_torch(pool, "AdaptiveAvgPool1d") and pool.state["output_size"] == 1
    ):
        refuse(model, "its pooling has been replaced")
    add(model, global_pool="avg")
    if state["global_pool"] != "avg":
        refuse(model, "it does not pool, and today's gives a grid instead of a sequence")
    head = ClassifierHead(state["num_features"], 0, input_fmt="NHWC")
    head.fc = children["head"]
    children["head"] = head
