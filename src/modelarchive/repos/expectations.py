"""What a file expects of one library or repo, and how far a snapshot of that falls short."""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from modelarchive.contents import Contents
from modelarchive.fit.check import Check
from modelarchive.fit.misfits import Kind, Misfit
from modelarchive.fit.saved import Instances, instances_in, stated_date, stated_versions
from modelarchive.graph.nodes import Name
from modelarchive.graph.walk import globals_in
from modelarchive.releases import RELEASED, release_numbers
from modelarchive.repos.comparison import differing
from modelarchive.repos.hints import ClassText
from modelarchive.repos.modules import RepoModule
from modelarchive.syntax.nodes import dotted_name
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.reach import reached_names, ring_at
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.sameness import Sameness, outline
from modelarchive.syntax.slicing.slicer import Find, Slicer
from modelarchive.syntax.slicing.statements import Statement

#: The statements that are kept for what they do on import, with their modules.
Acting = Mapping[Statement, SlicedModule]

#: The chance of a library's release halves with each such span before or after its torch's time.
#: People keep a torch for longer than the small libraries that they install beside it.
_MONTHS_EARLIER, _MONTHS_LATER = 5, 10


@dataclass
class Shown:
    """What the file itself shows."""

    contents: Contents
    quotes: dict[Name, ClassText]
    entry_points: Collection[str]
    #: What `build=` calls, if it is given.
    built: Sequence[Name] = ()

    @cached_property
    def names(self) -> list[Name]:
        names = (node.name for node in globals_in(self.contents.graph))
        return list(dict.fromkeys(name for name in names if name.codebase is None))

    @cached_property
    def instances(self) -> list[Instances]:
        return instances_in(self.contents.graph)

    @cached_property
    def versions(self) -> dict[str, str]:
        return stated_versions(self.contents.graph)

    @cached_property
    def _months(self) -> list[tuple[float, float]]:
        """The months in which it may have been saved, and those in which it most likely was."""
        torch = self.contents.history.written_for.get("torch")
        if stated := stated_date(self.contents.graph):
            return [(month_of(stated) - 1, month_of(stated))] * 2
        if torch is None:
            return [(0, math.inf)]
        first = (torch.earliest or "0") if torch.basis == "inferred" else torch.version
        last = max(filter(torch.straddles, RELEASED["torch"]), key=release_numbers, default=first)
        return [(_time_of(first)[0], _time_of(last)[1]), _time_of(torch.version)]

    def chance(self, month: float) -> float:
        """How likely it is that the file's code was the newest of its kind in this month."""
        total = 0.0
        for start, end in self._months:
            early, late = max(0, start - month), max(0, month - end)
            # A date that the file states rules out later code, and that of its torch does not.
            if_late = 0.05 if late and end - start <= 1 else 1
            total += 0.5 ** (early / _MONTHS_EARLIER + late / _MONTHS_LATER) * if_late
        return total


def _time_of(torch: str) -> tuple[float, float]:
    """The months in which a release of torch was the newest."""
    dates, numbers = RELEASED["torch"], release_numbers(torch)
    start = max([0, *(month for v, month in dates.items() if release_numbers(v) <= numbers)])
    # The table has the month alone, and libraries follow some days later.
    return start + 1, min((month for month in dates.values() if month > start), default=math.inf)


def month_of(day: date) -> float:
    return 12 * day.year + day.month + (day.day - 1) / 31


@dataclass
class Expectation:
    shown: Shown
    #: Whether a module belongs to the code in question.
    is_its: Callable[[str], bool]
    #: The modules of the other code, which may build on it.
    others: Find
    #: The names that those take from it, each with its keywords and whether the outputs need it.
    uses: dict[tuple[str, bool], set[str]] = field(default_factory=dict)
    is_exempt: Callable[[str], bool] = lambda name: False

    @cached_property
    def names(self) -> list[Name]:
        names = (name for name in self.shown.names if not self.is_exempt(str(name)))
        return [name for name in names if self.is_its(name.module)]

    def check(
        self, find: Callable[[str], RepoModule | None], is_set_outside: Callable[[str], bool]
    ) -> Check:
        def load(name: str) -> Scopes | None:
            source = find(name) if self.is_its(name) else self.others(name)
            return source.scopes if source else None

        return Check(load, is_set_outside, self.shown.entry_points)

    def instances(self, check: Check) -> Iterator[Instances]:
        """Those of its classes, and of their heirs."""
        for alike in self.shown.instances:
            shape = None if self.is_exempt(str(alike.cls)) else check.shape(alike.cls)
            if shape and any(self.is_its(each.module.name) for each in shape.lineage):
                yield alike

    def misfits(self, find: Callable[[str], RepoModule | None], check: Check) -> set[Misfit]:
        found = set(check.of_names(self.names))
        for (used, is_needed), keywords in self.uses.items():
            found.update(check.of_use(used, keywords, is_needed))
        for alike in self.instances(check):
            found.update(m for m in check.of_instances(alike) if self.is_its(m.module))
        quoted: dict[str, dict[str, ClassText]] = defaultdict(dict)
        for name in self.names:
            if name in self.shown.quotes and Misfit(Kind.UNDEFINED, str(name)) not in found:
                quoted[name.module][name.qualname] = self.shown.quotes[name]
        for module, texts in quoted.items():
            changed = differing(source.found, texts) if (source := find(module)) else []
            found.update(Misfit(Kind.QUOTE, f"{module}.{each}") for each in changed)
        return found


def uses_of(slicer: Slicer, top: str) -> dict[tuple[str, bool], set[str]]:
    """What the code that has been taken asks of a library that has not."""
    uses: dict[tuple[str, bool], set[str]] = {}
    importers = {each.importer: None for each in slicer.outside if each.entry.top_level == top}
    for source in importers:
        scopes = source.scopes
        for node in scopes.nodes:
            outer = scopes.parents.get(node)
            if not dotted_name(node) or isinstance(outer, ast.Attribute):
                continue
            name = slicer.names.name(scopes, node) or ""
            if name.startswith(f"{top}.") and (
                ring := ring_at(slicer, source, vars(node)["lineno"])
            ):
                keywords = outer.keywords if type(outer) is ast.Call and outer.func is node else []
                given = uses.setdefault((name, ring is Ring.FORWARD), set())
                given.update(each.arg for each in keywords if each.arg)
    return uses


def changed_in(
    slicer: Slicer, acting: Acting, is_its: Callable[[str], bool], other: Find
) -> list[str]:
    """The names on the forward path that have other code in another state of a library or repo."""
    sameness = Sameness(slicer.find, other, lambda method: method in ("forward", "__call__"))
    reached = reached_names(slicer, Ring.FORWARD).items()
    changed = (
        (source, name)
        for source, names in reached
        if is_its(source.name)
        for name in sameness.differing(source.name, names)
    )
    # A definition says more than the import that leads to it.
    ordered = sorted(changed, key=lambda each: not each[0].is_definition(each[1].split(".")[-1]))
    effects = [
        source.place(statement.node.lineno)
        for statement, source in acting.items()
        if is_its(source.name)
        if outline(statement.written) not in map(outline, _statements_of(other(source.name)))
    ]
    return [name for _, name in ordered] + effects


def _statements_of(source: SlicedModule | None) -> list[ast.stmt]:
    return source.tree.body if source else []
