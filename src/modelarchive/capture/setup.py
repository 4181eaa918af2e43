"""The graph's setup: the calls that give the archived code the state which it has here."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable

from modelarchive.capture.libraries.carrying import Unstorable
from modelarchive.capture.libraries.records import is_altered
from modelarchive.capture.libraries.state import LibraryState
from modelarchive.capture.libraries.trial import Trial
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.objects.reducers import TrialReducers
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.objects.walker import Walker, start
from modelarchive.capture.state.changes import StateChange
from modelarchive.capture.strings import Strings
from modelarchive.graph.nodes import SET_ATTRIBUTES, Global, Name, Node, Object, construct
from modelarchive.graph.walk import walk
from modelarchive.report import Report, add_once
from modelarchive.restore.likeness import is_credential
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive

_MOST_CLOSURES = 20


class Setup:
    def __init__(
        self,
        code: CapturedCode,
        walker: Walker,
        strip: Strip,
        strings: Strings,
        unstorable: Collection[str],
        report: Report,
    ) -> None:
        self._code, self._walker, self._strip, self._strings = code, walker, strip, strings
        self._unstorable, self._report = unstorable, report
        self._of_libraries: dict[LiveCodebase, LibraryState] = {}
        #: Each call that sets something after import, by what it sets.
        self._calls: dict[str, tuple[StateChange, Object]] = {}
        self.problems: list[str] = []

    def stored(self) -> list[StateChange]:
        return [change for change, _ in self._calls.values()]

    def of_libraries(self, program: LiveCodebase) -> LibraryState:
        if program not in self._of_libraries:
            self._of_libraries[program] = LibraryState(program, self._strings.of_the_user)
        return self._of_libraries[program]

    def follow(self, program: LiveCodebase) -> None:
        """Store what has changed in the code that is needed so far."""
        for change in self._code.changes[program].find(self._walker.holds):
            for part in self.of_libraries(program).select(change):
                self._store(program, part)

    def store_differing(self, program: LiveCodebase, trial: Trial) -> bool:
        """Store the libraries' values that their copies do not remake. False if all is settled."""
        needs = len(program.slicer.needs)
        differing = list(self.of_libraries(program).differing(trial))
        for change in differing:
            self._store(program, change)
        return bool(differing) or len(program.slicer.needs) > needs

    def _store(self, program: LiveCodebase, change: StateChange) -> None:
        named = CapturedCode(self._code.ownership, self._code.host)
        trial = Walker(reducers := TrialReducers(named, Report()), self._strip)
        trial.walk(change.value, start(str(change)))
        if change.source.library and reducers.closures > _MOST_CLOSURES:
            return  # It is machinery that the library builds on first use, and no setting.
        if trial.problems or str(change) in self._unstorable:
            self._do_without(program, change, trial.problems)
            return
        libraries = (name for name in named.installed if name not in self._code.installed)
        is_certain = change.is_certain and not change.source.library
        if not (is_certain or change.ring is Ring.FORWARD) and not all(
            map(comes_with_modelarchive, libraries)
        ):
            return  # Storing it would make its library required, so its source makes it anew.
        before, is_the_models = len(self._walker.problems), self._walker.holds(change.value)
        self._code.ring = change.ring if change.source.library else Ring.FORWARD
        value = self._walker.walk(change.value, start(str(change)))
        self._code.ring = Ring.FORWARD
        if change.source.library and len(self._walker.problems) > before:
            raise Unstorable(str(change))
        if change.source.library and not is_the_models:
            _blank_credentials(value)
        target = Global(Name(change.source.name, change.owner, program.key))
        call = Object(Global(SET_ATTRIBUTES), (target, {change.name: value}))
        self._calls[f"{program.key}:{change}"] = (change, call)

    def _do_without(self, program: LiveCodebase, change: StateChange, problems: list[str]) -> None:
        """A global's value cannot be stored. Its statement may do instead."""
        source = change.source
        if not change.owner and source.is_pinned(change.name):
            statements = source.pins.make_anew(change.name)
            if statements and not any(map(reads_outside, statements)):
                for statement in statements:
                    program.slicer.keep(source, statement, change.ring)
                return
        if source.library:
            # It would be lost just the same if the library were a requirement.
            if change.ring is Ring.FORWARD and not callable(change.value):
                add_once(self._report.warnings, _made_anew(change))
        elif change.is_certain and change.ring is Ring.FORWARD:
            self.problems += problems
        elif change.is_certain and change.ring < Ring.PUBLIC:
            add_once(self._report.notes, f"{change} cannot be stored. The model does not use it.")
        elif change.is_certain or (
            change.ring >= Ring.PUBLIC
            and not (callable(change.value) or change.name.startswith("__"))
        ):
            add_once(self._report.warnings, _made_anew(change))

    def ordered(self, imported: Iterable[Global]) -> list[Object]:
        """In the order of import, so that a module is changed before others read from it."""
        modules = list(sys.modules.values()) if self._calls else []
        order = {id(getattr(m, "__dict__", None)): n for n, m in enumerate(modules)}

        def rank(entry: tuple[StateChange, Object]) -> int:
            source = entry[0].source
            return order.get(id(source.globals), 0) if source.is_imported else len(order)

        entries = sorted(self._calls.values(), key=rank)
        if told := [c for c, _ in entries if not c.source.library or is_altered(c)]:
            names = ", ".join(map(str, told))
            self._report.notes.append(f"Stored with their current values: {names}.")
        marks = [construct("persistent_class", Global(name)) for _, name in self._code.marked()]
        imports = [Object(Global(SET_ATTRIBUTES), (m, {})) for m in imported]
        return [call for _, call in entries] + imports + marks


def _blank_credentials(state: Node) -> None:
    """A library's settings often hold the token that its user logged in with."""
    for entries in filter(None, map(_entries_of, walk(state))):
        entries.update({key: None for key, held in entries.items() if is_credential(key, held)})


def _entries_of(node: Node) -> dict[Node, Node] | None:
    return node if type(node) is dict else node.entries if type(node) is Object else None


def _made_anew(change: StateChange) -> str:
    return (
        f"The value of {change} cannot be stored, so loading will compute it again from the "
        "source. If this process has changed it, that change is lost."
    )
