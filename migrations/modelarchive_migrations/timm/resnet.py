"""ResNet, with ResNeXt and the other variants that share its classes."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    add,
    add_config,
    add_identities,
    add_in_chans,
    set_head_width,
)
from modelarchive_migrations.timm._registration import mends, refuse, warn


@mends("models.resnet.BasicBlock", "models.resnet.Bottleneck")
def block(module: Module) -> None:
    """Fill its empty slots."""
    children = list(module.submodules)
    if "act1" not in children:
        refuse(module, "it is older than timm 0.2")
    if "drop_block" in children and children.index("drop_block") > children.index("conv2") + 2:
        warn(module, "in training, DropBlock ran after each norm, and now runs once")
    add_identities(module, "drop_block", "aa")


@mends("models.resnet.ResNet")
def resnet(model: Module) -> None:
    """Add the sizes and switches that it gained."""
    add(model, grad_checkpointing=False)
    set_head_width(model)
    add_in_chans(model, "conv1")
    add_config(model)
