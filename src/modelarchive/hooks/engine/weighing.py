"""Decides what the user hears of each doubt, by the ring of the code that raises it."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from modelarchive.contents import Contents
from modelarchive.hooks.engine.evidence import Mention
from modelarchive.hooks.engine.missing import doubt_about
from modelarchive.hooks.engine.reach import Reach
from modelarchive.hooks.run import doubts
from modelarchive.hooks.run.units import MigrationUnit, Run
from modelarchive.hooks.targets import top_level
from modelarchive.report import add_once
from modelarchive.report.doubts import Doubt
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.slicing.rings import Ring


class Weighing:
    def __init__(self, contents: Contents, run: Run, called: Collection[str]) -> None:
        self._contents, self._run, self._reach = contents, run, Reach(contents, called)
        #: These are true only of what is installed now, so they are not stored.
        self._passing: list[Doubt] = []
        self._notes: list[Doubt] = []

    def weigh(self, unit: MigrationUnit) -> None:
        """Store the doubts that matter, so that every load repeats them."""
        # A hook that was only guessed at runs on each load, and finds its places on other lines.
        causes = (doubts.read(text).cause for text in unit.history.doubts)
        known = {cause.removeprefix(doubts.OFF_THE_PATH) for cause in causes}
        for doubt, tag, text in unit.raised:
            ring, line = Ring.FORWARD, doubt.place.rpartition(":")[2]
            if doubt.cause in known:
                continue
            if unit.module is not None:
                ring = self._reach.ring(unit.module, int(line) if line.isdigit() else None, text)
            if ring is Ring.PUBLIC and unit.module and unit.module.part:
                doubt = doubt._replace(message=doubts.OFF_THE_PATH + doubt.message)
            if ring >= Ring.PUBLIC:
                add_once(unit.history.doubts, doubts.stored(doubt, tag))
            elif ring is Ring.CONSTRUCTOR:
                self._notes.append(doubt)

    def weigh_gone(self, gone: Iterable[Mention]) -> None:
        codebases = self._contents.codebases.values()
        homes = {module: code for code in codebases for module in code.modules.values()}
        tops = {top_level(module.name) for module in homes}
        required = {top for each in self._contents.requirements.values() for top in each}
        for mention in gone:
            assert mention.module is not None
            code, names = homes[mention.module], lineage(mention.name)
            is_optional = not code.optional.isdisjoint(names)
            is_installed = self._run.libraries.find(mention.name).module
            if not code.absent.isdisjoint(names) or (is_optional and not is_installed):
                continue  # The first use of an optional library says what to install.
            if mention.module.part and not is_installed and names[0] not in required:
                continue  # It is a library's branch for something that the saving process lacked.
            ring = self._reach.ring(mention.module, mention.line)
            stops = mention.is_eager and self._reach.is_imported(mention.module)
            if mention.is_import and ring < Ring.FORWARD:
                code.optional.add(mention.name)
                continue
            # A statement is skipped if it builds on a name whose import has failed.
            stops = stops and (mention.is_import or code.optional.isdisjoint(names[1:]))
            if stops or ring is not Ring.NONE:
                doubt = doubt_about(mention, self._run, self._contents, names[0] in tops)
                (self._passing if stops or ring >= Ring.PUBLIC else self._notes).append(doubt)
            if stops:
                problem = f"The archive cannot be loaded here, since {mention.place} fails."
                add_once(self._run.report.problems, problem)

    def report(self) -> None:
        contents, report = self._contents, self._run.report
        histories = [contents.history, *(module.history for module in contents.modules())]
        kept = [doubts.read(text) for history in histories for text in history.doubts]
        for warning in doubts.warnings_of([*kept, *self._passing]):
            add_once(report.warnings, warning)
        for note in doubts.warnings_of(self._notes):
            add_once(report.notes, f"This matters only if a constructor is run again: {note}")
