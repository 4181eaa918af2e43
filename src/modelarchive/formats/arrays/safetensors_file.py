"""safetensors: the length of a JSON table, the table, then every tensor's bytes with no gap."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from modelarchive.errors import UnsupportedFormatError
from modelarchive.files.inputs import InputStorage
from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import Node, Tensor
from modelarchive.tensors.layouts import contiguous_strides, logical_bytes

_DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}
CODES = {dtype: code for code, dtype in _DTYPES.items()}
#: The format allows a table of 100 MB, so the upper half of its length is zero.
START = re.compile(rb'[\s\S]{4}\0{4}\s*\{\s*["}]')


def header_for(tensors: Iterable[tuple[str, str, tuple[int, ...], int]]) -> bytes:
    """What goes before the bytes of tensors with these names, dtypes, shapes and sizes."""
    table: dict[str, object] = {"__metadata__": {"format": "pt"}}
    start = 0
    for name, dtype, shape, nbytes in tensors:
        if name in table:
            raise ValueError(f"safetensors keeps the name {name} for itself. Rename the tensor.")
        if CODES[dtype] == "F4":
            shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)
        span = [start, start := start + nbytes]
        table[name] = {"dtype": CODES[dtype], "shape": shape, "data_offsets": span}
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(table := dict(pairs)) != len(pairs):
        raise ValueError("a name is repeated")
    return table


def _tensor(reading: Reading, name: str, entry: dict[str, Any], base: int) -> Tensor:
    if entry["dtype"] not in _DTYPES:
        raise UnsupportedFormatError(
            f"{reading.input.name} holds {name} as {entry['dtype']}, which torch has no dtype for.",
            remedy="Convert it with the program that wrote it.",
        )
    shape, (start, end) = list(entry["shape"]), entry["data_offsets"]
    if len(shape) > 256 or not all(type(n) is int and n >= 0 for n in (*shape, start, end)):
        raise ValueError(f"{name} has no shape or place")
    if entry["dtype"] == "F4":  # The table counts values, and torch counts pairs of them.
        shape[-1] //= 2
    data = InputStorage(reading.input, base + start, end - start)
    tensor = Tensor(_DTYPES[entry["dtype"]], tuple(shape), data, contiguous_strides(tuple(shape)))
    if logical_bytes(tensor) != data.nbytes:
        raise ValueError(f"{name} has {data.nbytes:,} bytes, which is not what its shape needs")
    return tensor


def _read(reading: Reading) -> Node:
    input = reading.input
    length = int.from_bytes(input.read(0, 8), "little")
    input.limits.require("manifest_bytes", length, f"The table of {input.name}")
    try:
        table = json.loads(input.read(8, length), object_pairs_hook=_unique)
        reading.metadata.update(table.pop("__metadata__", None) or {})
        spans = sorted(tuple(entry["data_offsets"]) for entry in table.values())
        ends = [0, *(end for _, end in spans)]
        if [start for start, _ in spans] != ends[:-1]:
            raise ValueError("its tensors overlap or leave gaps")
        input.require(8 + length, ends[-1])
        if input.size != 8 + length + ends[-1]:
            raise ValueError("there are bytes after its last tensor")
        return {name: _tensor(reading, name, entry, 8 + length) for name, entry in table.items()}
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise reading.damaged(f"its safetensors table is wrong ({error})") from None


FORMAT = Format("safetensors", lambda reading: bool(START.match(reading.head)), _read)
