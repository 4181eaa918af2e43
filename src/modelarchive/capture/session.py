"""One capture: walk the object, then follow its code until nothing more is needed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from modelarchive.capture.assembly import Assembly, assemble, sort_imports
from modelarchive.capture.choices import Choices, files_matching
from modelarchive.capture.effects import Effects
from modelarchive.capture.libraries.carrying import Carrying, Findings, Unstorable
from modelarchive.capture.libraries.records import is_altered, record_libraries
from modelarchive.capture.libraries.trial import Trial, faults_in_setup, host_kept, try_libraries
from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.ownership import Ownership
from modelarchive.capture.modules.program import LiveCodebase, NeedsBinaries
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.objects.reducers import Reducers, TrialReducers
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.objects.walker import Walker, start
from modelarchive.capture.state.changes import StateChange
from modelarchive.capture.state.doubts import doubts_about
from modelarchive.capture.state.libraries import LibraryState
from modelarchive.capture.watching import Observed
from modelarchive.contents import Contents, History
from modelarchive.environment.installed import locate
from modelarchive.environment.stack import requirements_for, running_stack
from modelarchive.graph.nodes import SET_ATTRIBUTES, Global, Graph, Name, Object, construct
from modelarchive.graph.walk import globals_in
from modelarchive.report import Report, add_once
from modelarchive.report.doubts import as_warnings
from modelarchive.repos.data_files import DataFiles, redirect_paths
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.syntax.slicing.reach import entry_points, want_graph
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.syntax.slicing.statements import EXISTS


class Session:
    def __init__(
        self, choices: Choices, carrying: Carrying, strip: Strip, observed: Observed
    ) -> None:
        self.report = Report()
        carried = carrying.carried.values()
        ownership = Ownership(carrying.own_modules(), choices.excluded_modules, carried)
        self.code = CapturedCode(ownership, carrying.host)
        self._choices, self._strip, self._observed = choices, strip, observed
        self._reducers = Reducers(self.code, self.report)
        self._walker = Walker(self._reducers, strip)
        self._walkers = [self._walker]
        self._effects = Effects(self.code, self._keys)
        self._contents = Contents(Graph(None))
        self._library_state: dict[LiveCodebase, LibraryState] = {}
        self._assemblies: dict[LiveCodebase, Assembly] = {}
        self._own_strings: set[str] = set()
        self._unstorable = carrying.unstorable
        self._is_complete, self._is_thorough = False, carrying.is_thorough
        self._problems: list[str] = []
        #: What went wrong when the copies of the libraries were imported.
        self._faults: list[str] = []
        #: Each call that sets something after import, by what it sets.
        self._setup: dict[str, tuple[StateChange, Object]] = {}

    def follow(self, obj: object, examples: list[Any] | None) -> None:
        contents = self._contents
        contents.graph.root = self._walker.walk(obj, start())
        if examples is not None:
            self._walkers.append(walker := Walker(self._reducers))
            contents.examples = Graph(walker.walk(examples, start("examples")), walker.reductions)
        contents.graph.setup = self._walker.reductions
        # Before a library's state adds its own, which name all that the library offers.
        self._own_strings = set(self._walker.strings()) if self.code.ownership.carried else set()
        is_spelled = _speller(self._own_strings)
        for program in self.code.programs.values():
            program.slicer.is_spelled = is_spelled
            for graph in contents.graphs():
                want_graph(program.slicer, graph, program.key)
            program.slicer.call(entry_points(contents.examples))
        self._follow_run()
        self._follow_code()

    def complete(self) -> None:
        """Take the libraries' code off the forward path too, and the state that they would lack."""
        self._is_complete = True
        while any(each.library for p in self.code.programs.values() for each in p.reached()):
            self._solve()
            self._assemblies.clear()
            differing = [c for p in list(self.code.programs.values()) for c in self._try(p)]
            for program, change in differing:
                self._store(program, change)
            if not differing or self._faults:
                return

    def _try(self, program: LiveCodebase) -> list[tuple[LiveCodebase, StateChange]]:
        """Import the copies of a codebase's libraries, and return the values that they lack."""
        if not any(source.library for source in program.reached()):
            return []
        assembly = self._assemblies[program] = self._assemble(program)
        trial, state = Trial(None, []), self._library_state[program]
        with host_kept(program):
            if not self._effects.has_fixed_operators:
                first = [node.name.module for node in globals_in(self._contents.graph)]
                trial = try_libraries(program, assembly.codebase, first)
            self._faults += trial.faults
            return [] if trial.faults else [(program, c) for c in state.differing(trial.remakes)]

    def findings(self) -> Findings:
        reducers, ownership = self._reducers, self.code.ownership
        found = Findings(set(self.code.installed), {}, reducers.reduced, reducers.rebuilders)
        for program in self.code.programs.values():
            imports = sort_imports(program)
            found.required |= imports.required
            for module in imports.by_the_user:
                found.importers.setdefault(module, set()).add(program.namespace)
        for location in filter(None, map(locate, self.code.installed)):
            if location.kind == "compiled" and (library := ownership.library_at(location)):
                raise NeedsBinaries(library)
        found.faults = self._faults
        return found

    def finish(self) -> tuple[Contents, list[str]]:
        """The contents, and all that could not be stored in them."""
        self._problems += self._effects.problems
        self.report.notes += self._effects.notes
        self.report.warnings += self._effects.doubts()
        self._add_code(self._contents)
        host = self.code.programs.get(self.code.host)
        if host and self.code.ownership.carried and not self._effects.has_fixed_operators:
            with host_kept(host):
                self._faults += faults_in_setup(self._contents)
        for walker in self._walkers:
            walker.describer.finish()
        problems = [p for walker in self._walkers for p in walker.problems] + self._problems
        problems += [p for program in self.code.programs.values() for p in program.problems]
        for pattern in self._strip.unmatched():
            self.report.warnings.append(
                f"strip={pattern!r} matched nothing, so nothing was left out for it."
            )
        return self._contents, list(dict.fromkeys(problems + self._faults))

    def _follow_run(self) -> None:
        """What the examples called and imported is on the forward path, whatever the text shows."""
        program = self.code.programs.get(None) or self.code.programs.get(self.code.host)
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
            location = locate(name)
            is_library = location is not None and self.code.ownership.library_at(location)
            program = self.code.program(self.code.host if is_library else None)
            if source := program.find(name):
                _want_whole(program, source)
        self._solve()

    def _solve(self) -> None:
        progress = None
        while progress != (progress := self._progress()):
            for program in list(self.code.programs.values()):
                program.slicer.solve()
                if self._is_complete:
                    program.rationing.follow(self._is_thorough and program.has_libraries)
                state = self._library_state.setdefault(program, LibraryState(program, self._keys))
                for change in self.code.changes[program].find(self._walker.holds):
                    for part in state.select(change):
                        self._store(program, part)
            self._effects.find()

    def _strings(self, of_libraries: bool = True) -> set[str]:
        """Those in the graph and in its code, among which computed names are looked for."""
        is_all = of_libraries or not self._own_strings
        found = set(self._walker.strings() if is_all else self._own_strings)
        for program in self.code.programs.values():
            for statement, source in program.slicer.kept.items():
                if of_libraries or not source.is_rationed:
                    found |= statement.strings
        return found

    def _keys(self) -> set[str]:
        """The strings by which the model may look something up: its own, and its user's code's."""
        return self._strings(of_libraries=False)

    def _progress(self) -> list[int]:
        slicers = [program.slicer for program in self.code.programs.values()]
        return [len(self._setup), *(len(s.needs) + len(s.kept) for s in slicers)]

    def _store(self, program: LiveCodebase, change: StateChange) -> None:
        named = CapturedCode(self.code.ownership, self.code.host)
        trial = Walker(TrialReducers(named, Report()), self._strip)
        trial.walk(change.value, start(str(change)))
        if trial.problems or str(change) in self._unstorable:
            self._do_without(program, change, trial.problems)
            return
        libraries = (name for name in named.installed if name not in self.code.installed)
        is_certain = change.is_certain and not change.source.library
        if not (is_certain or change.ring is Ring.FORWARD) and not all(
            map(comes_with_modelarchive, libraries)
        ):
            return  # Storing it would make its library required, so its source makes it anew.
        before = len(self._walker.problems)
        value = self._walker.walk(change.value, start(str(change)))
        if change.source.library and len(self._walker.problems) > before:
            raise Unstorable(str(change))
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
        if source.library:
            # It would be lost just the same if the library were a requirement.
            if change.ring is Ring.FORWARD and not callable(change.value):
                add_once(self.report.warnings, _made_anew(change))
        elif change.is_certain and change.ring is Ring.FORWARD:
            self._problems += problems
        elif change.is_certain and change.ring < Ring.PUBLIC:
            add_once(self.report.notes, f"{change} cannot be stored. The model does not use it.")
        elif change.is_certain or (
            change.ring >= Ring.PUBLIC
            and not (callable(change.value) or change.name.startswith("__"))
        ):
            add_once(self.report.warnings, _made_anew(change))

    def _add_code(self, contents: Contents) -> None:
        required, named = set(self.code.installed), set(self.code.installed)
        contents.graph.setup = [*self._ordered_setup(), *self._walker.reductions]
        if self._choices.included_files:
            self.code.program()
        for program in self.code.programs.values():
            assembly = self._assemblies.get(program) or self._assemble(program)
            redirect_paths(contents.graph, program.key, assembly.codebase, assembly.placed)
            self._problems += assembly.imports.problems
            self.report.warnings += assembly.doubts
            required |= assembly.imports.required
            named |= assembly.imports.named | {s.name for s in program.reached() if s.library}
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

    def _assemble(self, program: LiveCodebase) -> Assembly:
        assembly = assemble(program, self._certainly_needed())
        self._place_files(program, assembly)
        stored = [change for change, _ in self._setup.values()]
        record_libraries(program, assembly.codebase, stored, self._effects.operators)
        return assembly

    def _certainly_needed(self) -> set[str]:
        """The installed modules that the graph names, or that the examples ran."""
        ran = (str(home.get("__name__")) for home, _ in self._observed.called.values())
        return {*self.code.installed, *ran}

    def _place_files(self, program: LiveCodebase, assembly: Assembly) -> None:
        loaded, codebase, problems = program.namespace, assembly.codebase, assembly.imports.problems
        assembly.placed = {loaded.folder / path: path for path in codebase.files} if loaded else {}
        if loaded and not any(isinstance(source, LibrarySource) for source in program.reached()):
            return
        remedy = "Name it in include= if the loaded model needs it, and in exclude= if not."
        data = DataFiles(program.slicer, self._choices.wants, remedy)
        roots = data.roots()
        folders = [source.file.parent for source in program.reached() if source.file]
        for pattern in () if loaded else self._choices.included_files:
            files = files_matching(pattern, [Path.cwd(), *roots, *folders])
            if files and roots:
                data.add(files)
            else:
                reason = "has no code to read it" if files else "is neither a module nor a file"
                problems.append(f"include={pattern!r} {reason}. Correct or remove it.")
        data.add_spelled(cache(self._strings))
        data.add_opened(self._observed.files(_library_folders(program)))
        assembly.placed |= data.place(codebase)
        problems += data.problems
        assembly.doubts += as_warnings(data.doubts)

    def _ordered_setup(self) -> list[Object]:
        """In the order of import, so that a module is changed before others read from it."""
        order = {
            id(getattr(m, "__dict__", None)): n for n, m in enumerate(list(sys.modules.values()))
        }

        def rank(entry: tuple[StateChange, Object]) -> int:
            source = entry[0].source
            return order.get(id(source.globals), 0) if source.is_imported else len(order)

        entries = sorted(self._setup.values(), key=rank)
        if told := [c for c, _ in entries if not c.source.library or is_altered(c)]:
            names = ", ".join(map(str, told))
            self.report.notes.append(f"Stored as this process has them: {names}.")
        marks = [construct("persistent_class", Global(name)) for _, name in self.code.marked()]
        imports = [Object(Global(SET_ATTRIBUTES), (m, {})) for m in self._effects.imports.values()]
        return [call for _, call in entries] + imports + marks


def _speller(texts: set[str]) -> Callable[[str], bool]:
    strings = {text.lower().strip("_") for text in texts} - {""}

    def is_spelled(name: str) -> bool:
        """Whole, or but for a word at one end, as `f"{kind}_loss"` adds."""
        name = name.lower().strip("_")
        return not strings.isdisjoint([name, name.partition("_")[2], name.rpartition("_")[0]])

    return is_spelled


def _made_anew(change: StateChange) -> str:
    return (
        f"The value of {change} cannot be stored, so its source will make it anew. "
        "If this process has changed it, that change is lost."
    )


def _want_whole(program: LiveCodebase, source: LiveSource) -> None:
    if source.library and source.is_package and "." not in source.name:
        # What a library offers is there to be called, but is not on the model's forward path.
        for name in source.names():
            program.slicer.want(source, (name, EXISTS), Ring.PUBLIC)
        program.slicer.want(source, (), Ring.PUBLIC)
    else:
        program.slicer.want(source, ())


def _library_folders(program: LiveCodebase) -> list[Path]:
    packages = (source for source in program.reached() if source.library and source.is_package)
    return [source.folder for source in packages if source.folder]
