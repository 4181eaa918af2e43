"""One capture: walk the object, then follow its code until nothing more is needed."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from modelarchive.capture.assembly import Assembly, assemble, sort_imports
from modelarchive.capture.choices import Choices
from modelarchive.capture.effects import Effects
from modelarchive.capture.files import place_files
from modelarchive.capture.libraries.carrying import Carrying, Findings
from modelarchive.capture.libraries.records import record_libraries
from modelarchive.capture.libraries.trial import Trial, faults_in_setup, host_kept, try_libraries
from modelarchive.capture.libraries.values import record_values
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.ownership import Ownership
from modelarchive.capture.modules.program import LiveCodebase, NeedsBinaries
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.objects.reducers import Reducers
from modelarchive.capture.objects.stripping import Strip
from modelarchive.capture.objects.walker import Walker, start
from modelarchive.capture.setup import Setup
from modelarchive.capture.state.doubts import doubts_about
from modelarchive.capture.strings import Strings
from modelarchive.capture.watching import Observed
from modelarchive.contents import Contents, History
from modelarchive.environment.installed import locate
from modelarchive.environment.stack import requirements_for, running_stack
from modelarchive.graph.modules import holds_a_module
from modelarchive.graph.nodes import Graph
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.registry import FOUNDATIONS
from modelarchive.report import Report
from modelarchive.repos.data_files import redirect_paths
from modelarchive.restore import configs
from modelarchive.syntax.slicing.reach import entry_points, want_graph
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import EXISTS

_CONFIGS = frozenset(name.module for name in configs.CLASSES)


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
        self._strings = Strings(self._walker, self.code)
        self._effects = Effects(self.code, self._strings.of_the_user)
        self._setup = Setup(
            self.code, self._walker, strip, self._strings, carrying.unstorable, self.report
        )
        self._contents = Contents(Graph(None))
        self._assemblies: dict[LiveCodebase, Assembly] = {}
        self._is_complete, self._is_thorough = False, carrying.is_thorough
        self._problems: list[str] = []
        #: What went wrong when the copies of the libraries were imported.
        self._faults: list[str] = []

    def follow(self, obj: object, examples: list[Any] | None) -> None:
        contents = self._contents
        contents.graph.root = self._walker.walk(obj, start())
        if examples is not None:
            self._walkers.append(walker := Walker(self._reducers))
            contents.examples = Graph(walker.walk(examples, start("examples")), walker.reductions)
        contents.graph.setup = self._walker.reductions
        self._strings.note_the_object()
        for program in self.code.programs.values():
            program.slicer.is_spelled = self._strings.spells
            for graph in contents.graphs():
                want_graph(program.slicer, graph, program.key)
            program.slicer.call(entry_points(contents.examples))
        self._follow_run()
        self._follow_code()

    def complete(self) -> None:
        """Take the libraries' code off the forward path too, and the state that they would lack."""
        self._is_complete = True
        while any(map(_has_parts, self.code.programs.values())):
            self._solve()
            self._assemblies.clear()
            has_stored = [self._try(program) for program in list(self.code.programs.values())]
            if self._faults or not any(has_stored):
                return

    def _try(self, program: LiveCodebase) -> bool:
        """Import the copies of a codebase's libraries. True if they lacked state, now stored."""
        if not _has_parts(program):
            return False
        assembly = self._assemblies[program] = self._assemble(program)
        trial = Trial(None, [])
        with host_kept(program):
            if not self._effects.operators.are_fixed:
                first = [node.name.module for node in globals_in(self._contents.graph)]
                trial = try_libraries(program, assembly.codebase, first)
            self._faults += trial.faults
            return not trial.faults and self._setup.store_differing(program, trial)

    def findings(self) -> Findings:
        reducers, ownership = self._reducers, self.code.ownership
        found = Findings(set(self.code.installed), reduced=reducers.reduced)
        if not (found.required.isdisjoint(_CONFIGS) or self._holds_code()):
            # No output rests on them, and the installed library builds them without trust.
            found.required -= _CONFIGS
        for program in self.code.programs.values():
            imports = sort_imports(program)
            found.required |= imports.required
            found.on_request |= imports.on_request
            for module in imports.by_the_user:
                found.importers.setdefault(module, set()).add(program.namespace)
        for location in filter(None, map(locate, self.code.installed)):
            if location.kind == "compiled" and (library := ownership.library_at(location)):
                raise NeedsBinaries(library)
        found.faults = self._faults
        return found

    def _holds_code(self) -> bool:
        return bool(self.code.programs) or holds_a_module(self._contents.graph)

    def signature(self) -> Hashable:
        """All that the choice of libraries can depend on, but for their own state."""
        programs = self.code.programs.values()
        return (
            frozenset(node.name for graph in self._contents.graphs() for node in globals_in(graph)),
            frozenset(self._walker.strings()),
            tuple(source.text for program in programs for source in program.reached()),
            frozenset(name for _, names in self._observed.called.values() for name in names),
            repr(self._choices),
        )

    def finish(self) -> tuple[Contents, list[str]]:
        """The contents, and all that could not be stored in them."""
        self._problems += [*self._setup.problems, *self._effects.problems]
        self.report.notes += self._effects.notes
        self.report.warnings += self._effects.doubts()
        self._add_code(self._contents)
        host = self.code.programs.get(self.code.host)
        if host and self.code.ownership.carried and not self._effects.operators.are_fixed:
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
                for other in self.code.programs.values() if _has_parts(program) else ():
                    # A wrapper in another codebase may call any method of a library's object.
                    for name, ring in list(other.slicer.attributes.items()):
                        program.slicer.call([name], ring)
                program.slicer.solve()
                if self._is_complete:
                    program.rationing.follow(self._is_thorough and program.has_libraries)
                self._setup.follow(program)
            self._effects.find()

    def _progress(self) -> list[int]:
        slicers = [program.slicer for program in self.code.programs.values()]
        return [len(self._setup.stored()), *(len(s.needs) + len(s.kept) for s in slicers)]

    def _add_code(self, contents: Contents) -> None:
        required, named = set(self.code.installed), set(self.code.installed)
        contents.graph.setup = [
            *self._setup.ordered(self._effects.imports.values()),
            *self._walker.reductions,
        ]
        if self._choices.included_files:
            self.code.program()
        for program in self.code.programs.values():
            assembly = self._assemblies.get(program) or self._assemble(program)
            redirect_paths(contents.graph, program.key, assembly.codebase, assembly.placed)
            record_values(program, assembly.codebase, self._setup.of_libraries(program))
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
        stack = contents.history.written_for
        # A library has many modules, and each need not list all else that the program imported.
        used = {*FOUNDATIONS, *requirements_for(named)}
        for module in contents.modules():
            if not module.history.written_for:
                module.history.written_for = {
                    name: release
                    for name, release in stack.items()
                    if name in used or not module.part
                }
        contents.classes = self.code.ancestry()
        self._reducers.stand_ins.record(contents, named, self.report)

    def _assemble(self, program: LiveCodebase) -> Assembly:
        assembly = assemble(program, self._certainly_needed())
        place_files(program, assembly, self._choices, self._observed, self._strings)
        record_libraries(
            program, assembly.codebase, self._setup.stored(), self._effects.operators.renamed
        )
        return assembly

    def _certainly_needed(self) -> set[str]:
        """The installed modules that the graph names, or that the examples ran."""
        ran = (str(home.get("__name__")) for home, _ in self._observed.called.values())
        return {*self.code.installed, *ran}


def _has_parts(program: LiveCodebase) -> bool:
    return any(source.library for source in program.reached())


def _want_whole(program: LiveCodebase, source: LiveSource) -> None:
    if source.library and source.is_package and "." not in source.name:
        # What a library offers is there to be called, but is not on the model's forward path.
        for name in source.names():
            program.slicer.want(source, (name, EXISTS), Ring.PUBLIC)
        program.slicer.want(source, (), Ring.PUBLIC)
    else:
        program.slicer.want(source, ())
