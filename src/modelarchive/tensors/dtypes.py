"""The element types that the format knows, by torch's names for them."""

from __future__ import annotations

from typing import NamedTuple


class DType(NamedTuple):
    itemsize: int
    #: NumPy's little-endian type string, where NumPy has the type.
    numpy: str | None = None
    #: Elements to an item, for the quantized types that pack several into a byte.
    packed: int = 1


DTYPES: dict[str, DType] = {
    "bool": DType(1, "|b1"),
    "uint8": DType(1, "|u1"),
    "uint16": DType(2, "<u2"),
    "uint32": DType(4, "<u4"),
    "uint64": DType(8, "<u8"),
    "int8": DType(1, "|i1"),
    "int16": DType(2, "<i2"),
    "int32": DType(4, "<i4"),
    "int64": DType(8, "<i8"),
    "float16": DType(2, "<f2"),
    "float32": DType(4, "<f4"),
    "float64": DType(8, "<f8"),
    "complex64": DType(8, "<c8"),
    "complex128": DType(16, "<c16"),
    "bfloat16": DType(2),
    "complex32": DType(4),
    "bcomplex32": DType(4),
    "float8_e4m3fn": DType(1),
    "float8_e4m3fnuz": DType(1),
    "float8_e5m2": DType(1),
    "float8_e5m2fnuz": DType(1),
    "float8_e8m0fnu": DType(1),
    "float4_e2m1fn_x2": DType(1),
    "qint8": DType(1),
    "quint8": DType(1),
    "qint32": DType(4),
    "quint4x2": DType(1, packed=2),
    "quint2x4": DType(1, packed=4),
    "bits1x8": DType(1),
    "bits2x4": DType(1),
    "bits4x2": DType(1),
    "bits8": DType(1),
    "bits16": DType(2),
    **{f"{sign}int{bits}": DType(1) for sign in ("", "u") for bits in range(1, 8)},
}

#: Format 1.0 lacked these, so each is a feature of the archives that have a tensor of it.
LATER_DTYPES = ("bcomplex32",)

QUANTIZED = frozenset({"qint8", "quint8", "qint32", "quint4x2", "quint2x4"})

FROM_NUMPY: dict[str, str] = {dtype.numpy: name for name, dtype in DTYPES.items() if dtype.numpy}
