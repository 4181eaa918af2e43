"""Where each tensor goes: every form of `map_location`, and what happens without one."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import torch

MapLocation: TypeAlias = "str | torch.device | Mapping[Any, Any] | Callable[..., Any] | None"


_MEGENGINE_DEVICE = re.compile(r"(cpu|gpu|xpu(?=x|\d)|multithread)(x|\d+)(:\w+)?")


def torch_name(device: str) -> str:
    """A device as torch names it, from that or from MegEngine's `gpu1`, `cpu0` or `xpux`."""
    match = _MEGENGINE_DEVICE.fullmatch(device)
    if match is None:
        return device
    return "cpu" if match[1] != "gpu" else "cuda" if match[2] == "x" else f"cuda:{match[2]}"


def is_available(name: str) -> bool:
    if name in ("cpu", "meta"):
        return True
    import torch

    try:
        device = torch.device(name)
    except RuntimeError:
        return False
    if device.type in ("cpu", "meta"):
        return True
    if device.type == "mps":
        # `torch.mps` has no `is_available` in torch 2.1.
        return torch.backends.mps.is_available() and not device.index
    backend: Any = getattr(torch, device.type, None)
    if not getattr(backend, "is_available", bool)():
        return False
    return (device.index or 0) < getattr(backend, "device_count", lambda: 1)()


def _takes_a_storage(function: Callable[..., Any]) -> bool:
    """Tell torch's `(storage, location)` from a function of the device name alone."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return False
    try:
        bound = signature.bind("cpu")
    except TypeError:
        return True
    return list(bound.arguments.values()) == [("cpu",)]


class Placement:
    """One load's decisions about devices."""

    def __init__(self, map_location: MapLocation = None) -> None:
        #: torch's `lambda storage, location:`, which is given each storage once it is read.
        self.mover: Callable[..., Any] | None = None
        #: Where the tensors of each device in the file went.
        self.chosen: dict[str, str] = {}
        #: Devices that this machine lacks, for which the CPU stood in.
        self.missing: list[str] = []
        self.was_asked = map_location is not None
        self._choose: Callable[[str], Any]
        if isinstance(map_location, Mapping):
            table = {torch_name(str(old)): new for old, new in map_location.items()}
            self._choose = lambda name: table.get(name, table.get(name.partition(":")[0]))
        elif callable(map_location) and _takes_a_storage(map_location):
            self.mover, self._choose = map_location, lambda name: None
        elif callable(map_location):
            self._choose = map_location
        else:
            self._choose = lambda name: map_location

    def target(self, saved: str) -> str:
        """The device for what was saved on `saved`."""
        if saved not in self.chosen:
            self.chosen[saved] = saved if saved == "meta" else self._decide(saved)
        return self.chosen[saved]

    def _decide(self, saved: str) -> str:
        asked = self._choose(saved)
        if asked is None:
            if is_available(saved):
                return saved
            self.missing.append(saved)
            return "cpu"
        name = f"cuda:{asked}" if type(asked) is int else torch_name(str(asked))
        if not is_available(name):
            raise ValueError(
                f"map_location asks for {name!r}, which is not a device of this machine. "
                'Name one that is, such as "cpu".'
            )
        return "cpu" if name.startswith("cpu") else name

    def for_value(self, name: str) -> str | None:
        """Where a device that code or an attribute names has gone. None if it stays.

        Nothing follows to the meta device, which a model leaves again before it runs.
        """
        kind = name.partition(":")[0]
        alike = [old for old in self.chosen if old.partition(":")[0] == kind]
        if name in self.chosen:
            target = self.chosen[name]
        elif alike and (name == kind or not self._has_a_rule_for(name)):
            target = self.chosen[alike[0]]
            if target == alike[0] and is_available(name):
                return None
        elif self._has_a_rule_for(name):
            target = self._decide(name)
        elif self.mover is not None and len(set(self.chosen.values())) == 1:
            [target] = set(self.chosen.values())
        else:
            target = "meta"
        if target != "meta":
            return target
        return None if is_available(name) else "cpu"

    def _has_a_rule_for(self, name: str) -> bool:
        try:
            return self._choose(name) is not None
        except LookupError:  # A function that knows only the devices of the file's tensors.
            return False

    def doubts(self) -> list[str]:
        return (
            [
                f"The file was saved on {', '.join(self.missing)}, which this machine lacks, so it "
                'was loaded to the CPU. Pass map_location="cpu" to say that this is intended.'
            ]
            if self.missing
            else []
        )
