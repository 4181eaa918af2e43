"""Values in forms that both stacks read alike."""

from __future__ import absolute_import

import sys
import types
from argparse import Namespace
from collections import OrderedDict

import torch

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_TEXT = type(b"".decode())
_NUMBERS = (bool, int, type(1 << 80), float, complex)
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType, torch.nn.Module)
#: These two are as in `proof/trace.py` and `proof/outputs.py`.
_SAMPLES = 64
_DEEPEST = 50


def _mapped(value, function):
    # type: (Any, Any) -> Any
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, function) for item in value)
    if type(value) in (dict, OrderedDict):
        result = type(value)((function(k), _mapped(v, function)) for k, v in value.items())
        for name, attribute in getattr(value, "__dict__", {}).items():
            if name == "_metadata":
                result._metadata = _mapped(attribute, function)
        return result
    return function(value)


def received(value):
    # type: (Any) -> Any
    """Python 2 gets its own kind of string. An array comes as a tensor, in a `Namespace`."""

    def native(leaf):
        # type: (Any) -> Any
        if type(leaf) is Namespace:
            return leaf.array.numpy()
        return leaf.encode("utf-8") if str is bytes and type(leaf) is _TEXT else leaf  # type: ignore[comparison-overlap]

    return _mapped(value, native)


def copied(value):
    # type: (Any) -> Any
    """A call may write to its inputs."""

    def copy(leaf):
        # type: (Any) -> Any
        if isinstance(leaf, torch.Tensor):
            return leaf.detach().clone().requires_grad_(leaf.requires_grad)
        return leaf.copy() if _is_of_numpy(leaf) else leaf

    return _mapped(value, copy)


def is_iterator(value):
    # type: (Any) -> bool
    return hasattr(value, "__iter__") and (hasattr(value, "__next__") or hasattr(value, "next"))


def _is_of_numpy(value):
    # type: (Any) -> bool
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def _from_numpy(value):
    # type: (Any) -> Any
    array = sys.modules["numpy"].array(value)
    if array.dtype.kind not in "biufc":
        return array.tolist()
    # Integers are compared by value, and old releases of torch lack some of their types.
    dtype = "int64" if array.dtype.kind in "biu" else array.dtype.newbyteorder("=")
    return torch.from_numpy(array.astype(dtype).ravel()).view(array.shape)


def plain(value, above=()):
    # type: (Any, tuple[int, ...]) -> Any
    """`value` with the same places, but of no class that only this stack has."""
    if _is_of_numpy(value):
        value = _from_numpy(value)
    if isinstance(value, torch.Tensor):
        value = value.dequantize() if getattr(value, "is_quantized", False) else value
        dense = value if value.layout == torch.strided else value.to_dense()
        return torch.empty(dense.shape, dtype=dense.dtype).copy_(dense.detach())
    if any(base.__name__ == "Enum" for base in type(value).__mro__):
        return value.name
    if value is None or type(value) in _NUMBERS or type(value) in (_TEXT, bytes):
        return value
    if id(value) in above or len(above) >= _DEEPEST or isinstance(value, _OPAQUE):
        return []
    inside = above + (id(value),)
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=repr)
    if hasattr(value, "keys") and hasattr(value, "items"):
        return OrderedDict(
            (key if type(key) in (int, str, _TEXT) else (index,), plain(item, inside))
            for index, (key, item) in enumerate(value.items())
        )
    if isinstance(value, (list, tuple)) or is_iterator(value):
        return [plain(item, inside) for item in value]
    names = getattr(value, "__dataclass_fields__", None) or getattr(value, "__dict__", ())
    result = Namespace()
    for name in names:
        setattr(result, name, plain(getattr(value, name), inside))
    return result


def _tensors(value):
    # type: (Any) -> list[Any]
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (dict, Namespace)):
        value = list((value if isinstance(value, dict) else vars(value)).values())
    return [t for item in value for t in _tensors(item)] if isinstance(value, list) else []


def sketches(output):
    # type: (Any) -> list[Any]
    """The shape, dtype and sketch of each tensor in a submodule's output."""
    return [(list(t.shape), str(t.dtype), _sketch(t)) for t in _tensors(plain(output))]


def _sketch(tensor):
    # type: (Any) -> Any
    real = torch.view_as_real(tensor) if "complex" in str(tensor.dtype) else tensor
    flat = real.float().reshape(-1)
    count = flat.numel()
    if count <= 2 * _SAMPLES:
        return flat
    sizes = flat.abs()
    sizes[(sizes != sizes) | (sizes == float("inf"))] = 0
    lengths = [count // _SAMPLES + (i < count % _SAMPLES) for i in range(_SAMPLES)]
    means = torch.stack([stretch.mean() for stretch in sizes.split(lengths)])
    return torch.cat([flat[[i * (count - 1) // (_SAMPLES - 1) for i in range(_SAMPLES)]], means])
