"""Random access to whatever the user passed as `file`."""

from __future__ import annotations

import io
import os
import stat
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from typing import IO, TYPE_CHECKING, Any

from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files import CHECKPOINT_INDEX, TORCH_INDEX, is_torch_checkpoint, pending
from modelarchive.files.faults import replaced
from modelarchive.files.model_folders import marker_of
from modelarchive.files.seekable import temporary_copy
from modelarchive.graph.nodes import Storage
from modelarchive.limits import DEFAULT_LIMITS, Limits
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.text import FETCH_AGAIN
from modelarchive.util.urls import beside, inside, is_url, shown

if TYPE_CHECKING:
    from modelarchive.files.remote import Remote

File = str | os.PathLike[str] | IO[bytes]
#: Where a file's base is, or several of its chain of bases.
Bases = File | list[File] | tuple[File, ...] | None

#: What tapes, disks and text tools add to a file. It is nobody's data.
PADDING = b"\0\r\n\t \x1a"

_LONGEST_READ = 1 << 24


def _checkpoint_index(folder: str) -> str | None:
    if os.path.isfile(index := inside(folder, CHECKPOINT_INDEX)):
        return index
    index = inside(folder, TORCH_INDEX)
    return index if os.path.isfile(index) and is_torch_checkpoint(os.listdir(folder)) else None


def is_checkpoint(folder: str) -> bool:
    return _checkpoint_index(folder) is not None


