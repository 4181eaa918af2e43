"""What the names in a file say about today's libraries, and about those that wrote it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from modelarchive.contents import SourceModule
from modelarchive.hooks.run.units import UNRECORDED, MigrationUnit, Run
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.targets import OPS, top_level
from modelarchive.releases import release_numbers
from modelarchive.report import add_once
from modelarchive.syntax.imports import imports_at, lineage
from modelarchive.syntax.nodes import COMPREHENSIONS, FUNCTIONS, dotted_name, futures_of
from modelarchive.syntax.scopes import Scopes

_ASKS_FOR_A_LIBRARY = re.compile(r"(?i)avail|installed|find_spec|\b_?has_")
_ASKS_FOR_WINDOWS = re.compile(
    r"(os\.name|sys\.platform|platform\.system\(\)) == '(nt|win32|Windows)'"
)
_MAY_SKIP = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.For, ast.While, ast.Match, *COMPREHENSIONS)


class Mention(NamedTuple):
    name: str
    place: str
    #: The nodes that name it are calls.
    is_called: bool = False
    #: The module that it is in, and its line there. None in the graph.
    module: SourceModule | None = None
    line: int = 0
    is_import: bool = False
    #: Importing its module runs it, whatever happens.
    is_eager: bool = False
    #: Says what it is, if it is a library's compiled code.
    compiled: str = ""


def mentions(editor: Editor) -> Iterator[Mention]:
    """The names from outside a module that it needs, unless it is ready for their absence."""
    scopes = editor.scopes
    bindings = [b for table in scopes.table.values() for found in table.values() for b in found]
    # Only these can stand for something from elsewhere, unless there is a star import.
    roots = {b.name for b in bindings if b.imported or (b.value and dotted_name(b.value))}
    for node in scopes.nodes:
        found: list[tuple[str, bool]] = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports = imports_at(node, editor.scopes.package)
            found = [(i.module if i.name in (None, "*") else i.target, False) for i in imports]
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            if "*" not in roots and (dotted_name(node) or "*").partition(".")[0] not in roots:
                continue
            site = next(editor.sites.names_ending_at(node), None)
            binding = site and site.meaning.binding
            if site and binding and not site.meaning.ambiguous:
                if _is_provided_for(editor, site.meaning.name, binding.node):
                    continue
                found = [(site.meaning.name, site.node is not site.spelling)]
        for name, is_called in found:
            if editor.store.is_archived(name) or not (
                editor.is_gone(name) or _is_lost_op(editor, name)
            ):
                continue
            trail = editor.branches.trail_at(node)
            if isinstance(node, ast.stmt) and _is_provided_for(editor, name, node):
                continue
            if _is_for_another_system(scopes, node):
                continue
            if trail is not None and not editor.branches.is_tentative(node):
                is_import = isinstance(node, ast.Import | ast.ImportFrom)
                line, is_eager = vars(node)["lineno"], _always_runs(editor.scopes, node)
                place = editor.place(node)
                yield Mention(name, place, is_called, editor.module, line, is_import, is_eager)


def _is_provided_for(editor: Editor, name: str, statement: ast.AST) -> bool:
    """Whether a library is absent, and the code imports it only if it is there."""
    if editor.unit.run.libraries.find(top_level(name)).module or editor.store.is_archived(name):
        return False
    tests = (outer.test for outer, _ in editor.scopes.ancestors(statement) if type(outer) is ast.If)
    is_asked = any(_ASKS_FOR_A_LIBRARY.search(ast.unparse(test)) for test in tests)
    return is_asked or editor.branches.is_tentative(statement)


def _is_for_another_system(scopes: Scopes, node: ast.AST) -> bool:
    """Python lacks Windows' functions elsewhere."""
    branches = (
        (o.test, inner in o.body) for o, inner in scopes.ancestors(node) if type(o) is ast.If
    )
    return os.name != "nt" and any(
        is_taken and _ASKS_FOR_WINDOWS.fullmatch(ast.unparse(test)) for test, is_taken in branches
    )


def _always_runs(scopes: Scopes, node: ast.AST) -> bool:
    if isinstance(scopes.scope_of(node), FUNCTIONS):
        return False
    lazy = "annotations" in futures_of(scopes.tree)
    return not any(
        isinstance(outer, _MAY_SKIP)
        or (lazy and inner in (vars(outer).get("annotation"), vars(outer).get("returns")))
        for outer, inner in scopes.ancestors(node)
    )


def _is_lost_op(editor: Editor, name: str) -> bool:
    """An op that is not registered, in a traced graph that imports nothing which could do so."""
    if editor.module.role != "traced" or not name.startswith(OPS):
        return False
    is_imported = name.split(".")[2] in editor.scopes.variables
    return not (is_imported or editor.unit.run.libraries.find(name).exists)


def orphans(editor: Editor) -> Iterator[Mention]:
    """Uses of a module that have no import left, after hooks rewrote its other uses."""
    for mention in mentions(editor) if editor.dropped else ():
        is_use = any(mention.name.startswith(f"{module}.") for module in editor.dropped)
        if is_use and not (mention.is_import or any(map(editor.is_hooked, lineage(mention.name)))):
            yield mention


def narrow(run: Run, units: list[MigrationUnit], gone: list[Mention]) -> None:
    """A name that is gone was used before the release that removed it."""
    limits: dict[str, list[tuple[str, Mention]]] = {}
    for mention in gone:
        removals: dict[str, str] = {}
        for match in run.index.matches(mention.name):
            boundary = match.hook.boundary
            if boundary and run.has_passed(boundary) and run.libraries.is_gone(match.prefix):
                removals[boundary.library] = boundary.version  # The last is the removal.
        library = run.libraries.library_of(top_level(mention.name))
        if library and (installed := run.libraries.version(library)):
            removals.setdefault(library, installed)
        for library, version in removals.items():
            limits.setdefault(library, []).append((version, mention))
    for library, found in limits.items():
        found.sort(key=lambda limit: release_numbers(limit[0]))
        for unit in units:
            _narrow(unit, library, found)


def _narrow(unit: MigrationUnit, library: str, limits: list[tuple[str, Mention]]) -> None:
    release = unit.release(library)
    limit = release and next(((v, m) for v, m in limits if release.straddles(v)), None)
    if not (release and limit):
        return
    before, mention = limit
    version = release.version
    if release is UNRECORDED or not release.precedes(before):
        candidates = (unit.run.release_before(library, before), release.earliest or "0")
        version = max(candidates, key=release_numbers)
    evidence = f"{mention.place} names {mention.name}, which is gone by {before}"
    unit.history.written_for = {
        **unit.history.written_for,
        library: replace(
            release, version=version, before=before, evidence=(*release.evidence, evidence)
        ),
    }
    add_once(unit.run.report.notes, f"Written for {library} older than {before}: {evidence}.")
    unit.reconsider()
