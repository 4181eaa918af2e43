"""Which device stands for each GPU that a load's code names."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from modelarchive.tensors.devices import Placement, is_available


class Caller(NamedTuple):
    """What the function that asks for a GPU shows of where the model runs."""

    #: Its `self`, and its first parameter after that.
    layer: object = None
    operand: object = None
    is_constructor: bool = False
    #: The call is that of a `with` statement.
    is_entered: bool = False


NOBODY = Caller()


class Whereabouts:
    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        #: Where the load put its weights, and a layer that shows where they are now.
        self._homes: list[torch.device] = []
        self._witness: weakref.ref[torch.nn.Module] | None = None
        #: The saved values that were replaced and the devices that code made, each with the name
        #: that it stands for. An equal device that was read from a tensor means what it says.
        self._named: list[tuple[object, str]] = []
        self._targets: dict[str, torch.device] = {}

    def watch(self, layers: Iterable[torch.nn.Module]) -> None:
        """Note where these new layers are, to notice when their user moves them."""
        for layer in layers:
            if (device := _own_device(layer)) is not None:
                self._witness = self._witness or weakref.ref(layer)
                self._homes += [device] * (device not in self._homes)

    def replacement(self, name: str, kind: type) -> Any:
        """A string or a `torch.device` for where a saved device went."""
        return self._standing_for(name, kind(torch.device(self.placement.for_value(name) or name)))

    def made(self, device: torch.device) -> torch.device:
        """Note that code has named this device."""
        return self._standing_for(str(device), device)

    def _standing_for(self, name: str, value: Any) -> Any:
        for known, named in self._named:
            if named == name and type(known) is type(value) and known == value:
                return known
        self._named.append((value, name))
        return value

    def has_left_a_gpu(self) -> bool:
        """Whether a saved tensor or device is now the CPU's."""
        moves = [*self.placement.chosen.items(), *((name, str(now)) for now, name in self._named)]
        return any(new == "cpu" and old != "cpu" for old, new in moves)

    def name_of(self, value: object) -> str | None:
        """The device that was saved or written where `value` now is."""
        for known, name in self._named:
            if value is known:
                return name
        return None

    def target(self, name: str, caller: Caller = NOBODY) -> torch.device:
        """The device for code that asks for `name`."""
        now = self._now(caller)
        if now is not None and now not in self._homes:
            # Its user has moved the model, and may have spread it over the GPUs that it names.
            is_spread = now.type == "cuda" and name.startswith("cuda:") and is_available(name)
            return torch.device(name) if is_spread else now
        if name not in self._targets:
            self._targets[name] = torch.device(self.placement.for_value(name) or name)
        return self._targets[name]

    def _now(self, caller: Caller) -> torch.device | None:
        if isinstance(caller.operand, torch.Tensor) and not caller.operand.is_cpu:
            return caller.operand.device
        own = None if caller.is_constructor or not self._homes else _device_of(caller.layer)
        if own is None and self._witness is not None:
            return _device_of(self._witness())
        return own

    def is_on_a_gpu(self, caller: Caller = NOBODY) -> bool:
        return self.target("cuda", caller).type == "cuda"


def _own_device(layer: torch.nn.Module) -> torch.device | None:
    for registry in ("_parameters", "_buffers"):
        weights = layer.__dict__.get(registry)
        for weight in weights.values() if isinstance(weights, dict) else ():
            if isinstance(weight, torch.Tensor):
                return weight.device
    return None


def _device_of(owner: object) -> torch.device | None:
    """That of a layer's first weight."""
    if isinstance(owner, torch.nn.Module) and "_modules" in owner.__dict__:
        for layer in owner.modules():
            if (device := _own_device(layer)) is not None:
                return device
    return None
