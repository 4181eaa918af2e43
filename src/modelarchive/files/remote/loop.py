"""Lets fsspec's event loop look up hosts while Python exits."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from modelarchive.util.threads import Pool

_T = TypeVar("_T")

#: The most that asyncio's own executor has.
_THREADS = 32


class _PoolExecutor(ThreadPoolExecutor):
    """asyncio accepts only this class, whose own `submit` refuses work once Python is exiting."""

    def __init__(self) -> None:
        super().__init__()
        self._pool = Pool(_THREADS)

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        future: Future[_T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        self._pool.submit(work)
        return future


@cache
def keep_working_at_exit(loop: AbstractEventLoop) -> None:
    loop.set_default_executor(_PoolExecutor())
