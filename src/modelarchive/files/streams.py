"""Inputs that are made from another: a part of it, or what it expands to."""

from __future__ import annotations

import io
import mmap
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any, cast

from modelarchive.files.inputs import Input
from modelarchive.files.seekable import SeekableReader

CHUNK = 1 << 22
#: Anything larger is kept in a temporary file.
_LARGEST_IN_MEMORY = 1 << 24
#: A remote input does its own reading ahead, so little is added to that.
_PAGE = 1 << 9


class _Window(SeekableReader):
    def __init__(self, input: Input, start: int, size: int) -> None:
        super().__init__(size)
        input.require(start, size)
        self._input, self._start = input, start

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        if target:
            self._input.read_into(target, self._start + self._position)
        self._position += len(target)
        return len(target)


def stream_of(input: Input, start: int = 0, size: int | None = None) -> IO[bytes]:
    """A file object over part of `input`, with a position of its own."""
    window = _Window(input, start, input.size - start if size is None else size)
    return io.BufferedReader(window, _PAGE if input.is_remote else io.DEFAULT_BUFFER_SIZE)


class MemoryInput(Input):
    """Bytes that were found in `outer`, as an input of their own."""

    def __init__(self, data: bytes, name: str, outer: Input) -> None:
        super().__init__(io.BytesIO(data), name, limits=outer.limits)
        self.data = data


def part_of(outer: Input, start: int, size: int, name: str) -> Input:
    """A run of `outer`'s bytes, as an input of their own."""
    return Input(
        stream_of(outer, start, size), name, limits=outer.limits, is_remote=outer.is_remote
    )


def spooled(chunks: Iterable[bytes], outer: Input) -> Input:
    """What `outer` expands to, within its limits. It lasts as long as anything refers to it."""
    spool: IO[bytes] = io.BytesIO()
    try:
        for chunk in chunks:
            size = spool.tell() + len(chunk)
            outer.limit_expansion(size)
            if size > _LARGEST_IN_MEMORY and isinstance(spool, io.BytesIO):
                start, spool = spool.getvalue(), tempfile.TemporaryFile()  # noqa: SIM115
                spool.write(start)
            spool.write(chunk)
        spool.flush()
    except BaseException:
        spool.close()
        raise
    spool.seek(0)
    input = Input(
        spool, outer.name, limits=outer.limits, opener=outer.open_beside, confirm=outer.confirm
    )
    weakref.finalize(input, spool.close)
    return input


class _OnDemand:
    """The part of `mmap`'s interface that a parser uses, fetching only what it looks at."""

    def __init__(self, input: Input) -> None:
        self._input, self._start, self._page = input, 0, b""

    def __len__(self) -> int:
        return self._input.size

    def _turn_to(self, position: int) -> int:
        """Hold the page that has `position`, and return its place there."""
        if not 0 <= position - self._start < len(self._page):
            size = max(min(_PAGE, len(self) - position), 1)
            self._start, self._page = position, self._input.read(position, size)
        return position - self._start

    def __getitem__(self, key: int | slice) -> int | bytes:
        if isinstance(key, int):
            at = self._turn_to(key)
            return self._page[at]
        start, end, _ = key.indices(self._input.size)
        if self._start <= start <= end <= self._start + len(self._page):
            return self._page[start - self._start : end - self._start]
        return self._input.read(start, max(end - start, 0))

    def find(self, byte: bytes, start: int) -> int:
        while start < len(self):
            at = self._turn_to(start)
            if (found := self._page.find(byte, at)) >= 0:
                return self._start + found
            start = self._start + len(self._page)
        return -1


def mapped(input: Input) -> bytes | mmap.mmap:
    """All of `input`, without holding a large one in memory."""
    if isinstance(input, MemoryInput):
        return input.data
    if input.is_remote:
        return cast(mmap.mmap, _OnDemand(input))
    if input.size > _LARGEST_IN_MEMORY and (input.start or input.fileno() is None):
        input = spooled(input.chunks(0, input.size, CHUNK), input)
    descriptor = input.fileno()
    if descriptor is None or input.start or not input.size:
        return input.read(0, input.size)
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
