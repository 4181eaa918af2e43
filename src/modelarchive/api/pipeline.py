"""The steps that the verbs share: read a file of any format, and bring it up to date."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, get_args

from modelarchive import container
from modelarchive.carried.choice import Choice, Libraries
from modelarchive.checkpoint.layout import INDEX_KEY
from modelarchive.contents import Contents
from modelarchive.errors import UntrustedArchiveError
from modelarchive.files.inputs import Input
from modelarchive.limits import DEFAULT_LIMITS
from modelarchive.releases import Stack, library_name, parse_stack
from modelarchive.report import Report, add_once
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.text import counted

if TYPE_CHECKING:
    from modelarchive.hooks.engine import Outcome
    from modelarchive.repos.hints import Hints

SourcePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Pins = str | Iterable[str] | None
Fetch = bool | str | Iterable[str] | None

NOT_REPLAYED = "The examples were not replayed, since that runs the file's code. Pass trust=."
MISMATCH_REMEDY = (
    "If the file's release was guessed, try another with saved_with=. If the release and the "
    "example are right, a library has changed in a way that needs a hook."
)


@dataclass(frozen=True)
class Knowledge:
    """What the user has said about a file that the file does not say itself."""

    source: tuple[Path, ...] = ()
    saved_with: Stack = field(default_factory=dict)
    source_for: Stack = field(default_factory=dict)
    entry_points: frozenset[str] = frozenset()
    libraries: Libraries = "auto"
    fetch: bool | frozenset[str] = False
    progress: bool = False

    @classmethod
    def parse(
        cls,
        source: SourcePaths,
        saved_with: Pins,
        source_for: Pins,
        libraries: Libraries = "auto",
        fetch: Fetch = False,
        progress: bool = False,
    ) -> Knowledge:
        if libraries not in get_args(Libraries):
            raise ValueError(f'libraries is "auto", "installed" or "archived", not {libraries!r}.')
        listed = [source] if isinstance(source, str | os.PathLike) else source or ()
        paths = tuple(Path(path).expanduser() for path in listed)
        for path in paths:
            if not path.exists():
                raise FileNotFoundError(f"source={str(path)!r} does not exist.")
        stacks = parse_stack(saved_with), parse_stack(source_for, "source_for")
        return cls(paths, *stacks, libraries=libraries, fetch=_allowed(fetch), progress=progress)

    def hints(self) -> Hints:
        from modelarchive.repos.hints import Hints

        pins = self.saved_with, self.source_for
        packs = _is_hooked, _is_released
        return Hints(self.source, *pins, self.entry_points, self.fetch, self.progress, *packs)


def _allowed(fetch: Fetch) -> bool | frozenset[str]:
    if fetch is None or isinstance(fetch, bool):
        return bool(fetch)
    names = list(fetch) if isinstance(fetch, Iterable) and not isinstance(fetch, str) else [fetch]
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
            raise ValueError(
                f'fetch takes True or names of distributions, as fetch=["timm"], not {name!r}. '
                'A release goes in saved_with="timm==0.6.13".'
            )
    return frozenset(map(library_name, names))


def _is_hooked(name: str) -> bool:
    from modelarchive.hooks.registry import registered
    from modelarchive.hooks.run.claims import Selective
    from modelarchive.hooks.targets import is_under

    hooks = [hook for hook in registered() if hook.name and is_under(name, hook.name)]
    return bool(hooks) and not all(map(Selective.in_force().has, hooks))


def _is_released(name: str, text: str) -> bool:
    from modelarchive.hooks.run.claims import is_released_text

    return is_released_text(name, text)


def read(
    input: Input,
    known: Knowledge,
    report: Report,
    build: str | None = None,
    *,
    find_source: bool = True,
) -> Contents:
    """The contents of `input`. Its tensors can be read for as long as `input` is open."""
    if container.is_archive(input):
        contents = container.read_contents(input)
        if extra := container.bytes_after(input):
            report.warnings.append(
                f"The last {counted(extra, 'byte')} of {input.name} follow the archive, and are "
                "left out. Keep the file if they matter."
            )
        if INDEX_KEY in contents.metadata:
            with handlers_deferred():
                from modelarchive.checkpoint.join import join

            join(contents, input, report.warnings)
        if known.fetch and find_source and build is None:
            with handlers_deferred():
                from modelarchive.repos import fetch_requirements

            fetch_requirements(contents, known.hints(), report)
    else:
        with handlers_deferred():
            from modelarchive import formats
            from modelarchive.persistent.unpacking import unpack

        finds = find_source and build is None
        contents = formats.read(input, known.hints(), report, find_source=finds)
        unpack(contents, input)
    if build is not None:
        from modelarchive import state_dicts

        state_dicts.add_source(contents, build, known.hints(), report)
    return contents


def update(
    contents: Contents,
    known: Knowledge,
    report: Report,
    *,
    keep_original: bool,
    keep_missing: bool = False,
) -> Outcome:
    """Choose among the copies of libraries, and run the hooks."""
    with handlers_deferred():
        from modelarchive.hooks.engine import apply_hooks

    return apply_hooks(
        contents,
        report,
        saved_with=known.saved_with,
        source_for=known.source_for,
        keep_original=keep_original,
        keep_missing=keep_missing,
        entry_points=known.entry_points,
        libraries=known.libraries,
    )


def refusal(
    summary: str, uses: list[str], input: Input, known: Knowledge, build: str | None = None
) -> UntrustedArchiveError:
    """The file is read afresh, since its digest is that of its code before the hooks."""
    from modelarchive.restore.trust import code_digest

    return untrusted(summary, uses, code_digest(read(input, known, Report(), build)))


def untrusted(summary: str, uses: list[str], digest: str) -> UntrustedArchiveError:
    return UntrustedArchiveError(
        summary,
        uses,
        f"Review it with `modelarchive audit`, then pass trust={digest!r} to allow just this "
        "code, or trust=True for a file that you wrote.",
    )


def replay_file(
    path: str,
    contents: Contents,
    input: Input | None,
    report: Report,
    outcome: Outcome | None = None,
    bases: Iterable[Input] = (),
) -> list[str]:
    """Replay a new archive that nobody else writes to. Returns the mismatches."""
    with open(path, "rb") as archive:
        return replay_open_file(archive, contents, input, report, outcome, bases=bases)


def replay_open_file(
    archive: IO[bytes],
    contents: Contents,
    input: Input | None,
    report: Report,
    outcome: Outcome | None,
    digest: str | None = None,
    bases: Iterable[Input] = (),
) -> list[str]:
    """`archive` holds `contents`. With a `digest`, no code runs unless it still has that one."""
    with handlers_deferred():
        from modelarchive.proof.isolation import replay_in_clean_process

    limits = input.limits if input else DEFAULT_LIMITS
    choice = outcome.libraries if outcome else Choice()
    with ExitStack() as cleanup:
        paths = [_on_this_disk(base, cleanup) for base in bases]
        verdict = replay_in_clean_process(archive, contents, limits, digest, choice, paths)
    choice.fall_back(verdict.fell_back)
    report.verified = verdict.verified
    for doubt in verdict.inconclusive:
        add_once(report.warnings, doubt)
    return verdict.mismatches


def _on_this_disk(input: Input, cleanup: ExitStack) -> str:
    """A path by which another process can read it."""
    if input.path is not None and os.path.isfile(input.path):
        return os.path.abspath(input.path)
    path = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "base.marz")
    with open(path, "wb") as copy:
        copy.writelines(input.chunks(0, input.size))
    return path


def conclude(contents: Contents, outcome: Outcome, report: Report, has_run: bool) -> None:
    """Say which copy of each library is used, and withdraw the doubts that a replay has settled."""
    outcome.libraries.tell(contents, report, has_run)
    if report.verified:
        report.warnings = [each for each in report.warnings if each not in outcome.unproved]
