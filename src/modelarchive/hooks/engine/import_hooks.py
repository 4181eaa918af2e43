"""Running import hooks, which edit source as text, and merging what they make of each instance."""

from __future__ import annotations

import difflib
from collections import defaultdict
from typing import Any, NamedTuple

from modelarchive.contents import Contents, Library, SourceModule
from modelarchive.graph.nodes import Global, Object
from modelarchive.hooks.adapters.definitions import definition_of
from modelarchive.hooks.adapters.spelling import Imports
from modelarchive.hooks.objects.graph import GraphMigration
from modelarchive.hooks.registry import Boundary, Hook
from modelarchive.hooks.run.units import Applicability, MigrationUnit
from modelarchive.hooks.source.editor import imports_position
from modelarchive.hooks.subjects.calls import Context, Refused
from modelarchive.hooks.subjects.meta import Meta
from modelarchive.hooks.targets import is_under
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.releases import release_numbers
from modelarchive.syntax.parse import parse, words_of
from modelarchive.syntax.splicing import Splicer

#: What NVlabs' persistence, whose hooks these are modelled on, gives as `meta.version`.
_NVLABS_VERSION = 6


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def edits_between(old: str, new: str) -> list[Edit]:
    """By line, and within a line less what is the same at both ends."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    starts = [0]
    for line in before:
        starts.append(starts[-1] + len(line))
    edits = []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        blocks = [(a + i, a + i + 1, c + i, c + i + 1) for i in range(b - a)]
        for a1, b1, c1, d1 in (
            [] if tag == "equal" else blocks if b - a == d - c else [(a, b, c, d)]
        ):
            was, now = "".join(before[a1:b1]), "".join(after[c1:d1])
            head = _shared_length(was, now)
            tail = _shared_length(was[head:][::-1], now[head:][::-1])
            edits.append(Edit(starts[a1] + head, starts[b1] - tail, now[head : len(now) - tail]))
    return edits


def merged(old: str, versions: list[str]) -> str:
    """Raises `ValueError` with the line at which two versions disagree."""
    distinct = list(dict.fromkeys(text for text in versions if text != old))
    if len(distinct) < 2:
        return distinct[0] if distinct else old
    pieces: list[str] = []
    position, last_start = 0, -1
    for edit in sorted({edit for text in distinct for edit in edits_between(old, text)}):
        if edit.start < position or edit.start == last_start:
            raise ValueError(old.count("\n", 0, edit.start) + 1)
        pieces += (old[position : edit.start], edit.text)
        position, last_start = edit.end, edit.start
    return "".join([*pieces, old[position:]])


def call_with(hook: Hook, meta: Meta) -> Meta:
    assert hook.function is not None
    result = hook.function(meta) or meta
    if not isinstance(result, Meta) or not isinstance(result.module_src, str):
        raise TypeError("an import hook returns its meta, whose module_src is text")
    return result


class ImportHooks:
    def __init__(
        self, contents: Contents, codebases: Codebases, graphs: list[GraphMigration]
    ) -> None:
        self._contents, self._codebases = contents, codebases
        self._instances: dict[tuple[str, str], list[tuple[GraphMigration, Object]]] = defaultdict(
            list
        )
        for graph in graphs:
            for node in graph.nodes:
                if type(node) is Object and (name := node.maker_name) and name.codebase:
                    self._instances[name.codebase, name.module].append((graph, node))

    def apply(self, key: str, module: SourceModule, unit: MigrationUnit) -> None:
        hooks = [hook for hook in unit.run.hooks if hook.kind == "import" and unit.is_due(hook)]
        library = self._library(key, module)
        # `save` found no need of its copy's binaries, and an edit would rule out the installed one.
        may_mend = library is None or library.untried
        hooks = [h for h in hooks if not h.mends or (may_mend and is_under(module.name, h.mends))]
        if module.role != "module" or not hooks:
            return
        imports = Imports(self._codebases.store(key), words_of(module.text), "_")
        for hook in hooks:
            with unit.blaming(hook, module.path, unit.applicability(hook, "")):
                try:
                    self._run(hook, key, module, unit, imports)
                except Refused as refusal:
                    if unit.applicability(hook, "") is not Applicability.ASSUME_NEW:
                        unit.problem(f"{module.path}: {refusal}", hook, is_refusal=True)
        used = [line for line in imports.lines if line.rpartition(" ")[2] in words_of(module.text)]
        if used:
            try:
                splicer = Splicer(module.text)
                module.text = splicer.result(
                    *imports_position(parse(module.text).body, splicer, used)
                )
            except SyntaxError:
                pass  # That it does not parse is reported in its turn.

    def _library(self, key: str, module: SourceModule) -> Library | None:
        libraries = self._contents.codebases[key].libraries
        return libraries.get(module.part.library) if module.part else None

    def _run(
        self, hook: Hook, key: str, module: SourceModule, unit: MigrationUnit, imports: Imports
    ) -> None:
        siblings = frozenset(self._contents.codebases[key].modules)
        version = _NVLABS_VERSION if "nvlabs" in (self._contents.origin or "") else 1

        def predates(text: str) -> bool:
            boundary, library = Boundary.parse(text), self._library(key, module)
            if library and module.part and module.part.library == boundary.library:
                return release_numbers(library.version) < boundary.numbers
            return unit.predates(text, hook, module.path)

        context = Context(module.path, predates, strings=unit.run.strings)
        context.is_guessed = unit.applicability(hook, "") is not Applicability.APPLY

        def use(adapter: Any) -> str:
            return imports.definition(definition_of(adapter, hook))

        texts, commits, names = [], [], self._codebases.program(key)
        instances = [(None, None)] if hook.per_module else self._instances[key, module.name]
        for graph, node in instances:
            name = node and node.maker_name
            if hook.name and not is_under(str(name or module.name), hook.name):
                continue
            draft = graph.draft(node, hook)[0] if graph else None
            view = draft.module(node, str(name)) if draft and node else None
            class_name, state = (name.qualname, view.state) if name and view else (None, None)
            meta = Meta(context, module, siblings, version, use, class_name, state, names)
            meta = call_with(hook, meta)
            texts.append(meta.module_src)
            if graph and node and name and draft and view:
                view.state = meta.state
                if draft.close(view) or meta.class_name != class_name:
                    maker = Global(name._replace(qualname=str(meta.class_name)))
                    commits.append((graph, node, draft, maker))
        try:
            text = merged(module.text, texts)
        except ValueError as line:
            unit.problem(f"{module.path}:{line}: its edits for different instances overlap.", hook)
            return
        applies = unit.applicability(hook, "")
        if applies is not Applicability.APPLY and (
            text != module.text or commits or context.warnings
        ):
            unit.guess(hook.boundary, hook, module.path)
        if applies is Applicability.ASSUME_NEW or not texts:
            return
        unit.fired[hook] = None
        for message, number in context.warnings:
            unit.doubt(f"{module.path}:{number}" if number else module.path, message, hook)
        for graph, node, draft, maker in commits:
            if hook.id not in graph.unit.settled:
                draft.commit()
                node.maker = maker
                graph.unit.fired[hook] = None
                graph.unit.change(
                    hook, graph.place(node), None, "; ".join(draft.summary) or f"-> {maker.name}"
                )
                graph.mend_ties()
        if text != module.text:
            first = module.text.count("\n", 0, _shared_length(module.text, text)) + 1
            unit.change(hook, module.path, first, hook.summary or "edited the text")
            module.text = text
