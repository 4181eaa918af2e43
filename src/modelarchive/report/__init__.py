"""What `save`, `migrate` and `verify` did and found."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from modelarchive.report.summary import change_line
from modelarchive.util.text import indented, one_line, printable
from modelarchive.util.urls import shown


@dataclass(frozen=True, kw_only=True)
class Change:
    """One edit by one hook."""

    #: The hook's id.
    hook: str
    #: The source file; for an edit of the object graph, the object's place, as `encoder.0`.
    file: str
    #: In the source as it was before; None in the object graph.
    line: int | None = None
    #: What became what.
    description: str = ""

    def __str__(self) -> str:
        return change_line(**asdict(self))


@dataclass(kw_only=True)
class Report:
    """The outcome of one call. It is truthy when `ok`."""

    #: The file written or verified: a `Path`, a URL, or None for a file object or a dry run.
    path: Path | str | None = None
    #: Every edit that a hook made.
    changes: list[Change] = field(default_factory=list)
    #: Doubts about the outputs.
    warnings: list[str] = field(default_factory=list)
    #: What was assumed, and on what evidence.
    notes: list[str] = field(default_factory=list)
    #: Damage and mismatched outputs that `verify` found.
    problems: list[str] = field(default_factory=list)
    #: A hook to paste and fill in, for each name that is gone and has none.
    suggestions: list[str] = field(default_factory=list)
    #: A unified diff of the source that hooks changed.
    diff: str = ""
    #: True only if recorded outputs were replayed and matched.
    verified: bool = False
    #: Which copy of each library the model runs on: "archived" or "installed".
    libraries: dict[str, str] = field(default_factory=dict)
    #: The archives that the file cannot be loaded without, the nearest first.
    bases: list[str] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that an earlier release pickled lacks the later fields."""
        vars(self).update(vars(Report()) | state)

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON values."""
        return {"ok": self.ok, **asdict(self), "path": self.path and shown(str(self.path))}

    def to_json(self) -> str:
        """The report as JSON text."""
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        outcome = "ok" if self.ok else "FAILED"
        outputs = "outputs verified" if self.verified else "outputs not verified"
        name = "" if self.path is None else f"{one_line(shown(str(self.path)))}: "
        lines = [f"{name}{outcome}, {outputs}"]
        sections: dict[str, list[Any]] = {
            "Problems": self.problems,
            "Changes": _grouped(self.changes),
            "Warnings": self.warnings,
            "Notes": self.notes,
        }
        for title, entries in sections.items():
            if entries:
                lines.append(f"{title} ({len(entries)}):")
                lines += [f"  {indented(str(entry))}" for entry in entries]
        if self.suggestions:
            lines.append("Hooks to fill in:")
            lines += ["\n" + hook.rstrip() for hook in self.suggestions]
        return printable("\n".join(lines))

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from modelarchive.report.markup import report_html

        return report_html(self.to_dict())


def _grouped(changes: list[Change]) -> list[Change]:
    """Source first, in its order. An edit that many objects had is one entry."""
    alike: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        if change.line is None:
            alike.setdefault((change.hook, change.description), []).append(change)
    in_source = dict.fromkeys(change for change in changes if change.line is not None)
    return sorted(in_source, key=lambda change: (change.file, change.line)) + [
        replace(first, file=f"{first.file} and {len(rest)} more") if rest else first
        for first, *rest in alike.values()
    ]


def add_once(entries: list[str], entry: str) -> None:
    if entry not in entries:
        entries.append(entry)
