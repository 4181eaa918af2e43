"""Runs each task in another process, so that even a crash costs only that file."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import Any

from modelarchive.batch.stamps import Stamps, Watch, stamp
from modelarchive.batch.tasks import FileTask, TaskOutcome
from modelarchive.environment.installed import ALWAYS_INSTALLED, is_installed, location_of
from modelarchive.errors import ArchiveError, MigrationError
from modelarchive.hooks.registry import load_hook_file, load_packs
from modelarchive.util.kernel import end_with_parent

_SECONDS_TO_CLEAN_UP = 3


def outcomes(
    tasks: Iterable[FileTask],
    verb: str,
    arguments: dict[str, Any],
    hook_files: list[Path],
    jobs: int,
) -> Generator[TaskOutcome, None, None]:
    """Each task's, as it ends. Closing this stops the workers, in the midst of a task too."""
    # The pickler of multiprocessing would move tensors to shared memory.
    orders = pickle.dumps((verb, arguments, hook_files))
    waiting, busy = deque(tasks), dict[Any, _Worker]()
    idle: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = idle.pop() if idle else _Worker(orders)
                busy[worker.connection] = worker
                worker.begin(waiting.popleft())
            for connection in wait(list(busy)):
                yield busy[connection].outcome()
                worker = busy.pop(connection)
                if not worker.connection.closed:
                    idle.append(worker)
    finally:
        _stop([*idle, *busy.values()])


class _Worker:
    def __init__(self, orders: bytes) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._task: FileTask | None = None
        self._process = context.Process(target=_serve, args=(os.getpid(), theirs))
        with theirs:
            self._process.start()
        self._send(orders)

    def _send(self, data: bytes) -> None:
        # If it has died, `outcome` says so.
        with suppress(OSError):
            self.connection.send_bytes(data)

    def begin(self, task: FileTask) -> None:
        self._task = task
        task.choose_draft()
        self._send(pickle.dumps(task))

    def outcome(self) -> TaskOutcome:
        task = self._task
        assert task is not None
        try:
            outcome = self.connection.recv()
        except (EOFError, OSError):
            _stop([self])
            crash = ArchiveError(
                "The process that was reading it died.",
                remedy="It may have run out of memory. Try the file alone, or fewer --jobs.",
            )
            return task.failed(crash), {}
        self._task = None
        return outcome

    def ask_to_end(self) -> None:
        self.connection.close()
        if self._task is not None:
            self._process.terminate()

    def end(self, deadline: float) -> None:
        self._process.join(max(0, deadline - time.monotonic()))
        self._process.kill()
        self._process.join()
        if self._task is not None:
            self._task.remove_draft()


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.ask_to_end()
    deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
    for worker in workers:
        worker.end(deadline)


def _serve(parent: int, connection: Connection) -> None:
    end_with_parent(parent)
    # The parent answers Ctrl-C, and its standard output may be JSON.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.dup2(2, 1)
    # A program that archived code starts must not keep the parent waiting for a dead worker.
    if sys.platform != "win32":
        os.set_inheritable(connection.fileno(), False)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        verb, arguments, hook_files = pickle.loads(connection.recv_bytes())
        imported = _load_hooks(hook_files)
        watch = Watch(arguments["source"] or ())
        while True:
            result, stamps = pickle.loads(connection.recv_bytes()).perform(verb, arguments, watch)
            connection.send((result, imported | stamps))


def _load_hooks(files: list[Path]) -> Stamps:
    """Returns the stamps of the modules that no version number stands for."""
    before = set(sys.modules)
    # Each task then meets the error again, and reports it.
    with suppress(MigrationError):
        load_packs()
    for file in files:
        load_hook_file(file)
    locations = [
        location_of(vars(module))
        for name, module in list(sys.modules.items())
        if name not in before and name.partition(".")[0] not in ALWAYS_INSTALLED
        if isinstance(module, ModuleType)
    ]
    own = {each.file for each in locations if each.file and not is_installed(each)}
    return {str(file): stamp(file) for file in own - {file.resolve() for file in files}}
