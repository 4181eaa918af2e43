"""The saves that have been begun in the background, for whatever must wait until they land."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from modelarchive.util.urls import is_url


class Save(NamedTuple):
    place: object
    has_base: bool
    nbytes: int
    #: Held until it has been written. A signal handler can wait for a plain lock.
    unfinished: threading.Lock

    def wait(self) -> None:
        with self.unfinished:
            pass


#: The earliest first.
saves: list[Save] = []
_writers: set[int] = set()


def place_of(file: object) -> object:
    """Equal for two names of one file."""
    if isinstance(file, str | os.PathLike):
        return str(file) if is_url(file) else os.path.realpath(file)
    return file


def wait_to_read(file: object) -> None:
    """Until then, the file holds older weights."""
    for save in _ahead():
        if save.place == place_of(file):
            save.wait()


def wait_to_write(file: object) -> None:
    """A save with a base counts too, since `file` may be anywhere in its chain."""
    for save in _ahead():
        if save.has_base or save.place == place_of(file):
            save.wait()


def _ahead() -> list[Save]:
    """A save that is being written has none ahead, and the others are waiting for it."""
    return [] if threading.get_ident() in _writers else saves.copy()


@contextmanager
def turn_of(save: Save) -> Iterator[None]:
    """Wait for the earlier ones. `save` is no longer pending after the block."""
    try:
        queue = saves.copy()
        for earlier in queue[: queue.index(save)]:
            earlier.wait()
        _writers.add(threading.get_ident())
        yield
    finally:
        _writers.discard(threading.get_ident())
        saves.remove(save)
        save.unfinished.release()


def _forget() -> None:
    """A forked child has none of the threads."""
    saves.clear()
    _writers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
