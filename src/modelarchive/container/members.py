"""Reads the members of an archive, a piece at a time, checking each piece against its digest."""

from __future__ import annotations

import mmap
import struct
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from blake3 import blake3
from zlib_ng.zlib_ng import crc32

from modelarchive.container.manifest import Manifest, digest_of, parse
from modelarchive.container.names import INDEX, MANIFEST
from modelarchive.container.repacked import inflated, is_deflated
from modelarchive.container.zip_reader import damaged, data_start, read_directory, require_one_zip
from modelarchive.container.zip_writer import ALIGNMENT
from modelarchive.files.inputs import Input
from modelarchive.tensors.chunks import CHUNK, chunk_count

#: A row of the index: a piece's size and its BLAKE3 digest.
ROW = struct.Struct("<I32s")
#: Room for an .npy header, or for the lengths in a chunk that does not compress.
LONGEST_PIECE = CHUNK + (1 << 16)
NPY_MAGIC = b"\x93NUMPY\x01\x00"
#: The magic, then the length of the rest of the header.
NPY_PREFIX = len(NPY_MAGIC) + 2


class Piece(NamedTuple):
    input: Input
    offset: int
    size: int
    digest: bytes


class Members(ABC):
    """The members that a manifest lists. Any thread may read from them."""

    def __init__(self, input: Input, manifest: Manifest) -> None:
        self.input, self.manifest = input, manifest
        #: The file itself, where `input` is an inflated copy.
        self.opened = input
        self.table: dict[str, dict[str, Any]] = manifest["members"]

    @abstractmethod
    def pieces(self, name: str) -> list[Piece]: ...

    def expect(self, name: str) -> None:
        """Say that the whole member will be read soon."""
        return None

    def mapped(self, name: str) -> memoryview | None:
        """The data of an .npy member, mapped copy-on-write; None if it cannot be."""
        return None

    def read_piece(self, name: str, piece: Piece, buffer: memoryview | None = None) -> memoryview:
        """Read into the start of `buffer`, and return that part of it."""
        data = memoryview(bytearray(piece.size)) if buffer is None else buffer[: piece.size]
        if piece.input.is_remote and "codec" not in self.table[name]:
            # `verify` checks the source and the graphs, and then reads them.
            data[:] = piece.input.read_and_keep(piece.offset, piece.size)
        else:
            piece.input.read_into(data, piece.offset)
        if blake3(data).digest() != piece.digest:
            where = f"bytes {piece.offset:,} to {piece.offset + piece.size:,} of the file"
            raise damaged(piece.input, f"{name}: {where} do not match their digest")
        return data

    def read(self, name: str) -> bytes:
        return b"".join(self.read_piece(name, piece) for piece in self.pieces(name))


class ZipMembers(Members):
    """Members that are found through the ZIP's directory."""

    _known_index_start: int | None = None

    def __init__(self, input: Input) -> None:
        require_one_zip(input)
        self.input, self.directory = input, read_directory(input)
        if is_deflated(input, self.directory):
            self.input = inflated(input, self.directory)
            self.directory = read_directory(self.input)
        super().__init__(self.input, self._read_manifest())
        self.opened = input
        self._check_sizes()

    def _read_manifest(self) -> Manifest:
        input, start = self.input, self.start_of(MANIFEST)
        entry = self.directory.entries[MANIFEST]
        input.limits.require("manifest_bytes", entry.size, f"The size of {input.name}'s manifest")
        data = input.read_and_keep(start, entry.size)
        if crc32(data) != entry.crc:
            raise damaged(input, f"{MANIFEST}: it does not match its checksum")
        return parse(input, MANIFEST, data)

    def _check_sizes(self) -> None:
        """Refuse sizes that the file only claims, before anything is allocated for them."""
        faults, total = [], 0
        for name, member in self.table.items():
            if "size" not in member or "digest" not in member:
                faults.append(f"{MANIFEST}: {name!r} has no size or no digest")
                continue
            size, count = member["size"], member["pieces"][1] if "pieces" in member else 1
            nbytes = member.get("nbytes", size)
            total += size
            if (
                count != chunk_count(nbytes)
                or size > count * LONGEST_PIECE
                or count * ROW.size > self.input.size
                or (member.get("codec") == "npy" and not NPY_PREFIX < size - nbytes < 1 << 16)
            ):
                faults.append(f"{MANIFEST}: the sizes of {name!r} contradict one another")
        if total > self.input.size:
            faults.append(f"{MANIFEST}: it lists {total:,} bytes in a file of {self.input.size:,}")
        if faults:
            raise damaged(self.input, *faults)

    def start_of(self, name: str) -> int:
        entry = self.directory.entries.get(name)
        if entry is None:
            raise damaged(self.input, f"{name}: it is missing from the ZIP directory")
        if name != MANIFEST and name in self.table and entry.size != self.table[name]["size"]:
            raise damaged(self.input, f"{name}: it does not have the size that the manifest gives")
        return data_start(self.input, name, entry)

    def pieces(self, name: str) -> list[Piece]:
        member, start = self.table[name], self.start_of(name)
        if "pieces" not in member:
            return [Piece(self.input, start, member["size"], bytes.fromhex(member["digest"][-64:]))]
        first, count = member["pieces"]
        at, size = self._index_start + first * ROW.size, count * ROW.size
        rows = self.input.read(at, size) if at + size <= self.input.size else b""
        sizes = [size for size, _ in ROW.iter_unpack(rows)]
        if (
            digest_of(rows) != member["digest"]
            or sum(sizes) != member["size"]
            or len(sizes) != count
            or max(sizes, default=0) > LONGEST_PIECE
        ):
            raise damaged(self.input, f"{name}: its rows in {INDEX} do not match their digest")
        offsets = accumulate(sizes, initial=start)
        return [Piece(self.input, next(offsets), *row) for row in ROW.iter_unpack(rows)]

    def expect(self, name: str) -> None:
        if entry := self.directory.entries.get(name):
            # The header's length is not known yet, so this stops a few bytes short.
            self.input.expect(entry.header, entry.size)

    def mapped(self, name: str) -> memoryview | None:
        if self._mapping is None:
            return None
        member, start = self.table[name], self.start_of(name)
        header = member["size"] - member["nbytes"]
        # Nothing checks the data, so a damaged ZIP header must not be left to shift it.
        expected = NPY_MAGIC + struct.pack("<H", header - NPY_PREFIX)
        if self.input.read(start, NPY_PREFIX) != expected:
            raise damaged(self.input, f"{name}: it does not start as an .npy file does")
        if (self.input.start + start + header) % ALIGNMENT:
            # It was repacked, or follows other data in its file, and kernels need alignment.
            return None
        return self._mapping[start + header : start + member["size"]]

    @property
    def _index_start(self) -> int:
        # Before Python 3.12 a `cached_property` has one lock for all instances. A load in a signal
        # handler would wait for its threads, and they for the load that it interrupted.
        if self._known_index_start is None:
            self._known_index_start = self.start_of(INDEX)
        return self._known_index_start

    @cached_property
    def _mapping(self) -> memoryview | None:
        descriptor = self.input.fileno()
        if descriptor is None:
            return None
        return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))[self.input.start :]
