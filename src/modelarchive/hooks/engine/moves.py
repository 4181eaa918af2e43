"""Libraries that are at another release than the one that a file was written for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from modelarchive.carried.requirements import absent, pin
from modelarchive.contents import Contents, History
from modelarchive.environment.installed import distribution_of, is_platform
from modelarchive.environment.well_known import can_be_fetched
from modelarchive.hooks.registry import FOUNDATIONS, Review, load_packs, reviews
from modelarchive.hooks.run.units import Run
from modelarchive.releases import Release, public, release_numbers

Numbers = tuple[int, ...]


def histories_of(contents: Contents) -> list[History]:
    return [contents.history, *(m.history for m in contents.modules() if m.role != "adapter")]


def boundaries_in(ids: Iterable[str], library: str) -> list[str]:
    """The releases of a library that hooks with these ids or boundaries lead to."""
    found = (re.search(r"([\w.-]+)<([\d.]+)$", each) for each in ids)
    return [match[2] for match in found if match and match[1] == library]


def as_written(version: str) -> Numbers:
    """With its zeros: what covers 2.0 covers 2.0.5, and not 2.1."""
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def declared_limit(library: str) -> Numbers:
    """The newest release that a pack says it covers. Empty if none does."""
    stacks = (pack.stack("COVERS") for pack in load_packs())
    return max((as_written(s[library].version) for s in stacks if library in s), default=())


def known_limit(run: Run, contents: Contents, library: str, written_for: str) -> Numbers:
    """The newest release that hooks know. One for an earlier change says nothing of later ones."""
    ids = [str(hook.boundary) for hook in run.hooks]
    ids += [each for history in histories_of(contents) for each in history.applied]
    later = (
        v for v in boundaries_in(ids, library) if release_numbers(v) > release_numbers(written_for)
    )
    return max([declared_limit(library), *map(as_written, later)])


def reviews_between(library: str, written_for: str, installed: str) -> list[Review]:
    then, now = release_numbers(written_for), release_numbers(installed)
    on_the_way = (each for each in reviews() if then < each.boundary.numbers <= now)
    return [each for each in on_the_way if each.boundary.library == library]


def is_within(limit: Numbers, written_for: str, installed: str) -> bool:
    now = release_numbers(installed)
    return bool(limit) and release_numbers(written_for) <= now and now[: len(limit)] <= limit


def unproved_moves(contents: Contents, run: Run) -> Iterator[str]:
    """A warning for each library that is older than the writer's, or newer than hooks know of."""
    histories = histories_of(contents)
    for library in [*contents.requirements, *(["python"] if len(histories) > 1 else [])]:
        installed, tops = run.libraries.version(library), contents.requirements.get(library, ())
        if installed is None or (library not in FOUNDATIONS and all(map(is_platform, tops))):
            continue
        releases = dict.fromkeys(
            h.written_for[library] for h in histories if library in h.written_for
        )
        doubts = (_doubt(contents, run, library, release, installed) for release in releases)
        yield from list(filter(None, doubts))[:1]


def note_optional_moves(contents: Contents, run: Run) -> None:
    """Most models never come to an optional library, so its warning waits until one does."""
    required = {top for tops in contents.requirements.values() for top in tops}
    for codebase in contents.codebases.values():
        archived = {name.partition(".")[0] for name in codebase.modules}
        for top in {name.partition(".")[0] for name in codebase.optional} - required - archived:
            found = None if is_platform(top) else distribution_of(top)
            release = found and contents.history.written_for.get(found.name)
            if (
                found
                and release
                and (doubt := _doubt(contents, run, found.name, release, found.version))
            ):
                codebase.moved[top] = doubt


def _doubt(contents: Contents, run: Run, library: str, release: Release, installed: str) -> str:
    # Only the platform is known to keep its behaviour within a minor release.
    is_exact = library not in FOUNDATIONS and release.basis != "inferred"
    depth = max(2, len(as_written(release.version))) if is_exact else 2
    certain = release.earliest or "0" if release.basis == "inferred" else release.version
    now, then = release_numbers(installed)[:depth], release_numbers(release.version)[:depth]
    if release_numbers(certain)[:depth] > now:
        return (
            f"It was written with {library} {certain}, and the older {installed} is installed. "
            f"Hooks only go forwards, so outputs may differ. Upgrade {library}."
        )
    is_another = is_exact and release.basis == "recorded" and not release.is_exactly(installed)
    limit = known_limit(run, contents, library, release.version)
    start = f"It was written with {library} {release.version}, {installed} is installed, and"
    marks = reviews_between(library, release.version, installed)
    # With a copy, it is known which of them the model reaches.
    if library not in run.moved_from_a_copy and not all(mark.is_checked for mark in marks):
        return (
            f"{start} its pack leaves some changes unchecked. Replay examples to check the outputs."
        )
    limit = max([limit, *(as_written(mark.boundary.version) for mark in marks)])
    if not (now > then or is_another) or is_within(limit, release.version, installed):
        return ""
    if limit:
        return (
            f"{start} its hooks cover only {'.'.join(map(str, limit))}. Upgrade their pack, or "
            "replay examples to check the outputs."
        )
    tops = contents.requirements.get(library, ())
    is_fetchable = library not in FOUNDATIONS and all(map(can_be_fetched, tops))
    fetch = f', or migrate with fetch=["{library}"] to carry it' * is_fetchable
    return (
        f"{start} no hook knows what changed. Replay examples to check the outputs, or install "
        f"{library} {public(release.version)}{fetch}."
    )


def doubtful_absences(contents: Contents) -> Iterator[str]:
    """A warning for the missing libraries that only some branch of a carried one may need."""
    optional = {name.partition(".")[0] for c in contents.codebases.values() for name in c.optional}
    names = [name for name in absent(contents) if optional.issuperset(contents.requirements[name])]
    if names and any(codebase.libraries for codebase in contents.codebases.values()):
        yield (
            f"The carried libraries may need {', '.join(names)}, and raise if they come to it. "
            f"Then: pip install {' '.join(pin(contents, name) for name in names)}"
        )
