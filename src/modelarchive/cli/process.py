"""What surrounds every command: usage errors, signals, and the one value of `--json`."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from typing import Any

from typer.core import TyperGroup

from modelarchive.cli import outcome, stdout

#: A shell's exit code for a process that a signal ended is this and the signal's number.
_SIGNALLED = 128
_SECONDS_TO_CLEAN_UP = 10


class _Stopped(BaseException):
    """As KeyboardInterrupt, for the signals that a scheduler or a closed terminal sends."""

    def __init__(self, number: int) -> None:
        self.number = number


def _asks_for_json(words: Sequence[str]) -> bool:
    """Told without the parser, which stops at the first wrong word."""
    options = takewhile(lambda word: word != "--", words)
    return any(word.partition("=")[0] == "--json" for word in options)


def _fail(kind: str, summary: str, remedy: str) -> None:
    error = {"type": kind, "summary": summary, "problems": [], "remedy": remedy}
    outcome.say_json({"ok": False, "error": error})


class Commands(TyperGroup):
    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> Any:
        as_json = _asks_for_json(sys.argv[1:] if args is None else args)
        try:
            with stdout.kept_for_a_value() if as_json else nullcontext():
                code = self._run(as_json, args, *rest, **options)
                if code > _SIGNALLED:
                    name = signal.Signals(code - _SIGNALLED).name
                    _fail("Interrupted", f"It was stopped by {name}.", "Run it again.")
                elif not stdout.is_held():
                    # As for --help, whose text has gone to standard error.
                    outcome.say_json({"ok": not code})
        except OSError as error:
            code = outcome.report_error(error, as_json=False)
        sys.exit(code)

    def _run(self, as_json: bool, *args: Any, **options: Any) -> int:
        options["standalone_mode"] = False
        try:
            return super().main(*args, **options) or 0
        except _Stopped as stopped:
            return _SIGNALLED + stopped.number
        except KeyboardInterrupt:
            return _SIGNALLED + signal.SIGINT
        except SystemExit as exit:
            # Shell completion ends this way.
            return exit.code if isinstance(exit.code, int) else 0
        except BaseException as error:
            # The class of usage errors is click's in some releases of typer, and private in others.
            if not hasattr(error, "format_message"):
                return outcome.report_error(error, as_json)
            usage: Any = error
            usage.show(text := io.StringIO())
            outcome.say(text.getvalue().rstrip(), error=True)
            _fail("UsageError", usage.format_message(), "Add --help to see the options.")
            return usage.exit_code


def _stop(number: int, frame: object) -> None:
    # A second signal, or the alarm, ends a process that is slow to clean up.
    signal.signal(number, signal.SIG_DFL)
    signal.alarm(_SECONDS_TO_CLEAN_UP)
    raise _Stopped(number)


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Set up what only the program may touch, and not a caller that runs a command within it."""
    _open_closed_streams()
    if _asks_for_json(sys.argv[1:]) and sys.stdout is sys.__stdout__:
        stdout.set_aside()
    stops = [] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
    # One that is ignored, as under nohup, stays so.
    stops = [number for number in stops if signal.getsignal(number) is signal.SIG_DFL]
    for number in stops:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in stops:
            # If it came, the parent must still see a process that the signal ended.
            if signal.signal(number, signal.SIG_DFL) is signal.SIG_DFL:
                signal.raise_signal(number)


def _open_closed_streams() -> None:
    """After `2>&-`, the next file to be opened would get whatever is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.stderr or open(2, "w", closefd=False)  # noqa: SIM115
