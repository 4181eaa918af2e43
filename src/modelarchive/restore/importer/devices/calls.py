"""Makes archived code's calls with the model's device in place of the GPU that they name."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import torch

from modelarchive.contents import ADAPTERS
from modelarchive.environment.installed import is_platform
from modelarchive.restore.importer.devices.gpu_types import (
    GpuType,
    is_gpu_type,
    on_the_cpu,
    stand_in_for,
)
from modelarchive.restore.importer.devices.uses import LOADERS, NEED_A_GPU, TAKE_A_DEVICE
from modelarchive.restore.importer.devices.whereabouts import NOBODY, Caller, Whereabouts
from modelarchive.restore.importer.unloading import PREFIX
from modelarchive.tensors.devices import Placement

#: `get_device()` is -1 on the CPU, and old code makes a GPU's name of it.
_NO_GPU = "cuda:-1"
_GPU_TYPES = "torch.cuda."
#: By the module of a loader, the position of its `map_location`.
_MAP_LOCATION_AT = {"torch.serialization": 1, "torch.hub": 2}
_WITHOUT_A_GPU: dict[str, Callable[[], Any]] = {"device": nullcontext, "current_device": int}


@dataclass
class _Call:
    caller: Caller
    #: What `function` is an attribute of, if it is one.
    holder: Any
    name: str
    function: Any
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def device(self) -> Any:
        is_first = self.args and self.name in TAKE_A_DEVICE
        return self.kwargs.get("device", self.args[0] if is_first else None)

    def become(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, list(args), kwargs


class Devices:
    """What one load's code calls."""

    def __init__(self, placement: Placement | None = None) -> None:
        self.whereabouts = Whereabouts(placement or Placement())
        self._types: dict[Any, GpuType] = {}
        #: Whether the archive says that the model ran on a GPU, or its code has asked for one.
        self.knows_of_a_gpu = False
        # Unlike `is_available`, counting leaves a forked child free to use the GPU.
        self._gpus = torch.cuda.device_count()

    @cached_property
    def is_needed(self) -> bool:
        """False where the code can run as it is written. Read it once the tensors are placed."""
        placement = self.whereabouts.placement
        return placement.was_asked or bool(placement.missing) or not self._gpus

    def is_from_a_gpu(self) -> bool:
        return self.knows_of_a_gpu or self.whereabouts.has_left_a_gpu()

    def tensor_type(self, value: Any) -> Any:
        if not is_gpu_type(value) or not self.is_needed:
            return value
        if value not in self._types:
            self._types[value] = stand_in_for(value, self.whereabouts)
        return self._types[value]

    def method(
        self, caller: Any, holder: Any, name: str, /, *args: Any, **kwargs: Any
    ) -> Callable[[], Any]:
        """The call of an attribute of `holder`, as it is to be made."""
        call = _Call(Caller(*caller), holder, name, getattr(holder, name), list(args), kwargs)
        return self._placed_call(call)

    def function(
        self, caller: Any, function: Any, name: str, /, *args: Any, **kwargs: Any
    ) -> Callable[[], Any]:
        return self._placed_call(_Call(Caller(*caller), None, name, function, list(args), kwargs))

    def placed(self, value: Any, caller: Caller = NOBODY) -> Any:
        """What to give torch in place of an argument that may name a GPU."""
        asked = self._asked(value)
        if asked is None:
            return value
        target = self.whereabouts.target(asked, caller)
        if target.type == "cpu":
            self.knows_of_a_gpu = True
        return str(target) if isinstance(value, str) else target

    def _asked(self, value: object) -> str | None:
        """The GPU that an argument names. A number is one, where torch takes a device."""
        if type(value) is GpuType:
            return "cuda"
        if type(value) is int:
            return f"cuda:{value}" if value >= 0 else "cuda"
        if not isinstance(value, (str, torch.device)):
            return None
        if named := self.whereabouts.name_of(value):
            # A CPU that code names stays the CPU, and a layer's own has already been placed.
            return None if named == "cpu" else named
        if isinstance(value, torch.device) and self._gpus:
            return None
        name = str(value)
        if name == _NO_GPU or name.startswith(_GPU_TYPES):
            return "cuda"
        return name if name == "cuda" or name.startswith("cuda:") else None

    def _is_affected(self, call: _Call) -> bool:
        if call.name in NEED_A_GPU or call.name in LOADERS or call.name == "device":
            return True
        if self._crosses(call):
            return True
        given = [call.kwargs.get("device"), call.kwargs.get("dtype")]
        given += call.args[:1] if call.name in TAKE_A_DEVICE else []
        return "pin_memory" in call.kwargs or any(self._asked(each) for each in given)

    def _crosses(self, call: _Call) -> bool:
        """Whether a call that now keeps a tensor on the CPU once took it to or from a GPU."""
        if call.name not in ("cpu", "to", "type") or not isinstance(call.holder, torch.Tensor):
            return False
        if not self.is_from_a_gpu() or not call.holder.is_cpu:
            return False
        wanted = call.device
        if call.name == "type":
            return isinstance(wanted, (str, type(torch.FloatTensor)))
        # A device that was read from a tensor is no evidence, and one that a layer holds is.
        held = getattr(call.caller.layer, "__dict__", {}).get("device")
        is_named = wanted is not None and (wanted is held or self.whereabouts.name_of(wanted))
        return call.name == "cpu" or isinstance(wanted, str) or bool(is_named)

    def _placed_call(self, call: _Call) -> Callable[[], Any]:
        home = _home_of(call) if self._is_affected(call) else None
        if home == "library":
            self._place_for_a_library(call)
        elif home == "adapter":
            self._make(call)
        elif home == "torch":
            self._place_for_torch(call)
        return partial(call.function, *call.args, **call.kwargs)

    def _place_for_a_library(self, call: _Call) -> None:
        """A library has its own meaning for a number, so only names are replaced."""
        if call.name == "cuda" and hasattr(call.holder, "to"):
            if not self.whereabouts.is_on_a_gpu(call.caller):
                call.become(call.holder.to, self.placed("cuda", call.caller))
        elif type(call.device) is not int:
            self._place_arguments(call)

    def _place_arguments(self, call: _Call) -> None:
        if call.args and call.name in TAKE_A_DEVICE:
            call.args[0] = self.placed(call.args[0], call.caller)
        if "device" in call.kwargs:
            call.kwargs["device"] = self.placed(call.kwargs["device"], call.caller)

    def _place_for_torch(self, call: _Call) -> None:
        if call.name == "cpu":
            call.function = call.holder.clone
        elif call.name == "cuda" and hasattr(call.holder, "to"):
            named = call.args[0] if call.args else call.kwargs.get("device")
            is_a_gpu = isinstance(named, torch.device) and named.type == "cuda"
            options = {key: value for key, value in call.kwargs.items() if key != "device"}
            call.become(
                _plain_to(call), named if is_a_gpu or self._asked(named) else "cuda", **options
            )
            self._transfer(call)
        elif call.name == "to":
            self._transfer(call)
        elif call.name in ("type", "set_default_tensor_type"):
            self._convert(call)
        elif call.name in LOADERS:
            self._load(call)
        elif call.name == "device" and call.function is torch.device:
            self._make_device(call)
        elif call.name in NEED_A_GPU or call.name == "device":
            self._manage(call)
        else:
            self._make(call)

    def _make(self, call: _Call) -> None:
        is_for_a_gpu = self._asked(call.kwargs.get("device")) is not None
        self._place_arguments(call)
        if self.whereabouts.is_on_a_gpu(call.caller):
            return
        if "pin_memory" in call.kwargs:
            call.kwargs["pin_memory"] = False
        # A GPU could not share an array's memory, as `as_tensor` does on the CPU.
        if is_for_a_gpu and call.args and isinstance(call.args[0], np.ndarray):
            call.args[0] = call.args[0].copy()

    def _transfer(self, call: _Call) -> None:
        """Going to a GPU or leaving one made a copy, which old code may then write to."""
        call.name = "to"
        is_leaving = self._asked(call.device) is not None or self._crosses(call)
        self._place_arguments(call)
        is_on_the_cpu = isinstance(call.holder, torch.Tensor) and call.holder.is_cpu
        if is_leaving and is_on_the_cpu and not _is_a_weight(call.holder, call.caller):
            call.kwargs["copy"] = True

    def _convert(self, call: _Call) -> None:
        wanted = call.args[0] if call.args else call.kwargs.get("dtype")
        if type(wanted) is GpuType:
            real = wanted.real
        elif isinstance(wanted, str) and wanted.startswith(_GPU_TYPES):
            real = reduce(getattr, wanted.split(".")[1:], torch)
        else:
            if self._crosses(call) and not _is_a_weight(call.holder, call.caller):
                call.function = call.holder.clone().type
            return
        if isinstance(call.holder, torch.Tensor):
            call.become(call.holder.to, "cuda", real.dtype)
            self._transfer(call)
        else:
            is_on_a_gpu = self.whereabouts.is_on_a_gpu(call.caller)
            call.become(call.function, real if is_on_a_gpu else on_the_cpu(real))

    def _load(self, call: _Call) -> None:
        """A file that the code reads for itself was saved on the same GPUs."""
        position = _MAP_LOCATION_AT.get(call.function.__module__)
        if position is None or call.function is torch.hub.load:
            return

        def follow(storage: Any, location: str) -> Any:
            place = self.placed(location, call.caller)
            return torch.serialization.default_restore_location(storage, place)

        is_positional = len(call.args) > position
        given = call.args[position] if is_positional else call.kwargs.get("map_location")
        chosen = follow if given is None else self.placed(given, call.caller)
        if is_positional:
            call.args[position] = chosen
        else:
            call.kwargs["map_location"] = chosen

    def _make_device(self, call: _Call) -> None:
        first = call.args[0] if call.args else None
        if isinstance(first, torch.device):
            device = first
        else:
            # Without a GPU, torch takes no bare number.
            args = ["cuda", first] if type(first) is int else call.args
            is_none = -1 in args or _NO_GPU in args
            device = torch.device("cpu") if is_none else torch.device(*args, **call.kwargs)
            device = self.whereabouts.made(device) if device.type in ("cuda", "cpu") else device
        call.become(_same, self.placed(device, call.caller) if call.caller.is_entered else device)

    def _manage(self, call: _Call) -> None:
        """What only chooses or waits for a GPU has nothing to do without one."""
        is_of_cuda = (getattr(call.function, "__module__", None) or "").startswith("torch.cuda")
        if self.whereabouts.is_on_a_gpu(call.caller):
            if is_of_cuda:
                call.args = [self.placed(each, call.caller) for each in call.args]
        elif call.name == "data_parallel":
            call.function = _on_one_device
        elif call.name == "pin_memory" and isinstance(call.holder, torch.Tensor):
            call.become(call.holder.clone)
        elif is_of_cuda:
            call.become(_WITHOUT_A_GPU.get(call.name, type(None)))


