"""A tensor that was saved as boxes by several ranks."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from modelarchive.graph.nodes import Storage, Tensor
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import contiguous_strides

Box = tuple[int, ...]

_BLOCK_BYTES = 1 << 22
#: Each piece that a block crosses holds this much, and a thousand ranks may share a row.
_READ_AHEAD_BYTES = 1 << 17
#: The program's own generator must not advance.
_RANDOM = random.Random()


class Piece(NamedTuple):
    offsets: Box
    sizes: Box
    #: Gives its elements in C order.
    open: Callable[[], Storage]


def box(numbers: Any) -> Box:
    if not all(type(number) is int and 0 <= number < 1 << 63 for number in numbers):
        raise ValueError(f"{numbers!r:.80} is not a list of sizes")
    return tuple(numbers)


def fault_of_cover(boxes: Iterable[tuple[Box, Box]], shape: Box) -> str | None:
    """Why these offsets and sizes do not hold each element once. Raises if their ranks differ."""
    # Each cut is moved at random, so that no overlap can make up for a gap in the total volume.
    moved: dict[tuple[int, int], int] = defaultdict(lambda: _RANDOM.getrandbits(64))

    def volume(offsets: Box, sizes: Box) -> int:
        spans = enumerate(zip(offsets, sizes, strict=True))
        return math.prod(moved[axis, at + size] - moved[axis, at] for axis, (at, size) in spans)

    total = 0
    for offsets, sizes in boxes:
        spans = zip(offsets, sizes, shape, strict=True)
        if all(sizes) and any(at + size > whole for at, size, whole in spans):
            return "a chunk lies outside its tensor"
        total += volume(offsets, sizes)
    is_covered = total == volume((0,) * len(shape), shape)
    return None if is_covered else "a tensor's chunks overlap or leave a gap"


def joined_tensor(dtype: str, shape: Box, pieces: Iterable[Piece]) -> Tensor:
    """No piece is opened until its bytes are needed."""
    storage = _Joined(shape, DTYPES[dtype].itemsize, [p for p in pieces if all(p.sizes)])
    return Tensor(dtype, shape, storage, contiguous_strides(shape))


class _Cursor:
    """Hands out a series of buffers in other portions."""

    def __init__(self, buffers: Iterator[memoryview]) -> None:
        self._buffers, self._rest = buffers, memoryview(b"")

    def fill(self, target: memoryview) -> None:
        while len(target):
            if not len(self._rest):
                self._rest = next(self._buffers)
            count = min(len(target), len(self._rest))
            target[:count] = self._rest[:count]
            target, self._rest = target[count:], self._rest[count:]


class _Joined(Storage):
    """Put together a few megabytes at a time, which takes each piece's bytes in their order."""

    __slots__ = ("_pieces", "_shape")

    def __init__(self, shape: Box, itemsize: int, pieces: Sequence[Piece]) -> None:
        # An element's bytes are one more axis.
        self._shape = (*shape, itemsize)
        self._pieces = [Piece((*p.offsets, 0), (*p.sizes, itemsize), p.open) for p in pieces]
        self.nbytes = math.prod(self._shape)

    def read_into(self, target: memoryview, start: int = 0) -> None:
        _Cursor(self._blocks(start, start + len(target))).fill(target)

    def chunks(self, size: int) -> Iterator[memoryview]:
        cursor = _Cursor(self._blocks(0, self.nbytes))
        for start in range(0, self.nbytes, size):
            chunk = memoryview(bytearray(min(size, self.nbytes - start)))
            cursor.fill(chunk)
            yield chunk

    def _blocks(self, start: int, end: int) -> Iterator[memoryview]:
        import numpy as np

        shape, strides = self._shape, contiguous_strides(self._shape)
        axis, unit = next((n, step) for n, step in enumerate(strides) if step <= _BLOCK_BYTES)
        readers = _Readers(in_order=end - start == self.nbytes)
        position = start - start % unit
        while position < end:
            corner = [position // step % size for step, size in zip(strides, shape, strict=True)]
            needed = -(-(end - position) // unit)
            count = min(_BLOCK_BYTES // unit, shape[axis] - corner[axis], needed)
            block = np.empty((*[1] * axis, count, *shape[axis + 1 :]), np.uint8)
            for piece in self._pieces:
                _copy_overlap(piece, block, corner, readers)
            yield block.reshape(-1).data[max(start - position, 0) :]
            position += block.size


class _Readers:
    """The pieces that one read has begun and not finished."""

    def __init__(self, in_order: bool) -> None:
        self._in_order = in_order
        self._open: dict[Piece, Storage | _Cursor] = {}

    def fill(self, target: memoryview, piece: Piece, start: int) -> None:
        if piece not in self._open:
            storage = piece.open()
            # A zip's member is checked against its CRC only when it is read from end to end.
            streams = self._in_order and not storage.reads_in_parts
            self._open[piece] = _Cursor(storage.chunks(_READ_AHEAD_BYTES)) if streams else storage
        reader = self._open[piece]
        if isinstance(reader, _Cursor):
            reader.fill(target)
        else:
            reader.read_into(target, start)
        if start + len(target) == math.prod(piece.sizes):
            del self._open[piece]


def _copy_overlap(piece: Piece, block: Any, corner: list[int], readers: _Readers) -> None:
    """A block is whole along its later axes, so what it takes of a piece is one run of bytes."""
    import numpy as np

    place: list[slice] = []
    within: list[int] = []
    for at, size, first, length in zip(
        piece.offsets, piece.sizes, corner, block.shape, strict=True
    ):
        low, high = max(at, first), min(at + size, first + length)
        if low >= high:
            return
        place.append(slice(low - first, high - first))
        within.append(low - at)
    start = sum(at * step for at, step in zip(within, contiguous_strides(piece.sizes), strict=True))
    run = np.empty(block[tuple(place)].shape, np.uint8)
    readers.fill(run.reshape(-1).data, piece, start)
    block[tuple(place)] = run
