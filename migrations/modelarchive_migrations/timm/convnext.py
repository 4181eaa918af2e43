"""ConvNeXt. Its norm in timm 0.5 is refused: the variance depended on the memory layout."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    add,
    add_config,
    add_identities,
    add_in_chans,
    is_torch,
    put_in_order,
)
from modelarchive_migrations.timm._registration import mends
from modelarchive_migrations.timm.heads import add_head_sizes

_HEAD = ["global_pool", "norm", "flatten", "pre_logits", "drop", "fc"]


@mends("models.convnext.ConvNeXtBlock")
def block(module: Module) -> None:
    """Add a plain shortcut."""
    add_identities(module, "shortcut")


@mends("models.convnext.ConvNeXtStage")
def stage(module: Module) -> None:
    """Add `grad_checkpointing`."""
    add(module, grad_checkpointing=False)


@mends("models.convnext.ConvNeXt")
def convnext(model: Module) -> None:
    """Make the head one that can be reset, and add the sizes that it gained."""
    head, width = model.submodules["head"], model.state["num_features"]
    old_parts = [name for name in _HEAD if name != "pre_logits"]
    if is_torch(head, "Sequential") and list(head.submodules) == old_parts:
        head.target = "timm.layers.classifier.NormMlpClassifierHead"
        add_identities(head, "pre_logits")
        put_in_order(head, _HEAD)
        use_conv = is_torch(head.submodules["flatten"], "Identity")
        add(head, in_features=width, num_features=width, hidden_size=None, use_conv=use_conv)
    add_head_sizes(model)
    add_in_chans(model, "stem")
    add_config(model)
