"""Live objects and their source -> `Contents`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelarchive.capture.choices import Choice, read_choices
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.session import Session
from modelarchive.capture.watching import Observed
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.environment.installed import ALWAYS_INSTALLED
from modelarchive.report import Report


def capture(
    obj: object,
    *,
    examples: list[Any] | None = None,
    include: Choice | Iterable[Choice] = (),
    exclude: Choice | Iterable[Choice] = (),
    strip: str | Iterable[str] = (),
    observed: Observed | None = None,
    report: Report,
) -> Contents:
    """Raises one `CaptureError` that lists everything which cannot be stored."""
    choices = read_choices(include, exclude)
    patterns = [strip] if isinstance(strip, str) else list(strip)
    with imports_are_incidental():
        while True:
            session = Session(choices, Strip(obj, patterns), observed or Observed())
            contents = session.run(obj, examples)
            # An installed class that is marked persistent makes its package the user's code.
            packages = {
                n.module.partition(".")[0] for _, n in session.code.marked() if not n.codebase
            }
            packages -= {*choices.adopted_packages, *choices.excluded_modules, *ALWAYS_INSTALLED}
            if not packages:
                break
            choices.adopted_packages += sorted(packages)
    report.warnings += session.report.warnings
    report.notes += session.report.notes
    return contents
