"""The order in which loading imported a repo's modules, before anything was left out."""

from __future__ import annotations

from collections.abc import Iterator

from modelarchive.syntax.imports import Import, imports_on_import, lineage
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import Statement, Use

_Step = tuple[SlicedModule, Import]


class ImportOrder:
    def __init__(self, slicer: Slicer) -> None:
        self._slicer = slicer
        #: Each module, with the import that came to it first. None where loading starts.
        self.importers: dict[SlicedModule, _Step | None] = {}
        #: The imports of a module that had not finished importing.
        self._circular: list[_Step] = []

    def follow(self) -> None:
        """Go on from the modules in the rings. A cycle that is kept is entered where it was."""
        slicer = self._slicer
        loaded = {need.source.name for need in slicer.needs if need.ring >= Ring.PUBLIC}
        for start in filter(
            None, map(slicer.find, sorted({p for n in loaded for p in lineage(n)}))
        ):
            if start not in self.importers:
                self.importers[start] = None
                self._import(start)
        for source, entry in self._circular:
            if source in slicer.reached and any(s in slicer.kept for s in _making(source, entry)):
                self.keep_way_to(source)

    def _import(self, start: SlicedModule) -> None:
        unfinished = {start: self._imports_of(start)}
        while unfinished:
            source = next(reversed(unfinished))
            for entry, other in unfinished[source]:
                if other not in self.importers:
                    self.importers[other], unfinished[other] = (
                        (source, entry),
                        self._imports_of(other),
                    )
                    break
                if other in unfinished and other.name not in lineage(source.name):
                    self._circular.append((source, entry))
            else:
                del unfinished[source]

    def _imports_of(self, source: SlicedModule) -> Iterator[tuple[Import, SlicedModule]]:
        entries = map(source.respell, imports_on_import(source.tree, source.package))
        for entry in sorted(entries, key=lambda entry: entry.line):
            yield from (
                (entry, each) for each in map(self._slicer.find, entry.candidates()) if each
            )

    def keep_way_to(self, source: SlicedModule) -> None:
        while step := self.importers[source]:
            source = step[0]
            for statement in _making(*step):
                self._slicer.keep(source, statement, Ring.NONE, Use.NAMED)


def _making(source: SlicedModule, entry: Import) -> Iterator[Statement]:
    for statement in source.statements:
        if any((i.line, i.target) == (entry.line, entry.target) for i in statement.imports):
            yield statement
