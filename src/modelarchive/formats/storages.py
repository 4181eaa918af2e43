"""torch's names for typed storages, and storages that were written big-endian."""

from __future__ import annotations

import array
from collections.abc import Iterator

from modelarchive.graph.nodes import Global, Node, Storage, Tensor
from modelarchive.graph.reader import MalformedPickle, UnsupportedPickle
from modelarchive.tensors.dtypes import DTYPES

#: The dtype that each `torch.<Prefix>Storage` and `torch.<Prefix>Tensor` holds.
DTYPE_OF_PREFIX = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexDouble": "complex128",
    "ComplexFloat": "complex64",
    "QInt8": "qint8",
    "QInt32": "qint32",
    "QUInt8": "quint8",
    "QUInt4x2": "quint4x2",
    "QUInt2x4": "quint2x4",
}


def storage_node(storage_class: Node, location: Node, count: Node) -> Tensor:
    """The bare storage that torch describes by these three. The caller gives it its bytes."""
    if not (type(storage_class) is Global and type(location) is str and type(count) is int):
        raise MalformedPickle("a storage is not described as torch describes one")
    prefix = storage_class.name.qualname.removesuffix("Storage")
    if prefix in ("Untyped", "_Untyped"):
        return Tensor("uint8", (count,), None, (1,), device=location, kind="untyped_storage")
    if prefix not in DTYPE_OF_PREFIX:
        if prefix != storage_class.name.qualname:
            raise UnsupportedPickle(f"a storage of the class {storage_class.name}")
        raise MalformedPickle(f"{storage_class.name} is not a storage class")
    return Tensor(DTYPE_OF_PREFIX[prefix], (count,), None, (1,), device=location, kind="storage")


class _Swapped(Storage):
    __slots__ = ("_big_endian", "_width")

    def __init__(self, big_endian: Storage, width: int) -> None:
        self._big_endian, self._width = big_endian, width
        self.nbytes = big_endian.nbytes - big_endian.nbytes % width

    def _swapped(self, data: memoryview) -> memoryview:
        words = array.array({2: "H", 4: "I", 8: "Q"}[self._width])
        words.frombytes(data[: len(data) - len(data) % self._width])
        words.byteswap()
        return memoryview(words).cast("B")

    def read_into(self, target: memoryview, start: int = 0) -> None:
        lead = start % self._width
        words = memoryview(bytearray(-(-(lead + len(target)) // self._width) * self._width))
        self._big_endian.read_into(words, start - lead)
        target[:] = self._swapped(words)[lead : lead + len(target)]

    def chunks(self, size: int) -> Iterator[memoryview]:
        if size % self._width:
            return super().chunks(size)
        return map(self._swapped, self._big_endian.chunks(size))


def from_big_endian(storage: Storage, dtype: str) -> Storage:
    width = DTYPES[dtype].itemsize // (2 if "complex" in dtype else 1)
    return storage if width == 1 or not storage.nbytes else _Swapped(storage, width)
