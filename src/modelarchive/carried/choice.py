"""Which copy of each carried library runs, and how a report says so."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from modelarchive.contents import Contents
from modelarchive.environment.installed import distributions
from modelarchive.report import Report

Libraries = Literal["auto", "installed", "archived"]


@dataclass
class Choice:
    #: The libraries that the contents have been moved to the installed releases of.
    moved: list[str] = field(default_factory=list)
    #: Those that are still carried, and whose installed code is the same where the model goes.
    unchanged: list[str] = field(default_factory=list)
    #: Why the copy of each other one runs.
    archived: dict[str, str] = field(default_factory=dict)
    #: The installed releases are used whatever their state.
    is_forced: bool = False

    def fall_back(self, reasons: dict[str, str]) -> None:
        """These turned out not to be the same once they were imported."""
        self.archived |= reasons
        self.unchanged = [name for name in self.unchanged if name not in reasons]

    def tell(self, contents: Contents, report: Report, has_run: bool) -> None:
        installed, verb = distributions(), "ran" if has_run else "runs"
        for name in sorted([*self.moved, *self.unchanged, *self.archived]):
            if name in self.archived:
                release = contents.history.written_for.get(name)
                copy, version = "archived", release.version if release else ""
                reason = self.archived[name]
            else:
                copy, version = "installed", installed[name].version if name in installed else ""
                reason = (
                    "the model has been migrated to it"
                    if name in self.moved
                    else "its code is unchanged"
                )
                reason = "that was asked for" if self.is_forced else reason
            report.libraries[name] = copy
            named = " ".join(filter(None, [copy, name, version]))
            report.notes.append(f"The {named} {verb}, since {reason}.")
