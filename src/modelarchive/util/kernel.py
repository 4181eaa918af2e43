"""Requests to the system: hints that make Linux faster, and ending a child with its parent."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

_MADV_FREE, _MADV_POPULATE_WRITE = 8, 23
_SYNC_FILE_RANGE_WRITE = 2
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


@cache
def _call(name: str, *parameters: type) -> Callable[..., object]:
    """A function of the C library. It is only a hint, so its errors are ignored."""
    function = getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None
    if function is None:
        return lambda *arguments: None
    function.argtypes = parameters
    return function


def start_writeback(descriptor: int, start: int, size: int) -> None:
    """Send written pages to the disk now, so that a later fsync has little to wait for."""
    sync = _call("sync_file_range", ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)
    sync(descriptor, start, size, _SYNC_FILE_RANGE_WRITE)


def prefault(address: int, size: int) -> None:
    """Fault in, with one call, memory that is about to be filled.

    Huge pages are not asked for. A virtual machine may hand free ones back to its host, and they
    then cost several times as much as small ones.
    """
    _advise(address, size, _MADV_POPULATE_WRITE)


def offer(address: int, size: int) -> bool:
    """Let the system take this memory if it runs short, until it is next written to.

    What it holds is lost. Returns whether the system understood.
    """
    return _advise(address, size, _MADV_FREE)


def _advise(address: int, size: int, advice: int) -> bool:
    start, end = address + -address % mmap.PAGESIZE, address + size
    whole_pages = end - end % mmap.PAGESIZE - start
    advise = _call("madvise", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return whole_pages > 0 and advise(start, whole_pages, advice) == 0


def end_with_parent(parent: int, last_step: Callable[[], None] | None = None) -> None:
    """Call this first in a child, with the id of the process that started it.

    The child ends when that process does, with no cleaning up but `last_step`. Without one, it
    also ends on Linux with the thread that started it, so that thread must wait for it.
    """
    if last_step is None:
        # Unlike the watching thread, this works while C code holds the interpreter's lock.
        _call("prctl", ctypes.c_int, ctypes.c_ulong)(_PR_SET_PDEATHSIG, _SIGKILL)
    args = (parent, last_step)
    threading.Thread(target=_outwait, args=args, name="modelarchive", daemon=True).start()


def _outwait(parent: int, last_step: Callable[[], None] | None) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            import _winapi

            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(process, _winapi.INFINITE)
        else:
            # An orphan gets a new parent. It may have been one before it got here.
            while os.getppid() == parent:
                time.sleep(0.2)
    if last_step is not None:
        last_step()
    os._exit(1)
