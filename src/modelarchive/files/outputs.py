"""Publishes a file whole or not at all, wherever the user asked for it."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from modelarchive.files import Bytes
from modelarchive.files.drafts import open_nameless, partial_name, path_of, scratch_path
from modelarchive.files.inputs import File
from modelarchive.util.kernel import start_writeback
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.threads import Pool, Task
from modelarchive.util.urls import is_url

if TYPE_CHECKING:
    from modelarchive.files.remote.uploads import Target

Write = Callable[[Bytes], object]
Approve = Callable[[str], object]

_BUFFER = 1 << 18
_WRITEBACK = 8 << 20
_sync_data = getattr(os, "fdatasync", os.fsync)


def open_output(
    file: File,
    storage_options: Mapping[str, Any] | None = None,
    overwrite: bool = True,
    approve: Approve | None = None,
) -> AbstractContextManager[Write]:
    """Yield a function that writes to `file`. If the block or `approve` raises, nothing changes.

    The exception is a stream with no `approve`, which gets the bytes as they come.
    `approve` is given the path of a draft, which is good only in that call and this process.
    """
    if is_url(file):
        with handlers_deferred():
            from modelarchive.files.remote.uploads import target_at

            target = target_at(str(file), storage_options)
        if target.is_local:
            return to_path(target.path, overwrite, approve)
        if not overwrite and target.info() is not None:
            raise _error(errno.EEXIST, target.name)
        return to_store(target, approve)
    if isinstance(file, str | os.PathLike):
        return to_path(os.fspath(file), overwrite, approve)
    if hasattr(file, "write") and not isinstance(file, io.TextIOBase):
        return _to_stream(file, approve)
    raise TypeError(
        f"file must be a path, a URL or a file object opened with 'wb', not {type(file).__name__}."
    )


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """The user knows the file by `path`, not by its draft's name."""
    try:
        yield
    except OSError as error:
        raise _error(error.errno or errno.EIO, path) from None


@contextmanager
def _spooled(approve: Approve | None, publish: Callable[[str], None]) -> Iterator[Write]:
    def write(data: Bytes) -> None:
        try:
            spool.write(data)
        except OSError as error:
            raise _spool_error(error) from None

    with scratch_path() as path:
        spool = open(path, "wb", buffering=_BUFFER)  # noqa: SIM115
        try:
            yield write
            try:
                spool.close()
            except OSError as error:
                raise _spool_error(error) from None
        finally:
            with suppress(OSError):
                spool.close()
        if approve:
            approve(path)
        publish(path)


def _spool_error(error: OSError) -> OSError:
    """The disk that is full is not the one that the user named."""
    reason = f"{error.strerror}. The file is first written here; set TMPDIR to use another folder"
    return OSError(error.errno, reason, tempfile.gettempdir())


def to_store(target: Target, approve: Approve | None = None) -> AbstractContextManager[Write]:
    return _spooled(approve, target.upload)


@contextmanager
def _to_stream(stream: IO[bytes], approve: Approve | None) -> Iterator[Write]:
    def write(data: Bytes) -> None:
        data = bytes(data)
        while data:
            count = stream.write(data)
            if count == 0 or (count is None and isinstance(stream, io.RawIOBase)):
                raise BlockingIOError(errno.EAGAIN, "The file object accepts no more bytes")
            # A raw stream may take only a part. Many wrappers take all and return None.
            data = b"" if count is None else data[count:]

    def copy(spool: str) -> None:
        with open(spool, "rb") as finished:
            while data := finished.read(1 << 20):
                write(data)

    if approve:
        with _spooled(approve, copy) as write_spool:
            yield write_spool
    else:
        yield write
    if hasattr(stream, "flush"):
        stream.flush()


@contextmanager
def to_path(
    path: str, overwrite: bool, approve: Approve | None = None, makes_folders: bool = False
) -> Iterator[Write]:
    """With `makes_folders`, those that are missing are made once the file is whole."""
    if not overwrite and os.path.lexists(path):
        raise _error(errno.EEXIST, path)
    try:
        existing = os.stat(path)
    except FileNotFoundError:
        existing = None
    if not os.path.basename(path):
        raise _error(errno.EISDIR if path else errno.ENOENT, path)
    if existing and not stat.S_ISREG(existing.st_mode):
        # A pipe or a device cannot be replaced. For a folder, `open` raises.
        with open(path, "wb") as stream, _to_stream(stream, approve) as write:
            yield write
        return
    if existing and not os.access(path, os.W_OK):
        raise _error(errno.EACCES, path)
    # A symbolic link stays, and its target is replaced.
    with _naming(path):
        draft = _Draft(os.path.realpath(path), path, existing, makes_folders)
    try:
        yield draft.write
        with _naming(path):
            draft.finish()
        if approve:
            approve(draft.path)
        with _naming(path):
            draft.publish(overwrite)
    finally:
        draft.remove()


