"""Random access to whatever the user passed as `file`."""

from __future__ import annotations

import io
import mmap
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.graph.nodes import Storage
from modelarchive.limits import DEFAULT_LIMITS, Limits

File = str | os.PathLike[str] | IO[bytes]

#: The file that a distributed checkpoint's folder is opened by.
CHECKPOINT_INDEX = "distributed-index.marz"

_URL = re.compile(r"(\w[\w+.-]*::)*[A-Za-z][\w+.-]+://")


def is_url(file: object) -> bool:
    return isinstance(file, str) and _URL.match(file) is not None


def inside(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if is_url(folder) else os.path.join(folder, name)


def is_checkpoint(folder: str) -> bool:
    return os.path.isfile(inside(folder, CHECKPOINT_INDEX))


def make_folder(folder: str, storage_options: Mapping[str, Any] | None) -> None:
    if not is_url(folder):
        os.makedirs(folder, exist_ok=True)
        return
    import fsspec

    filesystem, path = fsspec.core.url_to_fs(folder, **(storage_options or {}))
    # An object store has no folders, and would take this as an order to make a bucket.
    if not filesystem.async_impl:
        filesystem.makedirs(path, exist_ok=True)


class Input:
    """The bytes of `stream` from its present position on. Any thread may read them."""

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        *,
        path: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        opener: Callable[[str], Input] | None = None,
    ) -> None:
        self.name = name
        #: Set for a local file that was given by its path.
        self.path = path
        self.limits = limits
        self.start = stream.tell()
        stream.seek(0, os.SEEK_END)
        self.size = stream.tell() - self.start
        self._stream = stream
        self._lock = threading.Lock()
        self._opener = opener

    def open_beside(self, name: str) -> Input:
        """Another file of this one's folder, which stays open for as long as this one does."""
        # A collection's journal listens, to learn which files a result stands on.
        sys.audit("modelarchive.open_beside", self.path, name)
        if self._opener is None:
            raise UnsupportedFormatError(
                f"{self.name} needs {name} from its folder.", remedy="Pass its path or URL."
            )
        return self._opener(inside(os.path.dirname(self.name), name))

    def fileno(self) -> int | None:
        """The descriptor that holds these bytes from `start` on, if there is one."""
        # A wrapper such as GzipFile has a descriptor too, but of other bytes.
        raw = getattr(self._stream, "raw", self._stream)
        return raw.fileno() if type(raw) is io.FileIO else None

    def read(self, offset: int, size: int) -> bytes:
        """Exactly `size` bytes."""
        self.require(offset, size)
        with self._lock:
            self._stream.seek(self.start + offset)
            data = self._stream.read(size)
            while len(data) < size and (more := self._stream.read(size - len(data))):
                data += more
        if len(data) < size:
            raise self._truncated(offset + size, offset + len(data))
        return data

    def head(self, size: int) -> bytes:
        """The first `size` bytes, or as many as there are."""
        return self.read(0, min(size, self.size))

    def read_into(self, target: memoryview, offset: int) -> None:
        self.require(offset, len(target))
        descriptor = self.fileno() if hasattr(os, "preadv") else None
        done = 0
        while done < len(target):
            if descriptor is None:
                count = min(len(target) - done, 1 << 24)
                target[done : done + count] = self.read(offset + done, count)
            else:
                piece = target[done : done + (1 << 30)]
                count = os.preadv(descriptor, [piece], self.start + offset + done)
                if not count:
                    raise self._truncated(offset + len(target), offset + done)
            done += count

    def buffer(self) -> bytes | mmap.mmap:
        """All the bytes, mapped rather than read where that is possible."""
        descriptor = self.fileno()
        if descriptor is None or self.start or not self.size:
            return self.read(0, self.size)
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)

    def require(self, offset: int, size: int) -> None:
        """Refuse a range that the file only claims to have."""
        if offset < 0 or size < 0:
            raise CorruptArchiveError(
                f"{self.name} is damaged: it gives a negative position or size.",
                remedy="Fetch or copy the file again.",
            )
        if offset + size > self.size:
            raise self._truncated(offset + size, self.size)

    def _truncated(self, needed: int, found: int) -> CorruptArchiveError:
        return CorruptArchiveError(
            f"{self.name} is truncated: it has {found:,} bytes of at least {needed:,}.",
            remedy="Fetch or copy the file again.",
        )


class InputStorage(Storage):
    """A storage whose bytes lie as they are in an `Input`."""

    __slots__ = ("input", "offset")

    def __init__(self, input: Input, offset: int, nbytes: int) -> None:
        input.require(offset, nbytes)
        self.input, self.offset, self.nbytes = input, offset, nbytes

    def read_into(self, target: memoryview, start: int = 0) -> None:
        self.input.read_into(target, self.offset + start)


@contextmanager
def open_input(
    file: File,
    *,
    storage_options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Iterator[Input]:
    """Open a path, a URL or a binary file object. A file object is left open."""
    with ExitStack() as cleanup:

        def opener(other: str) -> Input:
            opened = open_input(other, storage_options=storage_options, limits=limits)
            return cleanup.enter_context(opened)

        path = None
        if is_url(file):
            from modelarchive.remote import open_url

            name, stream = cleanup.enter_context(open_url(str(file), storage_options or {}))
        elif isinstance(file, str | os.PathLike):
            name = os.fspath(file)
            name = path = inside(name, CHECKPOINT_INDEX) if is_checkpoint(name) else name
            if os.path.isdir(path):
                raise UnsupportedFormatError(
                    f"{name} is a folder, and not that of a finished distributed checkpoint.",
                    remedy="Name the model's file inside it.",
                )
            stream = cleanup.enter_context(open(path, "rb"))
        elif hasattr(file, "read") and not isinstance(file, io.TextIOBase):
            given = getattr(file, "name", None)
            name, stream = given if isinstance(given, str) else "the file object", file
        else:
            raise TypeError(
                "file must be a path, a URL or a file object opened with 'rb', "
                f"not {type(file).__name__}. Wrap bytes in io.BytesIO."
            )
        if not _is_seekable(stream):
            spool = cleanup.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, spool)
            spool.seek(0)
            stream = spool
        beside = opener if isinstance(file, str | os.PathLike) else None
        yield Input(stream, name, path=path, limits=limits or DEFAULT_LIMITS, opener=beside)


def _is_seekable(stream: IO[bytes]) -> bool:
    try:
        if not stream.seekable():
            return False
        # Some streams, such as fsspec's for HTTP, say that they can seek and then cannot.
        start = stream.tell()
        stream.seek(0, os.SEEK_END)
        stream.seek(start)
        return True
    except (AttributeError, OSError, ValueError):
        return False
