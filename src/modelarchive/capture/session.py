"""One capture: walk the object, then follow its code until nothing more is needed."""

from __future__ import annotations

import ast
import sys
from functools import cache
from pathlib import Path
from typing import Any

from modelarchive.capture.assembly import assemble
from modelarchive.capture.choices import Choices, files_matching
from modelarchive.capture.effects import Effects
from modelarchive.capture.modules.program import LiveCodebase, Ownership
from modelarchive.capture.objects.code import SET_ATTRIBUTES, CapturedCode
from modelarchive.capture.objects.reducers import Reducers, TrialReducers
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.objects.walker import Walker, start
from modelarchive.capture.state.changes import StateChange
from modelarchive.capture.state.doubts import doubts_about
from modelarchive.capture.watching import Observed
from modelarchive.contents import Codebase, Contents, History
from modelarchive.environment.stack import requirements_for, running_stack
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import Global, Graph, Name, Object, construct
from modelarchive.report import Report, add_once
from modelarchive.report.doubts import as_warnings
from modelarchive.repos.data_files import DataFiles, redirect_paths
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.syntax.slicing.reach import entry_points, want_graph
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.util.text import counted


class Session:
    def __init__(self, choices: Choices, strip: Strip, observed: Observed) -> None:
        self.report = Report()
        archived = choices.included_modules + choices.adopted_packages
        self.code = CapturedCode(Ownership(archived, choices.excluded_modules))
        self._choices, self._strip, self._observed = choices, strip, observed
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
        for program in self.code.programs.values():
            for graph in contents.graphs():
                want_graph(program.slicer, graph, program.key)
            program.slicer.call(entry_points(contents.examples))
        self._follow_run()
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

    def _follow_run(self) -> None:
        """What the examples called and imported is on the forward path, whatever the text shows."""
        program = self.code.programs.get(None)
        if program is None:
            return
        for home, methods in self._observed.called.values():
            if self.code.ownership.owns(home):
                program.slicer.call(methods)
        for importer, name in self._observed.imports:
            if name in sys.modules and self.code.ownership.owns(importer):
                if source := program.find(name):
                    program.slicer.want(source, (), deferred=True)
                else:
                    self.code.installed[name] = None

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
        named = CapturedCode(self.code.ownership)
        trial = Walker(TrialReducers(named, Report()), self._strip)
        trial.walk(change.value, start(str(change)))
        if trial.problems:
            self._do_without(program, change, trial.problems)
            return
        libraries = (name for name in named.installed if name not in self.code.installed)
        if not (change.is_certain or change.ring is Ring.FORWARD) and not all(
            map(comes_with_modelarchive, libraries)
        ):
            return  # Storing it would make its library required, so its source makes it anew.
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
                    program.slicer.keep(source, statement, change.ring)
                return
        if change.is_certain and change.ring is Ring.FORWARD:
            self._problems += problems
        elif change.is_certain and change.ring < Ring.PUBLIC:
            add_once(self.report.notes, f"{change} cannot be stored. The model does not use it.")
        elif change.is_certain or (
            change.ring >= Ring.PUBLIC
            and not (callable(change.value) or change.name.startswith("__"))
        ):
            add_once(
                self.report.warnings,
                f"The value of {change} cannot be stored, so its source will make it anew. "
                "If this process has changed it, that change is lost.",
            )

    def _add_code(self, contents: Contents) -> None:
        required, named = set(self.code.installed), set(self.code.installed)
        contents.graph.setup = list(self._ordered_setup())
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
        remedy = "Name it in include= if the loaded model needs it, and in exclude= if not."
        data = DataFiles(program.slicer, self._choices.wants, remedy)
        roots = data.roots()
        folders = [source.file.parent for source in program.reached() if source.file]
        for pattern in self._choices.included_files:
            files = files_matching(pattern, [Path.cwd(), *roots, *folders])
            if files and roots:
                data.add(files)
            else:
                reason = "has no code to read it" if files else "is neither a module nor a file"
                program.problems.append(f"include={pattern!r} {reason}. Correct or remove it.")
        data.add_spelled(cache(self._strings))
        data.add_opened(self._observed.files())
        placed = data.place(codebase)
        program.problems += data.problems
        self.report.warnings += as_warnings(data.doubts)
        return placed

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
