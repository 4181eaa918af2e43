"""What `torch.save` wrote until 0.1.9: a tar of a pickle, a tensor table and the storages."""

from __future__ import annotations

import struct
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

from modelarchive.files.inputs import Input
from modelarchive.files.streams import part_of
from modelarchive.files.tars import read_tar, starts_tar, tar_members
from modelarchive.formats.reading import Format, Reading, Serial
from modelarchive.formats.storages import DTYPE_OF_PREFIX, storage_node
from modelarchive.formats.torch.legacy_file import counted_storage, quoted_class
from modelarchive.formats.wrappers.series import read_series
from modelarchive.graph.nodes import Global, MemoryStorage, Node, Tensor, expect, expect_items
from modelarchive.graph.reader import MalformedPickle

_MEMBERS = {"pickle", "tensors", "storages"}


class _Cursor:
    """Reads a member in which pickles and raw numbers alternate."""

    def __init__(self, reading: Reading, member: tarfile.TarInfo) -> None:
        self._reading, self.position = reading, member.offset_data

    def pickled(self) -> Node:
        parsed = self._reading.unpickle(self._reading.buffer, self.position)
        self.position = parsed.end
        return parsed.root

    def records(self) -> Iterator[Sequence[Node]]:
        """Read a count, and then that many pickled tuples. Raw bytes follow each."""
        return (expect_items(self.pickled()) for _ in range(expect(self.pickled(), int)))

    def numbers(self, count: int, code: str = "q") -> tuple[int, ...]:
        data = self._reading.input.read(self.position, count * struct.calcsize(f"<{code}"))
        self.position += len(data)
        return struct.unpack(f"<{count}{code}", data)


def _storages(reading: Reading, cursor: _Cursor) -> dict[Node, Tensor]:
    nodes = {}
    for key, location, storage_class in cursor.records():
        node = storage_node(storage_class, location, 0)
        storage = node.storage = counted_storage(reading, cursor.position, node.dtype)
        node.shape = cursor.numbers(1)
        cursor.position += storage.nbytes
        nodes[key] = node
    for key, whole, offset, size in map(expect_items, expect_items(cursor.pickled())):
        nodes[key] = replace(nodes[whole], offset=expect(offset, int), shape=(expect(size, int),))
    return nodes


def _tensors(cursor: _Cursor, storages: dict[Node, Tensor]) -> dict[Node, Tensor]:
    nodes = {}
    for key, storage_key, tensor_class in cursor.records():
        dimensions, _padding = cursor.numbers(2, "i")
        shape, strides = cursor.numbers(dimensions), cursor.numbers(dimensions)
        (offset,) = cursor.numbers(1)
        if storage_key is None:
            dtype = DTYPE_OF_PREFIX[
                expect(tensor_class, Global).name.qualname.removesuffix("Tensor")
            ]
            base = Tensor(dtype, (0,), MemoryStorage(b""))
        else:
            base = storages[storage_key]
        # There were no scalars yet: a tensor with no dimensions was empty.
        nodes[key] = replace(
            base,
            kind="tensor",
            shape=shape or (0,),
            strides=strides or (1,),
            offset=base.offset + offset,
        )
    return nodes


def _recognises(reading: Reading) -> bool:
    members = tar_members(reading.input)
    return members is not None and members.keys() >= _MEMBERS


def _part_at(reading: Reading, start: int) -> tuple[Input, int]:
    input = reading.input
    _, size = read_tar(part_of(input, start, input.size - start, input.name))
    return part_of(input, start, size, input.name), start + size


def _read_first(reading: Reading, start: int) -> tuple[Node, int]:
    members, end = read_tar(reading.input)
    try:
        storages = _storages(reading, _Cursor(reading, members["storages"]))
        nodes = storages | _tensors(_Cursor(reading, members["tensors"]), storages)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise reading.damaged("its tables of storages and tensors cannot be read") from None

    def load(identifier: Node) -> Node:
        match identifier:
            case (cls, file, text):
                return quoted_class(reading, cls, file, text)
            case str() if int(identifier) in nodes:
                return nodes[int(identifier)]
        raise MalformedPickle("it refers to a tensor that the file does not have")

    reading.evidence.add("torch", "torch.save wrote a tar", before="0.1.10")
    parsed = reading.unpickle(reading.buffer, members["pickle"].offset_data, persistent=load)
    return parsed.root, end


FORMAT = Format("torch-tar", _recognises, lambda reading: read_series(reading, _read_first))
SERIAL = Serial(starts_tar, _part_at)
