"""Finds the files below a folder, through its links too."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from modelarchive.batch.results import Result
from modelarchive.checkpoint.layout import RANK_FILE
from modelarchive.errors import CorruptArchiveError, error_as_dict
from modelarchive.files import CHECKPOINT_INDEX, TORCH_INDEX, TORCH_RANK_SUFFIX, is_torch_checkpoint
from modelarchive.files.model_folders import marker_of


class Listing:
    """Each folder is gone through once, by its own name if it has one here."""

    def __init__(self, top: Path, ours: Iterable[Path]) -> None:
        """`ours` are the files and folders that the run writes, which are left out."""
        #: By name, relative to `top`.
        self.sizes: dict[str, int] = {}
        self.failures: list[Result] = []
        #: A sentence for each link that was not followed, and each model that is taken apart.
        self.notes: list[str] = []
        self._top, self._real_top = top, _real(top)
        self._ours = [path for path in map(_real, ours) if path not in self._real_top.parents]
        self._seen: dict[Path, str] = {}
        self._links = deque([top])
        while self._links:
            link = self._links.popleft()
            if _real(link) in self._real_top.parents:
                self._pass_over(link, "leads to a folder that holds this one")
            elif self._is_new(link):
                self._walk(link)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._top).as_posix()

    def _pass_over(self, folder: Path, reason: str) -> None:
        self.notes.append(f"{self._name(folder)} was not followed: it {reason}.")

    def _is_new(self, folder: Path) -> bool:
        first = self._seen.setdefault(_real(folder), self._name(folder))
        if first != self._name(folder):
            self._pass_over(folder, f"is the same folder as {Path(self._top, first)}")
        return first == self._name(folder)

    def _is_wanted(self, path: Path) -> bool:
        if path.name.startswith(".") or path.name == "__pycache__":
            return False
        is_ours = any(map(_real(path).is_relative_to, self._ours))
        if is_ours and os.path.islink(path):
            self._pass_over(path, "leads to what this run writes")
        return not is_ours

    def _walk(self, start: Path) -> None:
        for parent, folders, names in os.walk(start, onerror=self._fail):
            if CHECKPOINT_INDEX not in names and any(map(RANK_FILE.fullmatch, names)):
                self._fail_unfinished(Path(parent, CHECKPOINT_INDEX))
            torch_index = [Path(parent, TORCH_INDEX)] * is_torch_checkpoint(names)
            if not torch_index and any(name.endswith(TORCH_RANK_SUFFIX) for name in names):
                self._fail_unfinished(Path(parent, TORCH_INDEX))
            self._note_if_a_model(Path(parent))
            # A checkpoint's ranks are read through its index, as one.
            names = [
                n for n in names if not (RANK_FILE.fullmatch(n) or n.endswith(TORCH_RANK_SUFFIX))
            ]
            below = list(filter(self._is_wanted, (Path(parent, n) for n in sorted(folders))))
            self._links += filter(os.path.islink, below)
            folders[:] = [p.name for p in below if not os.path.islink(p) and self._is_new(p)]
            for path in [*torch_index, *filter(self._is_wanted, (Path(parent, n) for n in names))]:
                try:
                    size = path.stat().st_size
                except OSError as error:
                    self._fail(error)
                    continue
                if path.is_file():
                    self.sizes[self._name(path)] = size

    def _note_if_a_model(self, folder: Path) -> None:
        # A file that cannot be read fails when its turn comes.
        with suppress(OSError):
            if marker_of(str(folder)):
                self.notes.append(
                    f"{folder} is one Hugging Face model, and is taken file by file here. To keep "
                    "its config and tokenizer too, migrate that folder alone, without --out."
                )

    def _fail(self, error: OSError) -> None:
        name = self._name(Path(error.filename))
        self.failures.append(Result(name, 0, "failed", error=error_as_dict(error)))

    def _fail_unfinished(self, index: Path) -> None:
        error = CorruptArchiveError(
            "The folder has the ranks' files of a distributed checkpoint, but not this index.",
            remedy="Its save has not finished, or a copy left the index out.",
        )
        self.failures.append(Result(self._name(index), 0, "failed", error=error_as_dict(error)))


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))
