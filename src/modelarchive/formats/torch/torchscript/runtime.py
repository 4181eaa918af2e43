"""Definitions that translated code may use. The text of those that it uses is copied into it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F


class ScriptedModule(torch.nn.Module):
    """A module that was TorchScript. It is made from its saved state alone."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__init__()
        vars(self).update(state)
        if "_scripted_state" in state:
            self._set_scripted_state(vars(self).pop("_scripted_state"))  # type: ignore[operator]


# TorchScript holds a dtype, a layout or a memory format as its place in one of these.
DTYPES = (
    *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32"),
    *("complex64", "complex128", "bool", "qint8", "quint8", "qint32", "bfloat16", "quint4x2"),
    *("quint2x4", "bits1x8", "bits2x4", "bits4x2", "bits8", "bits16", "float8_e5m2"),
    *("float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz", "uint16", "uint32", "uint64"),
)

LAYOUTS = (
    *("strided", "sparse_coo", "sparse_csr", "_mkldnn"),
    *("sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"),
)

MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")


def decode(names: tuple[str, ...], code: Any) -> Any:
    return getattr(torch, names[code]) if isinstance(code, int) else code


def dtype_code(dtype: torch.dtype) -> int:
    return DTYPES.index(str(dtype).removeprefix("torch."))


def layout_code(layout: torch.layout) -> int:
    return LAYOUTS.index(str(layout).removeprefix("torch."))


def number_tensor(number: Any) -> torch.Tensor:
    dtypes = {bool: torch.bool, float: torch.float64, complex: torch.complex128}
    return torch.scalar_tensor(number, dtype=dtypes.get(type(number), torch.int64))


def floor_division(a: Any, b: Any) -> Any:
    """TorchScript floors the rounded quotient: 1.0 // 0.1 is 10.0, and in Python 9.0."""
    if isinstance(a, int) and isinstance(b, int):
        return int(a) // int(b)
    return float(math.floor(float(a) / float(b)))


def round_half_away(number: float) -> float:
    return math.copysign(math.floor(abs(number) + 0.5), number)


def double_tensor(make: Callable[..., torch.Tensor], data: Any, **options: Any) -> torch.Tensor:
    """Before torch 1.6, TorchScript made Python's floats into float64."""
    if options.get("dtype") is None and torch.tensor(data).is_floating_point():
        options["dtype"] = torch.float64
    return make(data, **options)


def as_parameter(tensor: torch.Tensor | None) -> torch.Tensor | None:
    if tensor is None or isinstance(tensor, torch.nn.Parameter):
        return tensor
    return torch.nn.Parameter(tensor.detach(), tensor.requires_grad)


def submodule(container: torch.nn.Module, key: int | str) -> Any:
    return container._modules[key] if isinstance(key, str) else [*container._modules.values()][key]


def has_type(value: Any, kind: Any) -> bool:
    """`kind` is a class, a list of alternatives, or a tuple of a container and its contents."""
    if isinstance(kind, list):
        return any(has_type(value, option) for option in kind)
    if not isinstance(kind, tuple):
        return isinstance(value, kind) and not (kind is int and isinstance(value, bool))
    container, *parts = kind
    if not isinstance(value, container):
        return False
    if container is tuple:
        return len(value) == len(parts) and all(map(has_type, value, parts))
    rows = value.items() if container is dict else zip(value)
    return all(all(map(has_type, row, parts)) for row in rows)


def call_with_hooks(call: Any, inputs: Any, before: list[Any], after: list[Any]) -> Any:
    for hook in before:
        changed = hook(inputs)
        if changed is not None:
            inputs = changed if isinstance(changed, tuple) else (changed,)
    output = call(*inputs)
    for hook in after:
        changed = hook(inputs, output)
        output = output if changed is None else changed
    return output


def clamped(layer: Callable[..., torch.Tensor], input: torch.Tensor, packed: Any) -> torch.Tensor:
    """A layer that was fused with its activation for mobile devices."""
    *arguments, low, high = packed
    output = layer(input, *arguments)
    return output if low is None and high is None else output.clamp(low, high)


def conv2d_transpose(input: torch.Tensor, *arguments: Any) -> torch.Tensor:
    weight, bias, stride, padding, output_padding, dilation, groups = arguments
    return F.conv_transpose2d(
        input, weight, bias, stride, padding, output_padding, groups, dilation
    )
