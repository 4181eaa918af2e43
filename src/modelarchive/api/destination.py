"""Where `migrate` and `salvage` write when they are not told."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from modelarchive.files.inputs import File
from modelarchive.util.urls import is_url, is_web, links_of, shown, split_query

SUFFIX = ".marz"

Options = Mapping[str, Any] | None

#: A suffix, with those that wrap it: `.pth.tar`, `.pkl.gz`. `.5` in `model-0.5` is not one.
_SUFFIXES = re.compile(
    r"(?<=[^/\\])(\.(pt|pth|pkl|pickle|ckpt)(?=\.(tar|gz|bz2|xz)$))?\.[A-Za-z]\w*$"
)


def archive_name(old: str) -> str:
    """`x.pt` -> `x.marz`, and `x.marz` -> `x.migrated.marz`."""
    return _SUFFIXES.sub("", old) + ".migrated" * old.endswith(SUFFIX) + SUFFIX


def renamed(file: str, rename: Callable[[str], str], remedy: str) -> str:
    """Another file of the same folder. `remedy` is for one whose folder cannot be written."""
    if not is_url(file):
        return rename(file.rstrip("/" + os.sep))
    from modelarchive.files.remote.identity import outermost_file

    links = links_of(file)
    if is_web(links[-1]) or outermost_file(file) != file:
        raise ValueError(f"Nothing can be written beside {shown(file)}. {remedy}")
    at = next((n for n, link in enumerate(links) if link.partition("://")[2]), 0)
    links[at] = rename(split_query(links[at])[0].rstrip("/"))
    return "::".join(links)


def free_name_beside(old: File, storage_options: Options) -> str:
    remedy = "Say where to write, as the second argument: new=path."
    if not isinstance(old, str | os.PathLike):
        raise ValueError(f"A file object has no path, so the archive cannot go beside it. {remedy}")

    def numbered(number: int) -> str:
        ending = f"_{number}{SUFFIX}" if number > 1 else SUFFIX
        return renamed(
            os.fspath(old), lambda name: archive_name(name).removesuffix(SUFFIX) + ending, remedy
        )

    names = map(numbered, itertools.count(1))
    return next(name for name in names if not _is_taken(name, storage_options))


def _is_taken(name: str, storage_options: Options) -> bool:
    if not is_url(name):
        return os.path.lexists(name)
    from modelarchive.files.remote.uploads import target_at

    target = target_at(name, storage_options)
    return os.path.lexists(target.path) if target.is_local else target.info() is not None
