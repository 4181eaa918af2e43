"""RegNet."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    add,
    add_config,
    add_identities,
    add_in_chans,
    put_in_order,
)
from modelarchive_migrations.timm._registration import changes, mends, refuse
from modelarchive_migrations.timm.heads import add_head_sizes

_PARTS = ["stem", "s1", "s2", "s3", "s4", "final_conv", "head"]


@mends("models.regnet.Bottleneck")
def block(module: Module) -> None:
    """Keep the shortcut: before 0.6, no `downsample` meant a plain one, and now it means none."""
    if module.submodules["conv1"].class_name.endswith(".ConvBnAct"):
        add_identities(module, "se", "downsample", "drop_path")


@mends("models.regnet.RegStage")
def stage(module: Module) -> None:
    """Add `grad_checkpointing`."""
    add(module, grad_checkpointing=False)


@mends("models.regnet.RegNet")
def regnet(model: Module) -> None:
    """Add an empty last convolution, and the sizes that it gained."""
    if "final_conv" not in model.submodules:
        if list(model.submodules) != [name for name in _PARTS if name != "final_conv"]:
            refuse(model, "it ran each of its children, and those are not the usual ones")
        changes(model, *LISTINGS)
        add_identities(model, "final_conv")
        put_in_order(model, _PARTS)
    add_head_sizes(model)
    add_in_chans(model, "stem")
    add_config(model)
