"""Salvage: a new archive from the intact parts of one or more damaged copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from modelarchive.container.bases.chain import BorrowedBlob, DeltaBlob
from modelarchive.container.bases.finding import shown_base
from modelarchive.container.plan import Base, Match, Owner
from modelarchive.container.reader import compression_in
from modelarchive.container.recovery.copies import Copy
from modelarchive.container.recovery.manifests import find_manifest
from modelarchive.container.recovery.members import RecoveredMembers
from modelarchive.container.recovery.mending import Mender
from modelarchive.container.recovery.rebuild import rebuild
from modelarchive.container.writer import write_archive
from modelarchive.files.inputs import File, Input
from modelarchive.graph.nodes import Storage
from modelarchive.report import Report
from modelarchive.util.progress import tracking


def salvage(
    inputs: Sequence[Input],
    file: File,
    *,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Report:
    """Write what is intact in `inputs`, copies of one archive, to a `file` that must not exist.

    The report's `problems` are what is lost. With none, `file` is the archive as it was saved.
    """
    report = Report()
    for input in inputs:
        input.download()
    size = sum(input.size for input in inputs)
    with tracking("Searching", size, progress) as advance:
        copies = [Copy(input, advance) for input in inputs]
    mender = Mender(size)
    members = RecoveredMembers(copies, find_manifest(copies, mender, report), mender)
    with tracking("Checking", members.total_bytes(), progress) as advance:
        members.recover(advance)
    entry = members.manifest.get("base")
    needs_base = write_archive(
        rebuild(members, report),
        file,
        compression=compression_in(members.manifest),
        storage_options=storage_options,
        progress=progress,
        overwrite=False,
        base=entry and Base(entry, _as_they_are),
    )
    if needs_base:
        report.notes.append(f"It still needs its base, {shown_base(members.manifest)}.")
    return report


def _as_they_are(owners: Mapping[Storage, Owner]) -> dict[Storage, Match]:
    """What rests on the base goes on doing so, and salvage itself needs no base."""
    return {
        storage: Match(storage.against, is_equal=isinstance(storage, BorrowedBlob))
        for storage in owners
        if isinstance(storage, BorrowedBlob | DeltaBlob)
    }
