"""How work on chunks is spread over threads.

`concurrent.futures` will not do for a checkpoint. It refuses work once Python has begun to exit,
and a signal handler that uses it can wait for ever on a lock that the interrupted code holds.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

#: Below this many bytes, handing work to a thread costs more than doing it.
WORTH_A_THREAD = 1 << 16
#: Each holds a few chunks, and more would only queue for the interpreter's lock.
_MOST_THREADS = 12


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


class Task(Generic[_T]):
    """A call that is made once, by the first thread that comes to it."""

    __slots__ = ("_error", "_unclaimed", "_unfinished", "_value")
    _value: _T

    def __init__(self, work: Callable[[], _T]) -> None:
        self._unclaimed = [work]
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        try:
            work = self._unclaimed.pop()
        except IndexError:
            return
        try:
            self._value = work()
        except BaseException as error:
            self._error = error
        finally:
            self._unfinished.release()

    def done(self) -> bool:
        return not self._unfinished.locked()

    def result(self) -> _T:
        """What the call returns or raises. If no thread has begun it, this one makes it."""
        self.run()
        with self._unfinished:
            if self._error is not None:
                raise self._error
            return self._value


class Pool:
    """Threads for one caller, started as work comes. Where there are none, the caller does it."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or thread_count()
        self._queue: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._started = 0
        self._serving: list[threading.Thread] = []

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()

    def submit(self, function: Callable[..., _T], *args: Any) -> Task[_T]:
        task = Task(partial(function, *args))
        # A thread that is started while modules are being torn down never runs.
        if self._started < self.threads and not sys.is_finalizing():
            # From Python 3.12 on, none can be started at exit. The system may be out of them too.
            with suppress(RuntimeError):
                threading.Thread(target=self._serve, name="modelarchive", daemon=True).start()
                self._started += 1
        if self._started:
            self._queue.put(task)
        else:
            task.result()
        return task

    def shutdown(self) -> None:
        """Drop the tasks that have not begun, and wait for those that have."""
        with suppress(Empty):
            while True:
                self._queue.get_nowait()
        self._queue.put(None)
        # One that is not serving yet may be waiting for code that this call has interrupted.
        for thread in self._serving:
            thread.join()

    def _serve(self) -> None:
        self._serving.append(threading.current_thread())
        while (task := self._queue.get()) is not None:
            task.run()
            del task
        self._queue.put(None)


def in_order(tasks: Iterable[Task[_T]], ahead: int) -> Iterator[_T]:
    """The results of `tasks`, which is read only so far `ahead`, to bound the memory in use."""
    pending: deque[Task[_T]] = deque()
    for task in tasks:
        pending.append(task)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class Spare(Generic[_T]):
    """Keeps, for each thread, a thing that is costly to make and that one call uses at a time.

    It is out of reach while it is taken, so a nested call or a signal handler gets another.
    One that an error keeps from being returned is made again.
    """

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make, self._kept = make, threading.local()

    def take(self) -> _T:
        try:
            return self._idle().pop()
        except IndexError:
            return self._make()

    def put_back(self, spare: _T) -> None:
        self._idle().append(spare)

    def _idle(self) -> list[_T]:
        return vars(self._kept).setdefault("idle", [])
