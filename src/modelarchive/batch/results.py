"""What became of each file of a collection, and the summary of them all."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from modelarchive.util.text import byte_size, counted, indented, one_line
from modelarchive.util.urls import is_url

Status = Literal["ok", "failed", "skipped"]

_FILES_SHOWN = 10


@dataclass
class Result:
    #: Relative to the collection's folder.
    file: str
    size: int
    status: Status
    #: Relative to the output folder.
    archive: str | None = None
    archive_size: int | None = None
    #: As `Report.to_dict` gives it.
    report: dict[str, Any] = field(default_factory=dict)
    #: The type, summary, problems and remedy of the error that stopped it.
    error: dict[str, Any] | None = None
    from_earlier_run: bool = False


@dataclass
class Cause:
    """Failures that one remedy answers."""

    title: str
    remedy: str
    results: list[Result] = field(default_factory=list)


def details(result: Result) -> list[str]:
    assert result.error is not None
    return result.error["problems"] or [result.error["summary"]]


def _generalised(text: str, file: str) -> str:
    """`text` without what differs from file to file: its name, its digest and its figures."""
    named = rf"(\S*[/\\])?{re.escape(file)}"
    text = re.sub(r"sha256:\w+", "sha256:...", re.sub(named, "the file", text))
    return re.sub(r"(?<![\w.])\d[\d,]*(?![\w.]\w)", "N", text)


@dataclass
class Summary:
    verb: Literal["migrate", "verify"]
    folder: str
    results: list[Result]
    #: Links that were not followed, and why.
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.having("failed")

    def having(self, status: Status) -> list[Result]:
        return [result for result in self.results if result.status == status]

    def causes(self) -> list[Cause]:
        """The commonest first."""
        groups: dict[tuple[str, str], Cause] = {}
        for result in self.having("failed"):
            assert result.error is not None
            title, remedy = (
                _generalised(result.error[k], result.file) for k in ("summary", "remedy")
            )
            cause = Cause(title[:1].upper() + title[1:], remedy)
            groups.setdefault((title, remedy), cause).results.append(result)
        return sorted(groups.values(), key=lambda cause: -len(cause.results))

    def counts(self) -> dict[str, int]:
        done = self.having("ok")
        return {
            "ok": len(done),
            "verified": sum(bool(result.report.get("verified")) for result in done),
            "with_warnings": sum(bool(result.report.get("warnings")) for result in done),
            "from_earlier_runs": sum(result.from_earlier_run for result in done),
            "failed": len(self.having("failed")),
            "skipped": len(self.having("skipped")),
        }

    def needed(self) -> dict[str, list[str]]:
        """By base, the files that cannot be loaded without it."""
        needed: dict[str, list[str]] = {}
        for result in self.results:
            for base in result.report.get("bases", ()):
                name = base if is_url(base) else os.path.realpath(base)
                name = name.removeprefix(os.path.join(os.path.realpath(self.folder), ""))
                needed.setdefault(name, []).append(result.archive or result.file)
        return needed

    def sizes(self) -> str | None:
        written = [result for result in self.results if result.archive_size is not None]
        before, after = sum(r.size for r in written), sum(r.archive_size or 0 for r in written)
        return f"{byte_size(before)} became {byte_size(after)}" if written else None

    def to_dict(self) -> dict[str, Any]:
        causes = [
            {"cause": c.title, "remedy": c.remedy, "files": [r.file for r in c.results]}
            for c in self.causes()
        ]
        files = [asdict(result) for result in self.results]
        facts = {"counts": self.counts(), "causes": causes, "files": files, "notes": self.notes}
        return {"ok": self.ok} | facts | {"needed": self.needed()}

    def __str__(self) -> str:
        counts = self.counts()
        lines = [
            f"{self.folder}: {counts['ok']} ok, {counts['failed']} failed, "
            f"{counts['skipped']} skipped as not models",
            f"Of those that are ok: {counts['verified']} with outputs verified, "
            f"{counts['with_warnings']} with warnings, "
            f"{counts['from_earlier_runs']} from earlier runs",
            *filter(None, [self.sizes()]),
        ]
        for cause in self.causes():
            lines += ["", f"{one_line(cause.title)} ({counted(len(cause.results), 'file')})"]
            lines += _some([f"{r.file}: {details(r)[0]}" for r in cause.results])
            lines += [f"  To do: {indented(cause.remedy)}"] if cause.remedy else []
        warned = Counter({r.file: len(r.report.get("warnings", ())) for r in self.having("ok")})
        if doubted := [f"{file}: {counted(n, 'warning')}" for file, n in (+warned).most_common()]:
            lines += ["", "With warnings about the outputs (--html and --json give them in full):"]
            lines += _some(doubted)
        if needed := self.needed():
            lines += ["", "Keep these, since other files need them:"]
            lines += [
                "  " + one_line(f"{base}: {', '.join(files)}") for base, files in needed.items()
            ]
        if self.notes:
            lines += ["", "Notes:", *_some(self.notes)]
        return "\n".join(lines)


def _some(entries: list[str]) -> list[str]:
    rest = [f"and {len(entries) - _FILES_SHOWN} more"] * (len(entries) > _FILES_SHOWN)
    return ["  " + entry.replace("\n", "\n    ") for entry in entries[:_FILES_SHOWN] + rest]
