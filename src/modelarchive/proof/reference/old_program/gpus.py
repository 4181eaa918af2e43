"""Lets a model from a GPU run on the old stack's CPU. This process is ours, so torch is patched."""

from __future__ import absolute_import

import re
import sys

import torch

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_TAKE_A_DEVICE = re.compile(
    r"(new_)?(tensor|as_tensor|empty|zeros|ones|full|eye|arange|range|linspace|logspace"
    r"|rand|randn|randint|randperm|sparse_coo_tensor|\w+_window|tri[lu]_indices)(_like)?$"
)


def load_to_the_cpu(was_on_a_gpu):
    # type: (bool) -> None
    """Wherever a storage was, as in a plain pickle or a file that the code reads for itself."""
    torch.serialization.register_package(1, lambda storage: None, lambda storage, place: storage)
    distributed = getattr(torch.nn.parallel, "DistributedDataParallel", None)
    if distributed is not None:
        distributed.__setstate__ = lambda layer, state: torch.nn.Module.__setstate__(layer, state)
        distributed.train = lambda layer, mode=True: torch.nn.Module.train(layer, mode)
        distributed.forward = lambda layer, *args, **kwargs: layer.module(*args, **kwargs)
    if was_on_a_gpu:
        # Leaving a GPU made a copy.
        _replace(torch.Tensor, "cpu", lambda real, tensor, *args, **kwargs: tensor.clone())
        _replace(torch.Tensor, "to", _to)
        _replace(torch.Tensor, "type", _type)


def unwrap_parallel_layers(model):
    # type: (Any) -> None
    for layer in model.modules():
        if isinstance(layer, torch.nn.DataParallel):
            layer.device_ids = []


def _replace(owner, name, replacement):
    # type: (Any, str, Any) -> None
    """`replacement` is given the real function first."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: replacement(real, *args, **kwargs))


def _caller():
    # type: () -> Any
    frame = sys._getframe()  # type: Any
    while frame.f_globals is globals():
        frame = frame.f_back
    return frame


def _copy(tensor):
    # type: (Any) -> Any
    """A weight was on the GPU already, unless a constructor has just made it."""
    is_a_weight, frame = isinstance(tensor, torch.nn.Parameter), _caller()
    buffers = getattr(frame.f_locals.get("self"), "__dict__", {}).get("_buffers", {})
    is_a_weight = is_a_weight or any(tensor is buffer for buffer in buffers.values())
    return tensor if is_a_weight and frame.f_code.co_name != "__init__" else tensor.clone()


def _is_a_gpu(value):
    # type: (Any) -> bool
    return type(value) is int or (
        not isinstance(value, torch.Tensor) and str(value).startswith("cuda")
    )


def _on_the_cpu(real, *args, **kwargs):
    # type: (Any, Any, Any) -> Any
    if _is_a_gpu(kwargs.get("device")):
        kwargs["device"] = "cpu"
        args = tuple(each.copy() if type(each).__name__ == "ndarray" else each for each in args)
    return real(*args, **kwargs)


def _to(real, moved, *args, **kwargs):
    # type: (Any, Any, Any, Any) -> Any
    wanted = args[0] if args else kwargs.get("device")
    # Here every tensor's device is the CPU. Only code that names it can have meant the CPU.
    is_named = isinstance(wanted, torch.device) and "cpu" in _caller().f_code.co_consts
    is_leaving = _is_a_gpu(wanted) or isinstance(wanted, str) or is_named
    if args and _is_a_gpu(wanted):
        args = ("cpu",) + args[1:]
    result = _on_the_cpu(real, moved, *args, **kwargs)
    return _copy(result) if is_leaving and isinstance(result, torch.Tensor) else result


def _cpu_type(kind):
    # type: (Any) -> Any
    return kind.replace(".cuda", "") if isinstance(kind, str) else getattr(kind, "on_the_cpu", kind)


def _type(real, tensor, *args, **kwargs):
    # type: (Any, Any, Any, Any) -> Any
    if not args or isinstance(args[0], torch.dtype):
        return real(tensor, *args, **kwargs)
    return _copy(real(tensor, _cpu_type(args[0]), *args[1:], **kwargs))


class _GpuType(object):
    def __init__(self, on_the_cpu):
        # type: (Any) -> None
        self.on_the_cpu = on_the_cpu

    def __call__(self, *args, **kwargs):
        # type: (Any, Any) -> Any
        made = self.on_the_cpu(*args)
        return made if args and isinstance(args[0], torch.Tensor) else made.clone()

    def __instancecheck__(self, value):
        # type: (Any) -> bool
        return False


def _data_parallel(module, inputs, device_ids=None, output_device=None, dim=0, module_kwargs=None):
    # type: (Any, Any, Any, Any, int, Any) -> Any
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))


def stand_in():
    # type: () -> None
    """What the code sends to a GPU stays on the CPU."""
    tensor, cuda = torch.Tensor, torch.cuda  # type: Any, Any
    _replace(tensor, "cuda", lambda real, moved, *args, **kwargs: _copy(moved))
    _replace(tensor, "pin_memory", lambda real, moved: moved.clone())
    _replace(tensor, "get_device", lambda real, moved: 0)
    _replace(torch.nn.Module, "cuda", lambda real, layer, *args, **kwargs: layer)
    _replace(torch.nn.Module, "to", _to)
    _replace(torch, "set_default_tensor_type", lambda real, kind: real(_cpu_type(kind)))
    _replace(torch.nn.parallel, "data_parallel", lambda real, *a, **k: _data_parallel(*a, **k))
    for owner in (torch, tensor):
        for name in filter(_TAKE_A_DEVICE.match, dir(owner)):
            if callable(getattr(owner, name)):
                _replace(owner, name, _on_the_cpu)
    for name in dir(cuda):
        if name.endswith("Tensor") and hasattr(torch, name):
            setattr(cuda, name, _GpuType(getattr(torch, name)))
    for name in ("synchronize", "set_device", "current_device"):
        _replace(cuda, name, lambda real, *args, **kwargs: 0)
    cuda.device.__init__ = lambda context, *args, **kwargs: setattr(context, "idx", -1)
    cuda.device.__enter__ = cuda.device.__exit__ = lambda context, *args: None
