"""What differs between a survey and the running torch, less what the hooks cover."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import NamedTuple

import torch

import modelarchive
from modelarchive.hooks.registry import registered
from modelarchive.releases import release_numbers
from modelarchive.testing import scoped_hooks
from support.semantics import is_same, run_migrated

from . import layers, probes, surface
from .surface import Parameter
from .survey import SavedLayer, Survey


class Finding(NamedTuple):
    kind: str
    #: A name, an overload, a layer's case or a probe. A reason is stated for one of these.
    subject: str
    detail: str


def breaks(old: list[Parameter], new: list[Parameter]) -> Iterator[str]:
    """The ways in which a call that fitted `old` fails under `new`, or means something else."""
    now = {each.name: each for each in new}
    by_place = [[each.name for each in side if each.is_positional] for side in (old, new)]
    for then in old:
        if (found := now.get(then.name)) is None:
            yield f"{then.name} is gone"
        elif then.is_positional and _place(then, by_place[0]) != _place(found, by_place[1]):
            yield f"{then.name} has moved"
        elif then.default not in (None, found.default):
            yield f"the default of {then.name} was {then.default}, and is {found.default or 'gone'}"
        elif found.type not in (then.type, f"Optional[{then.type}]"):
            yield f"{then.name} was {then.type}, and is {found.type}"
    for name in now.keys() - {each.name for each in old}:
        if now[name].default is None and not name.startswith("*"):
            yield f"{name} is new and required"


def _place(parameter: Parameter, names: list[str]) -> int | None:
    return names.index(parameter.name) if parameter.is_positional else None


def hooked(release: str) -> set[str]:
    """The targets of the hooks that lead from `release` to the running torch."""
    then, now = release_numbers(release), release_numbers(torch.__version__)
    of_torch = (h for h in registered() if h.boundary and h.boundary.library == "torch")
    return {
        spelling
        for hook in of_torch
        if then < hook.boundary.numbers <= now
        for spelling in (hook.name, hook.target)
    }


def of_names(old: Survey) -> Iterator[Finding]:
    covered, now = hooked(old.release), surface.signatures()
    for name, parameters in old.signatures.items():
        if name in covered or name.removesuffix(".forward") in covered:
            continue
        if name not in now and not surface.exists(name):
            yield Finding("name", name, "gone")
        elif parameters and now.get(name) and (faults := [*breaks(parameters, now[name])]):
            yield Finding("signature", name, "; ".join(faults))


def of_operators(old: Survey) -> Iterator[Finding]:
    covered, now = hooked(old.release), surface.operators()
    for name, parameters in old.operators.items():
        faults = [*breaks(parameters, now[name])] if name in now else ["gone"]
        if faults and covered.isdisjoint([name, name.partition(".")[0]]):
            yield Finding("operator", name, "; ".join(faults))


def of_layers(old: Survey) -> Iterator[Finding]:
    covered = hooked(old.release)
    for name, saved in old.layers.items():
        try:
            faults = [*_of_saved_layer(saved, old.release), *_of_new_layer(saved, covered)]
        except Exception as error:
            faults = [f"raises {error!r}"]
        if faults:
            yield Finding("layer", name, "; ".join(faults))


def _of_saved_layer(saved: SavedLayer, release: str) -> Iterator[str]:
    layer = modelarchive.load(io.BytesIO(saved.file), saved_with=f"torch=={release}", trust=True)
    gained = layers.attributes(layers.build(saved.constructor)).keys() - saved.attributes.keys()
    for path in sorted(gained):
        owner, _, name = path.rpartition(".")
        if not hasattr(layer.get_submodule(owner), name):
            yield f"a saved one lacks {path}"
    outputs = layers.outputs(layer, saved.inputs)
    try:
        torch.testing.assert_close(outputs, saved.outputs, equal_nan=True)
    except AssertionError as error:
        yield f"other outputs: {' '.join(str(error).split())}"


def _of_new_layer(saved: SavedLayer, covered: set[str]) -> Iterator[str]:
    """Archived source constructs layers too, and may read their attributes."""
    layer = layers.build(saved.constructor)
    now = layers.attributes(layer)
    if f"torch.nn.{type(layer).__name__}" not in covered:
        for path, then in saved.attributes.items():
            if not path.rpartition(".")[2].startswith("_") and now.get(path) != then:
                yield f"{path} of a new one was {then}, and is {now.get(path, 'gone')}"


def of_results(old: Survey) -> Iterator[Finding]:
    """A probe is covered if its migrated source gives the old result, or a hook warns of it."""
    plain = probes.results(list(old.results), probes.as_given)
    changed = [probe for probe, then in old.results.items() if not is_same(plain[probe], then)]
    yield from (Finding("result", p, "crashes") for p in changed if plain[p] == probes.CRASHES)
    changed = [probe for probe in changed if plain[probe] != probes.CRASHES]
    for probe, outcome in zip(changed, run_migrated(changed, old.release), strict=True):
        if not (is_same(outcome.result, old.results[probe]) or outcome.is_warned):
            yield Finding("result", probe, f"was {old.results[probe]}, is {outcome.result}")


def differences(old: Survey, *, hooks: bool = True) -> list[Finding]:
    with scoped_hooks(packs=hooks):
        return [*of_names(old), *of_operators(old), *of_results(old), *of_layers(old)]
