"""The values in an exported program's JSON, as every release has spelled them."""

from __future__ import annotations

from typing import Any

from modelarchive.graph.nodes import expect

Json = Any

DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32"), 1)),
    **dict(enumerate(("float64", "complex32", "complex64", "complex128", "bool", "bfloat16"), 8)),
    **dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"), 28)),
    **dict(enumerate(("float8_e5m2fnuz", "float8_e8m0fnu", "uint32", "uint64"), 32)),
}
LAYOUTS = {
    **dict(enumerate(("sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"), 1)),
    **dict(enumerate(("_mkldnn", "strided"), 6)),
}
MEMORY_FORMATS = dict(
    enumerate(("contiguous_format", "channels_last", "channels_last_3d", "preserve_format"), 1)
)


class Unsupported(Exception):
    """Something that a sound file may hold, and that has no translation. Its text is a noun."""


def choice(union: Json) -> tuple[str, Json]:
    """The field of a union that is set. torch 2.1 wrote the others too."""
    ((field, value),) = ((field, value) for field, value in union.items() if value is not None)
    return field, value


def named(table: dict[int, str], number: Json, what: str) -> str:
    if expect(number, int) not in table:
        raise Unsupported(f"the {what} that torch numbers {number}")
    return table[number]


def device_name(device: Json) -> str:
    kind, index = expect(device["type"], str), device.get("index")
    return kind if index is None else f"{kind}:{expect(index, int)}"


def size_of(size: Json) -> int | str:
    """A number, or the text of an expression over the program's symbols."""
    if type(size) is int:
        return size
    field, value = choice(size)
    return expect(value, int) if field == "as_int" else expect(value["expr_str"], str)
