"""Undoes whatever a call does to a live model and its inputs."""

from __future__ import annotations

import logging
import random
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from modelarchive.tensors.memory import byte_tensor
from modelarchive.util.signals import handlers_deferred

#: State of the process, not of the model.
_SHARED = (type, types.ModuleType, logging.Logger)
_PLAIN = (str, bytes, int, float, type(None))


def reachable(*roots: Any) -> list[Any]:
    """The objects that `roots` hold, through containers, attributes and closures."""
    found: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if isinstance(value, _PLAIN + _SHARED) or id(value) in found:
            continue
        found[id(value)] = value
        if isinstance(value, dict):
            pending += dict.values(value)
        elif isinstance(value, list | tuple | set | frozenset | deque):
            pending += value
        elif isinstance(value, types.MethodType):
            pending.append(value.__self__)
        elif isinstance(value, types.FunctionType):
            pending += value.__closure__ or ()
        elif isinstance(value, types.CellType) and value != types.CellType():
            pending.append(value.cell_contents)
        elif isinstance(value, torch.jit.ScriptModule):
            pending += [*value.parameters(), *value.buffers()]
        if type(attributes := getattr(value, "__dict__", None)) is dict:
            pending.append(attributes)
    return list(found.values())


@contextmanager
def preserved(values: list[Any]) -> Iterator[None]:
    """Put `values`, as `reachable` lists them, back as they are now, before any handler runs."""
    with handlers_deferred(), ExitStack() as undo:
        storages: set[int] = set()
        for value in values:
            for step in _undo_steps(value, storages):
                undo.callback(step)
        yield


def _undo_steps(value: Any, storages: set[int]) -> Iterator[Callable[[], object]]:
    if isinstance(value, torch.nn.Module | torch.Tensor):
        # A lazy layer and its parameters change class on their first call.
        cls = type(value)
        yield lambda: None if type(value) is cls else object.__setattr__(value, "__class__", cls)
    if isinstance(value, torch.Tensor):
        yield from _tensor_steps(value, storages)
    elif isinstance(value, dict | list | set | deque):
        held = list(value.items() if isinstance(value, dict) else value)
        yield lambda: _refill(value, held)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        elements = value.copy()
        yield lambda: np.copyto(value, elements)
    elif isinstance(value, torch.Generator | np.random.RandomState):
        state: Any = value.get_state()
        yield lambda: value.set_state(state)
    elif isinstance(value, np.random.Generator):
        bits = value.bit_generator.state
        yield lambda: setattr(value.bit_generator, "state", bits)
    elif type(value) is random.Random:
        words = value.getstate()
        yield lambda: value.setstate(words)
    elif isinstance(value, types.CellType) and value != types.CellType():
        contents = value.cell_contents
        yield lambda: setattr(value, "cell_contents", contents)
    elif isinstance(value, torch.jit.ScriptModule):
        training = value.training
        yield lambda: setattr(value, "training", training)


def _refill(container: Any, held: list[Any]) -> None:
    if isinstance(container, dict):
        now, then = ([p for pair in pairs for p in pair] for pairs in (container.items(), held))
    else:
        now, then = list(container), held
    if len(now) == len(then) and all(a is b for a, b in zip(now, then, strict=True)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, item in held:
            container[key] = item
    else:
        (container.update if isinstance(container, set) else container.extend)(held)


def _tensor_steps(tensor: torch.Tensor, storages: set[int]) -> Iterator[Callable[[], object]]:
    with torch._C.DisableTorchFunctionSubclass():
        is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if is_wrapper or tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
            return
        data, grad = tensor.data, tensor.grad if tensor.is_leaf else None
        storage = tensor.untyped_storage()

    def rebind() -> None:
        with torch._C.DisableTorchFunctionSubclass():
            if not tensor.is_quantized and not tensor.is_set_to(data):
                tensor.data = data
            if tensor.is_leaf and tensor.grad is not grad:
                tensor.grad = grad

    yield rebind
    # Parameters too: an Embedding with max_norm rewrites its weight in forward.
    if storage._cdata not in storages:
        storages.add(storage._cdata)
        backup = byte_tensor(storage).to("cpu", copy=True)

        def refill() -> None:
            now = byte_tensor(storage)[: len(backup)]
            if not torch.equal(now.cpu(), backup):
                now.copy_(backup)

        yield refill
