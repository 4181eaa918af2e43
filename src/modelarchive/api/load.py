"""`load`: read, run the hooks, then restore."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from modelarchive.api import pipeline
from modelarchive.api.pipeline import Fetch, Knowledge, Pins, SourcePaths
from modelarchive.carried import requirements
from modelarchive.carried.choice import Libraries
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.environment.installed import distribution_of, locate
from modelarchive.environment.well_known import can_be_fetched, fetch_argument
from modelarchive.errors import ArchiveWarning, MigrationError, UntrustedArchiveError
from modelarchive.files.inputs import Bases, File, Input, open_input
from modelarchive.limits import Limits
from modelarchive.report import Report
from modelarchive.restore.stock import use_stock_code
from modelarchive.restore.trust import Trust, is_trusted, untrusted_uses, vetted_codebases
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.text import indented, one_line

if TYPE_CHECKING:
    from modelarchive.api.keeping import Keeping
    from modelarchive.restore.build import Builder
    from modelarchive.tensors.devices import MapLocation

_INSTALL = "Install it. If it is the model's own code, pass its folder as source=."
_KEEP = 'load(missing="keep") gives everything else.'


@imports_are_incidental()
def load(
    file: File,
    *,
    map_location: MapLocation = None,
    trust: Trust = False,
    mmap: bool = False,
    check: bool = False,
    missing: Literal["error", "keep"] = "error",
    source: SourcePaths = None,
    saved_with: Pins = None,
    source_for: Pins = None,
    libraries: Libraries = "auto",
    fetch: Fetch = False,
    base: Bases = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    limits: Limits | None = None,
) -> Any:
    """Bring back the object in an archive or an older file, updated to the installed libraries.

    Each doubt about the outputs is emitted as an `ArchiveWarning`.

    Args:
        file: A path, a URL or a binary file object, in any format that modelarchive reads. A
            Hugging Face model's folder gives a dictionary, with "model" and "tokenizer".
        map_location: Where tensors go: a device or its name, a dictionary or function from saved
            name to new name, or torch's `lambda storage, location:`.
        trust: True, or the code digests that you have reviewed. Archived source needs it.
        mmap: Map the tensors of an uncompressed archive instead of reading and checking them.
        check: Replay the recorded examples on the loaded object.
        missing: With "keep", each class or function that cannot be found, and each of its objects,
            becomes an inert `StandIn`. That needs no trust.
        source: Folders, files, wheels, sdists or zips with the code that an older file only names.
        saved_with: The releases that wrote an older file, as "torch==1.1.0".
        source_for: The releases that `source` was written for, if it has been ported since.
        libraries: Which copy of a carried library runs: "installed", "archived", or with "auto"
            the installed one where it gives the same outputs.
        fetch: Download the releases of libraries that fit the file. A list names the distributions
            that are allowed. True allows the installed ones and some well-known ones.
        base: Where the file's base is now, if it has one that has moved. For a chain, a list.
        storage_options: Passed to fsspec, for a URL.
        progress: Show a progress bar.
        limits: Bounds on what the file may ask of its reader.

    Raises:
        UntrustedArchiveError: Loading would run code, and `trust` does not cover it.
        MigrationError: Something that the file needs is gone, or `check` found other outputs.
        CorruptArchiveError: The file is damaged, or its base is missing, replaced or damaged.
        UnsupportedFormatError: The file is not a model.
    """
    if missing not in ("error", "keep"):
        raise ValueError(f'missing is "error" or "keep", not {missing!r}.')
    known, report = (
        Knowledge.parse(source, saved_with, source_for, libraries, fetch, progress),
        Report(),
    )
    with open_input(file, storage_options=storage_options, limits=limits, base=base) as input:
        keeping = _keeping(input, known, report) if missing == "keep" else None
        contents = keeping.contents if keeping else pipeline.read(input, known, report)
        trusted = is_trusted(trust, contents)
        if not check:
            contents.examples = None
        placing = {"map_location": map_location, "mmap": mmap, "progress": progress}
        (obj, *examples), doubts, unproved = restore_trusted(
            contents, input, known, trusted, keeping, **placing
        )
    if check:
        open_questions = _replay(obj, examples[0] if examples else [], trusted)
        doubts = [
            each for each in doubts if open_questions or each not in unproved
        ] + open_questions
    warn_of(report.warnings + doubts)
    return obj


def _keeping(input: Input, known: Knowledge, report: Report) -> Keeping:
    with handlers_deferred():
        from modelarchive.api.keeping import Keeping

    return Keeping(input, known, report)


def restore_trusted(
    contents: Contents,
    input: Input,
    known: Knowledge,
    trusted: bool,
    keeping: Keeping | None = None,
    **placing: Any,
) -> tuple[list[Any], list[str], list[str]]:
    """Run the hooks, audit, and build each graph.

    Returns the objects, the doubts, and those of them that a replay would settle.
    """
    with handlers_deferred():
        from modelarchive.hooks.engine import is_pack_adapter
        from modelarchive.restore.build import Builder

    report = Report()
    outcome = pipeline.update(
        contents, known, report, keep_original=False, keep_missing=keeping is not None
    )
    if trusted and outcome.libraries.unchanged:
        with handlers_deferred():
            from modelarchive.proof.installed_state import settle

        report.warnings += settle(contents, outcome.libraries)
    if keeping:
        keeping.replace_absent()
    codebases = contents.codebases
    if not trusted:
        use_stock_code(contents, outcome.libraries.unchanged)
        codebases = vetted_codebases(contents, is_pack_adapter)
        if uses := untrusted_uses(contents.graphs(), codebases, keeping.inert if keeping else ()):
            raise _refusal(uses, contents, input, known, keeping)
    builder = Builder(codebases, trusted=trusted, **placing)
    try:
        objects = _built(contents, builder, keeping if trusted else None)
    except MigrationError as error:
        raise _explained(error, contents, input, report.warnings) from error.__cause__
    doubts = [*report.warnings, *builder.doubts, *builder.placement.doubts()]
    return objects, (keeping.doubts() if keeping else []) + doubts, outcome.unproved


def _built(contents: Contents, builder: Builder, keeping: Keeping | None) -> list[Any]:
    while True:
        try:
            return [builder.build(graph) for graph in contents.graphs()]
        except MigrationError as error:
            # Imports are not tried beforehand, since one may need the graph's setup to have run.
            if not (keeping and keeping.replace_more(builder, error)):
                raise


def _refusal(
    uses: list[str], contents: Contents, input: Input, known: Knowledge, keeping: Keeping | None
) -> UntrustedArchiveError:
    with handlers_deferred():
        from modelarchive.hooks.engine.absent import absent_nodes

    summary = f"Loading {input.name} would run code that you have not trusted:"
    if keeping and keeping.digest:
        return pipeline.untrusted(summary, uses, keeping.digest)
    error = pipeline.refusal(summary, uses, input, known)
    if absent := sorted({one_line(name) for name in absent_nodes(contents).values()}):
        hint = (
            'These cannot be found here, and missing="keep" would give them stand-ins: '
            f"{', '.join(absent)}."
        )
        return UntrustedArchiveError(summary, uses, f"{error.remedy}\n{hint}")
    return error


def _explained(
    error: MigrationError, contents: Contents, input: Input, doubts: list[str]
) -> MigrationError:
    """The same error, with the releases that the file was saved with and what does not fit."""
    cause, advice = error.__cause__, requirements.advice(contents)
    lacked = (cause.name or "") if isinstance(cause, ModuleNotFoundError) else ""
    top = lacked.partition(".")[0]
    if top and locate(top) is None:
        return MigrationError(
            f"{input.name} needs a library that is not installed: {cause}.",
            remedy=f"{advice or _INSTALL}\n{_KEEP}",
        )
    if top != lacked and (found := distribution_of(top)):
        summary = f"{input.name} needs {lacked}, which is not in {found.name} {found.version}."
        fetch = f", or pass {fetch_argument([top])}" * can_be_fetched(top)
        remedy = f"Register a hook that says what it has become{fetch}. {_KEEP}"
        return MigrationError(summary, remedy=f"{remedy}\n{advice}".strip())
    problems = [*error.problems, *doubts]
    return MigrationError(error.summary, problems, f"{error.remedy}\n{advice}".strip())


def warn_of(doubts: list[str]) -> None:
    """The warnings point at the caller of `load`, past it and its decorator."""
    for doubt in dict.fromkeys(doubts):
        warnings.warn(indented(doubt), ArchiveWarning, stacklevel=4)


def _replay(obj: Any, records: list[Any], trusted: bool) -> list[str]:
    with handlers_deferred():
        from modelarchive.proof.replay import replay

    if not records:
        return [
            "The outputs are not verified: the file has no examples. To add some, save or migrate "
            "it with examples=."
        ]
    verdict = replay(obj, records, trusted=trusted)
    if verdict.mismatches:
        raise MigrationError(
            "The loaded model does not give its recorded outputs.",
            verdict.mismatches,
            pipeline.MISMATCH_REMEDY,
        )
    return verdict.inconclusive
