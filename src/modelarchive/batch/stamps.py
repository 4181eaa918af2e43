"""Which files a result stands on, and whether they are still the same."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

#: A file's number, size, time of writing and time of any change. None if there is no such file.
Stamp = list[int] | None
#: By absolute path.
Stamps = dict[str, Stamp]


def stamp(path: str | os.PathLike[str]) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # A copy can be given the size and the time of writing of what it replaces, but not the others.
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def hold(stamps: Stamps) -> bool:
    return all(stamp(path) == before for path, before in stamps.items())


class Watch:
    """Stamps each file just before this process reads it. It listens for the process's life."""

    def __init__(self, source: Iterable[str | os.PathLike[str]]) -> None:
        paths = [os.path.abspath(os.path.expanduser(path)) for path in source]
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in paths)
        self._source_folders = tuple(os.path.join(folder, "") for folder in folders)
        self._parts: Stamps = {}
        self._source: Stamps = {}
        sys.addaudithook(self._listen)

    def start(self, file: str) -> None:
        self._parts, self._source = {}, {}
        _add(self._parts, file)

    def _listen(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "modelarchive.open_beside" and arguments[0] is not None:
            _add(self._parts, os.path.join(os.path.dirname(arguments[0]), arguments[1]))
        elif (
            event == "open" and arguments[1] == "r" and isinstance(arguments[0], str | os.PathLike)
        ):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(self._source_folders):
                _add(self._source, path)

    def rewritten(self) -> list[str]:
        """The file and its shards, if written to since. A new link or mode is no such change."""
        return [
            path
            for path, before in self._parts.items()
            if (stamp(path) or [])[:3] != (before or [])[:3]
        ]

    def stamps(self) -> Stamps:
        # What is gone already was a temporary file.
        kept = {path: before for path, before in self._source.items() if os.path.isfile(path)}
        return kept | self._parts


def _add(stamps: Stamps, path: str) -> None:
    # Not normalised, since `..` after a link is not the folder before it.
    stamps.setdefault(os.path.join(os.getcwd(), path), stamp(path))
