"""A `PeftModel` is stored as its base model, its adapters' configs and their weights.

Archives name `rebuild_model`, `rebuild_config` and `load_adapter`, so those stay for good.
"""

from __future__ import annotations

import copy
import dataclasses
import importlib
from enum import Enum
from typing import Any

import torch
from torch import nn

from modelarchive import MigrationError, register_reducer
from modelarchive.hooks import without_warnings
from modelarchive_migrations.transformers.alterations import (
    Comparison,
    apply,
    is_under,
    put,
    tensors_of,
)
from modelarchive_migrations.transformers.files import Files, all_in, unpacked
from modelarchive_migrations.transformers.models import stored_as_a_pickle

#: Where peft's wrappers keep the module whose place they took.
_WRAPPED = ("base_layer", "original_module")


@register_reducer("peft.PeftConfig")
def reduce_config(config: Any) -> tuple[Any, ...]:
    fields = {
        field.name: value.value if isinstance(value, Enum) else value
        for field in dataclasses.fields(config)
        if field.init and field.name != "runtime_config"
        for value in [getattr(config, field.name)]
    }
    return rebuild_config, (type(config), fields)


def rebuild_config(cls: Any, fields: dict[str, Any]) -> Any:
    known = {field.name for field in dataclasses.fields(cls)}
    if lost := [name for name, value in fields.items() if name not in known and value]:
        raise MigrationError(
            f"This release of peft's {cls.__name__} lacks settings that the adapter uses.",
            lost,
            "Load it with the release that saved it.",
        )
    with without_warnings():
        return cls(**{name: value for name, value in fields.items() if name in known})


def _without_adapters(module: nn.Module, copies: dict[int, Any], hollow: bool) -> Any:
    """A copy of the module tree that shares its tensors, or if `hollow` has them on `meta`."""
    while type(module).__module__.startswith("peft.") and (
        inner := next((module._modules[n] for n in _WRAPPED if n in module._modules), None)
    ):
        module = inner
    if id(module) not in copies:
        twin = copies[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            is_pefts = name == "peft_config" or type(
                getattr(value, "__self__", None)
            ).__module__.startswith("peft.")
            if not is_pefts and getattr(value, "__self__", None) is not module:
                vars(twin)[name] = copy.copy(value) if isinstance(value, dict | set) else value
            elif not is_pefts and value.__func__ is not getattr(type(module), name, None):
                vars(twin)[name] = type(value)(value.__func__, twin)
        for name, child in module._modules.items():
            twin._modules[name] = (
                child if child is None else _without_adapters(child, copies, hollow)
            )
        for name, parameter in module._parameters.items():
            if hollow and parameter is not None:
                meta = nn.Parameter(parameter.detach().to("meta"), requires_grad=False)
                twin._parameters[name] = copies.setdefault(id(parameter), meta)
    return copies[id(module)]


def _wrapped(base: nn.Module, configs: dict[str, Any]) -> Any:
    peft = importlib.import_module("peft")
    plain = copy.deepcopy(configs)
    for config in plain.values():
        # Some ways to initialise an adapter also edit the base weights, which has been done.
        if hasattr(config, "init_lora_weights"):
            config.init_lora_weights = True
    (first, config), *others = plain.items()
    with torch.random.fork_rng(devices=[]), without_warnings():
        model = peft.get_peft_model(base, config, adapter_name=first)
        for name, config in others:
            model.add_adapter(name, config)
    model.peft_config.update(configs)
    return model


@register_reducer("peft.PeftModel")
def reduce_model(model: Any) -> tuple[Any, ...] | None:
    configs, inner = dict(model.peft_config), model.get_base_model()
    try:
        skeleton = _wrapped(_without_adapters(inner, {}, hollow=True), configs)
    except Exception as error:
        stored_as_a_pickle(model, f"its configs alone do not build it ({error})")
        return None
    if type(skeleton) is not type(model):
        stored_as_a_pickle(model, "its configs build another class")
        return None
    found = Comparison(model, skeleton)
    trainable = [name for name, tensor in found.tensors.items() if tensor.requires_grad]
    base = _without_adapters(inner, {}, hollow=False)
    weights, derived, foreign = found.sorted_tensors()
    arguments = (base, configs, derived, foreign, trainable, list(found.replaced), weights)
    return rebuild_model, arguments, found.alterations(), None, None, apply


def rebuild_model(
    base: nn.Module,
    configs: dict[str, Any],
    derived: list[tuple[str, torch.Tensor]],
    foreign: list[str],
    trainable: list[str],
    replaced: list[str],
    state_dict: dict[str, torch.Tensor],
) -> Any:
    tensors = {name: t for name, t in state_dict.items() if name not in foreign} | dict(derived)
    given = {id(tensor) for tensor in tensors_of(base).values()}
    model = _wrapped(base, configs)
    wanted = {n: t for n, t in tensors_of(model).items() if not is_under(n, replaced)}
    # The base has its weights already, under whatever names its library now gives them.
    problems = [
        f"{name} is new" for name, t in wanted.items() if name not in tensors and id(t) not in given
    ]
    problems += [
        f"{name} has no place"
        for name in tensors
        if name not in wanted and not set(name.split(".")).isdisjoint(configs)
    ]
    if problems:
        raise MigrationError(
            "The adapters' weights do not fit these releases of peft and the base model's library.",
            problems,
            "Load it with the releases that saved it.",
        )
    for name, tensor in wanted.items():
        if name in tensors and tensors[name].shape == tensor.shape:
            put(model, name, tensors[name])
    for name, tensor in tensors.items():
        if isinstance(tensor, nn.Parameter):
            tensor.requires_grad_(name in trainable)
    return model


def load_adapter(
    library: Any, base: nn.Module, files: Files, state_dict: dict[str, torch.Tensor]
) -> Any:
    """The model of a folder that holds both an adapter and its base."""
    config = {"adapter_config.json": files["adapter_config.json"]}
    with unpacked(config, all_in("adapter_model.safetensors", state_dict), state_dict) as folder:
        return library.PeftModel.from_pretrained(base, str(folder))
