"""Converts the chosen state dict, and loads it strictly."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import torch

from modelarchive.contents import History
from modelarchive.errors import MigrationError
from modelarchive.hooks.run.doubts import warnings_of
from modelarchive.report import Report
from modelarchive.report.doubts import Doubt, as_warnings
from modelarchive.state_dicts.hooked.classes import Classes
from modelarchive.state_dicts.hooked.conversion import Conversion
from modelarchive.state_dicts.hooked.entries import is_same
from modelarchive.state_dicts.hooked.verdicts import Converted
from modelarchive.state_dicts.weights import Choice

_REMEDY = "Give build= the class and the arguments that the weights were trained with."


def load(model: torch.nn.Module, choice: Choice, classes: Classes, report: Report) -> History:
    """Returns the hooks that the weights have had, and the doubts about the outputs."""
    converted = Conversion(classes, model, evidence=choice.converted).run(choice.state)
    what = f"The state dict{f' at {choice.place}' if choice.place else ''}"
    if converted.refusals:
        remedy = "Do as the hook says, or override it with your own."
        raise MigrationError(f"{what} cannot be converted.", converted.refusals, remedy)
    guessed = [Doubt(at, classes.unit.guessing(side, hook)) for side, hook, at in converted.guesses]
    doubts = warnings_of([*converted.doubts, *guessed])
    try:
        doubts += _load(model, converted)
    except RuntimeError as error:
        lines = str(error).split("\n\t")
        problems = [line.strip() for line in lines[1:] or lines]
        raise MigrationError(
            f"{what} does not fit the model.", [*problems, *doubts], _REMEDY
        ) from None
    # The source may have raised the same question about its release.
    said = " ".join(report.warnings)
    report.warnings += [each for each in doubts if each.split(": ", 1)[-1] not in said]
    report.changes += converted.changes
    report.notes += as_warnings(converted.notes)
    return History(applied={hook.id: hook.revision for hook in converted.hooks}, doubts=doubts)


def _load(model: torch.nn.Module, converted: Converted) -> list[str]:
    """torch decides what fits, since a layer may convert the keys of an older release."""
    layers = dict(model.named_modules(remove_duplicate=False))
    for (path, name), value in converted.attributes.items():
        vars(layers[path])[name] = value
    state: Any = OrderedDict()
    state._metadata = getattr(converted.state, "_metadata", {})
    for key, value in converted.state.items():
        path, _, name = key.rpartition(".")
        layer = layers.get(path) if converted.has_edited(key) else None
        if layer is not None and (value is None or name in layer._non_persistent_buffers_set):
            setattr(layer, name, value)
        else:
            state[key] = value
    doubts = _settle_ties(model, state, converted)
    model.load_state_dict(state, strict=True)
    return doubts


def _settle_ties(model: torch.nn.Module, state: dict[str, Any], converted: Converted) -> list[str]:
    """Where one tensor is given two values, torch would silently keep the last."""
    holders: dict[int, list[str]] = {}
    for key, tensor in model.state_dict(keep_vars=True).items():
        if torch.is_tensor(tensor) and key in state:
            holders.setdefault(id(tensor), []).append(key)
    doubts = []
    for keys in holders.values():
        if all(is_same(state[key], state[keys[0]]) for key in keys):
            continue
        tied = " and ".join(keys)
        if any(map(converted.has_edited, keys)) and _separate(model, keys):
            doubts.append(f"{tied} were one tensor, and a hook has made them separate.")
        else:
            doubts.append(
                f"{tied} are one tensor in the model, and the state dict has different values for "
                f"them. All have that of {keys[-1]}. If they were trained apart, build them apart."
            )
    return doubts


def _separate(model: torch.nn.Module, keys: list[str]) -> bool:
    """False if it cannot be done, since one layer has several of the names."""
    slots = [(model.get_submodule(path), n) for k in keys for path, _, n in [k.rpartition(".")]]
    if len(set(slots)) < len(slots):
        return False
    for layer, name in slots:
        tensor = getattr(layer, name)
        copy = tensor.detach().clone()
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        setattr(
            layer, name, torch.nn.Parameter(copy, tensor.requires_grad) if is_parameter else copy
        )
    return True
