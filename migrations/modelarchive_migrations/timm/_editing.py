"""Small edits to a saved layer. Each leaves alone a layer that is already as it is today."""

import copyreg
from collections.abc import Sequence
from typing import Any

from torch import nn

from modelarchive.hooks import Module
from modelarchive_migrations.timm._names import spellings
from modelarchive_migrations.timm._registration import changes, refuse

#: The ways to go through a layer's children without naming them.
LISTINGS = ("children", "named_children", "_modules")


class Unbuilt:
    """Is saved as an instance of `cls` with this state. No constructor runs."""

    def __init__(self, cls: type, state: dict[str, Any]) -> None:
        self._reduced = (copyreg.__newobj__, (cls,), state)  # type: ignore[attr-defined]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self._reduced


def has(module: Module, name: str) -> bool:
    return name in module.state or name in module.submodules or name in module.tensors


def add(module: Module, **attributes: Any) -> None:
    for name, value in attributes.items():
        if not has(module, name):
            module.state[name] = value


def add_identities(module: Module, *names: str) -> None:
    """Old releases left `None` where today's call a layer that does nothing."""
    for name in names:
        if module.submodules.get(name) is None and module.state.get(name) is None:
            module.state.pop(name, None)
            module.submodules[name] = nn.Identity()


def add_dropout(module: Module, name: str, rate: float = 0.0) -> None:
    if name not in module.submodules:
        module.submodules[name] = nn.Dropout(rate)


def split(module: Module, name: str) -> None:
    """A dropout that was called twice has a slot for each call."""
    if name in module.submodules and f"{name}1" not in module.submodules:
        changes(module, name)
        module.submodules[f"{name}1"] = module.submodules[f"{name}2"] = module.submodules.pop(name)


def drop_average_pool(module: Module) -> None:
    """Since 0.3, a block that weighs channels takes their means itself."""
    if is_torch(module.submodules.get("avg_pool"), "AdaptiveAvgPool2d"):
        del module.submodules["avg_pool"]


def make_gate_a_layer(module: Module) -> None:
    if "gate_fn" in module.state:
        from timm.layers.activations import HardSigmoid
        from timm.layers.activations_me import HardSigmoidMe

        gates = {"sigmoid": nn.Sigmoid, "hardsigmoid": nn.Hardsigmoid}
        gates |= {"hard_sigmoid": HardSigmoid, "hard_sigmoid_me": HardSigmoidMe}
        home, _, name = getattr(module.state.pop("gate_fn"), "name", "").rpartition(".")
        if name not in gates or home.partition(".")[0] not in ("timm", "torch"):
            refuse(module, "its gate is a function that the pack does not know")
        module.submodules["gate"] = gates[name]()


def put_in_order(module: Module, names: Sequence[str]) -> None:
    """Other children follow. Some of timm's methods go by position, as much users' code does."""
    children = module.state["_modules"]
    order = [name for name in names if name in children]
    order += [name for name in children if name not in names]
    if order != list(children):
        children.update({name: children.pop(name) for name in order})


def make_sequential(layers: Module) -> None:
    if is_torch(layers, "ModuleList"):
        layers.target = "torch.nn.modules.container.Sequential"


def is_timm(layer: Any, name: str) -> bool:
    return getattr(layer, "class_name", "") in spellings(f"timm.{name}")


def is_torch(layer: Any, name: str) -> bool:
    saved_as = getattr(layer, "class_name", "")
    return saved_as.startswith("torch.nn.") and saved_as.endswith(f".{name}")


def add_in_chans(model: Module, stem: str) -> None:
    """The first convolution of the stem knows, unless it has been replaced by something else."""
    layer = model.submodules.get(stem)
    while isinstance(layer, Module) and "in_channels" not in layer.state:
        layer = next(iter(layer.submodules.values()), None)
    if isinstance(layer, Module):
        add(model, in_chans=layer.state["in_channels"])


def add_config(model: Module) -> None:
    """Without the new name, `resolve_data_config` gives ImageNet's preprocessing, unannounced."""
    if "default_cfg" in model.state and "pretrained_cfg" not in model.state:
        model.state["pretrained_cfg"] = model.state["default_cfg"]


def set_head_width(model: Module) -> None:
    """Before 1.0.31 it was not doubled for a pool that joins means and maxima."""
    model.state["head_hidden_size"] = pooled_width(model, model.state["num_features"])


def pooled_width(owner: Module, channels: int) -> int:
    pool = owner.submodules.get("global_pool")
    kind = pool.state.get("pool_type", "") if isinstance(pool, Module) else ""
    return channels * 2 if kind.endswith("catavgmax") else channels
