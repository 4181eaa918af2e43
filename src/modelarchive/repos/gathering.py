"""Takes from the user's modules what a graph needs, and says what is doubtful about it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from modelarchive.contents import Codebase, History, SourceModule, module_path
from modelarchive.environment.installed import locate
from modelarchive.graph.nodes import Name
from modelarchive.releases import Release, Stack
from modelarchive.report import Report, add_once
from modelarchive.repos import data_files, settings
from modelarchive.repos.command_line import parses_command_line, with_defaults
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.modules import (
    FoundModule,
    TrainingScript,
    follow_implicit_imports,
    is_script,
)
from modelarchive.repos.registries import (
    changes_torch,
    keep_registrations,
    unkept_registrations,
)
from modelarchive.repos.search import Search
from modelarchive.syntax.computed import computed_name, names_in
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import DefinitionNode
from modelarchive.syntax.parse import parses
from modelarchive.syntax.python2 import with_original_lines
from modelarchive.syntax.slicing.modules import SlicedModule, reads_outside
from modelarchive.syntax.slicing.slicer import EXISTS, Slicer, comes_with_modelarchive
from modelarchive.syntax.slicing.statements import Statement

_DRAWS = re.compile(r"(^|\.)(rand\w*|normal_?|uniform_?|shuffle|choice|permutation)$")


class Gathering:
    """`stack` is what the source is taken to be written for, until its syntax says otherwise."""

    def __init__(self, search: Search, stack: Stack, report: Report, *, builds: bool) -> None:
        self.sources: dict[str, SlicedModule | None] = {}
        self.slicer = Slicer(self.find)
        self._search, self._stack, self._report, self._builds = search, stack, report, builds
        self._entries: set[str] = set()
        #: Why each module that no Python accepts is refused.
        self._unparsed: dict[str, SyntaxError] = {}

    def gather(
        self, names: Iterable[Name], whole: Iterable[str], strings: Callable[[], set[str]]
    ) -> None:
        """Follow the needs of `names`, and of every statement in the modules `whole`."""
        names = list(names)
        self._entries = {name.module for name in names}
        for name in names:
            if source := self.find(name.module):
                path = tuple(name.qualname.split(".")) if name.qualname else ()
                self.slicer.want(source, path[:1])
        for source in filter(None, map(self.find, whole)):
            self.slicer.reach(source)
            for statement in source.statements:
                self.slicer.keep(source, statement)
        self.slicer.solve()
        while self._follow_computed_imports(strings):
            self.slicer.solve()
        keep_registrations(self.slicer, self.find, builds=self._builds)

    def _follow_computed_imports(self, strings: Callable[[], set[str]]) -> bool:
        """Take what `import_module(name)` can come to. True if that is anything new."""
        before = len(self.slicer.needs)
        imports = [
            computed_name(call, source, {})
            for code, (source, core) in self.slicer.code.items()
            if core or self._builds
            for call in code.computed_imports
        ]
        if not imports:
            return False
        quoted = (re.findall(r"[\"']([\w.]+)[\"']", s.text) for s in self.slicer.reached)
        words = names_in(strings().union(*quoted))
        for computed in imports:
            start, end = computed.parts[0] or "", computed.parts[-1] or ""
            for name in sorted(words | {start + word + end for word in words}):
                is_plain = computed.matches(name) and name != "__main__"
                if is_plain and self._search.is_given(name) and (module := self.find(name)):
                    self.slicer.want(module, (), deferred=True)
        return len(self.slicer.needs) > before

    def unrecorded_settings(self, folders: SourceFolders) -> list[str]:
        reads = settings.variables_read(self.slicer)
        unsettled = {(s, n) for s in self.slicer.reached for n in getattr(s, "unsettled", ())}
        reads = {key: used for key, used in reads.items() if key not in unsettled}
        sources = [(source, found.file) for source, found in self.reached() if found.file]
        taken = {file for _, file in sources}
        # Only a file that saves something can be the one that ran.
        words = "|".join(["set_default_", *(rf"\b{re.escape(name)}\b" for _, name in reads)])
        for name, found in folders.mentioning(re.compile(words)) if sources else ():
            if (
                found.file
                and found.file not in taken
                and re.search(r"\b(save\w*|dump)\(", found.text)
            ):
                with suppress(SyntaxError):
                    sources.append((TrainingScript(name, found.copy.text), found.file))
        found_doubts = settings.doubts(reads, self.slicer, sources, self._builds)
        return [*dict.fromkeys(found_doubts), *unkept_registrations(self.slicer, folders)]

    def find(self, name: str) -> SlicedModule | None:
        if name not in self.sources:
            found = self._search.find(name)
            self.sources[name] = self._source(name, found) if found else None
        return self.sources[name]

    def _source(self, name: str, found: FoundModule) -> SlicedModule:
        try:
            source = SlicedModule(name, found.copy.text, found.is_package)
        except SyntaxError as error:
            self._unparsed[name] = error
            return SlicedModule(name, _imports_in(found.text), found.is_package)
        # A module that a pickle names was imported. The one in build= may never have been.
        if found.origin in ("given", "sys.path") and (
            name == "__main__"
            or (found.file is not None and found.file.suffix == ".ipynb")
            or (self._builds and name in self._entries and is_script(source))
        ):
            source = TrainingScript(name, found.copy.text)
            source.builds = self._builds
        if self._python_of(source, found).precedes("3"):
            follow_implicit_imports(source, lambda other: self._search.find(other) is not None)
        return source

    def _python_of(self, source: SlicedModule, found: FoundModule) -> Release:
        assumed = self._stack.get("python", Release("3", "inferred", "3"))
        if source.name in self._unparsed:
            return assumed
        if found.copy.python2 and not assumed.precedes("3"):
            return Release("2.7", "inferred", None, "3", ("only Python 2 accepts its syntax",))
        if assumed.precedes("3") and found.needs_python_3(source):
            return Release("3.6", "inferred", "3", None, ("only Python 3 accepts its syntax",))
        return assumed

    def reached(self) -> list[tuple[SlicedModule, FoundModule]]:
        pairs = [(source, self._search.found[source.name]) for source in self.slicer.reached]
        return [(source, found) for source, found in pairs if found is not None]

    def has_python_2(self) -> bool:
        return any(s.name not in self._unparsed and f.copy.python2 for s, f in self.reached())

    def add_to(self, code: Codebase) -> None:
        texts = self.slicer.texts(_is_available)
        for source, found in self.reached():
            if source.name in code.modules or not (found.text or found.file):
                continue
            kept = [statement for statement, owner in self.slicer.kept.items() if owner is source]
            python = self._python_of(source, found)
            if python.precedes("3") != self._stack.get("python", python).precedes("3"):
                self._report.notes.append(
                    f"Assumed Python {python.version} for {source.name}: {python.evidence[0]}."
                )
            code.modules[source.name] = SourceModule(
                source.name,
                module_path(source.name, found.is_package),
                self._text(source, found, texts[source], kept),
                History(self._stack | {"python": python}),
                encoding=found.encoding,
            )
            for statement in filter(partial(changes_torch, source), kept):
                self._report.warnings.append(
                    f"{found.file or source.name}:{statement.node.lineno} changes torch itself, "
                    "so loading the model does that to the whole process."
                )
            if found.file is not None:
                self._add_files(code, source, found.file, kept)
        needed = {e.module for e in self.slicer.outside if e.core and not e.entry.optional}
        code.optional |= {
            each.module
            for each in self.slicer.outside
            if not (each.core or each.entry.optional or comes_with_modelarchive(each.module))
            and each.module not in needed
            and self.find(each.entry.top_level) is None
        }

    def _text(
        self, source: SlicedModule, found: FoundModule, sliced: str, kept: list[Statement]
    ) -> str:
        if error := self._unparsed.get(source.name):
            fault = f"{found.file}:{error.lineno or 1} is valid in no Python: {error.msg}."
            if source.name == "__main__":
                self._search.problems.append(fault)
            return found.text
        running = [each for each in kept if not isinstance(each.node, DefinitionNode)]
        reached = [each.eager for each in running]
        reached += [body for eager in reached for body in source.called_by(eager)]
        parsers = [each for each in kept if any(code in reached for code in each.code())]
        if any(parses_command_line(each.node) for each in parsers):
            sliced = self._without_command_line(found, sliced)
        if isinstance(source, TrainingScript):
            self._doubt_variables(source, found, running)
        return with_original_lines(sliced, found.copy.text, found.text)

    def _without_command_line(self, found: FoundModule, text: str) -> str:
        text, lost = with_defaults(text)
        running = [code for code, (_, core) in self.slicer.code.items() if core or self._builds]
        used = {part for code in running for path, _ in code.uses for part in path[1:]}
        self._search.problems += [
            f"The model reads the option {option} of {found.file}, which has no default and "
            "which the file does not record. Give it the default that it had in training."
            for option in lost
            if option in used
        ]
        self._report.warnings.append(
            f"{found.file} takes values from its command line, which the file does not record. "
            "Their defaults are used: if training had others, set them in the source."
        )
        return text

    def _doubt_variables(
        self, script: TrainingScript, found: FoundModule, kept: list[Statement]
    ) -> None:
        for name, statement in script.unsettled.items():
            self._report.warnings.append(
                f"The model reads the variable {name}, which {found.file}:{statement.node.lineno} "
                "sets while training. That is not run, so give the variable its final value there."
            )
        for statement in kept:
            draws = any(map(_DRAWS.search, statement.eager.calls))
            if draws or (reads_outside(statement) and not parses_command_line(statement.node)):
                self._report.warnings.append(
                    f"The model depends on {found.file}:{statement.node.lineno}, which "
                    f"{'draws random numbers' if draws else 'reads from outside the script'} "
                    "anew on every load. The file does not record the value that it had."
                )

    def _add_files(
        self, code: Codebase, source: SlicedModule, file: Path, kept: list[Statement]
    ) -> None:
        depth = source.name.count(".") + source.is_package
        if depth >= len(file.parents):
            return
        root = file.parents[depth]
        if not data_files.finds_itself(source.text):
            eager = [
                s.node for s in kept if not isinstance(s.node, DefinitionNode) and reads_outside(s)
            ]
            for named in data_files.files_named(eager, file.parent, root):
                self._report.warnings.append(
                    f"{file} reads {named.relative_to(root)} from the working folder, so loading "
                    "needs it there. Spell its path from __file__ to have it archived."
                )
            return
        for named in data_files.files_named([each.node for each in kept], file.parent, root):
            path = named.relative_to(root).as_posix()
            if named.stat().st_size <= data_files.LARGEST:
                code.files[path] = named.read_bytes()
            else:
                add_once(self._report.warnings, f"{file} names {path}, too large to be archived.")

    def lacking(self, carried: Codebase) -> list[str]:
        """What the forward pass needs, and nothing supplies, of a package that a file splits."""
        packages = {name.partition(".")[0] for name in carried.modules if "." in name}
        needs = [need for need in self.slicer.needs if need.core and need.path]
        used = {(need.source, need.path[0]) for need in needs if need.path[-1] != EXISTS}
        return [
            entry.target
            for source, entry, module, _ in self.slicer.outside
            if entry.top_level in packages and (source, entry.binds) in used
            if not (entry.optional or locate(module) or self._is_member(entry))
        ]

    def _is_member(self, entry: Import) -> bool:
        origin = self.find(entry.module)
        return bool(origin and entry.name and (origin.binders(entry.name) or origin.stars()))

    def required(self) -> list[str]:
        """The modules from outside that loading imports."""
        return [
            each.module
            for each in self.slicer.outside
            if each.core and not each.entry.optional and self.find(each.entry.top_level) is None
        ]


def _is_available(name: str) -> bool:
    """Whether an import that nothing needs can stay. `name` may end in an attribute."""
    if not comes_with_modelarchive(name):
        return False
    return bool(locate(name) or locate(name.rpartition(".")[0] or name))


def _imports_in(text: str) -> str:
    """The imports of a text that does not parse, as a module in which all of them are needed."""
    pattern = r"(?m)^[ \t]*((?:from +[\w.]+ +)?import +(?:[\w.]+(?: +as +\w+)?(?: *, *\w+)*|\*))"
    statements = [line for line in re.findall(pattern, text) if parses(line)]
    return "\n".join([*statements, "globals()"])
