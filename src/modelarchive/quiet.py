"""Ignoring warnings in one thread."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from modelarchive.errors import ArchiveWarning


class _AllButOurs(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return not issubclass(category, ArchiveWarning)


class _Noise(Warning, metaclass=_AllButOurs):
    """An `ArchiveWarning` is of another call, such as a load in a signal handler or a finalizer."""


class _InThisThread:
    """Stands where a filter has the pattern for the message."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self.thread


@contextmanager
def without_warnings() -> Iterator[None]:
    """Ignore the warnings of this thread, for a hook that calls a noisy library.

    With `warnings.catch_warnings`, two threads that overlap leave every warning ignored for good.
    """
    filters: Any = warnings.filters
    entry = ("ignore", _InThisThread(), _Noise, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        entry[1].thread = None
        with suppress(ValueError):
            filters.remove(entry)
