"""Writes a ZIP64 of stored members in one forward pass, with nothing taken from the host."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from blake3 import blake3
from zlib_ng.zlib_ng import crc32

from modelarchive.files import Bytes

LOCAL = struct.Struct("<4sHHHHHIIIHH")
DESCRIPTOR = struct.Struct("<4sIQQ")
CENTRAL = struct.Struct("<4sHHHHHHIIIHHHHHII")
END64 = struct.Struct("<4sQHHIIQQQQ")
LOCATOR = struct.Struct("<4sIQI")
END = struct.Struct("<4sHHHHIIH")
LOCAL_MAGIC, DESCRIPTOR_MAGIC, CENTRAL_MAGIC = b"PK\3\4", b"PK\7\x08", b"PK\1\2"
END64_MAGIC, LOCATOR_MAGIC, END_MAGIC = b"PK\6\6", b"PK\6\7", b"PK\5\6"

#: The archive's comment is this, then the digest of every byte that is not a member's data.
COMMENT_PREFIX = b"modelarchive blake3:"
ALIGNMENT = 64
#: A 32-bit field holds this when the value is in the ZIP64 extra field.
OVERFLOW = 0xFFFFFFFF
ZIP64_FIELD, LABEL_FIELD, PADDING_FIELD = 1, 0x414D, 0xD935
STREAMED = 1 << 3

_UTF8 = 1 << 11
_VERSION = 45
_MADE_ON_UNIX = 3 << 8 | _VERSION
_FIRST_OF_1980 = 1 << 5 | 1
_REGULAR_FILE = 0o100644 << 16
_SIZES_FOLLOW = struct.pack("<HHQQ", ZIP64_FIELD, 16, 0, 0)


class _Open(NamedTuple):
    name: bytes
    header: int
    data: int


def _local_header(
    name: bytes, label: bytes, position: int, aligned: bool, crc: int, size: int | None
) -> bytes:
    """The header to write at `position`. With no `size`, a descriptor must follow the data."""
    flags, extra = _UTF8, b""
    if size is None:
        flags, extra, size = _UTF8 | STREAMED, _SIZES_FOLLOW, OVERFLOW
    if label:
        extra += struct.pack("<HHI", LABEL_FIELD, 4 + len(label), crc32(name + label)) + label
    if aligned:
        gap = -(position + LOCAL.size + len(name) + len(extra) + 6) % ALIGNMENT
        extra += struct.pack("<HHH", PADDING_FIELD, gap + 2, ALIGNMENT) + bytes(gap)
    fixed = LOCAL.pack(
        LOCAL_MAGIC, _VERSION, flags, 0, 0, _FIRST_OF_1980, crc, size, size, len(name), len(extra)
    )
    return fixed + name + extra


class ZipWriter:
    def __init__(self, write: Callable[[Bytes], object]) -> None:
        self.position = 0
        self._write = write
        self._framing = blake3()
        self._directory = bytearray()
        self._count = 0
        self._open = _Open(b"", 0, 0)
        self._crc = 0

    def add(self, name: str, data: Bytes, label: bytes = b"", aligned: bool = False) -> None:
        """Write a whole member of under 4 GiB."""
        encoded, crc, header = name.encode(), crc32(data), self.position
        self._frame(_local_header(encoded, label, header, aligned, crc, len(data)))
        self._write(data)
        self.position += len(data)
        self._list(encoded, _UTF8, crc, len(data), header)

    def begin(self, name: str, label: bytes, aligned: bool) -> None:
        """Start a member whose size is not known yet. `append` its data, then `end` it."""
        encoded, header = name.encode(), self.position
        self._frame(_local_header(encoded, label, header, aligned, 0, None))
        self._open, self._crc = _Open(encoded, header, self.position), 0

    def append(self, data: Bytes) -> None:
        self._crc = crc32(data, self._crc)
        self._write(data)
        self.position += len(data)

    def end(self) -> None:
        size = self.position - self._open.data
        self._frame(DESCRIPTOR.pack(DESCRIPTOR_MAGIC, self._crc, size, size))
        self._list(self._open.name, _UTF8 | STREAMED, self._crc, size, self._open.header)

    def finish(self) -> None:
        start, size, count = self.position, len(self._directory), self._count
        self._frame(self._directory)
        self._frame(
            END64.pack(END64_MAGIC, 44, _MADE_ON_UNIX, _VERSION, 0, 0, count, count, size, start)
            + LOCATOR.pack(LOCATOR_MAGIC, 0, start + size, 1)
        )
        count, size, start = min(count, 0xFFFF), min(size, OVERFLOW), min(start, OVERFLOW)
        self._frame(END.pack(END_MAGIC, 0, 0, count, count, size, start, len(COMMENT_PREFIX) + 64))
        self._write(COMMENT_PREFIX + self._framing.hexdigest().encode())

    def _frame(self, data: bytes | bytearray) -> None:
        self._framing.update(data)
        self._write(data)
        self.position += len(data)

    def _list(self, name: bytes, flags: int, crc: int, size: int, header: int) -> None:
        extra = b""
        if flags & STREAMED or header >= OVERFLOW:
            extra = struct.pack("<HHQQQ", ZIP64_FIELD, 24, size, size, header)
            size = header = OVERFLOW
        self._directory += CENTRAL.pack(
            *(CENTRAL_MAGIC, _MADE_ON_UNIX, _VERSION, flags, 0, 0, _FIRST_OF_1980, crc, size, size),
            *(len(name), len(extra), 0, 0, 0, _REGULAR_FILE, header),
        )
        self._directory += name + extra
        self._count += 1
