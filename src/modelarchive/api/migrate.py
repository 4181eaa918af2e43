"""`migrate`: read, run the hooks, then write."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.api.arguments import Compression, check_compression, named
from modelarchive.api.bases import Footing, footing_on
from modelarchive.api.destination import free_name_beside
from modelarchive.api.overwrites import Destination, local_path
from modelarchive.api.pipeline import Fetch, Knowledge, Pins, SourcePaths
from modelarchive.carried.choice import Libraries
from modelarchive.carried.switching import carried_in
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.errors import MigrationError, UntrustedArchiveError
from modelarchive.files.inputs import File, Input, open_input
from modelarchive.graph.modules import holds_a_module
from modelarchive.limits import Limits
from modelarchive.proof.example import Example, as_examples, steps_of
from modelarchive.proof.reference.advice import how_to_prove
from modelarchive.releases import Release, Stack
from modelarchive.report import Report, add_once
from modelarchive.restore.trust import Trust, is_trusted
from modelarchive.util.signals import handlers_deferred

if TYPE_CHECKING:
    from modelarchive.api.reference import Reference
    from modelarchive.hooks.engine import Outcome

#: Each costs a migration and a replay.
_MOST_ALTERNATIVES = 12


@imports_are_incidental()
def migrate(
    old: File,
    new: File | None = None,
    *,
    source: SourcePaths = None,
    saved_with: Pins = None,
    source_for: Pins = None,
    libraries: Libraries = "auto",
    fetch: Fetch = False,
    build: str | None = None,
    examples: Iterable[Any] | None = None,
    reference: str | os.PathLike[str] | None = None,
    reference_timeout: float = 600,
    check: bool | None = None,
    trust: Trust = False,
    dry_run: bool = False,
    compression: Compression | Literal["keep"] = "keep",
    base: File | None = None,
    storage_options: Mapping[str, Any] | None = None,
    destination_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    limits: Limits | None = None,
) -> Report:
    """Turn an older file or archive into an archive that runs on the installed libraries.

    `old` is never altered, and none of its code runs without `trust`.

    Args:
        old: A path, a URL or a binary file object, in any format that modelarchive reads. A
            Hugging Face model's folder becomes one archive.
        new: Where to write. By default beside `old`, under a name that is not yet taken.
        source: Folders, files, wheels, sdists or zips with the code that an older file only names.
        saved_with: The releases that wrote `old`, as "torch==1.1.0".
        source_for: The releases that `source` was written for, if it has been ported since.
        libraries: As for `load`. The new archive keeps its copies, whichever is chosen.
        fetch: As for `load`. The new archive carries what it needs of each release.
        build: For a state dict, the call or variable in `source` that gives its model, as
            "models.net:Net(depth=50)". It needs `trust`.
        examples: `Example`s with the outputs that the model gave then. They join the archive.
        reference: The Python of an environment in which `old` still runs. It gives the examples
            their outputs, and its releases settle `saved_with`. It needs `trust=True`.
        reference_timeout: The seconds that one run of the reference may take.
        check: Replay the examples from the new file. On when there are some and there is trust.
        trust: True, or the code digests that you have reviewed.
        dry_run: Report what would change, and write nothing.
        compression: "zstd" or None. By default an archive's own, and "zstd" for other files.
        base: As for `save`. Without it the new archive stands alone, even if `old` has a base.
        storage_options: Passed to fsspec, for URLs.
        destination_options: Passed to fsspec for `new`, in place of `storage_options`.
        progress: Show a progress bar.
        limits: Bounds on what the file may ask of its reader.

    Raises:
        MigrationError: Something that the file needs is gone, the outputs differ, or the
            reference fails.
        UntrustedArchiveError: `build`, `reference` or `check` needs more `trust`.
        CorruptArchiveError: The file is damaged.
        UnsupportedFormatError: The file is not a model.
    """
    if compression != "keep":
        check_compression(compression)
    known = Knowledge.parse(source, saved_with, source_for, libraries, fetch, progress)
    options = storage_options if destination_options is None else destination_options
    access: dict[str, Any] = {"storage_options": storage_options, "limits": limits}
    with open_input(old, **access) as input, footing_on(base, compression, **access) as footing:
        input.bases |= footing.by_seal()
        # Opening them makes them parts of the old file, which are never written over.
        container.bases_of(input)
        destination = None
        if not dry_run:
            is_nameless = input.model_folder and Path(input.name).name in ("", "..")
            beside = os.path.abspath(input.name) if is_nameless else old
            file = free_name_beside(beside, options) if new is None else new
            _refuse_files_of_folder(input, file, options)
            destination = Destination(file, options)
            destination.refuse(old, storage_options)
        if compression == "keep":
            compression = container.compression_of(input) if base is None else "zstd"
        job = _Job(
            input, build, as_examples(examples), check, trust, compression, footing, progress
        )
        if reference is not None:
            require_for_reference(job.examples, trust)
            with handlers_deferred():
                from modelarchive.api.reference import Reference

            job.reference = Reference(reference, reference_timeout, input, known.saved_with)
            known = job.reference.settled(known)
        steps = frozenset(str(step) for example in job.examples for step in steps_of(example))
        attempt = job.prepare(replace(known, entry_points=steps))
        if attempt.checked and attempt.outcome.guesses:
            for part in (input, *input.companions):
                part.download()
            attempt = job.let_outputs_decide(attempt)
        if destination is not None and new is not None:
            is_altered = bool(attempt.report.changes) or not container.is_archive(input)
            destination.refuse_parts_of(input, storage_options, is_altered)
        job.write(attempt, destination, overwrite=new is not None)
    pipeline.conclude(attempt.contents, attempt.outcome, attempt.report, attempt.checked)
    if job.reference is None and not attempt.report.verified and attempt.advice:
        attempt.report.notes.append(attempt.advice)
    attempt.report.path = None if destination is None else named(destination.file)
    return attempt.report


def _refuse_files_of_folder(input: Input, new: File, options: Mapping[str, Any] | None) -> None:
    path = local_path(new, options)
    if input.model_folder and path and os.path.lexists(path):
        parent = Path(os.path.realpath(os.path.dirname(path)))
        if parent.is_relative_to(os.path.realpath(input.model_folder[0])):
            raise ValueError(
                f"migrate never alters the old folder, and {path} is in it. Give new= another name."
            )


def require_for_reference(examples: list[Example] | None, trust: Trust) -> None:
    if not examples:
        raise ValueError(
            "reference= runs the old file on examples, and there are none. Give examples=[x], "
            "or on the command line --input 1,3,224,224."
        )
    if trust is not True:
        raise UntrustedArchiveError(
            "reference= unpickles the old file and imports all of its source, which is more than "
            "a code digest covers.",
            remedy="Review the file and its source, then pass trust=True.",
        )


@dataclass
class _Attempt:
    """A migration in memory, under one belief about the stack that wrote the file."""

    known: Knowledge
    contents: Contents
    report: Report
    outcome: Outcome
    checked: bool
    #: Some outputs were recorded only now, so matching them says nothing about the old model.
    has_fresh_outputs: bool = False
    #: How to make a reference, if one could run the file.
    advice: str | None = None


@dataclass
class _Job:
    input: Input
    build: str | None
    examples: list[Example]
    check: bool | None
    trust: Trust
    compression: Compression
    footing: Footing
    progress: bool
    reference: Reference | None = None

    def prepare(self, known: Knowledge) -> _Attempt:
        report = Report()
        if self.reference is None:
            contents = pipeline.read(self.input, known, report, build=self.build)
        else:
            contents = self.reference.read(known, report, self.build)
        advice = self._advice(contents)
        trusted = is_trusted(self.trust, contents)
        has_examples = bool(self.examples) or contents.examples is not None
        if self.check and not has_examples:
            raise ValueError("check=True replays examples, and there are none. Give examples=.")
        if not trusted and (uses := self._uses_of_trust()):
            summary = f"Migrating {self.input.name} this way runs its code, which needs trust:"
            raise pipeline.refusal(summary, uses, self.input, known, build=self.build)
        outcome = pipeline.update(contents, known, report, keep_original=True)
        built = None
        if self.build is not None:
            from modelarchive import state_dicts

            built = state_dicts.build_model(contents, self.build, report)
            contents = built.contents
            outcome.guesses += [guess for guess in built.guesses if guess not in outcome.guesses]
        checked = has_examples and trusted and self.check is not False
        if has_examples and not trusted and self.check is None:
            report.warnings.append(pipeline.NOT_REPLAYED)
        attempt = _Attempt(known, contents, report, outcome, checked, advice=advice)
        if self.examples:
            from modelarchive.proof.attach import attach_examples
            from modelarchive.proof.replay import to_record

            if self.reference is None:
                records = list(map(to_record, self.examples))
            else:
                records = self.reference.records(contents, self.examples, built, report)
            attempt.has_fresh_outputs = any(record["outputs"] is None for record in records)
            attach_examples(contents, records)
        if built is not None and (attempt.has_fresh_outputs or not checked):
            # The built model is dated today, so no load could find these doubts again.
            for doubt in outcome.moved:
                add_once(contents.history.doubts, doubt)
        if attempt.has_fresh_outputs:
            report.warnings.append(
                "An example came without outputs, so today's were recorded. They guard later "
                "migrations; to prove this one, give reference=, or Example(inputs, outputs=old)."
            )
        return attempt

    def _advice(self, contents: Contents) -> str | None:
        """Call it before the hooks, which move the contents on to today's releases."""
        is_a_model = self.build is not None or holds_a_module(contents.graph)
        if container.is_archive(self.input) or contents.origin == "megengine" or not is_a_model:
            return None
        libraries = [*contents.requirements, *carried_in(contents)]
        return how_to_prove(contents.history.written_for, libraries)

    def _uses_of_trust(self) -> list[str]:
        uses = {
            f"build={self.build!r} makes the model": self.build is not None,
            "check=True replays the examples": self.check,
            "an example has no outputs=, so the model must run to record them": any(
                example.outputs is None for example in self.examples
            ),
        }
        return [use for use, applies in uses.items() if applies]

    def write(
        self, attempt: _Attempt, destination: Destination | None, overwrite: bool = True
    ) -> None:
        """Write and check `attempt`. With no `destination`, only check it."""

        def approve(path: str) -> None:
            report = attempt.report
            replayed = (path, attempt.contents, self.input, report, attempt.outcome)
            if mismatches := pipeline.replay_file(*replayed, self.footing.by_seal().values()):
                fails = all(re.search("does not (load|run)", each) for each in mismatches)
                raise MigrationError(
                    f"The migrated model {'does not run' if fails else 'gives other outputs'}, so "
                    "nothing was written.",
                    mismatches + report.warnings,
                    pipeline.MISMATCH_REMEDY + " check=False writes the archive as it is.",
                )
            report.verified &= not attempt.has_fresh_outputs

        with ExitStack() as cleanup:
            if destination is None:
                if not attempt.checked:
                    return
                # Only the draft is wanted, and a kill leaves none of that.
                destination = Destination(cleanup.enter_context(open(os.devnull, "wb")), None)
            self.footing.write(
                attempt.contents,
                destination,
                attempt.report,
                approve if attempt.checked else None,
                compression=self.compression,
                progress=self.progress,
                overwrite=overwrite,
            )

    def let_outputs_decide(self, likeliest: _Attempt) -> _Attempt:
        """Try each side of the boundaries that were guessed, and keep the side that matches."""
        if likeliest.has_fresh_outputs and all(e.outputs is None for e in self.examples):
            return likeliest
        stacks = list(itertools.islice(_candidate_stacks(likeliest), _MOST_ALTERNATIVES))
        matching = [stack for stack in stacks if self._matches(_assuming(likeliest.known, stack))]
        # Outputs that match on both sides do not exercise the change, so the doubt stands.
        if not matching or (matching[0] is stacks[0] and len(matching) > 1):
            return likeliest
        decided = self.prepare(_assuming(likeliest.known, matching[0]))
        pins = [", ".join(f"{n}=={r.version}" for n, r in stack.items()) for stack in matching]
        decided.report.notes.append(f"The recorded outputs match when saved with {pins[0]}.")
        if len(pins) > 1:
            decided.report.warnings.append(
                f"The recorded outputs also match with {' or '.join(pins[1:])}, which may give "
                "different outputs on other inputs. Pass saved_with= to settle it."
            )
        return decided

    def _matches(self, known: Knowledge) -> bool:
        with suppress(MigrationError):
            attempt = self.prepare(known)
            attempt.has_fresh_outputs = False
            self.write(attempt, None)
            return attempt.report.verified
        return False


def _candidate_stacks(attempt: _Attempt) -> Iterator[Stack]:
    """Every combination of the guessed libraries' possible releases, the likeliest first."""
    versions: dict[str, dict[str, None]] = {}
    for guess in attempt.outcome.guesses:
        versions.setdefault(guess.library, {guess.assumed: None})[guess.alternative] = None
    for choice in itertools.product(*versions.values()):
        yield {name: Release(v, "given") for name, v in zip(versions, choice, strict=True)}


def _assuming(known: Knowledge, stack: Stack) -> Knowledge:
    return replace(known, saved_with=known.saved_with | stack)
