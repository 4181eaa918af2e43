"""The errors and the warning that modelarchive raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelarchive.util.text import indented, printable


class ArchiveError(Exception):
    """Base of every error. It says what went wrong, where, and what to do.

    `problems` lists everything that was found, so that one run shows all there is to fix.
    """

    def __init__(self, summary: str, problems: Iterable[str] = (), remedy: str = "") -> None:
        self.summary = summary
        self.problems = list(problems)
        self.remedy = remedy
        super().__init__(summary, self.problems, remedy)

    def __str__(self) -> str:
        bullets = [f"  - {indented(problem)}" for problem in self.problems]
        return "\n".join(filter(None, [indented(self.summary), *bullets, printable(self.remedy)]))


class UnsupportedFormatError(ArchiveError):
    """The file is not a model in a format that this release reads."""


class CorruptArchiveError(ArchiveError):
    """The file is damaged, contradicts itself, is past a limit, or lacks its base."""


class UntrustedArchiveError(ArchiveError):
    """Loading would run code that the caller has not trusted."""


class CaptureError(ArchiveError):
    """Part of a live object cannot be stored."""


class MigrationError(ArchiveError):
    """The file cannot be brought to the installed libraries with its outputs intact."""


class ArchiveWarning(UserWarning):
    """A doubt about whether a loaded model gives the outputs that it gave when it was saved."""


def error_as_dict(error: BaseException) -> dict[str, Any]:
    """Any error in the parts of an `ArchiveError`, as JSON values."""
    summary, problems, remedy = str(error), [], ""
    if isinstance(error, ArchiveError):
        summary, problems, remedy = error.summary, error.problems, error.remedy
    elif isinstance(error, OSError) and error.filename and error.strerror:
        summary = f"{error.filename}: {error.strerror}."
    elif isinstance(error, SystemExit):
        summary = f"A hook or the file's own code called sys.exit({error.code!r})."
    kind = type(error).__name__
    return {"type": kind, "summary": summary, "problems": problems, "remedy": remedy}
