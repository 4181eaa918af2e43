"""Unfinished files. Where the system allows they have no name, so a kill leaves none behind."""

from __future__ import annotations

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


def partial_name(name: str) -> str:
    """For a draft of the file `name`, where it needs a name of its own."""
    return f".{name[:32]}.{secrets.token_hex(6)}.partial"


def open_nameless(folder: str, mode: int) -> int | None:
    """A descriptor of a new file in `folder`; None where the system has no such thing."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def path_of(descriptor: int) -> str:
    """What this process can open a nameless file by."""
    return f"/proc/self/fd/{descriptor}"


@contextmanager
def scratch_path() -> Iterator[str]:
    """The path of a private temporary file, to be opened for writing and then for reading."""
    with ExitStack() as cleanup:
        descriptor = open_nameless(tempfile.gettempdir(), 0o600)
        if descriptor is None:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="modelarchive-"))
            yield os.path.join(folder, "scratch.partial")
        else:
            cleanup.callback(os.close, descriptor)
            yield path_of(descriptor)
