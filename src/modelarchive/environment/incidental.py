"""Tells the program's own imports from those that modelarchive's work sets off.

An archive records the libraries that its program imported. Without this, a first save would
alter the second.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_INCIDENTAL: set[str] = set()


@contextmanager
def imports_are_incidental() -> Iterator[None]:
    before = set(sys.modules)
    # Whatever has been removed from `sys.modules` is the program's when it imports it again.
    _INCIDENTAL.intersection_update(before)
    try:
        yield
    finally:
        _INCIDENTAL.update(set(sys.modules) - before)


def imported_by_the_program() -> set[str]:
    return {name for name in list(sys.modules) if "." not in name} - _INCIDENTAL
