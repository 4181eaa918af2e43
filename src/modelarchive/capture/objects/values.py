"""torch's and NumPy's small values, in terms that do not depend on their private functions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from modelarchive.graph.nodes import FORMAT_MODULE, Name

_TORCH_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format, torch.qscheme)
_BIT_GENERATORS = (
    np.random.MT19937,
    np.random.PCG64,
    np.random.PCG64DXSM,
    np.random.Philox,
    np.random.SFC64,
)


def reduce_value(value: Any) -> Name | tuple[Name, tuple[Any, ...]] | None:
    """A name for `value`, or a constructor and its live arguments; None if it is not ours.

    Arrays that `tensors.describe.is_describable` accepts are not passed here.
    """
    if isinstance(value, _TORCH_CONSTANTS):
        return Name("torch", str(value).removeprefix("torch."))
    reduced = _reduce(value)
    return reduced and (Name(FORMAT_MODULE, reduced[0]), reduced[1:])


def _reduce(value: Any) -> tuple[Any, ...] | None:
    kind = type(value)
    if kind is torch.Generator:
        return "generator", str(value.device), value.get_state()
    if isinstance(value, np.dtype):
        return ("numpy_dtype", _descr(value)) if _has_descr(value) else None
    if isinstance(value, np.generic):
        if kind is value.dtype.type and _has_descr(value.dtype) and not value.dtype.hasobject:
            return "numpy_scalar", _descr(value.dtype), value.tobytes()[: value.dtype.itemsize]
    elif kind in (np.ndarray, np.memmap) and _has_descr(value.dtype):
        fortran = bool(value.flags.f_contiguous and not value.flags.c_contiguous)
        flat = np.asarray(value).ravel("F" if fortran else "C")
        data = flat.tolist() if value.dtype.hasobject else np.frombuffer(flat.tobytes(), np.uint8)
        return "numpy_array", _descr(value.dtype), value.shape, fortran, data
    elif kind in _BIT_GENERATORS:
        seeds = getattr(value.seed_seq, "state", None)
        return "numpy_bit_generator", value.state, seeds
    elif kind is np.random.Generator and type(value.bit_generator) in _BIT_GENERATORS:
        return "numpy_generator", value.bit_generator
    elif kind is np.random.RandomState and type(value._bit_generator) in _BIT_GENERATORS:
        return "numpy_random_state", value.get_state(legacy=False)
    return None


def _descr(dtype: np.dtype[Any]) -> Any:
    return dtype.str if dtype.names is None else np.lib.format.dtype_to_descr(dtype)


def _has_descr(dtype: np.dtype[Any]) -> bool:
    """Whether the .npy description says everything about `dtype`. NumPy pickles the others."""
    if dtype.metadata or dtype.kind not in "biufcmMOSUV" or dtype.subdtype:
        return False
    try:
        return bool(np.lib.format.descr_to_dtype(_descr(dtype)) == dtype)
    except (TypeError, ValueError):
        return False
