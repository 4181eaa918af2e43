"""Shows archived lines when an error is not caught.

Before Python 3.13, the interpreter's own printer reads lines from the disk. For a file that is not
there it takes any file of that name on `sys.path`, and so shows a line of other code.
"""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from modelarchive.restore.importer.redirects import HANDLE


def _passed_through_an_archive(error: BaseException | None) -> bool:
    pending, seen = [error], {id(None)}
    while pending:
        if (error := pending.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            if any(HANDLE in f.f_globals for f, _ in traceback.walk_tb(error.__traceback__)):
                return True
            members = getattr(error, "exceptions", None)
            pending += [error.__cause__, error.__context__]
            pending += (
                [m for m in members if isinstance(m, BaseException)]
                if type(members) is tuple
                else []
            )
    return False


def _without_searching(hook: Callable[..., Any], *args: Any) -> None:
    """Another program's hook may call that printer, which searches only a list."""
    path, sys.path = sys.path, tuple(sys.path)  # type: ignore[assignment]
    try:
        hook(*args)
    finally:
        sys.path = path


@cache
def show_archived_lines() -> None:
    """Errors that never met archived code go to the earlier hooks as they are."""
    if sys.version_info >= (3, 13):
        return
    in_main, in_thread = sys.excepthook, threading.excepthook

    def main_hook(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        if not _passed_through_an_archive(error):
            in_main(kind, error, frames)
        elif in_main is sys.__excepthook__:
            traceback.print_exception(kind, error, frames)
        else:
            _without_searching(in_main, kind, error, frames)

    def thread_hook(args: threading.ExceptHookArgs) -> None:
        is_ours = in_thread is threading.__excepthook__ and args.exc_type is not SystemExit
        if is_ours and args.thread and _passed_through_an_archive(args.exc_value):
            print(f"Exception in thread {args.thread.name}:", file=sys.stderr)
            traceback.print_exception(args.exc_type, args.exc_value, args.exc_traceback)
        else:
            in_thread(args)

    sys.excepthook, threading.excepthook = main_hook, thread_hook
