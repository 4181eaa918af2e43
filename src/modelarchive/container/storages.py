"""Storages that are read on demand from an archive's members."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from types import ModuleType

from modelarchive.container.members import LONGEST_PIECE, Members, Piece
from modelarchive.container.zip_reader import damaged
from modelarchive.graph.nodes import Storage
from modelarchive.tensors.chunks import CHUNK, MalformedChunk
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.threads import Spare

#: A fresh buffer for each piece would cost its page faults.
_buffers = Spare(lambda: memoryview(bytearray(LONGEST_PIECE)))


@cache
def load_codec() -> ModuleType:
    """It needs NumPy, which `inspect` does without."""
    with handlers_deferred():
        from modelarchive.tensors import codec

    return codec


class StoredBlob(Storage):
    """A member whose piece `i` gives chunk `i` of the storage."""

    __slots__ = ("_pieces", "members", "name")
    reads_in_parts = True

    def __init__(self, members: Members, name: str, nbytes: int) -> None:
        self.members, self.name, self.nbytes = members, name, nbytes
        self._pieces: list[Piece] | None = None

    def expect(self) -> None:
        self.members.expect(self.name)

    def read_into(self, target: memoryview, start: int = 0) -> None:
        end = start + len(target)
        if not 0 <= start <= end <= self.nbytes:
            raise ValueError(f"Bytes {start} to {end} are outside a storage of {self.nbytes}.")
        pieces = self._pieces or self.members.pieces(self.name)
        if len(pieces) > 1:
            self._pieces = pieces
        for first in range(start - start % CHUNK, end, CHUNK):
            last, piece = min(first + CHUNK, self.nbytes), pieces[first // CHUNK]
            if start <= first and last <= end:
                self._read_chunk(piece, first, target[first - start : last - start])
            else:
                chunk = memoryview(bytearray(last - first))
                self._read_chunk(piece, first, chunk)
                low, high = max(first, start), min(last, end)
                target[low - start : high - start] = chunk[low - first : high - first]

    def _read_chunk(self, piece: Piece, start: int, chunk: memoryview) -> None:
        """A piece ends with its chunk. The first piece of an .npy starts with the header."""
        if piece.size == len(chunk):
            self.members.read_piece(self.name, piece, chunk)
        elif piece.size > len(chunk):
            buffer = _buffers.take()
            chunk[:] = self.members.read_piece(self.name, piece, buffer)[-len(chunk) :]
            _buffers.put_back(buffer)
        else:
            raise damaged(self.members.input, f"{self.name}: a piece is shorter than its chunk")


class NpyBlob(StoredBlob):
    __slots__ = ()

    def mapped(self) -> memoryview | None:
        return self.members.mapped(self.name)


class ZstdBlob(StoredBlob):
    __slots__ = ()

    def identity(self) -> Hashable:
        return self.members.table[self.name]["digest"]

    def _read_chunk(self, piece: Piece, start: int, chunk: memoryview) -> None:
        self._decode(piece, chunk, None)

    def _decode(
        self, piece: Piece, chunk: memoryview, read_base: Callable[[memoryview], None] | None
    ) -> None:
        buffer = _buffers.take()
        try:
            load_codec().decode(self.members.read_piece(self.name, piece, buffer), chunk, read_base)
        except MalformedChunk as error:
            raise damaged(self.members.input, f"{self.name}: {error}") from None
        _buffers.put_back(buffer)