def make_folder(folder: str, storage_options: Mapping[str, Any] | None) -> None:
    if not is_url(folder):
        os.makedirs(folder, exist_ok=True)
        return
    from modelarchive.files.remote.uploads import target_at

    target_at(folder, storage_options).make_folder()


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
        location: str | None = None,
        confirm: Callable[[], object] = lambda: None,
        is_remote: bool = False,
        expect: Callable[[int, int], None] = lambda start, size: None,
    ) -> None:
        #: For messages. A URL's secrets are left out.
        self.name = name
        #: The path or URL that it was opened by.
        self.location = location
        #: Raises if that now leads to another file.
        self.confirm = confirm
        #: Whether each byte that is read has to be fetched.
        self.is_remote = is_remote
        #: The files that have been opened beside it.
        self.companions: list[Input] = []
        #: Each opens a file that the user has offered as a base of this one.
        self.given_bases: Sequence[Callable[[], Input]] = ()
        #: The files that its tensors may be stored against, by their seals, once they are open.
        self.bases: dict[str, Input] = {}
        #: Set for a local file that was given by its path.
        self.path = path
        #: The folder of a Hugging Face model that it stands for, and its own name in that.
        self.model_folder: tuple[str, str] | None = None
        self.limits = limits
        self.start = stream.tell()
        stream.seek(0, os.SEEK_END)
        self.size = stream.tell() - self.start
        self._stream = stream
        self._lock = threading.Lock()
        self._opener, self._expect = opener, expect
        self._kept: dict[tuple[int, int], bytes] = {}
        self._failure: OSError | None = None
        descriptor = self.fileno()
        self._stamp = None if descriptor is None else _stamp(os.fstat(descriptor))

    def open_beside(self, name: str) -> Input:
        """Another file of this one's folder, which stays open for as long as this one does."""
        # A collection's journal listens, to learn which files a result stands on.
        sys.audit("modelarchive.open_beside", self.path, name)
        if self._opener is None:
            raise UnsupportedFormatError(
                f"{self.name} needs {name} from its folder.", remedy="Pass its path or URL."
            )
        self.companions.append(self._opener(name))
        return self.companions[-1]

    def download(self) -> None:
        """Copy a remote file to a temporary one, for a caller that will read it more than once."""
        if not self.is_remote:
            return
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        copy.writelines(self.chunks(0, self.size, _LONGEST_READ))
        copy.flush()
        with self._lock:
            self._stream, self.start, self.is_remote = copy, 0, False

    def fileno(self) -> int | None:
        """The descriptor that holds these bytes from `start` on, if there is one."""
        # A wrapper such as GzipFile has a descriptor too, but of other bytes.
        raw = getattr(self._stream, "raw", self._stream)
        return raw.fileno() if type(raw) is io.FileIO else None

    def read(self, offset: int, size: int) -> bytes:
        """Exactly `size` bytes."""
        self.require(offset, size)
        with self._lock:
            try:
                self._stream.seek(self.start + offset)
                data = self._stream.read(size)
                while len(data) < size and (more := self._stream.read(size - len(data))):
                    data += more
            except OSError as error:
                self._failure = error
                raise
        if len(data) < size:
            raise self._truncated(offset + size, offset + len(data))
        return data

    def chunks(self, start: int, end: int, size: int = 1 << 20) -> Iterator[bytes]:
        return (self.read(at, min(size, end - at)) for at in range(start, end, size))

    def expect(self, offset: int, size: int) -> None:
        """Say that these bytes will be read soon, so that a remote file can fetch them ahead."""
        if self.is_remote:
            with self._lock:
                self._expect(self.start + offset, size)

    def read_and_keep(self, offset: int, size: int) -> bytes:
        """For what several steps read, such as a manifest: it is fetched only once."""
        if not self.is_remote:
            return self.read(offset, size)
        if (offset, size) not in self._kept:
            self._kept[offset, size] = self.read(offset, size)
        return self._kept[offset, size]

    def raise_failed_transfer(self) -> None:
        """Call this before taking a parser's error for damage, since parsers catch `OSError`."""
        if self._failure is not None:
            raise self._failure from None

    def require_unchanged(self) -> None:
        """Call this after reading what has no digest. `torch.save` writes over a file in place."""
        descriptor = self.fileno()
        if self._stamp and descriptor is not None and self._stamp != _stamp(os.fstat(descriptor)):
            raise replaced(self.name)

    def head(self, size: int) -> bytes:
        """The first `size` bytes, or as many as there are."""
        return self.read(0, min(size, self.size))

    def read_into(self, target: memoryview, offset: int) -> None:
        self.require(offset, len(target))
        descriptor = self.fileno() if hasattr(os, "preadv") else None
        done = 0
        while done < len(target):
            if descriptor is None:
                count = min(len(target) - done, _LONGEST_READ)
                target[done : done + count] = self.read(offset + done, count)
            else:
                piece = target[done : done + (1 << 30)]
                try:
                    count = os.preadv(descriptor, [piece], self.start + offset + done)
                except OSError as error:
                    self._failure = error
                    raise
                if not count:
                    raise self._truncated(offset + len(target), offset + done)
            done += count

    def require(self, offset: int, size: int) -> None:
        """Refuse a range that the file only claims to have."""
        if offset < 0 or size < 0:
            raise self.corrupt("is damaged: it gives a negative position or size")
        if offset + size > self.size:
            raise self._truncated(offset + size, self.size)

    def _truncated(self, needed: int, found: int) -> CorruptArchiveError:
        return self.corrupt(f"is truncated: it has {found:,} bytes of at least {needed:,}")

    def corrupt(self, fault: str) -> CorruptArchiveError:
        """Make the error for a damaged file. `fault` follows its name: "is truncated: ..."."""
        return CorruptArchiveError(f"{self.name} {fault}.", remedy=FETCH_AGAIN)

    def limit_expansion(self, nbytes: int) -> None:
        """Refuse the file if `nbytes` is more than it may unpack to."""
        self.limits.require("expansion", nbytes // self.size, f"The expansion of {self.name}")


class InputStorage(Storage):
    """A storage whose bytes lie as they are in an `Input`."""

    __slots__ = ("input", "offset")

    def __init__(self, input: Input, offset: int, nbytes: int) -> None:
        input.require(offset, nbytes)
        self.input, self.offset, self.nbytes = input, offset, nbytes

    def read_into(self, target: memoryview, start: int = 0) -> None:
        try:
            self.input.read_into(target, self.offset + start)
        finally:
            self.input.require_unchanged()


@contextmanager
def open_input(
    file: File,
    *,
    storage_options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    base: Bases = None,
) -> Iterator[Input]:
    """Open a path, a URL or a binary file object. A file object is left open."""
    with ExitStack() as cleanup:
        opener = _Opener(storage_options, limits or DEFAULT_LIMITS, cleanup)
        bases = base if isinstance(base, list | tuple) else [base] * (base is not None)
        for each in (file, *bases):
            pending.wait_to_read(each)
        input = opener.open(file)
        input.given_bases = [cache(partial(opener.open, each)) for each in bases if each]
        yield input


class _Opener:
    """Opens a file and those that it names, all until `cleanup` ends."""

    def __init__(
        self, storage_options: Mapping[str, Any] | None, limits: Limits, cleanup: ExitStack
    ) -> None:
        self._storage_options, self._limits, self._cleanup = storage_options, limits, cleanup

    def open(self, file: File) -> Input:
        if is_url(file):
            return self._url(str(file))
        if isinstance(file, str | os.PathLike):
            return self._path(os.fspath(file))
        if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
            raise TypeError(
                "file must be a path, a URL or a file object opened with 'rb', "
                f"not {type(file).__name__}. Wrap bytes in io.BytesIO."
            )
        given = getattr(file, "name", None)
        name = shown(given) if isinstance(given, str) else "the file object"
        return Input(self._seekable(file), name, limits=self._limits)

    @cached_property
    def _remote(self) -> Remote:
        with handlers_deferred():
            from modelarchive.files.remote import Remote

        return Remote(self._storage_options, self._cleanup)

    def _url(self, given: str) -> Input:
        from modelarchive.files.remote.ranges import RangeReader

        url, stream, confirm = self._remote.open(given)
        if isinstance(stream, RangeReader):
            return self._located(url, stream, confirm=confirm, is_remote=True, expect=stream.expect)
        return self._located(url, stream, confirm=confirm)

    def _path(self, given: str) -> Input:
        if not is_checkpoint(given) and (marker := marker_of(given)):
            input = self._path(inside(given, marker))
            input.name, input.model_folder = given, (given, marker)
            return input
        path = _checkpoint_index(given) or given
        if os.path.isdir(path):
            raise UnsupportedFormatError(
                f"{path} is a folder, and not that of a Hugging Face model or of a finished "
                "distributed checkpoint.",
                remedy="Name the model's file inside it. A checkpoint that lacks its index, such "
                f"as {TORCH_INDEX}, was not finished or not copied whole.",
            )
        stream = self._cleanup.enter_context(open(path, "rb"))  # noqa: SIM115
        confirm = partial(_require_in_place, path, os.fstat(stream.fileno()))
        return self._located(path, stream, path=path, confirm=confirm)

    def _located(self, location: str, stream: IO[bytes], **known: Any) -> Input:
        return Input(
            self._seekable(stream),
            shown(location),
            limits=self._limits,
            location=location,
            opener=lambda name: self.open(beside(location, name)),
            **known,
        )

    def _seekable(self, stream: IO[bytes]) -> IO[bytes]:
        return stream if _is_seekable(stream) else temporary_copy(stream, self._cleanup)


def _stamp(found: os.stat_result) -> tuple[int, int] | None:
    """Without the inode, since some mounts of object stores number their files afresh."""
    return (found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def _require_in_place(path: str, opened: os.stat_result) -> None:
    with suppress(FileNotFoundError):
        if _stamp(os.stat(path)) == _stamp(opened):
            return
    raise replaced(path)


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
