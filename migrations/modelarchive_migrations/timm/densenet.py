"""DenseNet."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    add,
    add_config,
    add_dropout,
    add_in_chans,
    put_in_order,
    set_head_width,
)
from modelarchive_migrations.timm._registration import changes, mends


@mends("models.densenet.DenseLayer")
def layer(module: Module) -> None:
    """Rename `memory_efficient`."""
    if "memory_efficient" in module.state:
        module.state["grad_checkpointing"] = module.state.pop("memory_efficient")


@mends("models.densenet.DenseNet")
def densenet(model: Module) -> None:
    """Add the sizes that it gained. Its `drop_rate` never applied to the head."""
    state = model.state
    if "head_drop" not in model.submodules:
        changes(model, *LISTINGS)
        add_dropout(model, "head_drop")
        put_in_order(model, ["features", "global_pool", "head_drop", "classifier"])
    names = [f"features.{name}" for name in model.submodules["features"].submodules]
    ends = [
        names.index(each["module"]) for each in state["feature_info"] if each["module"] in names
    ]
    add(model, feature_ends=ends)
    set_head_width(model)
    add_in_chans(model, "features")
    add_config(model)
