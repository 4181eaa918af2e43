"""Keeps the program's signal handlers out of the few steps that a save or load cannot interrupt."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_SIGNALS = sorted(map(int, signal.valid_signals()))


class _Deferred:
    """Stands in for a handler. Code that keeps it, to chain to it later, reaches the real one."""

    def __init__(self, number: int, handler: Callable[..., object]) -> None:
        self._number, self._handler = number, handler
        #: A child that is forked inside the block may never leave it.
        self._deferring_in: int | None = os.getpid()
        self._frames: list[FrameType | None] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._deferring_in != os.getpid():
            self._handler(number, frame)
        else:
            self._frames[:] = [frame]

    def end(self) -> None:
        self._deferring_in = None
        installed: object = signal.getsignal(self._number)
        if installed is self:
            signal.signal(self._number, self._handler)
        while self._frames:
            self._handler(self._number, self._frames.pop())


def program_handlers() -> dict[int, Callable[..., object]]:
    """The program's own handlers that can interrupt this thread, by signal."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    return {
        n: h for n, h in handlers.items() if callable(h) and h is not signal.default_int_handler
    }


@contextmanager
def handlers_deferred() -> Iterator[None]:
    """Run handlers after the block, for one that imports a module or alters the caller's model.

    A checkpoint on preemption would find half of the module, or store the altered model. Blocking
    the signal will not do, since any other thread can receive it. Ctrl-C still interrupts.
    """
    with ExitStack() as undo:
        for number, handler in program_handlers().items():
            deferred = _Deferred(number, handler)
            undo.callback(deferred.end)
            signal.signal(number, deferred)
        yield
