"""The compiled form of `kernels.c`, if the build could make one."""

from __future__ import annotations

import ctypes
import zlib
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

_ARGUMENTS = {"split_planes": 5, "join_planes": 5, "subtract_base": 6, "add_to_base": 4}


def _load() -> ctypes.CDLL | None:
    source = Path(__file__).with_suffix(".c")
    try:
        # It is named after its source, so that a checkout never runs a stale one. With
        # the second dot, a tool that lists the package's modules does not take it for one.
        name = f"kernels.{zlib.crc32(source.read_bytes()):08x}.so"
        library = ctypes.CDLL(str(source.with_name(name)))
    except OSError:
        return None
    for function, count in _ARGUMENTS.items():
        getattr(library, function).argtypes = [ctypes.c_size_t] * count
        getattr(library, function).restype = None
    return library


compiled = _load()


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data
