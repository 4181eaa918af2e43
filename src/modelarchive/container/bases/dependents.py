"""Finds the archives beside a file that need it as their base."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import lru_cache

import zstandard

from modelarchive.container.bases.finding import find_base
from modelarchive.container.members import ZipMembers
from modelarchive.container.names import OUTLINE
from modelarchive.container.zip_writer import LOCAL
from modelarchive.errors import ArchiveError
from modelarchive.files.inputs import open_input

#: The outline names the base after a few short fields.
_OUTLINE_START = 1 << 10
_BASE_SEAL = re.compile(rb'"base":\{"seal":"(blake3:[0-9a-f]{64})"')


def seal_at(path: str) -> str | None:
    """None unless it is a readable archive."""
    with suppress(OSError, ArchiveError), open_input(path) as input:
        return str(ZipMembers(input).manifest["seal"])
    return None


def dependents_of(path: str) -> list[str]:
    """The names of those that have no other copy of it. `path` is the real path of a file.

    Only the files that are named as archives are looked at, or as `path` is.
    """
    suffixes, bases = {".marz", os.path.splitext(path)[1]}, {}
    with suppress(OSError), os.scandir(os.path.dirname(path)) as entries:
        for entry in entries:
            with suppress(OSError, zstandard.ZstdError):
                if os.path.splitext(entry.name)[1] in suffixes and entry.is_file():
                    found = entry.stat()
                    stamp = found.st_ino, found.st_size, found.st_ctime_ns
                    bases[entry.path] = _seal_of_base(entry.path, stamp)
    if not any(bases.values()) or not (seal := seal_at(path)):
        return []
    needy = (file for file, base in bases.items() if base == seal and _has_no_other(file, path))
    return sorted(map(os.path.basename, needy))


@lru_cache(maxsize=1 << 16)
def _seal_of_base(path: str, stamp: object) -> str | None:
    """From its first bytes, and once for each `stamp`, since a run may have thousands of files."""
    with open(path, "rb") as file:
        if file.read(LOCAL.size + len(OUTLINE))[LOCAL.size :] != OUTLINE.encode():
            return None
        start = zstandard.ZstdDecompressor().stream_reader(file).read(_OUTLINE_START)
    match = _BASE_SEAL.search(start)
    return match[1].decode() if match else None


def _has_no_other(dependent: str, base: str) -> bool:
    with suppress(OSError, ArchiveError), open_input(dependent) as input:
        members = ZipMembers(input)
        if "base" not in members.manifest:
            return False
        return os.path.realpath(str(find_base(members, input).opened.path)) == base
    return True
