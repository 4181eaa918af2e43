"""How a command ends: what it prints, and its exit code."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import typer

from modelarchive import errors
from modelarchive.cli import stdout
from modelarchive.report import Report
from modelarchive.util.text import printable

FAILED, USAGE, CANNOT_WRITE = 1, 2, 6

#: The first that matches an error gives the exit code.
_EXIT_CODES: dict[type[BaseException], int] = {
    errors.UnsupportedFormatError: 3,
    errors.CorruptArchiveError: 4,
    errors.UntrustedArchiveError: 5,
    errors.ArchiveError: FAILED,
    OSError: CANNOT_WRITE,
    ImportError: 7,
    ValueError: USAGE,
}
EXPECTED_ERRORS = tuple(_EXIT_CODES)

_FLAGS = {
    "source=": "--source",
    "saved_with=": "--saved-with",
    "source_for=": "--source-for",
    "fetch=True": "--fetch",
    "fetch=[": "--fetch-only NAME",
    "build=": "--build",
    "examples=": "--examples",
    "trust=": "--trust or --trust-digest",
    "check=False": "--no-check",
    "limits=": "--limit NAME=N",
}

EXIT_CODES_HELP = (
    "Exit codes: 0 success; 1 a check or migration failed; 2 wrong usage; 3 not a model; "
    "4 damaged, or past a --limit; 5 needs trust; 6 cannot read or write; "
    "7 a library is not installed."
)


def say(text: str, *, error: bool = False) -> None:
    """Print what may hold a file's own words, whatever the terminal's encoding."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    line = printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n"
    # There is nowhere to say that standard error failed.
    with suppress(OSError) if error else nullcontext():
        stdout.write(stream, line)


def with_flags(text: str) -> str:
    """Messages name the library's arguments. Add how the command line spells them."""
    named = [f"{name.rstrip('[')} is {flag}" for name, flag in _FLAGS.items() if name in text]
    return f"{text}\n(On the command line, {'; '.join(named)}.)" if named else text


def say_json(value: Any) -> None:
    """Give the command's one value. It is printed at the end, unless an error takes its place."""
    stdout.hold(value)


def shows_progress() -> bool:
    return sys.stderr.isatty()


def report_error(error: BaseException, as_json: bool, facts: dict[str, Any] | None = None) -> int:
    """Say what went wrong, and return the exit code. `facts` join the error in the JSON."""
    if not isinstance(error, EXPECTED_ERRORS):
        say("".join(traceback.format_exception(error)).rstrip(), error=True)
    described = errors.error_as_dict(error)
    if as_json:
        say_json((facts or {}) | {"ok": False, "error": described})
    else:
        is_ours = isinstance(error, errors.ArchiveError)
        say(with_flags(f"error: {error if is_ours else described['summary']}"), error=True)
    return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), FAILED)


@contextmanager
def errors_reported(as_json: bool) -> Iterator[None]:
    """Turn an error into a message and an exit code."""
    try:
        yield
    except typer.Exit:
        raise
    except (Exception, SystemExit) as error:
        raise typer.Exit(report_error(error, as_json)) from None


def finish(report: Report, as_json: bool, *, diff: bool = False) -> None:
    if as_json:
        say_json(report.to_dict())
    else:
        # With --diff, standard output is the patch alone.
        say(with_flags(str(report)), error=diff)
        if diff and report.diff:
            say(report.diff.replace("\r\n", "\n").removesuffix("\n"))
    if not report.ok:
        raise typer.Exit(FAILED)
