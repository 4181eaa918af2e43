"""Streams that can seek."""

from __future__ import annotations

import io
import shutil
import tempfile
from contextlib import ExitStack
from typing import IO


class SeekableReader(io.RawIOBase):
    """A read-only stream of a known size. Subclasses do the reading, from `_position`."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a position before the start")
        self._position = position
        return position


def temporary_copy(stream: IO[bytes], cleanup: ExitStack) -> IO[bytes]:
    """Copy the rest of `stream` to a file that lasts until `cleanup` ends."""
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, 1 << 20)
    copy.seek(0)
    return copy
