"""One capture: walk the object, then follow its code until nothing more is needed."""

from __future__ import annotations

import ast
import sys
from functools import cache
from pathlib import Path
from typing import Any

from modelarchive.capture.assembly import assemble
from modelarchive.capture.choices import Choices
from modelarchive.capture.effects import Effects
from modelarchive.capture.layout import DataFiles, redirect_paths
from modelarchive.capture.modules.program import LiveCodebase, Ownership
from modelarchive.capture.objects.code import SET_ATTRIBUTES, CapturedCode
from modelarchive.capture.objects.reducers import Reducers, TrialReducers
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.objects.walker import Walker, start
from modelarchive.capture.state.changes import StateChange
from modelarchive.capture.state.doubts import doubts_about
from modelarchive.contents import Codebase, Contents, History
from modelarchive.environment.stack import requirements_for, running_stack
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import Global, Graph, Name, Object, construct
from modelarchive.report import Report, add_once
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.util.text import counted


class Session:
    def __init__(self, choices: Choices, strip: Strip) -> None:
        self.report = Report()
        archived = choices.included_modules + choices.adopted_packages
        self.code = CapturedCode(Ownership(archived, choices.excluded_modules))
        self._choices, self._strip = choices, strip
        self._reducers = Reducers(self.code, self.report)
        self._walker = Walker(self._reducers, strip)
        self._effects = Effects(self.code, self._strings)
        self._problems: list[str] = []
        #: Each call that sets something after import, by what it sets.
        self._setup: dict[str, tuple[StateChange, Object]] = {}

    def run(self, obj: object, examples: list[Any] | None) -> Contents:
        contents = Contents(Graph(self._walker.walk(obj, start())))
        walkers = [self._walker]
        if examples is not None:
            walkers.append(Walker(self._reducers))
            contents.examples = Graph(walkers[1].walk(examples, start("examples")))
        self._follow_code()
        self._add_code(contents)
        for walker in walkers:
            walker.describer.finish()
        problems = [p for walker in walkers for p in walker.problems] + self._problems
        problems += [p for program in self.code.programs.values() for p in program.problems]
        if problems := list(dict.fromkeys(problems)):
            raise CaptureError(
                f"The object cannot be saved as it is ({counted(len(problems), 'problem')}).",
                problems,
            )
        for pattern in self._strip.unmatched():
            self.report.warnings.append(
                f"strip={pattern!r} matched nothing, so nothing was left out for it."
            )
        return contents

    def _follow_code(self) -> None:
        for name in self._choices.included_modules:
            if source := self.code.program().find(name):
                self.code.program().slicer.want(source, ())
        progress = None
        while progress != (progress := self._progress()):
            for program in list(self.code.programs.values()):
                program.slicer.solve()
                for change in self.code.changes[program].find(self._walker.holds):
                    self._store(program, change)
            self._effects.find()
        self._problems += self._effects.problems
        self.report.notes += self._effects.notes
        self.report.warnings += self._effects.doubts()

    def _strings(self) -> set[str]:
        """Those in the graph and in its code, among which computed names are looked for."""
        found = set(self._walker.strings())
        for program in self.code.programs.values():
            for statement in program.slicer.kept:
                constants = (getattr(node, "value", None) for node in ast.walk(statement.node))
                found.update(value for value in constants if type(value) is str)
        return found

    def _progress(self) -> list[int]:
        slicers = [program.slicer for program in self.code.programs.values()]
        return [len(self._setup), *(len(s.needs) + len(s.kept) for s in slicers)]

    def _store(self, program: LiveCodebase, change: StateChange) -> None:
        trial = Walker(TrialReducers(CapturedCode(self.code.ownership), Report()), self._strip)
        trial.walk(change.value, start(str(change)))
        if trial.problems:
            self._do_without(program, change, trial.problems)
            return
        value = self._walker.walk(change.value, start(str(change)))
        target = Global(Name(change.source.name, change.owner, program.key))
        call = Object(Global(SET_ATTRIBUTES), (target, {change.name: value}))
        self._setup[f"{program.key}:{change}"] = (change, call)

    def _do_without(self, program: LiveCodebase, change: StateChange, problems: list[str]) -> None:
        """A global's value cannot be stored. Its statement may do instead."""
        source = change.source
        if not change.owner and source.is_pinned(change.name):
            statements = source.pins.make_anew(change.name)
            if statements and not any(map(reads_outside, statements)):
                for statement in statements:
                    program.slicer.keep(source, statement, change.core)
                return
        if change.is_certain and change.core:
            self._problems += problems
        elif change.is_certain:
            add_once(self.report.notes, f"{change} cannot be stored. `forward` does not use it.")
        elif change.core and not callable(change.value) and not change.name.startswith("__"):
            add_once(
                self.report.warnings,
                f"The value of {change} cannot be stored, so its source will make it anew. "
                "If this process has changed it, that change is lost.",
            )

    def _add_code(self, contents: Contents) -> None:
        required, named = set(self.code.installed), set(self.code.installed)
        contents.graph.setup = self._ordered_setup()
        if self._choices.included_files:
            self.code.program()
        for program in self.code.programs.values():
            assembly = assemble(program)
            placed = self._place_files(program, assembly.codebase)
            redirect_paths(contents.graph, program.key, assembly.codebase, placed)
            required |= assembly.required
            named |= assembly.named
            if assembly.codebase.modules:
                contents.codebases[program.key] = assembly.codebase
            if assembly.pruned:
                self.report.notes.append(
                    f"What the model does not need was left out of {', '.join(assembly.pruned)}."
                )
            self.report.warnings += self.code.changes[program].doubts + doubts_about(program)
        contents.requirements = requirements_for(required)
        contents.history = History(running_stack(sorted(named)))
        for module in contents.modules():
            if not module.history.written_for:
                module.history.written_for = dict(contents.history.written_for)
        contents.classes = self.code.ancestry()

    def _place_files(self, program: LiveCodebase, codebase: Codebase) -> dict[Path, str]:
        if program.namespace is not None:
            return {program.namespace.folder / path: path for path in codebase.files}
        layout = DataFiles(program, self._choices, self.report)
        layout.find_included()
        layout.find_read(cache(self._strings))
        return layout.place(codebase)

    def _ordered_setup(self) -> list[Object]:
        """In the order of import, so that a module is changed before others read from it."""
        order = {
            id(getattr(m, "__dict__", None)): n for n, m in enumerate(list(sys.modules.values()))
        }

        def rank(entry: tuple[StateChange, Object]) -> int:
            source = entry[0].source
            return order.get(id(source.globals), 0) if source.is_imported else len(order)

        entries = sorted(self._setup.values(), key=rank)
        if entries:
            names = ", ".join(str(change) for change, _ in entries)
            self.report.notes.append(f"Stored as this process has them: {names}.")
        marks = [construct("persistent_class", Global(name)) for _, name in self.code.marked()]
        imports = [Object(Global(SET_ATTRIBUTES), (m, {})) for m in self._effects.imports.values()]
        return [call for _, call in entries] + imports + marks
