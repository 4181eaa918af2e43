"""`apply_hooks`: bring a file's contents from the releases that wrote it to those installed."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from functools import cache, partial
from itertools import chain

from modelarchive.contents import Contents, History, SourceModule
from modelarchive.errors import MigrationError
from modelarchive.graph.nodes import Name
from modelarchive.graph.walk import copy_graph, globals_in, strings_in
from modelarchive.hooks.adapters.store import drop_unused, is_generated, is_pack_adapter
from modelarchive.hooks.engine import missing
from modelarchive.hooks.engine.evidence import Mention, mentions, narrow, orphans
from modelarchive.hooks.engine.import_hooks import ImportHooks
from modelarchive.hooks.engine.live import edit_live_instance
from modelarchive.hooks.objects.graph import GraphMigration, dotted
from modelarchive.hooks.registry import FRAMEWORKS, Hook, registered
from modelarchive.hooks.run import history
from modelarchive.hooks.run.index import trigger_of
from modelarchive.hooks.run.units import Applicability, Guess, MigrationUnit, Run, words_of
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.source.rewriter import Rewriter
from modelarchive.hooks.source.traced_calls import TracedCalls
from modelarchive.hooks.targets import name_of, top_level
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.releases import Release, Stack
from modelarchive.report import Report, add_once
from modelarchive.syntax.parse import parses, split_lines
from modelarchive.util.text import one_line

__all__ = ["Guess", "apply_hooks", "edit_live_instance", "is_pack_adapter", "module_hooks_due"]


def apply_hooks(
    contents: Contents,
    report: Report,
    *,
    saved_with: Stack,
    source_for: Stack,
    keep_original: bool,
) -> list[Guess]:
    """Edit `contents` in place, and return the guesses that made a difference."""
    framework = contents.origin if contents.origin in FRAMEWORKS else None
    others = set(FRAMEWORKS) - {framework}
    hooks = [h for h in registered() if h.boundary is None or h.boundary.library not in others]
    run = Run(hooks, report, framework, strings=cache(partial(_strings, contents)))
    if contents.origin is None:
        # A library that was archived with the model is still the release that wrote it.
        tops = {top_level(m.name) for m in contents.modules() if m.role == "module"}
        run.bundled = {top.replace("_", "-").lower() for top in tops}
    texts = {module: module.text for module in contents.modules()}
    existing = set(contents.codebases)
    missing.check_pins({**saved_with, **source_for}, contents, run)
    _rewind_if_needed(contents, run, saved_with, source_for)
    _Migration(contents, run, keep_original).apply()
    for key in contents.codebases.keys() - existing:
        if not contents.codebases[key].modules:
            del contents.codebases[key]
    for record in (contents.history, *(module.history for module in contents.modules())):
        for doubt in record.doubts:
            add_once(report.warnings, doubt)
    missing.check_libraries(contents, run)
    report.diff += "".join(_diff(module, texts.get(module)) for module in contents.modules())
    return run.guesses


def _strings(contents: Contents) -> set[str]:
    quoted = (re.findall(r"""["'](\w+)["']""", module.text) for module in contents.modules())
    return strings_in(contents.graph).union(*quoted)


def module_hooks_due(history: History, classes: Iterable[type]) -> list[Hook]:
    """The module hooks of users and other packs that instances of `classes` would have had."""
    run = Run(list(registered()), Report(), None)
    unit = MigrationUnit(run, History(history.written_for))
    names = dict.fromkeys(name_of(base) for cls in classes for base in cls.__mro__)
    hooks = dict.fromkeys(match.hook for name in names for match in run.index.matches(name))
    return [h for h in hooks if h.kind == "module" and h.pack != "builtin" and unit.is_due(h)]


def _rewind_if_needed(contents: Contents, run: Run, saved_with: Stack, source_for: Stack) -> None:
    """Go back to the original if a release, a revision or the set of hooks is new."""
    modules = contents.modules()
    given = [(m.history, {**saved_with, **source_for}) for m in modules if m.role != "adapter"]
    restated = [
        h for h, pins in [(contents.history, saved_with), *given] if history.restate(h, pins)
    ]
    for record in restated:
        if not record.applied:
            history.withdraw_doubts(record)
    records = [h for h in (contents.history, *(m.history for m in modules)) if h.applied]
    is_restated = any(record.applied for record in restated)
    is_outdated = any(history.is_outdated(record, run) for record in records)
    if not (is_restated or is_outdated or (records and _has_new_hooks(contents, run))):
        return
    lost = sorted({name for record in records for name in history.unavailable(record, run.hooks)})
    if lost and is_restated:
        raise MigrationError(
            "A new release means migrating again from the original, with hooks that are absent.",
            lost,
            "Install their pack or load their file, and try again.",
        )
    if lost:
        if is_outdated:
            run.report.warnings.append(
                "A hook that migrated this archive has been revised, but it cannot be migrated "
                f"again without these, which are absent or older: {', '.join(lost)}."
            )
        return
    run.report.notes.append("Migrated again from the original.")
    unreached = _revised_since_saving(contents, records, run)
    if contents.original_graph is not None:
        contents.graph, contents.original_graph = contents.original_graph, None
    run.examples_settled = frozenset(contents.history.applied)
    history.forget(contents.history)
    for hook in unreached:
        MigrationUnit(run, contents.history).doubt(
            "This was loaded with an earlier revision of a hook and saved again, so the new one "
            "reaches its source but not its weights. Migrate the first file again.",
            hook,
        )
    for module in modules:
        if module.role != "adapter" or module.original is not None:
            history.forget(module.history)
        module.text, module.original = module.original or module.text, None
    _drop_unused(contents)


def _revised_since_saving(contents: Contents, records: list[History], run: Run) -> list[Hook]:
    """The revised module hooks whose work is in a graph that was captured from live objects."""
    graph = MigrationUnit(run, contents.history)
    return [
        hook
        for hook in run.hooks
        if hook.kind == "module" and graph.applicability_at(hook.boundary) is Applicability.SKIP
        if any(record.applied.get(hook.id, hook.revision) < hook.revision for record in records)
    ]


def _has_new_hooks(contents: Contents, run: Run) -> bool:
    """Whether a hook that the archive has not had may concern what others have changed."""
    for module in contents.modules():
        if module.original is not None:
            unit = MigrationUnit(run, module.history, module.role)
            if any(_is_pending(unit, hook) for hook in _triggered(run, module)):
                return True
    if contents.original_graph is None:
        return False
    unit, codebases = MigrationUnit(run, contents.history), Codebases(contents, run)
    graphs = (contents.original_graph, contents.graph)
    due = [hook for graph in graphs for hook in GraphMigration(graph, unit, codebases).due()]
    return any(_is_pending(unit, hook) for hook in due)


def _is_pending(unit: MigrationUnit, hook: Hook) -> bool:
    return (
        unit.is_due(hook) and unit.applicability_at(hook.boundary) is not Applicability.ASSUME_NEW
    )


def _triggered(run: Run, module: SourceModule) -> list[Hook]:
    words = words_of(module.text) | words_of(module.original or "") | {""}
    return [hook for hook in run.hooks if trigger_of(hook) in words]


def _drop_unused(contents: Contents) -> None:
    if any(module.role == "adapter" for module in contents.modules()):
        graphs = [*contents.graphs(), *filter(None, [contents.original_graph])]
        names = {node.name for graph in graphs for node in globals_in(graph)}
        for key, codebase in contents.codebases.items():
            drop_unused(codebase, {name.module for name in names if name.codebase == key})


class _Migration:
    def __init__(self, contents: Contents, run: Run, keep_original: bool) -> None:
        self.contents, self.run, self.keep_original = contents, run, keep_original
        self.codebases = Codebases(contents, run)
        self.unit = MigrationUnit(run, contents.history)
        self.modules = {
            module: (key, MigrationUnit(run, module.history, module.role))
            for key, codebase in contents.codebases.items()
            for module in codebase.modules.values()
        }
        self.rewriters: dict[SourceModule, Rewriter | None] = {}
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
            and all(stack[library] == Release(installed) for stack in stacks if library in stack)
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
                        MigrationUnit(self.run, module.history, module.role),
                    )
                    texts[module] = module.text

    def _finish(self, graphs: list[GraphMigration], texts: dict[SourceModule, str]) -> None:
        contents, run = self.contents, self.run
        self._forget_parses()
        if self.unit.changed or any(unit.changed for _, unit in self.modules.values()):
            _drop_unused(contents)
        for module, (key, unit) in self.modules.items():
            if module.text != texts[module] and module.original is None:
                module.original = texts[module]
            if unit.changed or (unit.fired and module.original is not None):
                unit.record(_triggered(run, module))
            if isinstance(error := self.codebases.parsed(key, module.name), SyntaxError):
                self._report_syntax(module, texts[module], error)
        due = graphs[0].due()
        is_changed = any(graph.unit.changed for graph in graphs)
        lacking = []
        for graph in graphs:
            graph.reread()
            lacking += missing.check_graph(graph.graph, graph.names, run, self.codebases)
        if is_changed or contents.original_graph is not None:
            self.unit.fired |= {hook: None for graph in graphs for hook in graph.unit.fired}
            self.unit.record([*due, *graphs[0].due()])
        if not self._is_fresh() or any(unit.changed for _, unit in self.modules.values()):
            optional = {name for code in contents.codebases.values() for name in code.absent}
            # A generated function falls back on what the code did, which may well be gone.
            present = [m for m in contents.modules() if m in self.modules and not is_generated(m)]
            gone = self._gone_in_source(present)
            if run.framework:
                lacking += missing.untranslated([*gone, *chain(*self.orphans.values())], run)
            else:
                for warning in missing.warnings_of(gone, optional, run):
                    add_once(run.report.warnings, warning)
                # No later load could find these, since nothing imports them any more.
                for module, found in self.orphans.items():
                    for warning in missing.warnings_of(found, optional, run):
                        add_once(module.history.doubts, f"{warning} [no hook]")
        if run.problems or lacking:
            remedies = [missing.remedy(run)] if lacking else []
            remedies += ["Repair the hook in brackets, or override it with your own."] * bool(
                run.problems
            )
            raise MigrationError(
                "The file cannot be brought to the installed libraries.",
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


def _diff(module: SourceModule, before: str | None) -> str:
    path = one_line(module.path)
    old, new = (
        [s.rstrip("\r\n") for s in split_lines(text)] for text in (before or "", module.text)
    )
    source = "/dev/null" if before is None else f"a/{path}"
    lines = difflib.unified_diff(old, new, source, f"b/{path}", lineterm="")
    return "" if before == module.text else "".join(line + "\n" for line in lines)
