"""One pass of the hooks over a file's graphs and source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

from modelarchive.contents import Contents, History, SourceModule
from modelarchive.errors import MigrationError
from modelarchive.graph.nodes import Name
from modelarchive.graph.walk import copy_graph
from modelarchive.hooks.adapters.store import is_generated
from modelarchive.hooks.engine import missing
from modelarchive.hooks.engine.compiled import CompiledCode
from modelarchive.hooks.engine.evidence import Mention, mentions, narrow, orphans
from modelarchive.hooks.engine.import_hooks import ImportHooks
from modelarchive.hooks.engine.rewinding import drop_unused_adapters, triggered
from modelarchive.hooks.objects.graph import GraphMigration
from modelarchive.hooks.objects.succession import dotted
from modelarchive.hooks.run.units import Applicability, MigrationUnit, Raised, Run
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.source.rewriter import Rewriter
from modelarchive.hooks.source.traced_calls import TracedCalls
from modelarchive.hooks.targets import top_level
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.report import add_once
from modelarchive.syntax.parse import parses


class Migration:
    def __init__(
        self, contents: Contents, run: Run, keep_original: bool, keep_missing: bool = False
    ) -> None:
        self.contents, self.run, self.keep_original = contents, run, keep_original
        #: Whether a name that the graphs need may be gone, since it will get a stand-in.
        self.keep_missing = keep_missing
        self.codebases = Codebases(contents, run)
        self.unit = MigrationUnit(run, contents.history)
        self.modules = {
            module: (key, MigrationUnit(run, module.history, module))
            for key, codebase in contents.codebases.items()
            for module in codebase.modules.values()
        }
        self.rewriters: dict[SourceModule, Rewriter | None] = {}
        #: The uses of names that are still gone once the hooks have run.
        self.gone: list[Mention] = []
        self.orphans: dict[SourceModule, list[Mention]] = {}

    def apply(self) -> None:
        contents = self.contents
        units = [self.unit, *(unit for _, unit in self.modules.values())]
        if self._is_fresh() and not any(u.is_due(hook) for u in units for hook in self.run.hooks):
            return
        graphs = [GraphMigration(contents.graph, self.unit, self.codebases)]
        if contents.examples is not None:
            applied = dict.fromkeys([*self.run.examples_settled, *contents.history.applied], 1)
            examples = MigrationUnit(self.run, History(contents.history.written_for, applied))
            graphs.append(GraphMigration(contents.examples, examples, self.codebases))
        self._weigh_evidence(graphs[0], [*units, *(graph.unit for graph in graphs[1:])])
        has_import_hooks = any(
            hook.kind == "import" and not hook.per_module for hook in self.run.hooks
        )
        is_first = self.keep_original and contents.original_graph is None
        original = copy_graph(contents.graph) if is_first else None
        texts = {module: module.text for module in self.modules}
        import_hooks = ImportHooks(contents, self.codebases, graphs if has_import_hooks else [])
        for module, (key, unit) in self.modules.items():
            import_hooks.apply(key, module, unit)
        self._forget_parses()
        for graph in graphs:
            graph.reread()
            graph.apply(TracedCalls(graph.nodes, self._traced_rewriter))
        self._rewrite_source(texts)
        if self.unit.changed and original is not None:
            contents.original_graph = original
        self._finish(graphs, texts)

    def _is_fresh(self) -> bool:
        """Whether everything that it needs is installed at the very release that wrote it."""
        contents, version = self.contents, self.run.libraries.version
        stacks = [contents.history.written_for, *(m.history.written_for for m in self.modules)]
        return contents.origin is None and all(
            (installed := version(library)) is not None
            and all(stack[library].is_exactly(installed) for stack in stacks if library in stack)
            for library in ("python", *contents.requirements)
        )

    def _editor(self, module: SourceModule) -> Editor | None:
        key, unit = self.modules[module]
        scopes = self.codebases.scopes(key, module.name)
        return Editor(module, scopes, key, unit, self.codebases) if scopes else None

    def _rewriter(self, module: SourceModule) -> Rewriter | None:
        if module not in self.rewriters:
            editor = self._editor(module)
            self.rewriters[module] = Rewriter(editor) if editor else None
        return self.rewriters[module]

    def _traced_rewriter(self, name: Name) -> Rewriter | None:
        module = self.contents.codebases[name.codebase or ""].modules.get(name.module)
        return self._rewriter(module) if module and module.role == "traced" else None

    def _forget_parses(self) -> None:
        self.codebases.forget()
        self.rewriters.clear()

    def _gone_in_source(self, modules: list[SourceModule]) -> list[Mention]:
        editors = filter(None, map(self._editor, modules))
        return [mention for editor in editors for mention in mentions(editor)]

    def _compiled_in_source(self) -> Iterator[Mention]:
        for codebase in self.contents.codebases.values():
            compiled = CompiledCode(codebase)
            for module in codebase.modules.values():
                is_suspect = module.role != "adapter" and compiled.may_be_in(module.text)
                if is_suspect and (editor := self._editor(module)):
                    yield from compiled.mentions(editor)

    def _weigh_evidence(self, graph: GraphMigration, units: list[MigrationUnit]) -> None:
        if not any(
            u.applicability_at(h.boundary) in _GUESSES for u in units for h in self.run.hooks
        ):
            return
        installed = [dotted(name) for name in graph.names if name.codebase is None]
        gone = [
            Mention(name, "the graph") for name in installed if self.run.libraries.is_gone(name)
        ]
        unmigrated = [m for m in self.modules if m.role != "adapter" and m.original is None]
        narrow(self.run, units, gone + self._gone_in_source(unmigrated))

    def _rewrite_source(self, texts: dict[SourceModule, str]) -> None:
        pending = list(self.modules)
        while pending:
            results = {}
            for module in pending:
                unit = self.modules[module][1]
                is_due = module in self.rewriters or any(map(unit.is_due, self.run.hooks))
                if is_due and (rewriter := self._rewriter(module)):
                    results[module] = rewriter.rewritten()
                    self.orphans[module] = list(orphans(rewriter.editor))
            for module, text in results.items():
                module.text = text
            # Adapters are written for their boundary, and go through the later hooks in turn.
            pending = []
            for key in list(self.contents.codebases):
                unvisited = self.codebases.store(key).unvisited
                while unvisited:
                    pending.append(module := unvisited.pop(0))
                    self.modules[module] = (
                        key,
                        MigrationUnit(self.run, module.history, module),
                    )
                    texts[module] = module.text

    def _finish(self, graphs: list[GraphMigration], texts: dict[SourceModule, str]) -> None:
        contents, run = self.contents, self.run
        self._forget_parses()
        if self.unit.changed or any(unit.changed for _, unit in self.modules.values()):
            drop_unused_adapters(contents)
        for module, (key, unit) in self.modules.items():
            if module.text != texts[module] and module.original is None:
                module.original = texts[module]
            if unit.changed or (unit.fired and module.original is not None):
                unit.record(triggered(run, module))
            if isinstance(error := self.codebases.parsed(key, module.name), SyntaxError):
                self._report_syntax(module, texts[module], error)
        due = graphs[0].due()
        is_changed = any(graph.unit.changed for graph in graphs)
        lacking = []
        for graph in graphs:
            graph.reread()
            if not self.keep_missing:
                lacking += missing.check_graph(graph.graph, graph.names, run, self.codebases)
        if is_changed or contents.original_graph is not None:
            self.unit.fired |= {hook: None for graph in graphs for hook in graph.unit.fired}
            self.unit.record([*due, *graphs[0].due()])
        if not self._is_fresh() or any(unit.changed for _, unit in self.modules.values()):
            # A generated function falls back on what the code did, which may well be gone.
            present = [m for m in contents.modules() if m in self.modules and not is_generated(m)]
            gone = self._gone_in_source(present)
            if run.framework:
                lacking += missing.untranslated([*gone, *chain(*self.orphans.values())], run)
            else:
                self.gone = gone
                # No later load could find these, since nothing imports them any more.
                for module, found in self.orphans.items():
                    for mention in found:
                        doubt = missing.doubt_about(mention, run, contents, is_archived=False)
                        self.modules[module][1].raised[Raised(doubt, "no hook", texts[module])] = (
                            None
                        )
        self.gone += self._compiled_in_source()
        if run.problems or lacking:
            remedies = [missing.remedy(run, contents)] if lacking else []
            remedies += run.remedies()
            raise MigrationError(
                "The file cannot be migrated to run on what is installed here.",
                [*run.problems, *dict.fromkeys(lacking)],
                "\n\n".join([*remedies, *run.report.suggestions]).rstrip(),
            )
        self._update_requirements(graphs)

    def _report_syntax(self, module: SourceModule, before: str, error: SyntaxError) -> None:
        message = f"{module.path}:{error.lineno or 1}: this is not valid Python: {error.msg}."
        unit = self.modules[module][1]
        if unit.changed and parses(before):
            self.run.problems.append(f"{message} [{', '.join(hook.id for hook in unit.fired)}]")
        elif module.name in self.contents.codebases[self.modules[module][0]].modules:
            add_once(self.run.report.warnings, f"{message} Importing it fails.")

    def _update_requirements(self, graphs: list[GraphMigration]) -> None:
        """A hook may move a model off a library, or onto another."""
        contents, libraries = self.contents, self.run.libraries
        if not self.run.report.changes:
            return
        tops = {
            top_level(name.module) for graph in graphs for name in graph.names if not name.codebase
        }
        for module in contents.modules():
            tops |= set(re.findall(r"^[ \t]*(?:import|from) +(\w+)", module.text, re.M))
        for library, provided in list(contents.requirements.items()):
            if libraries.version(library) is None and not tops.intersection(provided):
                del contents.requirements[library]


_GUESSES = (Applicability.ASSUME_OLD, Applicability.ASSUME_NEW)
