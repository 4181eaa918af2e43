"""One version of a file in any of fsspec's file systems."""

from __future__ import annotations

import io
from contextlib import ExitStack
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from modelarchive.files.faults import replaced
from modelarchive.files.remote.failures import Interrupted, errors_explained, retried
from modelarchive.files.remote.filesystems import protocols_of, underlying
from modelarchive.files.remote.versions import differ, version_in_info
from modelarchive.files.seekable import temporary_copy


def fresh_info(filesystem: Any, path: str) -> dict[str, Any]:
    """From the store itself, since what was cached may be of an older version."""
    filesystem, path = underlying(filesystem, path)
    filesystem.invalidate_cache(path)
    return filesystem.info(path)


class StoredObject:
    """`info` is from before the first read, so it and a later one enclose every byte."""

    def __init__(self, name: str, filesystem: Any, path: str, info: dict[str, Any]) -> None:
        self.name, self._filesystem, self._path = name, filesystem, path
        self.size: int = info.get("size") or 0
        self._version = version_in_info(info)
        self._file: Any = None
        self._cleanup = ExitStack()
        #: s3fs makes each request of an open file conditional on its ETag.
        self._is_guarded = "s3" in protocols_of(filesystem)

    def open(self) -> IO[bytes] | None:
        """A stream that is at hand and cannot change, or None if the file is read by `fetch`."""
        # Asked of the class, since a cache answers for the file system under it.
        if type(self._filesystem).async_impl and self.size and not self._is_guarded:
            return None
        if isinstance(self._filesystem, LocalFileSystem):
            return self._cleanup.enter_context(open(self._path, "rb"))
        file = self._file = retried(self._open_file)()
        if isinstance(file, io.BytesIO):
            # memory:// gives every reader the same object, and so the same position.
            return io.BytesIO(file.getvalue())
        if type(getattr(file, "raw", None)) is io.FileIO:
            # A cache has just downloaded it, perhaps in several requests.
            self.confirm()
            return file
        if self._is_guarded and differ(self._version, version_in_info(file.details)):
            raise replaced(self.name)
        if self.size and getattr(file, "seekable", bool)():
            return None
        copy = temporary_copy(file, self._cleanup)
        self.confirm()
        return copy

    def _open_file(self) -> Any:
        return self._cleanup.enter_context(self._filesystem.open(self._path, "rb"))

    def close(self) -> None:
        self._cleanup.close()

    def fetch(self, start: int, end: int) -> bytes:
        try:
            data = self._range(start, end)
        except Exception:
            # Each file system has its own error for a file that has changed under it.
            self.confirm()
            raise
        if not self._is_guarded:
            self.confirm()
        return data

    @retried
    def _range(self, start: int, end: int) -> bytes:
        if self._file is None:
            data = self._filesystem.cat_file(self._path, start=start, end=end)
        elif isinstance(self._file, AbstractBufferedFile):
            # `read` would add several MB of its own read-ahead.
            data = self._file._fetch_range(start, end)
        else:
            self._file.seek(start)
            data = self._file.read(end - start)
        if not data:
            self.confirm()
            raise Interrupted("a reply was empty")
        if start and len(data) == self.size:
            # The range was ignored.
            return data[start:end]
        return data[: end - start]

    def confirm(self) -> None:
        """Raise if the file has been replaced."""
        with errors_explained(self.name, is_open=True):
            info = retried(fresh_info)(self._filesystem, self._path)
        if differ(self._version, version_in_info(info)):
            raise replaced(self.name)