def _plain_to(call: _Call) -> Any:
    """A layer's `cuda` never called its `to`, which a class may have replaced."""
    if isinstance(call.holder, torch.Tensor):
        return call.holder.to
    moved = getattr(call.function, "__self__", call.holder)
    return partial(torch.nn.Module.to, moved) if isinstance(moved, torch.nn.Module) else moved.to


def _same(value: Any) -> Any:
    return value


def _on_one_device(
    module: Any,
    inputs: Any,
    device_ids: object = None,
    output_device: object = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Takes the arguments of `torch.nn.parallel.data_parallel`."""
    args = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return module(*args, **(module_kwargs or {}))


def _home_of(call: _Call) -> str | None:
    """Whether it is torch's, an adapter or a library's. Other archived code asks for itself."""
    # These come first since `torch.compile` can follow them.
    if call.holder is torch or type(call.holder) in (torch.Tensor, torch.nn.Parameter):
        return "torch"
    is_of_a_tensor = isinstance(call.holder, torch.Tensor)
    module = getattr(call.function, "__module__", None) or (
        "torch" if is_of_a_tensor else "builtins"
    )
    top = module.partition(".")[0]
    if top == "torch":
        return top
    if top.startswith(PREFIX):
        return "adapter" if module.startswith(f"{top}.{ADAPTERS}.") else None
    return None if is_platform(top) else "library"


def _is_a_weight(tensor: torch.Tensor, caller: Caller) -> bool:
    """A model's own weights were on the GPU already. A constructor's are not yet."""
    if caller.is_constructor:
        return False
    buffers = caller.layer._buffers.values() if isinstance(caller.layer, torch.nn.Module) else ()
    return isinstance(tensor, torch.nn.Parameter) or any(tensor is buffer for buffer in buffers)
