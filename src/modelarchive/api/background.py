"""The queue of saves that `async_save` has begun. They are written one at a time, in order."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib import import_module

from modelarchive.files import pending
from modelarchive.report import Report

#: Snapshots wait together only up to this size. A larger one waits alone.
_MOST_BYTES = 1 << 30
_MOST_SAVES = 32


class _Outcome(Future[Report]):
    """A failure that nobody asks for is printed: at the next save, at exit or when dropped."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._is_told = name, False
        # It cannot be cancelled, since a later save may have it as its base.
        self.set_running_or_notify_cancel()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self._is_told = True
        return error

    def result(self, timeout: float | None = None) -> Report:
        self.exception(timeout)
        return super().result()

    def tell(self) -> None:
        if self.done() and not self._is_told and (error := self.exception()):
            words = "".join(traceback.format_exception_only(error))
            print(f"modelarchive: {self._name} was not saved. {words}", end="", file=sys.stderr)

    __del__ = tell


_outcomes: weakref.WeakSet[_Outcome] = weakref.WeakSet()
#: Holds an item once Python has begun to exit.
_exiting: list[None] = []


def make_room(nbytes: int) -> None:
    while saves := pending.saves.copy():
        if len(saves) < _MOST_SAVES and nbytes + sum(each.nbytes for each in saves) <= _MOST_BYTES:
            break
        saves[0].wait()
    _tell_of_failures()


def submit(
    name: str, file: object, has_base: bool, nbytes: int, work: Callable[[], Report]
) -> Future[Report]:
    """Call it with signal handlers deferred, so that none finds a save that has no thread."""
    outcome = _Outcome(name)
    save = pending.Save(pending.place_of(file), has_base, nbytes, threading.Lock())
    save.unfinished.acquire()
    _outcomes.add(outcome)
    pending.saves.append(save)
    write = partial(_write, save, [work], outcome)
    if not _exiting and threading.main_thread().is_alive():
        with suppress(RuntimeError):
            threading.Thread(target=write, name="modelarchive", daemon=False).start()
            return outcome
    # Python would not wait for a new thread, or can start none.
    write()
    outcome.tell()
    return outcome


def _write(save: pending.Save, work: list[Callable[[], Report]], outcome: _Outcome) -> None:
    """`work` is taken out of its list, so that nothing holds the snapshot afterwards."""
    # The turn ends first, since a callback of the future may save too.
    with pending.turn_of(save):
        try:
            finish = partial(outcome.set_result, work.pop()())
        except BaseException as error:
            finish = partial(outcome.set_exception, _without_variables(error))
    finish()


def _without_variables(error: BaseException) -> BaseException:
    """A traceback would keep the snapshot in memory."""
    link: BaseException | None = error
    while link is not None:
        traceback.clear_frames(link.__traceback__)
        link = link.__context__
    return error


def _tell_of_failures() -> None:
    for outcome in list(_outcomes):
        outcome.tell()


def _finish() -> None:
    _exiting.append(None)
    for save in pending.saves.copy():
        save.wait()


def _forget() -> None:
    """The failures are the parent's to print."""
    for outcome in _outcomes:
        outcome._is_told = True


# These run last first, and an upload needs the thread pools that this module shuts down.
with suppress(RuntimeError):
    import_module("concurrent.futures.thread")
    threading._register_atexit(_finish)  # type: ignore[attr-defined]
atexit.register(_tell_of_failures)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
