"""Collects the warnings of a reducer, and of nothing else that runs meanwhile.

`warnings.catch_warnings` would take those of other threads too, and needs a lock around it.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from modelarchive.errors import ArchiveWarning


class _Listener:
    """Stands where a filter has the pattern for the message, and so is shown each message."""

    def __init__(self, hear: Callable[[str], object]) -> None:
        self.thread: int | None = threading.get_ident()
        self._hear = hear

    def match(self, message: str) -> bool:
        # modelarchive's own come from another call, such as a load in a signal handler.
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if threading.get_ident() != self.thread or package == "modelarchive":
            return False
        # Filters that another thread is moving may be tried twice, or not at all.
        with suppress(ValueError):
            self._hear(message)
        return True


@contextmanager
def reducer_warnings() -> Iterator[list[str]]:
    """Yield a list that gets the text of each `ArchiveWarning`. Other warnings are dropped."""
    heard: list[str] = []
    # A pattern is not told the category. The second is reached if the first filter's is another.
    first, second = _Listener(heard.append), _Listener(heard.remove)
    entries = [("ignore", first, ArchiveWarning, None, 0), ("ignore", second, Warning, None, 0)]
    filters: Any = warnings.filters
    filters[:0] = entries
    try:
        yield heard
    finally:
        first.thread = second.thread = None
        for entry in entries:
            with suppress(ValueError):
                filters.remove(entry)
