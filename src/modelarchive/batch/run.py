"""Goes through a folder."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from modelarchive.batch import naming, workers
from modelarchive.batch.journal import Journal
from modelarchive.batch.listing import Listing
from modelarchive.batch.results import Result, Summary
from modelarchive.batch.settings import digest_of_settings
from modelarchive.batch.tasks import FileTask
from modelarchive.util.progress import tracking

JOURNAL_NAME = ".modelarchive-journal"


@dataclass
class Collection:
    verb: Literal["migrate", "verify"]
    folder: Path
    #: The verb's keyword arguments.
    arguments: dict[str, Any]
    #: Where archives go. None to write nothing.
    out: Path | None = None
    journal: Path | None = None
    hook_files: list[Path] = field(default_factory=list)
    jobs: int = 1

    def run(self, progress: bool = False, page: Path | None = None) -> Summary:
        """`page` is where the caller will write the summary."""
        if self.out is not None:
            if self.out.exists() and self.out.samefile(self.folder):
                raise ValueError("--out must be another folder than the one being migrated.")
            self.out.mkdir(parents=True, exist_ok=True)
        journal = self._open_journal()
        listing = Listing(self.folder, filter(None, [self.out, self.journal, page]))
        names = naming.archive_names(listing.sizes) if self.out is not None else {}
        for name in names.values() if self.arguments.get("base") else ():
            # An archive records the way to its base, so its draft must be in its own folder.
            Path(self.out or "", name).parent.mkdir(parents=True, exist_ok=True)
        results, tasks = listing.failures, []
        for file, size in sorted(listing.sizes.items()):
            if journal is not None and (earlier := journal.earlier(file)):
                results.append(earlier)
            else:
                tasks.append(
                    FileTask(self.folder, Result(file, size, "ok", names.get(file)), self.out)
                )
        results += self._work(tasks, journal, progress)
        results.sort(key=lambda result: result.file)
        return Summary(self.verb, str(self.folder), results, listing.notes)

    def _open_journal(self) -> Journal | None:
        if self.journal is None:
            return None
        settings = digest_of_settings(self.verb, self.arguments, self.hook_files)
        return Journal(self.journal, self.folder, settings)

    def _work(self, tasks: list[FileTask], journal: Journal | None, progress: bool) -> list[Result]:
        label = "Migrating" if self.verb == "migrate" else "Verifying"
        total = sum(task.planned.size for task in tasks)
        outcomes = workers.outcomes(tasks, self.verb, self.arguments, self.hook_files, self.jobs)
        results = []
        with closing(outcomes), tracking(label, total, progress) as advance:
            for result, stamps in outcomes:
                if journal is not None:
                    journal.note(result, stamps)
                results.append(result)
                advance(result.size)
        return results
