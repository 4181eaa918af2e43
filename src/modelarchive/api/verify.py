"""`verify`: check every byte and, with trust, the outputs."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.api.arguments import named
from modelarchive.api.pipeline import Fetch, Knowledge, Pins, SourcePaths
from modelarchive.carried.choice import Libraries
from modelarchive.carried.switching import carried_in
from modelarchive.checkpoint.damage import find_rank_damage
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.errors import ArchiveError, CorruptArchiveError, MigrationError
from modelarchive.files.inputs import Bases, File, Input, open_input
from modelarchive.graph.walk import tensors_in, with_parts
from modelarchive.limits import Limits
from modelarchive.report import Report
from modelarchive.restore.trust import Trust, code_digest, is_trusted
from modelarchive.util.progress import tracking

_READ_BYTES = 1 << 24


@imports_are_incidental()
def verify(
    file: File,
    *,
    trust: Trust = False,
    source: SourcePaths = None,
    saved_with: Pins = None,
    source_for: Pins = None,
    libraries: Libraries = "auto",
    fetch: Fetch = False,
    base: Bases = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    limits: Limits | None = None,
) -> Report:
    """Check that a file is whole and that the installed libraries have what it needs.

    With `trust`, its examples are also replayed, in a clean process. Damage, missing names and
    other outputs are listed in the report's `problems`, not raised. The arguments are `load`'s.

    Raises:
        UnsupportedFormatError: The file is not a model.
    """
    known = Knowledge.parse(source, saved_with, source_for, libraries, fetch, progress)
    report = Report(path=named(file))
    with open_input(file, storage_options=storage_options, limits=limits, base=base) as input:
        try:
            _verify(input, known, trust, progress, report)
        except (CorruptArchiveError, MigrationError) as error:
            report.problems.append(str(error))
    return report


def _verify(input: Input, known: Knowledge, trust: Trust, progress: bool, report: Report) -> None:
    is_archive = container.is_archive(input)
    if is_archive:
        damage = container.find_damage(input, progress, will_replay=bool(trust))
        report.problems += damage or find_rank_damage(input, progress)
        if damage:
            # What salvage recovers will need the bases too.
            with suppress(ArchiveError):
                container.bases_of(input)
        report.bases = [base.name for base in input.bases.values()]
        if report.problems:
            return
        report.notes += [f"It needs {base}, which is undamaged." for base in report.bases]
    contents = pipeline.read(input, known, report)
    if not is_archive:
        _read_every_tensor(contents, progress)
        report.notes.append(
            f"A {contents.origin} file has no digests, so some damage to it cannot be seen."
        )
    trusted = is_trusted(trust, contents)
    digest = code_digest(contents) if trusted and contents.examples is not None else None
    carried, has_fetched = carried_in(contents), bool(contents.rivals)
    outcome = pipeline.update(contents, known, report, keep_original=False)
    is_as_read = not (report.changes or has_fetched) and carried_in(contents) == carried
    report.notes += contents.reference.lines() if contents.reference else []
    if contents.examples is None:
        report.notes.append("The file has no examples to replay.")
    elif not trusted:
        report.notes.append(pipeline.NOT_REPLAYED)
    elif input.path and (descriptor := input.fileno()) and is_as_read:
        with open(descriptor, "rb", closefd=False) as archive:
            report.problems += pipeline.replay_open_file(
                archive, contents, input, report, outcome, digest, input.bases.values()
            )
    else:
        with tempfile.TemporaryFile() as copy:
            container.write_archive(contents, copy, compression="zstd", progress=progress)
            copy.flush()
            report.problems += pipeline.replay_open_file(copy, contents, input, report, outcome)
    pipeline.conclude(contents, outcome, report, has_run=digest is not None)


def _read_every_tensor(contents: Contents, progress: bool) -> None:
    storages = {t.storage: None for t in with_parts(tensors_in(contents.graph)) if t.storage}
    with tracking("Checking", sum(storage.nbytes for storage in storages), progress) as advance:
        for storage in storages:
            for chunk in storage.chunks(_READ_BYTES):
                advance(len(chunk))
