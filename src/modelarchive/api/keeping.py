"""`load(missing="keep")`: decides what gets a stand-in, and says so."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelarchive.api import pipeline
from modelarchive.environment.installed import is_installed, locate
from modelarchive.errors import MigrationError
from modelarchive.files.inputs import Input
from modelarchive.formats.pickles.by_value import leftover_names
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Name, Object, reductions_in
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.engine.absent import absent_nodes
from modelarchive.report import Report
from modelarchive.restore import allowed
from modelarchive.restore.missing.substitution import Substitution, holders_of
from modelarchive.restore.trust import code_digest

if TYPE_CHECKING:
    from modelarchive.restore.build import Builder


class Keeping:
    """Reads a file. One whose source is incomplete is read without any that it does not carry."""

    def __init__(self, input: Input, known: pipeline.Knowledge, report: Report) -> None:
        #: Set if the source is incomplete, since reading the file afresh then gives no digest.
        self.digest: str | None = None
        self._reasons: list[str] = []
        first = Report()
        try:
            self.contents = pipeline.read(input, known, first)
            report.warnings += first.warnings
        except MigrationError as error:
            self.contents = pipeline.read(input, known, report, find_source=False)
            if leftover_names(self.contents.graph):
                raise  # Its stand-in would save bytecode, which an archive never holds.
            self.digest = code_digest(self.contents)
            self._reasons += [f"No source was used. {error.summary}", *error.problems]
        self._substitution = Substitution(self.contents)
        self.inert = self._substitution.inert

    def replace_absent(self) -> None:
        """Stand in for what can be told to be missing without running anything."""
        for graph in self.contents.graphs():
            # What a reducer made of an object is never built, so what it lacks does not count.
            unused = reductions_in(graph)
            graph.setup = [call for call in graph.setup if call not in unused]
        gone = set(absent_nodes(self.contents))
        if self.digest:
            # The user's modules have not been migrated, so they must not come from `sys.path`.
            gone.update(node for node in self._globals() if _is_the_users(node.name))
        self._replace(gone)

    def replace_more(self, builder: Builder, error: MigrationError) -> bool:
        """After a trusted build has failed. False if no further stand-in could help."""
        return self._replace_unimportable(builder) or self._replace_holders(builder, error)

    def _replace_unimportable(self, builder: Builder) -> bool:
        nodes = self._globals()
        faults = {
            name: fault
            for name in dict.fromkeys(node.name for node in nodes)
            if (fault := builder.fault_in_importing(name))
        }
        self._reasons += [f"Importing failed: {each}" for each in dict.fromkeys(faults.values())]
        self._replace({node for node in nodes if node.name in faults})
        return bool(faults)

    def _replace_holders(self, builder: Builder, error: MigrationError) -> bool:
        """An object may check what it is given, as a `Timestamp` does its time zone."""
        holders: set[Global | Object] = {
            node
            for graph in self.contents.graphs()
            for node in holders_of(self.inert, graph)
            if (maker := node.maker_name) and maker.module != FORMAT_MODULE
            if maker not in allowed.ALL and builder.runs_code_for(node)
        }
        if holders:
            self._reasons.append(
                "The objects that hold them are stand-ins too, since building those failed: "
                f"{error.__cause__}"
            )
        self._replace(holders)
        return bool(holders)

    def doubts(self) -> list[str]:
        lines = []
        for name, found in sorted(self._substitution.places.items()):
            more = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
            lines.append(f"{name} (at {found[0]}{more})" if found else name)
        if not (lines or self._reasons):
            return []
        start = "These could not be found or made, and have stand-ins that can only be saved:"
        end = "To use them, install their libraries or pass source=."
        return ["\n".join([start, *lines, *self._reasons, end] if lines else self._reasons)]

    def _globals(self) -> list[Global]:
        return [node for graph in self.contents.graphs() for node in globals_in(graph)]

    def _replace(self, gone: set[Global | Object]) -> None:
        if gone:
            for graph in self.contents.graphs():
                self._substitution.apply(graph, gone)


def _is_the_users(name: Name) -> bool:
    if name.codebase is not None or name.module == FORMAT_MODULE:
        return False
    location = locate(name.module.partition(".")[0])
    return location is None or not is_installed(location)
