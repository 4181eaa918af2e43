"""MLP-Mixer, ResMLP and gMLP."""

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import (
    LISTINGS,
    add,
    add_config,
    add_dropout,
    add_in_chans,
    put_in_order,
)
from modelarchive_migrations.timm._registration import changes, mends
from modelarchive_migrations.timm.vision_transformer import add_feature_info


@mends("models.mlp_mixer.MlpMixer")
def mixer(model: Module) -> None:
    """Pool in the head, and add the sizes that it gained."""
    state = model.state
    if "global_pool" not in state:
        changes(model, "forward_features")
    if "head_drop" not in model.submodules:
        changes(model, *LISTINGS)
        add_dropout(model, "head_drop")
        put_in_order(model, ["stem", "blocks", "norm", "head_drop", "head"])
    if "embed_dim" not in state:
        state["embed_dim"] = model.submodules["stem"].submodules["proj"].state["out_channels"]
    add(model, num_features=state["embed_dim"], head_hidden_size=state["embed_dim"])
    add(model, global_pool="avg", grad_checkpointing=False)
    add_feature_info(model, "stem")
    add_in_chans(model, "stem")
    add_config(model)
