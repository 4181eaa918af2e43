"""Pooling and classifier heads."""

from torch import nn

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    add,
    add_dropout,
    add_identities,
    is_timm,
    is_torch,
    pooled_width,
    put_in_order,
)
from modelarchive_migrations.timm._registration import mends, refuse

HEAD = "layers.classifier.ClassifierHead"


@mends("layers.adaptive_avgmax_pool.SelectAdaptivePool2d")
def select_pool(module: Module) -> None:
    """Make its `flatten` switch a layer."""
    if "output_size" in module.state:
        refuse(module, "it is older than timm 0.2")
    if "flatten" in module.state:
        is_flat = module.state.pop("flatten")
        module.submodules["flatten"] = nn.Flatten(1) if is_flat else nn.Identity()


@mends("layers.adaptive_avgmax_pool.FastAdaptiveAvgPool")
def fast_pool(module: Module) -> None:
    """Name the axes that it averages."""
    add(module, dim=(2, 3))


@mends(HEAD)
def classifier_head(module: Module) -> None:
    """Make its dropout a layer, and add the sizes that `reset` needs."""
    state, fc = module.state, module.submodules["fc"]
    if "drop" not in module.submodules:
        add_dropout(module, "drop", float(state.pop("drop_rate")))
        # Before 0.4.12 this switch was set and never read.
        state.pop("flatten_after_fc", None)
        add_identities(module, "flatten")
        put_in_order(module, ["global_pool", "drop", "fc", "flatten"])
    add(module, use_conv=is_torch(fc, "Conv2d"), input_fmt="NCHW")
    if "in_features" not in state and isinstance(fc, Module):
        width = fc.state.get("in_features") or fc.state.get("in_channels")
        if width:
            state["in_features"] = width // pooled_width(module, 1)
    if "in_features" in state:
        add(module, num_features=pooled_width(module, state["in_features"]))


def add_head_sizes(model: Module) -> None:
    """A head without a classifier does not know its width, but its model does."""
    head, width = model.submodules["head"], model.state["num_features"]
    if is_timm(head, HEAD):
        add(head, in_features=width)
        model.state["head_hidden_size"] = pooled_width(head, width)
    elif is_timm(head, "layers.classifier.NormMlpClassifierHead"):
        width = head.state["num_features"]
    add(model, head_hidden_size=width)
