"""A save as its coordinator sees it: publishing the index, and removing what that replaces.

Saves of one process may overlap in a folder, as `dcp.async_save` lets them. The last to finish is
kept. No lock orders them, since one may be in a signal handler that interrupts another.
"""

from __future__ import annotations

import os
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from modelarchive.checkpoint.layout import RANK_FILE, Layout
from modelarchive.checkpoint.ranks import described_by
from modelarchive.errors import ArchiveError, CaptureError
from modelarchive.files import CHECKPOINT_INDEX
from modelarchive.files.inputs import open_input
from modelarchive.util.urls import inside, is_url

#: The saves of this process that have begun, and are not known to have ended.
_unfinished: set[Attempt] = set()


class Attempt:
    def __init__(self, folder: str, storage_options: Mapping[str, Any] | None, ranks: int) -> None:
        #: Files are named for their save, so that they never replace those of another.
        self.save_id = secrets.token_hex(8)
        self.is_between_steps = False
        self._ranks = ranks
        self._folder, self._storage_options = folder, storage_options
        self._place = folder.rstrip("/") if is_url(folder) else os.path.realpath(folder)
        self._thread = threading.current_thread()
        #: Files that are of no use once this save is published, unless a rival still needs them.
        self._outdated: set[str] = set()
        _unfinished.difference_update([a for a in _unfinished.copy() if a._has_failed()])
        _unfinished.add(self)
        with suppress(OSError):
            self._outdated |= self._rank_files()

    def end(self) -> None:
        _unfinished.discard(self)

    def publish(self, layout: Layout, write_index: Callable[[], None]) -> None:
        _unfinished.add(self)
        self._require(layout.files())
        replaced = self._published() if self._rivals() else None
        write_index()
        # The new checkpoint is whole by now, so failing to tidy must not fail the save.
        with suppress(OSError):
            self._tidy(layout, replaced)

    def _has_failed(self) -> bool:
        """torch does not tell it that another rank has failed. Its thread just ends, or goes on."""
        if self._thread is threading.current_thread():
            return self.is_between_steps and self._ranks > 1
        return not self._thread.is_alive()

    def _rivals(self) -> list[Attempt]:
        others = _unfinished - {self}
        return [a for a in others if a._place == self._place and not a._has_failed()]

    def _filesystem(self) -> tuple[Any, str]:
        from modelarchive.files.remote.filesystems import filesystem_at

        return filesystem_at(self._folder, self._storage_options)

    def _rank_files(self) -> set[str]:
        if is_url(self._folder):
            filesystem, folder = self._filesystem()
            filesystem.invalidate_cache(folder)
            names = [path.rpartition("/")[2] for path in filesystem.ls(folder, detail=False)]
        else:
            names = os.listdir(self._folder)
        return set(filter(RANK_FILE.fullmatch, names))

    def _remove(self, name: str) -> None:
        if is_url(self._folder):
            filesystem, folder = self._filesystem()
            filesystem.rm_file(f"{folder}/{name}")
        else:
            os.unlink(inside(self._folder, name))

    def _require(self, names: set[str]) -> None:
        # A network file system may list a folder from its cache, and a store may refuse to.
        with suppress(OSError):
            names = names - self._rank_files()
        missing = []
        for name in sorted(names):
            try:
                with open_input(inside(self._folder, name), storage_options=self._storage_options):
                    pass
            except FileNotFoundError:
                missing.append(name)
        if missing:
            raise CaptureError(
                f"The checkpoint was not saved, since these files are not in {self._folder}:",
                missing,
                "Give every rank the same shared folder, and let no other job save into it.",
            )

    def _published(self) -> Layout | None:
        index = inside(self._folder, CHECKPOINT_INDEX)
        try:
            with open_input(index, storage_options=self._storage_options) as input:
                return Layout.from_json(described_by(input), input.name)
        except (OSError, ArchiveError):
            return None

    def _tidy(self, layout: Layout, replaced: Layout | None) -> None:
        present = self._rank_files()
        for rival in self._rivals():
            rival._outdated.update(self._outdated, filter(layout.owns, present))
        self.end()
        if self._rivals():
            # Any other file may be one that a rival is about to name. The last of them tidies.
            useless = set(filter(replaced.owns, present)) if replaced else set()
        else:
            useless = self._outdated.union(filter(layout.owns, present))
        # Another save may have been published since this one.
        if current := self._published():
            for name in sorted(useless):
                if not current.owns(name):
                    with suppress(FileNotFoundError):
                        self._remove(name)
