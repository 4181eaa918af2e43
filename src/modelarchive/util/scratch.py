"""Temporary folders that do not pile up, even when processes are killed."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path


class Scratch:
    """A private, empty folder. It goes when nothing refers to this, or when Python exits."""

    def __init__(self) -> None:
        key = (os.getpid(), tempfile.gettempdir())
        home = _HOMES.get(key)
        if home is None or not home.path.is_dir():
            home = _HOMES[key] = _Home(Path(key[1]))
        self.path = Path(tempfile.mkdtemp(dir=home.path))
        self._home = home
        weakref.finalize(self, _remove, self.path, os.getpid())


class _Home:
    """Holds the folders of one process, and is locked for as long as that process lives."""

    def __init__(self, parent: Path) -> None:
        # A shared disk may not tell one machine of another's locks.
        prefix = f"modelarchive@{platform.node()}@"
        for abandoned in parent.glob(f"{prefix}*"):
            _remove_if_abandoned(abandoned)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        weakref.finalize(self, _remove, self.path, os.getpid(), _lock(self.path, wait=True))


_HOMES: weakref.WeakValueDictionary[tuple[int, str], _Home] = weakref.WeakValueDictionary()


def remove_all() -> None:
    """For a process that is about to end without Python's own cleaning up."""
    for (owner, _), home in list(_HOMES.items()):
        _remove(home.path, owner)


def _lock(folder: Path, *, wait: bool) -> int | None:
    """A descriptor that holds the folder's lock; None if it is taken, or there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _remove_if_abandoned(home: Path) -> None:
    with suppress(OSError):
        # An empty one may be new, and about to be locked.
        if any(home.iterdir()) and (lock := _lock(home, wait=False)) is not None:
            _remove(home, os.getpid(), lock)


def _remove(folder: Path, owner: int, lock: int | None = None) -> None:
    # A forked child has its parent's objects, and must leave the parent its files.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        if lock is not None:
            os.close(lock)
