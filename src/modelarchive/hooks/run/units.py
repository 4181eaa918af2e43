"""The graph, or one source module, while hooks work on it: which hooks apply, and what they did."""

from __future__ import annotations

import enum
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from modelarchive.contents import History, SourceModule
from modelarchive.hooks.registry import FOUNDATIONS, Boundary, Hook
from modelarchive.hooks.run import doubts
from modelarchive.hooks.run.companions import COMPANION, companion_of
from modelarchive.hooks.run.index import Index, Match
from modelarchive.hooks.run.libraries import Libraries
from modelarchive.hooks.targets import as_written
from modelarchive.releases import Release, release_numbers
from modelarchive.report import Change, Report, add_once
from modelarchive.report.doubts import Doubt

#: All that is known of a library of which a file says nothing.
UNRECORDED = Release("0", "inferred")


@dataclass(frozen=True)
class Guess:
    """A side of a boundary that the evidence left open, and that made a difference."""

    library: str
    #: The release that was taken.
    assumed: str
    #: A release on the other side.
    alternative: str


if TYPE_CHECKING:
    from modelarchive.changes.comparison import Comparison


class Applicability(enum.Enum):
    APPLY = enum.auto()
    SKIP = enum.auto()
    #: The evidence straddles the boundary, and its old side is the likelier.
    ASSUME_OLD = enum.auto()
    ASSUME_NEW = enum.auto()


