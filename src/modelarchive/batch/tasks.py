"""What a worker does with one file."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import modelarchive
from modelarchive.batch import naming
from modelarchive.batch.results import Result, Status
from modelarchive.batch.stamps import Stamps, Watch, stamp
from modelarchive.errors import error_as_dict

TaskOutcome = tuple[Result, Stamps]


@dataclass
class FileTask:
    folder: Path
    #: Its `archive` is the name that is wanted.
    planned: Result
    out: Path | None
    #: Where the archive is written before it has a name.
    draft: Path | None = None

    def choose_draft(self) -> None:
        """On the archive's own disk. Folders are made only for an archive that is finished."""
        if self.out is not None and self.planned.archive is not None:
            folders = (self.out / self.planned.archive).parents
            nearest = next(filter(os.path.isdir, folders), self.out)
            self.draft = nearest / f".archive.{secrets.token_hex(6)}.partial"

    def remove_draft(self) -> None:
        if self.draft is not None:
            with suppress(OSError):
                self.draft.unlink()

    def failed(self, error: BaseException) -> Result:
        """Every file is tried. One that is not a model fails only if its name says that it is."""
        is_other = isinstance(error, modelarchive.UnsupportedFormatError) or not self.planned.size
        is_skipped = is_other and not naming.is_named_as_a_model(self.planned.file)
        described = error_as_dict(error)
        if self.out is not None and self.draft is not None and self.planned.archive is not None:
            archive = str(self.out / self.planned.archive)
            described["summary"] = described["summary"].replace(str(self.draft), archive)
        status: Status = "skipped" if is_skipped else "failed"
        return Result(self.planned.file, self.planned.size, status, error=described)

    def perform(self, verb: str, arguments: dict[str, Any], watch: Watch) -> TaskOutcome:
        file = self.folder / self.planned.file
        watch.start(str(file))
        try:
            files = [file] if self.draft is None else [file, self.draft]
            report = getattr(modelarchive, verb)(*map(str, files), **arguments).to_dict()
            if rewritten := watch.rewritten():
                raise modelarchive.ArchiveError(
                    "It changed while it was being read.",
                    rewritten,
                    "Run the command again once it has been written.",
                )
            return self._finish(replace(self.planned, report=report), watch.stamps())
        except (Exception, SystemExit) as error:
            return self.failed(error), watch.stamps()
        finally:
            self.remove_draft()

    def _finish(self, result: Result, stamps: Stamps) -> TaskOutcome:
        if problems := result.report["problems"]:
            error = {
                "type": "Report",
                "summary": "Its archive would not load." if self.draft else "It does not verify.",
                "problems": problems,
                "remedy": "Each problem says what to do.",
            }
            return replace(result, status="failed", archive=None, error=error), stamps
        if self.out is not None and self.draft is not None and result.archive is not None:
            result.archive = naming.publish(self.draft, self.out, result.archive)
            archive = self.out / result.archive
            result.archive_size, result.report["path"] = archive.stat().st_size, str(archive)
            stamps[str(archive.absolute())] = stamp(archive)
        return result, stamps
