"""Since timm 0.6, a batch norm holds the activation that follows it."""

from collections import OrderedDict

from torch import nn

from modelarchive.hooks import Module
from modelarchive_migrations.timm._editing import Unbuilt, is_torch
from modelarchive_migrations.timm._registration import warn


def fuse(owner: Module, norm_name: str, act_name: str | None = None) -> None:
    """The saved norm is not edited, since the model may also use it beside its activation."""
    from timm.layers import BatchNormAct2d, SyncBatchNormAct

    norm, is_training = owner.submodules[norm_name], owner.state["training"]
    act = owner.submodules.pop(act_name) if act_name else nn.Identity().train(is_training)
    is_synchronized = is_torch(norm, "SyncBatchNorm")
    if not (is_synchronized or is_torch(norm, "BatchNorm2d")):
        if act_name:
            owner.submodules[norm_name] = nn.Sequential(OrderedDict(norm=norm, act=act))
        return
    if act_name and norm.state["_forward_hooks"]:
        warn(owner, f"the hooks on {norm_name} now run after the activation")
    children = OrderedDict(drop=nn.Identity().train(is_training), act=act)
    cls = SyncBatchNormAct if is_synchronized else BatchNormAct2d
    owner.state["_modules"][norm_name] = Unbuilt(cls, {**norm.state, "_modules": children})