class _Draft:
    """A file beside `target` that is renamed over it once it is whole and on the disk.

    Whoever has the old file open or mapped goes on seeing the old bytes.
    """

    def __init__(
        self, target: str, given: str, existing: os.stat_result | None, makes_folders: bool
    ) -> None:
        self._target, self._given, self._existing = target, given, existing
        self._folder, name = os.path.split(target)
        while makes_folders and not os.path.exists(self._folder):
            self._folder = os.path.dirname(self._folder)
        self._name = os.path.join(self._folder, partial_name(name))
        self._written = self._sent = 0
        self._head = b""
        self._syncer = Pool(1)
        self._syncs: list[Task[None]] = []
        # Until it has the old file's group and mode, it is private.
        mode = 0o600 if existing else 0o666
        descriptor = open_nameless(self._folder, mode)
        self._is_nameless = descriptor is not None
        #: What it can be read by, once it is finished.
        self.path = self._name if descriptor is None else path_of(descriptor)
        if descriptor is None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            descriptor = os.open(self._name, flags, mode)
        self._file = open(descriptor, "wb", buffering=_BUFFER)  # noqa: SIM115

    def write(self, data: Bytes) -> None:
        if not self._written:
            # The start goes in last, so that what a killed process leaves is no archive.
            self._head, data = bytes(data), bytes(len(data))
        try:
            self._written += self._file.write(data)
        except OSError:
            with _naming(self._given):
                raise
        if self._written - self._sent >= _WRITEBACK:
            start_writeback(self._file.fileno(), self._sent, self._written - self._sent)
            self._sent = self._written
            # Emptying the drive's own cache as well leaves the last sync little to wait for.
            if not self._syncs or self._syncs[-1].done():
                self._syncs.append(self._syncer.submit(_sync_data, self._file.fileno()))

    def finish(self) -> None:
        # The system reports a failed write only once, and it may have been to one of these.
        for sync in self._syncs:
            sync.result()
        self._file.seek(0)
        self._file.write(self._head)
        self._file.flush()

    def publish(self, overwrite: bool) -> None:
        descriptor = self._file.fileno()
        if self._existing and sys.platform != "win32":
            _inherit(descriptor, self._target, self._existing)
        _sync(descriptor)
        folder = os.path.dirname(self._target)
        if folder != self._folder:
            os.makedirs(folder, exist_ok=True)
        if self._is_nameless:
            self._link(descriptor, overwrite)
        else:
            self._file.close()
            self._rename(overwrite)
        sync_folder(folder)

    def _link(self, descriptor: int, overwrite: bool) -> None:
        # Naming a folder makes Python call linkat, which can follow the link in /proc.
        try:
            os.link(self.path, self._target, src_dir_fd=descriptor)
        except FileExistsError:
            if not overwrite:
                raise
            # Only a rename replaces a file, so the draft has a name between these two calls.
            os.link(self.path, self._name, src_dir_fd=descriptor)
            os.replace(self._name, self._target)

    def _rename(self, overwrite: bool) -> None:
        if overwrite:
            os.replace(self._name, self._target)
            return
        try:
            os.link(self._name, self._target)
        except OSError:
            # Either the name is taken, or this file system has no hard links.
            if os.path.lexists(self._target):
                raise _error(errno.EEXIST, self._target) from None
            os.rename(self._name, self._target)

    def remove(self) -> None:
        self._syncer.shutdown()
        with suppress(OSError):
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self._name)


def _inherit(descriptor: int, target: str, existing: os.stat_result) -> None:
    """Take the old file's owner, mode and access lists, as far as this user may give them."""
    for owner, group in ((-1, existing.st_gid), (existing.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(existing.st_mode))
    if sys.platform == "linux":
        with suppress(OSError):
            access_list = "system.posix_acl_access"
            os.setxattr(descriptor, access_list, os.getxattr(target, access_list))


def sync_folder(folder: str | os.PathLike[str]) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There, fsync stops at the drive's cache.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
