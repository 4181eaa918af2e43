"""Keeps Python's cycle collector from rescanning a large graph again and again as it grows."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

#: Holds an item while the collector is off on our account.
_pauses: list[None] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a step that makes many nodes. It affects all threads, so keep bulk I/O outside it."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    gc.enable()
    _pauses.clear()


if hasattr(os, "register_at_fork"):
    # The thread that would end the pause does not exist in the child.
    os.register_at_fork(after_in_child=lambda: _resume() if _pauses else None)
