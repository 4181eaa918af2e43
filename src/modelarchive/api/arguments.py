"""Checks of the arguments that several verbs take."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from modelarchive.files.inputs import File
from modelarchive.util.urls import is_url

Compression = Literal["zstd"] | None


def check_compression(compression: object) -> None:
    if compression not in ("zstd", None):
        raise ValueError(f'compression is "zstd" or None, not {compression!r}.')


def named(file: File) -> Path | str | None:
    """`file` as a report gives it."""
    if is_url(file):
        return str(file)
    return Path(file) if isinstance(file, str | os.PathLike) else None
