"""Tells one version of a remote file from another."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

#: Marks that change with the file's bytes, by name. They are compared and never interpreted.
Version = dict[str, str]

_HEADERS = ("etag", "last-modified", "x-amz-version-id", "x-goog-generation", "x-ms-version-id")
#: Each file system has its own words. Times of access, and signed links, must not be among them.
_INFO_KEYS = re.compile(
    r"size|e_?tag|version_?id|generation|rev|blob_id|sha\d*|crc\w*|\w*(md5|checksum|hash)\w*"
    r"|mtime|\w*modif\w*|updated|created",
    re.IGNORECASE,
)


def _bare(mark: object) -> str:
    """A proxy may weaken an ETag, or drop its quotes."""
    return str(mark).removeprefix("W/").strip('"')


def version_in_headers(headers: Mapping[str, str], size: int | None) -> Version:
    marks = {"size": size, **{name: headers.get(name) for name in _HEADERS}}
    return {name: _bare(mark) for name, mark in marks.items() if mark is not None}


def version_in_info(info: Mapping[str, Any]) -> Version:
    return {
        name.lower(): _bare(mark)
        for name, mark in info.items()
        if _INFO_KEYS.fullmatch(name) and mark not in (None, "")
    }


def differ(first: Version, second: Version) -> bool:
    names = first.keys() & second.keys()
    if "etag" in names:
        # The nodes of one site can give the same bytes different dates.
        names -= {"last-modified"}
    return any(first[name] != second[name] for name in names)
