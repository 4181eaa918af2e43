"""What `migrate` and `save` must not write over."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Any

from modelarchive import container
from modelarchive.api.destination import Options
from modelarchive.checkpoint.layout import RANK_FILE
from modelarchive.errors import ArchiveError
from modelarchive.files import CHECKPOINT_INDEX
from modelarchive.files.inputs import File, Input, open_input
from modelarchive.util.urls import is_url, refuse_the_web, shown

_SAMPLE = 1 << 16
_NEVER_ALTERED = "migrate never alters the old file"


def require_replaceable(new: str, storage_options: Options) -> None:
    """For the command, where `migrate *.pt` makes a checkpoint the destination by accident."""
    if is_url(new):
        from modelarchive.files.remote.uploads import target_at

        target = target_at(new, storage_options)
        if target.is_local:
            return require_replaceable(target.path, None)
    elif (found := _stat(new)) is None or not stat.S_ISREG(found.st_mode) or not found.st_size:
        return None
    try:
        with open_input(_real(new), storage_options=storage_options) as existing:
            if not existing.size:
                return None
            if not container.is_archive(existing):
                fault = "exists and is not an archive"
            elif container.shares_its_file(existing):
                fault = "holds something else beside an archive"
            else:
                return None
    except FileNotFoundError:
        return None
    except (PermissionError, ArchiveError):
        fault = "cannot be read, to see whether it holds something other than an archive"
    raise ValueError(
        f"{shown(new)} {fault}, so nothing was written. The second name is where the archive "
        "goes: give another, or pass --force to replace it. To migrate several files, give their "
        "folder and --out DIR."
    )


class Destination:
    """A file that is about to be written."""

    def __init__(self, file: File, storage_options: Options) -> None:
        self.file, self.storage_options = file, storage_options
        if is_url(file):
            refuse_the_web(str(file))

    def refuse(self, old: File, storage_options: Options) -> None:
        """Raise if this is `old` by another name."""
        if self._is(old, storage_options):
            raise self._refusal()

    def refuse_parts_of(self, input: Input, storage_options: Options, is_altered: bool) -> None:
        """Raise if this is any file that `input` is read from.

        Where names cannot tell, equal bytes count as the same file. An archive that `is_altered`
        in no way is exempt, since writing it over its own copy is how a mirror is kept.
        """
        self._open_namesake_rank(input)
        for part in (input, *input.companions):
            if part.location is not None:
                is_same = self._is(part.location, storage_options)
                if is_same or (is_same is None and is_altered and self._looks_like(part)):
                    raise self._refusal(part, is_certain=bool(is_same))

    def may_be(self, input: Input, storage_options: Options) -> bool:
        """Where names cannot tell, equal bytes count as the same file."""
        is_same = self._is(input.location, storage_options) if input.location else None
        return self._looks_like(input) if is_same is None else is_same

    def _open_namesake_rank(self, input: Input) -> None:
        """The files of a distributed checkpoint's ranks are opened only once they are needed."""
        if input.name.endswith(CHECKPOINT_INDEX) and isinstance(self.file, str | os.PathLike):
            path = local_path(self.file, self.storage_options)
            name = os.path.realpath(path) if path else shown(os.fspath(self.file))
            for rank in RANK_FILE.finditer(name.lower()):
                with suppress(FileNotFoundError):
                    input.open_beside(rank[0])

    def _is(self, old: File, storage_options: Options) -> bool | None:
        """None if their names cannot tell."""
        if old is self.file and not is_url(old):
            return True
        sides = ((old, storage_options), (self.file, self.storage_options))
        places = [_remote_place(*side) for side in sides]
        if not any(places):
            first, second = (_stat(local_path(*side) or side[0]) for side in sides)
            return bool(first and second and os.path.samestat(first, second))
        from modelarchive.files.remote.identity import are_one_object

        return are_one_object(places[0], places[1]) if places[0] and places[1] else None

    def _looks_like(self, input: Input) -> bool:
        if not isinstance(self.file, str | os.PathLike):
            return False
        if path := local_path(self.file, self.storage_options):
            found = _stat(path)
            if found is None or found.st_size != input.size:
                return False
        size = min(_SAMPLE, input.size)
        starts = (0, (input.size - size) // 2, input.size - size)
        with (
            suppress(FileNotFoundError, PermissionError),
            open_input(_real(path or self.file), storage_options=self.storage_options) as other,
        ):
            return other.size == input.size and all(
                other.read(start, size) == input.read(start, size) for start in starts
            )
        return False

    def _refusal(self, part: Input | None = None, is_certain: bool = True) -> ValueError:
        if part is None:
            return ValueError(f"{_NEVER_ALTERED}. Give new= another name.")
        relation = "is" if is_certain else "has the same bytes as, and may be the same file as,"
        return ValueError(
            f"{_NEVER_ALTERED}, and the destination {relation} {part.name}. Give new= another name."
        )


def _place(file: File, storage_options: Options) -> tuple[Any, str] | None:
    """The file system and path of a URL, or of a file object that fsspec opened."""
    if is_url(file):
        from modelarchive.files.remote.identity import place_of

        return place_of(str(file), storage_options)
    filesystem, path = getattr(file, "fs", None), getattr(file, "path", None)
    if not hasattr(filesystem, "async_impl") or not isinstance(path, str):
        return None
    from modelarchive.files.remote.filesystems import underlying

    return underlying(filesystem, path)


def _is_local(place: tuple[Any, str]) -> bool:
    from fsspec.implementations.local import LocalFileSystem

    return isinstance(place[0], LocalFileSystem)


def _remote_place(file: File, storage_options: Options) -> tuple[Any, str] | None:
    place = _place(file, storage_options)
    return None if place is None or _is_local(place) else place


def local_path(file: File, storage_options: Options) -> str | None:
    if place := _place(file, storage_options):
        return place[1] if _is_local(place) else None
    return os.fspath(file) if isinstance(file, str | os.PathLike) else None


def _real(file: str | os.PathLike[str]) -> str:
    """As the writer resolves it: `missing/../a.pt` leads to `a.pt`."""
    return os.fspath(file) if is_url(file) or os.path.exists(file) else os.path.realpath(file)


def _stat(file: File) -> os.stat_result | None:
    with suppress(OSError, AttributeError, ValueError):
        return os.stat(_real(file) if isinstance(file, str | os.PathLike) else file.fileno())
    return None
