"""Watches a model while it runs its examples: what it calls, imports and opens."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

_watching = threading.local()
_IMPORT_MODULE = importlib.import_module.__code__


@dataclass
class Observed:
    #: By the id of a module's globals: those, and the names of its functions that ran.
    called: dict[int, tuple[dict[str, Any], set[str]]] = field(default_factory=dict)
    #: Each module that was imported by a computed name, after the globals of its importer.
    imports: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    #: The paths that were opened to be read, and to be written.
    opened: dict[str, None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    def files(self, carried: Iterable[Path] = ()) -> list[str]:
        """The data files that were read, but for the system's and those of libraries that stay."""
        taken = tuple(os.path.join(folder, "") for folder in carried)
        theirs = (
            "/dev/",
            "/etc/",
            "/proc/",
            "/sys/",
            "/usr/",
            tempfile.gettempdir() + "/torchinductor",
        )
        libraries = tuple(
            os.path.join(prefix, "lib", "") for prefix in (sys.prefix, sys.base_prefix)
        )
        return [
            path
            for path in self.opened
            if path not in self.written
            and not path.endswith((".py", ".pyc"))
            and (
                path.startswith(taken)
                or not (path.startswith((*theirs, *libraries)) or "site-packages" in path)
            )
        ]

    def _note_call(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "call":
            home = frame.f_globals
            self.called.setdefault(id(home), (home, set()))[1].add(frame.f_code.co_name)
        elif event == "return" and frame.f_code is _IMPORT_MODULE and frame.f_back and result:
            self.imports.append((frame.f_back.f_globals, result.__name__))

    def _note_event(self, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        if event == "import":
            # An import statement is in the text, which shows what is taken from the module too.
            if "__import__" in caller.f_code.co_names or caller.f_code.co_filename == "<string>":
                self.imports.append((caller.f_globals, args[0]))
        elif isinstance(args[0], str | bytes | os.PathLike):
            path = os.fsdecode(args[0])
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self.written.add(path)
            # The import system opens modules, and a library that is being imported its own files.
            elif not any(
                "importlib._bootstrap" in f.f_code.co_filename for f, _ in walk_stack(caller)
            ):
                self.opened[path] = None


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so one serves the whole process."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in ("open", "import") and (observed := getattr(_watching, "observed", None)):
            observed._note_event(event, args, sys._getframe(1))

    sys.addaudithook(hook)


@contextmanager
def watching(observed: Observed) -> Iterator[None]:
    """Fill `observed` with what this thread does."""
    _listen()
    before, profiler = getattr(_watching, "observed", None), sys.getprofile()
    _watching.observed = observed
    # A profiler that is written in C could not be put back.
    if profiler is None:
        sys.setprofile(observed._note_call)
    try:
        yield
    finally:
        if profiler is None:
            sys.setprofile(None)
        _watching.observed = before
