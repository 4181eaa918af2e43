"""Libraries that are at another release than the one that a file was written for."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial

from modelarchive.carried.requirements import absent, pin
from modelarchive.contents import Contents, History
from modelarchive.environment.installed import distribution_of, is_platform
from modelarchive.environment.well_known import can_be_fetched
from modelarchive.graph.nodes import Name
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.engine.usage import names_used
from modelarchive.hooks.registry import FOUNDATIONS, Review, load_packs, reviews
from modelarchive.hooks.run.claims import Claims, Selective
from modelarchive.hooks.run.units import Run
from modelarchive.releases import Release, public, release_numbers

Numbers = tuple[int, ...]


def histories_of(contents: Contents) -> list[History]:
    return [contents.history, *(m.history for m in contents.modules() if m.role != "adapter")]


def _applied(contents: Contents) -> list[str]:
    return [each for history in histories_of(contents) for each in history.applied]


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
    selective = Selective.in_force()
    own = (hook for hook in run.hooks if hook.boundary and hook.boundary.library == library)
    ids = list({str(hook.boundary) for hook in own if not selective.has(hook)})
    ids += [each for each in _applied(contents) if not selective.has_id(each, library)]
    later = (
        v for v in boundaries_in(ids, library) if release_numbers(v) > release_numbers(written_for)
    )
    limits = [declared_limit(library), *map(as_written, later)]
    # Where the pack is here, what it says today counts, and not what it said then.
    if not selective.has_library(library):
        limits.append(as_written(contents.history.brought_to.get(library, "")))
    return max(limits)


def reviews_between(library: str, written_for: str, installed: str) -> list[Review]:
    then, now = release_numbers(written_for), release_numbers(installed)
    if then >= now:
        return []
    on_the_way = (each for each in reviews() if then < each.boundary.numbers <= now)
    selective = Selective.in_force()
    return [e for e in on_the_way if e.boundary.library == library and not selective.has(e)]


def unclaimed(
    contents: Contents, run: Run, library: str, entry_points: Collection[str]
) -> list[str] | None:
    """What the model uses of an installed library beyond a pack's claims. None if it has none."""
    release = contents.history.written_for.get(library) or run.unrecorded(library, contents.history)
    if not (claims := Claims(library, release, run.libraries.version(library) or "")):
        return None
    used = names_used(contents, run, contents.requirements.get(library, ()), entry_points)
    return claims.lacking(used, run.libraries.are_same) if used else None


def is_within(limit: Numbers, written_for: str, installed: str) -> bool:
    now = release_numbers(installed)
    return bool(limit) and release_numbers(written_for) <= now and now[: len(limit)] <= limit


def unproved_moves(
    contents: Contents, run: Run, entry_points: Collection[str] = ()
) -> Iterator[str]:
    """A warning for each library that is older than the writer's, or newer than hooks know of.

    The history is told how far the hooks have brought each.
    """
    histories = histories_of(contents)
    for library in [*contents.requirements, *(["python"] if len(histories) > 1 else [])]:
        installed, tops = run.libraries.version(library), contents.requirements.get(library, ())
        if installed is None or (library not in FOUNDATIONS and all(map(is_platform, tops))):
            continue
        releases = dict.fromkeys(
            h.written_for[library] for h in histories if library in h.written_for
        )
        beyond = cache(partial(unclaimed, contents, run, library, entry_points))
        found = (_doubt(contents, run, library, each, installed, beyond) for each in releases)
        doubt = _of_going_back(contents, run, library, installed) or next(filter(None, found), "")
        if library not in FOUNDATIONS:
            _record_move(contents, run, library, "" if doubt or not releases else installed)
        yield from [doubt] * bool(doubt)


def _record_move(contents: Contents, run: Run, library: str, covered: str) -> None:
    """`covered` is the installed release, or empty if the hooks stop short of it."""
    changed = {change.hook for change in run.report.changes}
    boundaries = [hook.boundary for hook in run.hooks if hook.id in changed and hook.boundary]
    passed = [each.version for each in boundaries if each.library == library]
    brought_to = contents.history.brought_to
    if covered and (passed or library in run.moved_from_a_copy):
        brought_to[library] = public(covered)
    elif passed and not Selective.in_force().has_library(library):
        brought_to[library] = max([*passed, brought_to.get(library, "")], key=release_numbers)


def _of_going_back(contents: Contents, run: Run, library: str, installed: str) -> str:
    """With its hooks at hand, such an archive has been migrated again from its original."""
    brought_to = contents.history.brought_to.get(library, "")
    now, known = release_numbers(installed), {hook.id for hook in run.hooks}
    if now >= release_numbers(brought_to):
        return ""
    absent_hooks = [each for each in _applied(contents) if each not in known]
    # A hook with an id of its own does not say where its boundary was.
    passed = [(boundaries_in([each], library) or [brought_to])[0] for each in absent_hooks]
    if all(release_numbers(each) <= now for each in passed):
        return ""
    return (
        f"Hooks have brought it to {library} {brought_to}, and the older {installed} is installed, "
        f"so outputs may differ. Upgrade {library}, or load the hooks that migrated it."
    )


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


def _doubt(
    contents: Contents,
    run: Run,
    library: str,
    release: Release,
    installed: str,
    beyond_claims: Callable[[], list[str] | None] = lambda: None,
) -> str:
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
    start = f"It was written with {library} {release.version}, {installed} is installed, and"
    marks = reviews_between(library, release.version, installed)
    # With a copy, it is known which of them the model reaches.
    if library not in run.moved_from_a_copy and not all(mark.is_checked for mark in marks):
        return (
            f"{start} some of the changes between them are marked as unchecked, and have no hook. "
            "Replay examples to check the outputs."
        )
    if not (now > then or is_another):
        return ""
    limit = known_limit(run, contents, library, release.version)
    limit = max([limit, *(as_written(mark.boundary.version) for mark in marks)])
    if is_within(limit, release.version, installed):
        return ""
    if (beyond := beyond_claims()) == []:
        return ""
    if limit:
        return (
            f"{start} its hooks cover only {'.'.join(map(str, limit))}. Upgrade modelarchive or "
            "the pack that has those hooks, or replay examples to check the outputs."
        )
    tops = contents.requirements.get(library, ())
    is_fetchable = library not in FOUNDATIONS and all(map(can_be_fetched, tops))
    # A reducer that holds the bare library looks its classes up by name, which no slice can follow.
    named = {node.name for node in globals_in(contents.graph)}
    is_fetchable = is_fetchable and named.isdisjoint(Name(top, "") for top in tops)
    fetch = f', or migrate with fetch=["{library}"] to carry it' * is_fetchable
    lack = (
        f"its hooks were not tested on {a_few(beyond)}" if beyond else "no hook knows what changed"
    )
    return (
        f"{start} {lack}. Replay examples to check the outputs, or install "
        f"{library} {public(release.version)}{fetch}."
    )


def a_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + " and more" * (len(names) > 3)


def doubtful_absences(contents: Contents) -> Iterator[str]:
    """A warning for the missing libraries that only some branch of a carried one may need."""
    optional = {name.partition(".")[0] for c in contents.codebases.values() for name in c.optional}
    names = [name for name in absent(contents) if optional.issuperset(contents.requirements[name])]
    if names and any(codebase.libraries for codebase in contents.codebases.values()):
        yield (
            f"The carried libraries may need {', '.join(names)}. If they raise an error for that, "
            f"run: pip install {' '.join(pin(contents, name) for name in names)}"
        )
