"""A state dict as one flat mapping, in which a layer's version moves with its tensors."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch

#: Stands for a layer's entry in `_metadata`. No tensor can have this name.
METADATA = "\0"
#: torch supplies it where it is missing, and evaluation does not read it.
COUNT = "num_batches_tracked"

#: A value of None empties a parameter or buffer that the built layer has filled.
Entries = dict[str, Any]


def joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def entries_of(state: Mapping[str, Any]) -> Entries:
    versions = getattr(state, "_metadata", {})
    return {**state, **{joined(path, METADATA): value for path, value in versions.items()}}


def state_dict_of(entries: Entries) -> OrderedDict[str, Any]:
    state: Any = OrderedDict()
    state._metadata = {}
    for key, value in entries.items():
        if key.endswith(METADATA):
            state._metadata[key.rpartition(".")[0]] = value
        else:
            state[key] = value
    return state


def split(entries: Entries) -> tuple[Entries, dict[str, Entries]]:
    """A layer's own entries, and those of each child."""
    own: Entries = {}
    children: dict[str, Entries] = {}
    for key, value in entries.items():
        head, dot, rest = key.partition(".")
        if dot:
            children.setdefault(head, {})[rest] = value
        else:
            own[key] = value
    return own, children


def slots_of(layer: torch.nn.Module) -> dict[str, torch.Tensor | None]:
    return {**layer._parameters, **layer._buffers}


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if not (torch.is_tensor(first) and torch.is_tensor(second)):
        return False
    try:
        torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return False
    return True


def are_same(first: Entries, second: Entries) -> bool:
    return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)


def count_misfits(entries: Entries, expected: Mapping[str, Any]) -> int:
    """The keys that only one of them has, and those whose shapes differ."""
    keys = {key for key in entries if not key.endswith(METADATA)}
    missing = [key for key in expected if key not in keys and not key.endswith(COUNT)]
    return (
        len(missing)
        + len(keys - expected.keys())
        + sum(
            entries[key] is not None and shape_of(entries[key]) != shape_of(expected[key])
            for key in keys & expected.keys()
        )
    )


def shape_of(value: Any) -> object:
    """None where there is none, as for a lazy layer's parameter."""
    return None if torch.nn.parameter.is_lazy(value) else getattr(value, "shape", None)
