"""Live objects and their source -> `Contents`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelarchive.capture.choices import Choice, Choices, read_choices
from modelarchive.capture.libraries.carrying import Carry, Carrying, Unstorable
from modelarchive.capture.libraries.records import report_libraries
from modelarchive.capture.modules.program import NeedsBinaries
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.session import Session
from modelarchive.capture.watching import Observed
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.environment.installed import ALWAYS_INSTALLED
from modelarchive.errors import CaptureError
from modelarchive.report import Report
from modelarchive.util.text import counted


def capture(
    obj: object,
    *,
    examples: list[Any] | None = None,
    include: Choice | Iterable[Choice] = (),
    exclude: Choice | Iterable[Choice] = (),
    strip: str | Iterable[str] = (),
    carry: Carry = False,
    observed: Observed | None = None,
    report: Report,
) -> Contents:
    """Raises one `CaptureError` that lists everything which cannot be stored."""
    choices = read_choices(include, exclude)
    carrying = Carrying(carry, choices)
    patterns = [strip] if isinstance(strip, str) else list(strip)
    with imports_are_incidental():
        while True:
            session = Session(choices, carrying, Strip(obj, patterns), observed or Observed())
            try:
                session.follow(obj, examples)
                if _adopt_marked(session, choices):
                    continue
                if carrying.revise(session.findings()):
                    carrying.recall(session.signature)
                    continue
                session.complete()
                if carrying.carried and carrying.revise(session.findings()):
                    continue
                contents, problems = session.finish()
            except NeedsBinaries as error:
                carrying.refuse_compiled(*error.args)
                continue
            except Unstorable as error:
                carrying.unstorable.update(error.args)
                continue
            if not problems:
                break
            if not carrying.give_up(problems):
                summary = (
                    f"The object cannot be saved as it is ({counted(len(problems), 'problem')})."
                )
                raise CaptureError(summary, problems)
    carrying.remember()
    report_libraries(contents, carrying, report)
    report.warnings += session.report.warnings
    report.notes += session.report.notes
    return contents


def _adopt_marked(session: Session, choices: Choices) -> bool:
    """An installed class that is marked persistent makes its package the user's code."""
    packages = {n.module.partition(".")[0] for _, n in session.code.marked() if not n.codebase}
    packages -= {*choices.adopted_packages, *choices.excluded_modules, *ALWAYS_INSTALLED}
    choices.adopted_packages += sorted(packages)
    return bool(packages)
