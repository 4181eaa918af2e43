"""`load`: read, run the hooks, then restore."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from modelarchive.api import pipeline
from modelarchive.api.pipeline import Fetch, Knowledge, Pins, SourcePaths
from modelarchive.carried import requirements
from modelarchive.carried.choice import Libraries
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.environment.installed import distribution_of, locate
from modelarchive.errors import ArchiveWarning, MigrationError
from modelarchive.files.inputs import File, Input, open_input
from modelarchive.limits import Limits
from modelarchive.report import Report
from modelarchive.restore.trust import Trust, is_trusted, untrusted_uses, vetted_codebases
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.text import indented

if TYPE_CHECKING:
    from modelarchive.tensors.devices import MapLocation


@imports_are_incidental()
def load(
    file: File,
    *,
    map_location: MapLocation = None,
    trust: Trust = False,
    mmap: bool = False,
    check: bool = False,
    source: SourcePaths = None,
    saved_with: Pins = None,
    source_for: Pins = None,
    libraries: Libraries = "auto",
    fetch: Fetch = False,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    limits: Limits | None = None,
) -> Any:
    """Bring back the object in an archive or an older file, updated to the installed libraries.

    Each doubt about the outputs is emitted as an `ArchiveWarning`.

    Args:
        file: A path, a URL or a binary file object, in any format that modelarchive reads.
        map_location: Where tensors go: a device or its name, a dictionary or function from saved
            name to new name, or torch's `lambda storage, location:`.
        trust: True, or the code digests that you have reviewed. Archived source needs it.
        mmap: Map the tensors of an uncompressed archive instead of reading and checking them.
        check: Replay the recorded examples on the loaded object.
        source: Folders, files, wheels, sdists or zips with the code that an older file only names.
        saved_with: The releases that wrote an older file, as "torch==1.1.0".
        source_for: The releases that `source` was written for, if it has been ported since.
        libraries: Which copy of a carried library runs: "installed", "archived", or with "auto"
            the installed one where it gives the same outputs.
        fetch: Download the releases of libraries that fit the file. A list names the distributions
            that are allowed. True allows the installed ones and some well-known ones.
        storage_options: Passed to fsspec, for a URL.
        progress: Show a progress bar.
        limits: Bounds on what the file may ask of its reader.

    Raises:
        UntrustedArchiveError: Loading would run code, and `trust` does not cover it.
        MigrationError: Something that the file needs is gone, or `check` found other outputs.
        CorruptArchiveError: The file is damaged.
        UnsupportedFormatError: The file is not a model.
    """
    known, report = (
        Knowledge.parse(source, saved_with, source_for, libraries, fetch, progress),
        Report(),
    )
    with open_input(file, storage_options=storage_options, limits=limits) as input:
        contents = pipeline.read(input, known, report)
        trusted = is_trusted(trust, contents)
        if not check:
            contents.examples = None
        (obj, *examples), doubts, unproved = restore_trusted(
            contents, input, known, trusted, map_location=map_location, mmap=mmap, progress=progress
        )
    if check:
        open_questions = _replay(obj, examples[0] if examples else [], trusted)
        doubts = [
            each for each in doubts if open_questions or each not in unproved
        ] + open_questions
    warn_of(report.warnings + doubts)
    return obj


def restore_trusted(
    contents: Contents, input: Input, known: Knowledge, trusted: bool, **placing: Any
) -> tuple[list[Any], list[str], list[str]]:
    """Run the hooks, audit, and build each graph.

    Returns the objects, the doubts, and those of them that a replay would settle.
    """
    with handlers_deferred():
        from modelarchive.hooks.engine import is_pack_adapter
        from modelarchive.restore.build import Builder

    report = Report()
    outcome = pipeline.update(contents, known, report, keep_original=False)
    codebases = contents.codebases
    if not trusted:
        codebases = vetted_codebases(contents, is_pack_adapter)
        if uses := untrusted_uses(contents.graphs(), codebases):
            summary = f"Loading {input.name} would run code that you have not trusted:"
            raise pipeline.refusal(summary, uses, input, known)
    elif outcome.libraries.unchanged:
        with handlers_deferred():
            from modelarchive.proof.installed_state import settle

        report.warnings += settle(contents, outcome.libraries)
    builder = Builder(codebases, **placing)
    try:
        objects = [builder.build(graph) for graph in contents.graphs()]
    except MigrationError as error:
        raise _explained(error, contents, input) from error.__cause__
    doubts = [*report.warnings, *builder.doubts, *builder.placement.doubts()]
    return objects, doubts, outcome.unproved


def _explained(error: MigrationError, contents: Contents, input: Input) -> MigrationError:
    """The same error, with the releases that the file was saved with."""
    cause, advice = error.__cause__, requirements.advice(contents)
    lacked = (cause.name or "") if isinstance(cause, ModuleNotFoundError) else ""
    top = lacked.partition(".")[0]
    if top and locate(top) is None:
        return MigrationError(
            f"{input.name} needs a library that is not installed: {cause}.",
            remedy=advice
            or "Install it. If it is the model's own code, pass its folder as source=.",
        )
    if top != lacked and (found := distribution_of(top)):
        summary = f"{input.name} needs {lacked}, which is not in {found.name} {found.version}."
        remedy = "Register a hook that says what it has become."
        return MigrationError(summary, remedy=f"{remedy}\n{advice}".strip())
    return MigrationError(error.summary, error.problems, f"{error.remedy}\n{advice}".strip())


def warn_of(doubts: list[str]) -> None:
    """The warnings point at the caller of `load`, past it and its decorator."""
    for doubt in dict.fromkeys(doubts):
        warnings.warn(indented(doubt), ArchiveWarning, stacklevel=4)


def _replay(obj: Any, records: list[Any], trusted: bool) -> list[str]:
    with handlers_deferred():
        from modelarchive.proof.replay import replay

    if not records:
        return ["The outputs are not verified: the file has no examples. See save(examples=...)."]
    verdict = replay(obj, records, trusted=trusted)
    if verdict.mismatches:
        raise MigrationError(
            "The loaded model does not give its recorded outputs.",
            verdict.mismatches,
            pipeline.MISMATCH_REMEDY,
        )
    return verdict.inconclusive
