"""Puts a finished file in a store, so that it appears whole or not at all."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from fsspec.archive import AbstractArchiveFileSystem
from fsspec.implementations.local import LocalFileSystem

from modelarchive.files.drafts import partial_name
from modelarchive.files.remote.failures import in_words, retried
from modelarchive.files.remote.filesystems import (
    Options,
    classes_of,
    filesystem_at,
    protocols_of,
    underlying,
)
from modelarchive.files.remote.stores import fresh_info
from modelarchive.util.urls import refuse_the_web, shown


class Target(NamedTuple):
    """A file or folder to be written, under any caches and prefixes of its URL."""

    #: For messages.
    name: str
    filesystem: Any
    path: str

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def __truediv__(self, name: str) -> Target:
        joined = (f"{start.rstrip('/')}/{name}" for start in (self.name, self.path))
        return self._replace(name=next(joined), path=next(joined))

    def info(self) -> dict[str, Any] | None:
        """None if nothing is there."""
        with _errors_explained(self.name), suppress(FileNotFoundError):
            return retried(fresh_info)(self.filesystem, self.path)
        return None

    def holds_anything(self) -> bool:
        info = self.info()
        if info is None or info["type"] != "directory":
            return info is not None
        with _errors_explained(self.name):
            names = self.filesystem.ls(self.path, detail=False)
        # A console makes an empty folder as an object of the folder's own name.
        return any(name.strip("/") != self.path.strip("/") for name in names)

    def make_folder(self) -> None:
        # An object store has no folders, and would take this as an order to make a bucket.
        if not self.filesystem.async_impl:
            with _errors_explained(self.name):
                self.filesystem.makedirs(self.path, exist_ok=True)

    def upload(self, finished: str) -> None:
        with _errors_explained(self.name):
            if self.filesystem.async_impl:
                # An object store shows an object only once its upload is complete.
                self.filesystem.put_file(finished, self.path)
                return
            folder, slash, name = self.path.rpartition("/")
            partial = self._replace(path=folder + slash + partial_name(name))
            try:
                self.filesystem.put_file(finished, partial.path)
                self.filesystem.mv(partial.path, self.path)
            except BaseException:
                partial.discard()
                raise

    def discard(self) -> None:
        """Tidy up after a failure, which another must not hide."""
        with suppress(Exception):
            self.filesystem.rm_file(self.path)


def target_at(url: str, storage_options: Options) -> Target:
    refuse_the_web(url)
    # Merely opening one to write can empty it.
    if any(issubclass(kind, AbstractArchiveFileSystem) for kind in classes_of(url)):
        raise io.UnsupportedOperation(
            f"{shown(url)} lies in a zip or another bundle, and those are only read. "
            "Write to a file of its own."
        )
    with _errors_explained(shown(url)):
        filesystem, path = underlying(*filesystem_at(url, storage_options))
    if "http" in protocols_of(filesystem):
        # The options can name a protocol too.
        refuse_the_web(path)
    return Target(shown(url), filesystem, path)


@contextmanager
def _errors_explained(name: str) -> Iterator[None]:
    """Each file system raises its own client's errors. Callers get `OSError`."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        kinds = (PermissionError, FileNotFoundError, ConnectionError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
        raise kind(f"{name} cannot be written: {in_words(error)}.") from None
