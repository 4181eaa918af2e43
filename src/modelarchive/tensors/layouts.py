"""How a tensor's elements lie in its storage or its parts, and the check that they fit.

Options, all optional unless the layout or dtype needs them:

- `conj`, `neg`: the values are the conjugates or negatives of what is stored.
- `coalesced`: a sparse_coo tensor's indices are sorted and unique.
- `qscheme`: "per_tensor_affine" with `scale` and `zero_point`; or "per_channel_affine" or
  "per_channel_affine_float_qparams" with `axis` and the parts `scales` and `zero_points`.
- `readonly`: an array is not writeable.
"""

from __future__ import annotations

import math

from modelarchive.graph.nodes import Tensor
from modelarchive.tensors.dtypes import DTYPES, QUANTIZED

_ROWS = ("crow_indices", "col_indices", "values")
_COLUMNS = ("ccol_indices", "row_indices", "values")

#: The parts of each layout, in the order that torch's constructor takes them.
LAYOUT_PARTS: dict[str, tuple[str, ...]] = {
    "strided": (),
    "sparse_coo": ("indices", "values"),
    "sparse_csr": _ROWS,
    "sparse_bsr": _ROWS,
    "sparse_csc": _COLUMNS,
    "sparse_bsc": _COLUMNS,
    "mkldnn": ("values",),
    "nested": ("values", "sizes", "strides", "offsets"),
}
PER_CHANNEL = ("per_channel_affine", "per_channel_affine_float_qparams")
_KINDS = ("tensor", "parameter", "array", "storage", "untyped_storage")
_LARGEST = (1 << 63) - 1
_MOST_DIMENSIONS = 256


def contiguous_strides(shape: tuple[int, ...], fortran: bool = False) -> tuple[int, ...]:
    strides, step = [], 1
    for size in shape if fortran else reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(strides if fortran else reversed(strides))


def is_contiguous(tensor: Tensor) -> bool:
    step = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.strides), strict=True):
        if size != 1 and stride != step:
            return 0 in tensor.shape
        step *= size
    return True


def bytes_reached(tensor: Tensor) -> int:
    """The least size of a storage that holds every element of a strided tensor."""
    if 0 in tensor.shape:
        return 0
    dtype = DTYPES[tensor.dtype]
    elements = tensor.offset + 1
    for size, stride in zip(tensor.shape, tensor.strides, strict=True):
        elements += (size - 1) * stride
    return -(-elements // dtype.packed) * dtype.itemsize


def logical_bytes(tensor: Tensor) -> int:
    """The size of a tensor's own elements, whatever storage it shares."""
    parts = sum(map(logical_bytes, (tensor.parts or {}).values()))
    if tensor.storage is None:
        return parts
    dtype = DTYPES[tensor.dtype]
    return parts + -(-math.prod(tensor.shape) // dtype.packed) * dtype.itemsize


def fault_of(tensor: Tensor) -> str | None:
    """Why a tensor that a file describes cannot be built; None if it can."""
    if type(tensor.dtype) is not str or tensor.dtype not in DTYPES:
        return f"its dtype {tensor.dtype!r} is unknown"
    if type(tensor.layout) is not str or tensor.layout not in LAYOUT_PARTS:
        return f"its layout {tensor.layout!r} is unknown"
    if tensor.kind not in _KINDS or type(tensor.device) is not str:
        return "its kind or device is unknown"
    for number in (*tensor.shape, *tensor.strides, tensor.offset):
        if type(number) is not int or not 0 <= number <= _LARGEST:
            return "its shape, strides and offset are not all sizes"
    if len(tensor.shape) > _MOST_DIMENSIONS or math.prod(tensor.shape) > _LARGEST:
        return "its shape is impossibly large"
    if tensor.kind == "array" and (tensor.layout != "strided" or not DTYPES[tensor.dtype].numpy):
        return f"NumPy has no {tensor.layout} array of {tensor.dtype}"
    if tensor.parts or tensor.layout != "strided" or tensor.dtype in QUANTIZED:
        fault = _fault_of_parts(tensor)
        if fault or tensor.layout != "strided":
            return fault
    if len(tensor.shape) != len(tensor.strides):
        return f"it has {len(tensor.shape)} dimensions but {len(tensor.strides)} strides"
    if tensor.storage is None:
        return None if tensor.device == "meta" and tensor.kind != "array" else "it has no storage"
    if (reached := bytes_reached(tensor)) > tensor.storage.nbytes:
        return f"it reaches {reached:,} bytes into a storage of {tensor.storage.nbytes:,}"
    return None


def _fault_of_parts(tensor: Tensor) -> str | None:
    needed, options = LAYOUT_PARTS[tensor.layout], tensor.options or {}
    if tensor.dtype in QUANTIZED and tensor.kind != "storage":
        if options.get("qscheme") in PER_CHANNEL and type(options.get("axis")) is int:
            needed = ("scales", "zero_points")
        elif not (
            options.get("qscheme") == "per_tensor_affine"
            and type(options.get("scale")) in (int, float)
            and type(options.get("zero_point")) is int
        ):
            return "its quantization is not described"
    parts = tensor.parts or {}
    if set(parts) != set(needed):
        return f"it has the parts {sorted(parts)} and needs {sorted(needed)}"
    for name, part in parts.items():
        if part.parts or part.layout != "strided" or part.kind != "tensor":
            return f"its part {name} is not a plain tensor"
        if fault := fault_of(part):
            return f"in its part {name}, {fault}"
    return None
