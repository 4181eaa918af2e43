"""Takes from the user's modules what a graph needs, and says what is doubtful about it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from modelarchive.contents import MAIN_CODEBASE, Codebase, History, SourceModule, module_path
from modelarchive.environment.installed import locate
from modelarchive.environment.provenance import is_binary
from modelarchive.graph.nodes import Global, Graph, Name, construct
from modelarchive.graph.walk import strings_in
from modelarchive.releases import Stack
from modelarchive.report.doubts import HERE, Doubt
from modelarchive.repos import settings
from modelarchive.repos.carrying import carry_libraries
from modelarchive.repos.command_line import parses_command_line, with_defaults
from modelarchive.repos.data_files import DataFiles, redirect_paths
from modelarchive.repos.folders import SourceFolders, library_of
from modelarchive.repos.held_models import (
    HoldingModule,
    HoldingScript,
    is_bound_only_when_run,
    is_variable,
)
from modelarchive.repos.modules import (
    PYTHON_3,
    ReleaseModule,
    RepoModule,
    TrainingScript,
    is_script,
)
from modelarchive.repos.search import Search
from modelarchive.repos.statements import doubts_about_effects, doubts_about_variables
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import DefinitionNode
from modelarchive.syntax.python2 import with_original_lines
from modelarchive.syntax.slicing.library_effects import LibraryEffects
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rationing import Rationing, without_bodies
from modelarchive.syntax.slicing.reach import complete, want_graph
from modelarchive.syntax.slicing.registrations import changes_torch, last_words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer, comes_with_modelarchive
from modelarchive.syntax.slicing.spares import sliced_texts
from modelarchive.syntax.slicing.statements import EXISTS, Statement, Use

#: Neither JSON nor `save_pretrained` pickles a model.
_SAVES = re.compile(r"save(?<!def save)(?!_pretrained)\w*\(|dump(?<!json.dump)\(")


class Gathering:
    """`stack` is what the source is taken to be written for, until its syntax says otherwise."""

    def __init__(
        self,
        search: Search,
        folders: SourceFolders,
        stack: Stack,
        building: Sequence[Name],
        analysed: dict[tuple[str, str], ReleaseModule],
        additions: Mapping[str, str],
    ) -> None:
        """`analysed` keeps the modules of libraries for the next gathering.

        `additions` go at the end of their modules.
        """
        self._analysed, self._additions = analysed, additions
        self.slicer = Slicer(cache(self._module), builds=bool(building))
        self._effects = LibraryEffects(self.slicer)
        self.doubts: list[Doubt] = []
        self.notes: list[str] = []
        self._search, self._folders, self._stack, self._building = search, folders, stack, building

    def gather(
        self, graph: Graph, names: Iterable[Name], whole: Iterable[str], strings: Iterable[str]
    ) -> None:
        """Follow the needs of the graph, of `names` and of all the statements of `whole`."""
        slicer = self.slicer
        for codebase in (None, MAIN_CODEBASE):
            want_graph(slicer, graph, codebase)
        for name in [*names, *self._building]:
            if source := slicer.find(name.module):
                slicer.want(source, (name.qualname,) if name.qualname else (), use=Use.VALUE)
        for source in filter(None, map(slicer.find, whole)):
            slicer.reach(source)
            for statement in source.statements:
                slicer.keep(source, statement, Ring.NONE, Use.NAMED)
        modules = cache(self._folders.modules)
        self._registrations = complete(slicer, graph, modules, strings, self._effects)

    @property
    def acting(self) -> dict[Statement, SlicedModule]:
        """The statements that are kept because they alter what the model reads."""
        return self._registrations.altering | self._effects.acting

    def finish(self) -> None:
        """Take what the libraries' other functions need, once it is known which they are."""
        if not any(source.is_rationed for source in self.slicer.reached):
            return
        rationing, size = Rationing(self.slicer), None
        while size != (size := len(self.slicer.needs)):
            rationing.follow()
            self._registrations.order.follow()
            self.slicer.solve()

    def _module(self, name: str) -> RepoModule | None:
        if (found := self._search.find(name)) is None:
            return None
        if name in self._additions:
            found = replace(found, text=found.text.rstrip("\n") + "\n" + self._additions[name])
        python = self._stack.get("python", PYTHON_3)
        arguments = (name, found, python, lambda other: self._search.find(other) is not None)
        if distribution := library_of(name, found):
            part = self._analysed.setdefault((name, found.text), ReleaseModule(*arguments))
            part.distribution = distribution
            part.reaches_out = cache(partial(self._effects.reaches_out, part))
            return part
        module, script = RepoModule(*arguments), TrainingScript(*arguments)
        if found.origin not in ("given", "sys.path"):
            return module
        # A module that a pickle names was imported. The one in build= may never have been, nor
        # one that replaced a method.
        start = next((each.qualname for each in self._building if each.module == name), None)
        was_run = (
            name == "__main__"
            or (found.file is not None and found.file.suffix == ".ipynb")
            or (name in self._additions and is_script(module))
            or (start and (is_script(module) or is_bound_only_when_run(module, script, start)))
        )
        chosen = script if was_run and not module.error else module
        if start and is_variable(chosen, start):
            chosen = holder = (HoldingScript if chosen is script else HoldingModule)(*arguments)
            holder.variable = start
        return chosen

    def reached(self) -> list[RepoModule]:
        return [source for source in self.slicer.reached if isinstance(source, RepoModule)]

    def has_python_2(self) -> bool:
        return any(not each.error and each.found.copy.python2 for each in self.reached())

    def add_to(self, code: Codebase, graph: Graph) -> None:
        texts = sliced_texts(self.slicer, _is_available)
        for source in self.reached():
            if source.name not in code.modules and (source.raw_text or source.file):
                code.modules[source.name] = self._stored(source, texts[source])
        required = set(self.required())
        code.optional |= {
            each.module
            for each in self.slicer.outside
            if not (each.entry.optional or comes_with_modelarchive(each.module))
            and each.module not in required
            and self.slicer.find(each.entry.top_level) is None
        }
        self._add_files(code, graph)
        carry_libraries(self.slicer, code)
        acting = dict.fromkeys(self._effects.acting.values())
        graph.setup += [
            construct("set_attributes", Global(Name(source.name, "", MAIN_CODEBASE)), {})
            for source in dict.fromkeys([*self._registrations.order.importers, *acting])
            if source in acting
        ]
        self.doubts += [*self._unrecorded_settings(), *self._unkept_registrations()]

    def _stored(self, source: RepoModule, sliced: str) -> SourceModule:
        python = source.python
        if python.precedes("3") != self._stack.get("python", python).precedes("3"):
            self.notes.append(
                f"Assumed Python {python.version} for {source.name}: {python.evidence[0]}."
            )
        kept = [statement for statement in source.statements if statement in self.slicer.kept]
        self.doubts += doubts_about_effects(source, kept)
        return SourceModule(
            source.name,
            module_path(source.name, source.is_package),
            self._text(source, sliced, kept),
            History(self._stack | {"python": python}),
            encoding=source.found.encoding,
        )

    def _text(self, source: RepoModule, sliced: str, kept: list[Statement]) -> str:
        if error := source.error:
            if source.name == "__main__":
                place = source.place(error.lineno or 1)
                self._search.problems.append(
                    f"{place} does not parse in any version of Python: {error.msg}."
                )
            return source.raw_text
        if left_out := [each for each in self.slicer.postponed.values() if each.source is source]:
            sliced = without_bodies(sliced, left_out)
        running = [each for each in kept if not isinstance(each.node, DefinitionNode)]
        reached = {code for each in running for code in (each.eager, *source.called_by(each.eager))}
        if parsers := [s for s in kept if reached & {*s.code()} and parses_command_line(s.node)]:
            sliced = self._without_command_line(source, sliced, parsers)
        if isinstance(source, TrainingScript):
            self.doubts += doubts_about_variables(source, running)
        if isinstance(source, HoldingScript):
            self.doubts += source.doubts_about_edits(kept)
        if source.text == source.raw_text:
            return sliced
        return with_original_lines(sliced, source.text, source.raw_text)

    def _without_command_line(self, source: RepoModule, text: str, parsers: list[Statement]) -> str:
        text, lost = with_defaults(text)
        running = self.slicer.running(Ring.FORWARD)
        used = {part for code, _, _ in running for path, _ in code.uses for part in path[1:]}
        self._search.problems += [
            f"The model reads the option {option} of {source.file}, which has no default and "
            "which the file does not record. Give it the default that it had in training."
            for option in lost
            if option in used
        ]
        rings = (self.slicer.ring_of(code) for each in parsers for code in each.code())
        if max(rings) >= Ring.PUBLIC:
            message = (
                f"{HERE} takes values from its command line, which the file does not record. Their "
                "defaults are used: if training had others, set them in the source."
            )
            self.doubts.append(Doubt(source.place(), message))
        return text

    def _add_files(self, code: Codebase, graph: Graph) -> None:
        library_roots = {source.root for source in self.reached() if source.is_rationed}

        def is_wanted(file: Path) -> bool:
            """A file's source may name any path, and only the user's own folders are archived."""
            if is_binary(file.name) and library_roots.intersection(file.parents):
                return False
            if self._folders.holds(file) or any(map(file.is_relative_to, data.roots())):
                return True
            message = f"The model may read {file}, which is outside source= and is not archived."
            self.doubts.append(Doubt("", f"{message} Pass a folder that holds it."))
            return False

        def strings() -> set[str]:
            return strings_in(graph).union(*(each.strings() for each in self.reached()))

        data = DataFiles(
            self.slicer, is_wanted, "If the model needs it, load it in the constructor."
        )
        data.add_spelled(cache(strings))
        redirect_paths(graph, MAIN_CODEBASE, code, data.place(code))
        self.doubts += data.doubts
        self._search.problems += data.problems

    def _others(self, test: Callable[[str], bool], kind: type[RepoModule]) -> Iterator[RepoModule]:
        """The files of the source that match, and that loading does not import."""
        taken = {source.file for source in self._registrations.order.importers}
        for name, found in self._folders.mentioning(test) if self.reached() else ():
            if found.file not in taken:
                yield kind(name, found)

    def _unrecorded_settings(self) -> Iterator[Doubt]:
        reads = settings.variables_read(self.slicer)
        sources = [source for source in self.reached() if source.file and not source.is_rationed]
        taken = {source.file for source in sources}
        # Only a file that saves something can be the one that ran.
        names = last_words(reads)
        scripts = self._others(
            lambda text: _saves(text) and settings.may_set(text, names), TrainingScript
        )
        sources += [script for script in scripts if script.file not in taken]
        return settings.doubts(reads, self.slicer, sources)

    def _unkept_registrations(self) -> Iterator[Doubt]:
        registrations = self._registrations
        for source in self._others(registrations.plain_registration_test(), RepoModule):
            is_module = not _saves(source.raw_text)
            for statement in source.statements:
                if (
                    not changes_torch(source, statement)
                    and (
                        isinstance(statement.node, DefinitionNode)
                        or (statement.changes and is_module)
                    )
                    and registrations.ring_altered_by(source, statement) >= Ring.PUBLIC
                ):
                    yield Doubt(
                        source.place(),
                        f"{HERE} adds to a registry that the model reads, but none of the model's "
                        "modules imports it. If the model needs it, import it in one of them.",
                    )
                    break

    def lacking(self, carried: Codebase) -> list[str]:
        """What the forward pass needs, and nothing supplies, of a package that a file splits."""
        packages = {name.partition(".")[0] for name in carried.modules if "." in name}
        needs = [need for need in self.slicer.needs if need.ring is Ring.FORWARD and need.path]
        used = {(need.source, need.path[0]) for need in needs if need.path[-1] != EXISTS}
        return [
            entry.target
            for source, entry, module, _ in self.slicer.outside
            if entry.top_level in packages and (source, entry.binds) in used
            if not (entry.optional or locate(module) or self._is_member(entry))
        ]

    def _is_member(self, entry: Import) -> bool:
        origin = self.slicer.find(entry.module)
        return bool(origin and entry.name and (origin.binders(entry.name) or origin.stars()))

    def ancestry(self, names: Iterable[Name]) -> dict[Name, tuple[Name, ...]]:
        """The direct bases of the archived classes among `names`, and of their ancestors."""
        resolver, pending = self.slicer.names, list(names)
        bases: dict[Name, tuple[Name, ...]] = {}
        for name in pending:
            if name.codebase and name not in bases and (found := resolver.class_named(str(name))):
                bases[name] = tuple(map(self._graph_name, resolver.bases(*found)))
                pending += bases[name]
        return {name: direct for name, direct in bases.items() if direct}

    def _graph_name(self, dotted: str) -> Name:
        module, rest = self.slicer.names.split(dotted)
        if module is not None:
            return Name(module.name, ".".join(rest), MAIN_CODEBASE)
        return Name(".".join(rest[:-1]), rest[-1])

    def required(self) -> list[str]:
        """The modules from outside that the forward path imports, and those always installed."""
        return [
            each.module
            for each in self.slicer.outside
            if each.ring is Ring.FORWARD or comes_with_modelarchive(each.module)
            if not each.entry.optional and self.slicer.find(each.entry.top_level) is None
        ]


def _saves(text: str) -> bool:
    return _SAVES.search(text) is not None


def _is_available(name: str) -> bool:
    """Whether an import that nothing needs can stay. `name` may end in an attribute."""
    if not comes_with_modelarchive(name):
        return False
    return bool(locate(name) or locate(name.rpartition(".")[0] or name))
