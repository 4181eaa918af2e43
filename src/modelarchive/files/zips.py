"""The members of a zip that another program wrote, read on demand and checked against their CRC."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from modelarchive.errors import ArchiveError, CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import CHUNK, stream_of
from modelarchive.graph.nodes import Storage

_LOCAL_HEADER = struct.Struct("<4s22xHH")
MEMBER_MAGIC, END_MAGIC = b"PK\x03\x04", b"PK\x05\x06"
_ENCRYPTED = 1
_FAULTS = (zipfile.BadZipFile, EOFError, OSError, ValueError)
_END_SIZE = 22


def open_zip(input: Input) -> Zip | None:
    """None if `input` does not start as a zip does."""
    return directory_of(input) if input.head(4) in (MEMBER_MAGIC, END_MAGIC) else None


def directory_of(input: Input) -> Zip:
    """The zip that `input` ends with."""
    try:
        return Zip(input, zipfile.ZipFile(stream_of(input)))
    except (*_FAULTS, NotImplementedError, OverflowError, struct.error) as error:
        input.raise_failed_transfer()
        tail = min(input.size, 1 << 17)
        if END_MAGIC in input.read(input.size - tail, tail)[:-18]:
            fault = f"is damaged: its zip directory cannot be read ({error})"
        else:
            fault = f"is truncated: it is a zip that ends after {input.size:,} bytes, unfinished"
        raise input.corrupt(fault) from None


class Zip:
    def __init__(self, input: Input, file: zipfile.ZipFile) -> None:
        self.input, self._file = input, file
        input.limits.require("members", len(file.filelist), f"The member count of {input.name}")
        #: Files by name, in the zip's order. Folders are left out.
        self.members = {info.filename: info for info in file.filelist if info.filename[-1:] != "/"}
        # Summed, since members that overlap could each claim the whole file.
        input.limit_expansion(sum(info.file_size for info in self.members.values()))

    @property
    def start(self) -> int:
        """Where its first member is in the file."""
        return min((info.header_offset for info in self._file.filelist), default=0)

    def ends_its_file(self) -> bool:
        size = _END_SIZE + len(self._file.comment)
        return self.input.read(self.input.size - size, len(END_MAGIC)) == END_MAGIC

    def folder_of(self, name: str) -> str | None:
        """The top folder that holds `name`, with its slash. torch puts everything in one."""
        for member in self.members:
            folder, _, rest = member.partition("/")
            if rest == name:
                return folder + "/"
        return None

    def read(self, name: str) -> bytes:
        return b"".join(self.storage(name).chunks(CHUNK))

    def head(self, name: str, size: int) -> bytes:
        """A member's first `size` bytes, or as many as it has."""
        with self.open(self._info(name)) as stream:
            return stream.read(size)

    def storage(self, name: str, skip: int = 0) -> Storage:
        """A member's bytes after its first `skip`."""
        return _Member(self, self._info(name), skip)

    def _info(self, name: str) -> zipfile.ZipInfo:
        info = self.members.get(name)
        if info is None:
            raise self.damaged(name, "is missing")
        if info.flag_bits & _ENCRYPTED:
            raise UnsupportedFormatError(
                f"{self.input.name} is an encrypted zip.", remedy="Unpack it with its password."
            )
        if _is_stored(info) and not info.file_size == info.compress_size <= self.input.size:
            raise self.damaged(name, "has an impossible size")
        return info

    def damaged(self, name: str, fault: str) -> CorruptArchiveError:
        return self.input.corrupt(f"is damaged: its member {name} {fault}")

    def offset(self, info: zipfile.ZipInfo) -> int:
        header = self.input.read(info.header_offset, _LOCAL_HEADER.size)
        magic, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        if magic != MEMBER_MAGIC:
            raise self.damaged(info.filename, "is not where the directory says")
        return info.header_offset + len(header) + name_size + extra_size

    @contextmanager
    def open(self, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        if _is_stored(info):
            # Not through zipfile, which would refuse the zero that torch may write as a CRC.
            try:
                yield stream_of(self.input, self.offset(info), info.file_size)
            finally:
                self.input.require_unchanged()
            return
        try:
            with self._file.open(info) as stream:
                yield stream
        except (ArchiveError, MemoryError):
            raise
        except RuntimeError as error:
            # How zipfile says that it, or this build of Python, lacks the method.
            raise UnsupportedFormatError(
                f"{self.input.name} has its member {info.filename} packed by the zip method "
                f"{info.compress_type}, which cannot be read here ({error}).",
                remedy="Unpack it with another tool, and zip it again with deflate.",
            ) from None
        except Exception as error:
            self.input.raise_failed_transfer()
            raise self.damaged(info.filename, f"cannot be unpacked ({error})") from None


def _is_stored(info: zipfile.ZipInfo) -> bool:
    return info.compress_type == zipfile.ZIP_STORED


class _Member(Storage):
    """Its CRC is checked whenever all of it is read, at once or in chunks."""

    def __init__(self, zip: Zip, info: zipfile.ZipInfo, skip: int) -> None:
        self._zip, self._info, self._skip = zip, info, skip
        self.nbytes = info.file_size - skip

    def _fill(self, stream: IO[bytes], target: memoryview) -> None:
        for start in range(0, len(target), CHUNK):
            piece = target[start : start + CHUNK]
            if stream.readinto(piece) != len(piece):  # type: ignore[attr-defined]
                raise self._zip.damaged(self._info.filename, "is shorter than the directory says")

    def _check(self, crc: int) -> None:
        if self._info.CRC not in (crc, 0):
            raise self._zip.damaged(self._info.filename, "does not match its CRC")

    def read_into(self, target: memoryview, start: int = 0) -> None:
        with self._zip.open(self._info) as stream:
            crc = zlib.crc32(stream.read(self._skip))
            stream.seek(self._skip + start)
            self._fill(stream, target)
        if len(target) == self.nbytes:
            self._check(zlib.crc32(target, crc))

    def chunks(self, size: int) -> Iterator[memoryview]:
        with self._zip.open(self._info) as stream:
            crc = zlib.crc32(stream.read(self._skip))
            for start in range(0, self.nbytes, size):
                chunk = memoryview(bytearray(min(size, self.nbytes - start)))
                self._fill(stream, chunk)
                crc = zlib.crc32(chunk, crc)
                if start + size >= self.nbytes:
                    self._check(crc)
                yield chunk