@dataclass
class Run:
    """What all the units of one migration share."""

    hooks: list[Hook]
    report: Report
    #: The other framework that the file is being translated from, if any.
    framework: str | None = None
    #: Everything that stops the migration, so that one error lists it all.
    problems: list[str] = field(default_factory=list)
    #: The problems that a hook raised on purpose. The others are faults in hooks.
    refusals: set[str] = field(default_factory=set)
    guesses: list[Guess] = field(default_factory=list)
    #: The libraries whose own source is archived, so that what is installed does not matter.
    bundled: set[str] = field(default_factory=set)
    #: The hooks that the examples have had. They keep no original to go back to.
    examples_settled: frozenset[str] = frozenset()
    #: The strings in the graph and the source, among which computed names are looked for.
    strings: Callable[[], set[str]] = set
    #: The attributes that the model's own code uses on other objects.
    attributes_in_use: Callable[[], frozenset[str]] = frozenset
    #: By library that the model has just left for its installed release, the copy's modules.
    moved_from_a_copy: dict[str, list[SourceModule]] = field(default_factory=dict)
    #: By library, its two releases side by side, once a suggestion has needed them.
    comparisons: dict[str, Comparison | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.libraries = Libraries(self.hooks, absent=self.framework)
        self.index = Index(self.hooks, self.libraries)
        #: The built-in pack's hooks for it are in force only where it runs as installed.
        self._has_companion = any(
            hook.pack == "builtin" and hook.boundary and hook.boundary.library == COMPANION
            for hook in self.hooks
        )

    def unrecorded(self, library: str, history: History) -> Release:
        """All that is known of a library of which a history says nothing."""
        is_dated = library == COMPANION and self._has_companion
        return (companion_of(history.written_for.get("torch")) if is_dated else None) or UNRECORDED

    def remedies(self) -> list[str]:
        refused = (
            "A hook has refused this model, for the reason above. Follow its advice, or override "
            "the hook in brackets with your own. modelarchive.open() still gives the tensors."
        )
        failed = (
            "A hook has a fault. Repair the hook in brackets if it is yours. If not, report it to "
            "its author, and override it with your own until it is fixed."
        )
        return [*dict.fromkeys(refused if p in self.refusals else failed for p in self.problems)]

    def translates(self, hook: Hook) -> bool:
        return hook.boundary is not None and hook.boundary.library == self.framework

    def has_passed(self, boundary: Boundary | None) -> bool:
        """Whether the installed library has the change. An absent one counts as the newest."""
        installed = boundary and self.libraries.version(boundary.library)
        return not boundary or not installed or boundary.numbers <= release_numbers(installed)

    def release_before(self, library: str, version: str) -> str:
        """A release as little older than `version` as the hooks can tell apart."""
        *rest, last = release_numbers(version) or (1,)
        known = [".".join(map(str, (*rest, last - 1, *([] if rest else [0]))))]
        for hook in self.hooks:
            boundary = hook.boundary
            if boundary and boundary.library == library and boundary.numbers < (*rest, last):
                known.append(boundary.version)
        return max(known, key=release_numbers)


class Raised(NamedTuple):
    """A doubt that has yet to be weighed by how near it is to the model's outputs."""

    doubt: Doubt
    #: The id of the hook that it is about.
    tag: str
    #: The module's text at the time, in which the line of its place counts.
    text: str | None


class MigrationUnit:
    """`module` is None for a graph."""

    def __init__(self, run: Run, history: History, module: SourceModule | None = None) -> None:
        self.run, self.history, self.module = run, history, module
        self.raised: dict[Raised, None] = {}
        #: The hooks that an earlier migration applied.
        self.settled = frozenset(history.applied)
        #: The hooks that have been given something in this run, in order.
        self.fired: dict[Hook, None] = {}
        self.changed = False
        self.role = module.role if module else "graph"
        self._by_boundary: dict[Boundary | None, Applicability] = {None: Applicability.APPLY}

    def release(self, library: str) -> Release | None:
        """None if there is no reason to think that it differs from the installed one."""
        if library in ("python", "numpy") and self.role == "traced":
            return None  # Its text was generated, and computes with torch alone.
        guessable = self.role != "adapter" and library not in FOUNDATIONS
        known = self.history.written_for.get(library)
        return known or (self.run.unrecorded(library, self.history) if guessable else None)

    def applicability_at(self, boundary: Boundary | None) -> Applicability:
        if boundary is not None and boundary not in self._by_boundary:
            release, applies = self.release(boundary.library), Applicability.SKIP
            if release is not None and boundary.library not in self.run.bundled - set(FOUNDATIONS):
                old = release.precedes(boundary.version)
                if release.straddles(boundary.version):
                    applies = Applicability.ASSUME_OLD if old else Applicability.ASSUME_NEW
                elif old:
                    applies = Applicability.APPLY
            if applies is not Applicability.SKIP and not self.run.has_passed(boundary):
                applies = Applicability.SKIP
            self._by_boundary[boundary] = applies
        return self._by_boundary[boundary]

    def reconsider(self) -> None:
        self._by_boundary = {None: Applicability.APPLY}

    def is_due(self, hook: Hook) -> bool:
        return hook.id not in self.settled and (
            self.applicability_at(hook.boundary) is not Applicability.SKIP or self._may_mend(hook)
        )

    def _may_mend(self, hook: Hook) -> bool:
        """torchvision can be older than its torch, so a hook that can do no harm gets its turn."""
        boundary = hook.boundary
        return (
            boundary is not None
            and boundary.library == COMPANION
            and COMPANION not in self.history.written_for
            and self.release(COMPANION) is not None
            and COMPANION not in self.run.bundled
            and self.run.has_passed(boundary)
            and (hook.harmless or self._is_removed(hook, hook.name))
        )

    def applicability(self, hook: Hook, name: str) -> Applicability:
        """Harmless hooks, and those for removed names, apply even if the release is uncertain."""
        applies = self.applicability_at(hook.boundary)
        is_sure = hook.harmless or self.run.translates(hook)
        if applies is not Applicability.APPLY and (is_sure or self._is_removed(hook, name)):
            return Applicability.APPLY
        return applies

    def _is_removed(self, hook: Hook, name: str) -> bool:
        found = self.run.libraries.find(name) if name else None
        return bool(found and found.exists is False and (found.module or hook.kind == "rename"))

    def predates(self, text: str, hook: Hook, place: str) -> bool:
        boundary = Boundary.parse(text)
        release = self.release(boundary.library)
        if release is not None and release.straddles(boundary.version):
            self.guess(boundary, hook, place)
        return release is not None and release.precedes(boundary.version)

    def guess(self, boundary: Boundary | None, hook: Hook, place: str) -> None:
        """Record that the side taken at `boundary` decides what happens at `place`."""
        if boundary is not None:
            self.doubt(place, self.guessing(boundary, hook), hook)

    def guessing(self, boundary: Boundary, hook: Hook) -> str:
        """Note that a side is guessed, and return what to tell the user."""
        library, release = boundary.library, self.release(boundary.library) or UNRECORDED
        before = self.run.release_before(library, boundary.version)
        if is_older := release.precedes(boundary.version):
            pins = (before if release is UNRECORDED else release.version, boundary.version)
        else:
            pins = (release.version, before)
        if (guess := Guess(library, *pins)) not in self.run.guesses:
            self.run.guesses.append(guess)
        what = as_written(hook.target) or "this"
        return doubts.guess_message(what, library, boundary.version, is_older, *pins)

    def doubt(self, place: str, message: str, hook: Hook | None) -> None:
        text = self.module.text if self.module else None
        self.raised[Raised(Doubt(place, message), hook.id if hook else "no hook", text)] = None

    def problem(self, message: str, hook: Hook, *, is_refusal: bool = False) -> None:
        problem = f"{message} [{hook.id}]"
        add_once(self.run.problems, problem)
        if is_refusal:
            self.run.refusals.add(problem)

    def fire(self, match: Match) -> None:
        self.fired[match.hook] = None
        for other in match.overrides:
            self.fired[other] = None
            add_once(self.run.report.notes, f"Your hook {match.hook.id} overrides {other.id}.")

    def change(self, hook: Hook, file: str, line: int | None, description: str) -> None:
        self.changed = True
        change = Change(hook=hook.id, file=file, line=line, description=description)
        self.run.report.changes.append(change)

    @contextmanager
    def blaming(
        self, hook: Hook, place: str, applies: Applicability, exploring: bool = False
    ) -> Iterator[None]:
        """Turn a hook's exception into a problem that names the hook and its place."""
        try:
            yield
        except Exception as error:
            if exploring:
                raise
            if applies is Applicability.ASSUME_NEW:
                return  # It was only being tried, on something that is not of its time.
            frames = traceback.extract_tb(error.__traceback__)
            code = getattr(hook.function, "__code__", None)
            own = [frame for frame in frames if code and frame.filename == code.co_filename]
            where = f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""
            self.problem(f"{place}: the hook raised {type(error).__name__}: {error}{where}", hook)

    def record(self, concerned: Iterable[Hook]) -> None:
        """Write into the history the hooks that have had their turn, so none gets a second."""
        had_turn = [
            hook
            for hook in concerned
            if self.is_due(hook)
            and self.applicability_at(hook.boundary) is not Applicability.ASSUME_NEW
        ]
        for hook in [*self.fired, *had_turn]:
            self.history.applied[hook.id] = hook.revision


@dataclass(frozen=True)
class AppliedHooks:
    """The hooks that one use of a name has been through."""

    done: frozenset[Hook] = frozenset()
    #: For each library, the release that the use now counts as written for.
    floors: tuple[tuple[str, tuple[int, ...]], ...] = ()
    #: The hook that last changed its target.
    mover: Hook | None = None

    def allows(self, match: Match, libraries: Libraries) -> bool:
        hook, boundary = match.hook, match.hook.boundary
        if hook in self.done:
            return False
        if boundary is None:
            return self.mover is None or self.mover.boundary is None
        if self.is_past(boundary):
            return False
        moved_at = self.mover and self.mover.boundary
        if self.mover is None or (moved_at and moved_at.library == boundary.library):
            return True
        # What a hook writes of another library is written for today's, unless that cannot be.
        return libraries.is_gone(hook.name)

    def is_past(self, boundary: Boundary) -> bool:
        return any(name == boundary.library and boundary.numbers <= at for name, at in self.floors)

    def past(self, hook: Hook) -> AppliedHooks:
        return AppliedHooks(self.done | {hook}, self.floors, self.mover)

    def moved_by(self, hook: Hook) -> AppliedHooks:
        floor = [(hook.boundary.library, hook.boundary.numbers)] if hook.boundary else []
        return AppliedHooks(self.done | {hook}, (*self.floors, *floor), hook)
