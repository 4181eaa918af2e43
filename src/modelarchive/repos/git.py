"""The commits of a git checkout, read from its objects. git is not run, nor what it configures."""

from __future__ import annotations

import stat
import weakref
import zlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, timezone
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from dulwich import errors, objects
from dulwich.repo import Repo

from modelarchive.repos.data_files import MOST_BYTES

_MOST_COMMITS = 50_000
_FAULTS = (
    KeyError,
    OSError,
    ValueError,
    zlib.error,
    errors.FileFormatException,
    errors.ChecksumMismatch,
)


class Commit(NamedTuple):
    id: str
    tree: bytes
    time: datetime
    is_tagged: bool

    @property
    def day(self) -> date:
        return self.time.date()


class History:
    def __init__(self, top: Path) -> None:
        #: Why some of it could not be read, a sentence each.
        self.faults: list[str] = []
        self._repo: Any = None
        self._entries = cache(self._read_entries)
        try:
            self._repo = Repo(str(top))
            weakref.finalize(self, self._repo.close)
        except Exception as error:
            self.faults.append(f"it cannot be read ({type(error).__name__}: {error}).")

    def _object(self, id: bytes) -> Any:
        """None for one that a shallow or partial clone lacks."""
        try:
            return self._repo.object_store[id]
        except _FAULTS:
            self.faults.append("the clone lacks some of it. Clone it whole, and try again.")
            return None

    def _peeled(self, id: bytes) -> Any:
        found = self._object(id)
        return self._peeled(found.object[1]) if isinstance(found, objects.Tag) else found

    def commits(self) -> Iterator[Commit]:
        """Those of every branch and tag, since the checkout may be behind the file."""
        refs = self._repo.get_refs() if self._repo else {}
        tips = {name: self._peeled(id) for name, id in sorted(refs.items())}
        pending = list({c.id: c for c in tips.values() if isinstance(c, objects.Commit)}.values())
        tagged = {c.id for name, c in tips.items() if c and name.startswith(b"refs/tags/")}
        seen = {commit.id for commit in pending}
        for count, commit in enumerate(pending):
            if count == _MOST_COMMITS:
                self.faults.append(f"it has over {_MOST_COMMITS:,} commits.")
                return
            moment = datetime.fromtimestamp(min(max(commit.commit_time, 0), 1 << 33), timezone.utc)
            yield Commit(commit.id.decode(), commit.tree, moment, commit.id in tagged)
            parents = [id for id in commit.parents if id not in seen]
            seen.update(parents)
            pending += filter(None, map(self._object, parents))

    def _read_entries(self, tree: bytes) -> dict[str, tuple[int, bytes]]:
        found = self._object(tree)
        entries = found.iteritems() if isinstance(found, objects.Tree) else ()
        return {e.path.decode(errors="surrogateescape"): (e.mode, e.sha) for e in entries}

    def _entry(self, tree: bytes, path: str) -> tuple[int, bytes]:
        mode, id = stat.S_IFDIR, tree
        for part in filter(None, path.split("/")):
            mode, id = self._entries(id).get(part, (0, b"")) if stat.S_ISDIR(mode) else (0, b"")
        return mode, id

    def blob(self, commit: Commit, path: str) -> str:
        """The id of a file's content. Empty if there is no such file."""
        mode, id = self._entry(commit.tree, path)
        return id.decode() if stat.S_ISREG(mode) else ""

    def read(self, blob: str) -> bytes:
        found = self._object(blob.encode())
        return found.data if isinstance(found, objects.Blob) else b""

    def is_tracked(self, path: str) -> bool:
        return bool(self._head and self._entry(self._head.tree, path)[0])

    @cached_property
    def _head(self) -> Any:
        head = self._repo.get_refs().get(b"HEAD")
        return head and self._object(head)

    def files(self, commit: Commit, folder: str) -> dict[str, Callable[[], bytes]]:
        """The plain files under a folder, but for those too large to archive."""
        files: dict[str, Callable[[], bytes]] = {}
        pending = [("", *self._entry(commit.tree, folder))]
        while pending:
            path, mode, id = pending.pop()
            if stat.S_ISDIR(mode):
                pending += [(f"{path}/{name}", *each) for name, each in self._entries(id).items()]
            elif stat.S_ISREG(mode) and len(data := self.read(id.decode())) <= MOST_BYTES:
                files[path[1:]] = partial(bytes, data)
        return files
