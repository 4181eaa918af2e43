"""Fills a new folder with all of its files or none."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelarchive.files import Bytes
from modelarchive.files.outputs import Write, to_path, to_store
from modelarchive.util.urls import is_url, shown

if TYPE_CHECKING:
    from modelarchive.files.remote.uploads import Target


class _LocalFolder:
    def __init__(self, path: str) -> None:
        self._path = Path(os.path.realpath(path))
        self._new_folders: set[Path] = set()

    def holds_anything(self) -> bool:
        return self._path.exists() and any(self._path.iterdir())

    def open(self, name: str) -> AbstractContextManager[Write]:
        path = self._path / name
        self._new_folders.update(folder for folder in path.parents if not folder.exists())
        return to_path(str(path), overwrite=False, makes_folders=True)

    def discard(self, names: list[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self._path / name).unlink()
        for folder in sorted(self._new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()


class _StoredFolder:
    def __init__(self, target: Target) -> None:
        self._target, self.holds_anything = target, target.holds_anything

    def open(self, name: str) -> AbstractContextManager[Write]:
        (self._target / name.rpartition("/")[0]).make_folder()
        return to_store(self._target / name)

    def discard(self, names: list[str]) -> None:
        for name in names:
            (self._target / name).discard()


class NewFolder:
    """A folder, at a path or URL, that is empty or not yet there."""

    def __init__(self, folder: str, storage_options: Mapping[str, Any] | None) -> None:
        self._folder: _LocalFolder | _StoredFolder
        if is_url(folder):
            from modelarchive.files.remote.uploads import target_at

            target = target_at(folder, storage_options)
            self._folder = _LocalFolder(target.path) if target.is_local else _StoredFolder(target)
        else:
            self._folder = _LocalFolder(folder)
        if self._folder.holds_anything():
            raise ValueError(f"{shown(folder)} is not empty. Name a new or empty folder.")

    def fill(self, large: Mapping[str, Iterable[Bytes]], small: Mapping[str, bytes]) -> None:
        """Nothing appears until the `large` files are whole, and the first of them appears last."""
        published: list[str] = []

        def write(name: str, pieces: Iterable[Bytes], drafts: ExitStack) -> None:
            drafts.push(lambda error, *_: None if error else published.append(name))
            append = drafts.enter_context(self._folder.open(name))
            for piece in pieces:
                append(piece)

        try:
            with ExitStack() as held:
                for name, pieces in large.items():
                    write(name, pieces, held)
                for name, data in small.items():
                    with ExitStack() as draft:
                        write(name, [data], draft)
        except BaseException:
            self._folder.discard(published)
            raise
