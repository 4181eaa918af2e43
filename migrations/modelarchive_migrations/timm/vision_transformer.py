"""ViT and DeiT."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    add,
    add_config,
    add_dropout,
    add_identities,
    add_in_chans,
    is_timm,
    is_torch,
    make_sequential,
    put_in_order,
    split,
)
from modelarchive_migrations.timm._registration import changes, mends, refuse, warn

_ATTENTION = "layers.attention.Attention"
_PARTS = [
    *("patch_embed", "pos_drop", "patch_drop", "norm_pre", "blocks", "norm"),
    *("attn_pool", "fc_norm", "head_drop", "head", "head_dist"),
]


@mends(_ATTENTION)
def attention(module: Module) -> None:
    """Add empty norms. It stays unfused, since the fused kernel would ignore its `scale`."""
    state = module.state
    if "head_dim" not in state:
        state["head_dim"] = _width(module) // state["num_heads"]
    add(module, attn_dim=state["head_dim"] * state["num_heads"], fused_attn=False, gate=None)
    add_identities(module, "q_norm", "k_norm", "norm")


def _width(attention: Module) -> int:
    """Fine-tuning often wraps one of the projections."""
    for name in ("qkv", "proj"):
        if width := attention.submodules[name].state.get("in_features"):
            return int(width)
    refuse(attention, "both of its projections have been replaced")


@mends("layers.layer_scale.LayerScale")
def layer_scale(module: Module) -> None:
    """Add the value for `reset_parameters`. The one that it was made with was not kept."""
    add(module, init_values=1e-5)


@mends("models.vision_transformer.Block")
def block(module: Module) -> None:
    """Give it two `DropPath` slots, and empty layer scales."""
    inner = module.submodules["attn"]
    if "ls1" not in module.submodules and not is_timm(inner, _ATTENTION):
        warn(module, "its attention has been replaced, and is now also given a mask")
    split(module, "drop_path")
    add_identities(module, "ls1", "ls2")


@mends("models.vision_transformer.VisionTransformer", "models.deit.VisionTransformerDistilled")
def vision_transformer(model: Module) -> None:
    """Add the slots and switches that it gained, all of them off."""
    state, children = model.state, model.submodules
    if "num_prefix_tokens" not in state:
        _pool_in_the_head(model)
    if "head_drop" not in children:
        changes(model, *LISTINGS)
        add_identities(model, "patch_drop", "norm_pre", "fc_norm")
        add_dropout(model, "head_drop")
        put_in_order(model, _PARTS)
    add(model, no_embed_class=False, dynamic_img_size=False, pool_include_prefix=False)
    add(model, has_class_token=model.tensors.get("cls_token") is not None)
    add(model, reg_token=None, num_reg_tokens=0, attn_pool=None)
    add(model, grad_checkpointing=False, weight_init_mode="", fix_init=False)
    add(model, head_hidden_size=state["num_features"])
    add_feature_info(model, "patch_embed")
    add_in_chans(model, "patch_embed")
    add_config(model)
    _look_for_mended_faults(model)


def _look_for_mended_faults(model: Module) -> None:
    """These left no trace in the attributes, so only the release can tell."""
    state, children = model.state, model.submodules
    drop = children["head_drop"]
    is_dropping = "head_dist" in children and isinstance(drop, Module) and drop.state.get("p")
    if is_dropping and model.predates("timm<1.0.31"):
        warn(model, "in training, before 1.0.31 it did not call its head_drop")
    has_no_positions = model.tensors.get("pos_embed") is None
    if has_no_positions and state["num_prefix_tokens"] and model.predates("timm<1.0.26"):
        warn(model, "before 1.0.26 it left out its class token if it had no position embedding")
    if state["dynamic_img_size"]:
        grid = children["patch_embed"].state["grid_size"]
        if len(set(grid)) > 1 and model.predates("timm<1.0.29"):
            warn(model, "before 1.0.29 it resampled an oblong position embedding in another way")


def _pool_in_the_head(model: Module) -> None:
    """Before 0.6, `forward_features` gave the class token alone, and one class also distilled."""
    state, children = model.state, model.submodules
    changes(model, "forward_features", "pre_logits", "num_tokens")
    make_sequential(children["blocks"])
    state.pop("num_tokens", None)
    is_distilled = "head_dist" in children
    add(model, global_pool="token", num_prefix_tokens=2 if is_distilled else 1)
    last = children.pop("pre_logits", None)
    if is_distilled:
        add(model, distilled_training=True)
        if model.class_name == "timm.models.vision_transformer.VisionTransformer":
            model.target = "timm.models.deit.VisionTransformerDistilled"
    elif last is not None and not is_torch(last, "Identity"):
        # That slot is between the pooling and the head, as `pre_logits` was.
        children["fc_norm"] = last


def add_feature_info(model: Module, stem: str) -> None:
    size = model.submodules[stem].state.get("patch_size")
    if "feature_info" not in model.state and isinstance(size, tuple | list):
        shared = {"num_chs": model.state["embed_dim"], "reduction": max(size)}
        blocks = model.submodules["blocks"].submodules
        model.state["feature_info"] = [{"module": f"blocks.{name}", **shared} for name in blocks]
