"""Repairing the import statements that name what has moved or is gone."""

from __future__ import annotations

import ast
import re

from modelarchive.environment.installed import is_platform
from modelarchive.hooks.adapters.guards import as_one_call
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.units import AppliedHooks
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.subjects.terms import AdapterSource, Form, Invocation
from modelarchive.hooks.targets import last_part, top_level
from modelarchive.syntax.imports import Import, imports_at


def repair_import(editor: Editor, statement: ast.Import | ast.ImportFrom) -> None:
    imports = list(imports_at(statement, editor.scopes.package))
    trail = editor.branches.trail_at(statement)
    if not imports or trail is None:
        return
    hooks: list[Hook] = []
    repairs = {
        alias: lines
        for alias, imported in zip(statement.names, imports, strict=True)
        if (lines := _repaired(editor, statement, imported, trail, hooks)) is not None
    }
    if repairs:
        lines = [*_remainder(editor, statement, set(repairs)), *sum(repairs.values(), [])]  # noqa: RUF017
        indentation = editor.splicer.indentation(statement)
        separator = "; " if indentation is None else editor.splicer.newline + indentation
        chain = editor.chain(statement, Form.MENTION)
        chain.edits += hooks
        is_alone = indentation == "" and editor.splicer.ends_line(statement)
        editor.write(
            statement, separator.join(dict.fromkeys(lines)) or ("" if is_alone else "pass"), chain
        )


def _repaired(
    editor: Editor, statement: ast.stmt, imported: Import, trail: AppliedHooks, hooks: list[Hook]
) -> list[str] | None:
    """The statements that take the place of one name of an import. None if it stays."""
    is_module = imported.name in (None, "*")
    name = imported.module if is_module else editor.program.follow(imported.target).name
    run, use = editor.unit.run, Invocation(name)
    chain = editor.chain(statement, Form.MENTION)
    match = chain.next_match(use, trail)
    below = [] if match else list(filter(editor.unit.is_due, run.index.under(name)))
    if not (match or below):
        return None
    is_gone = editor.is_gone(name)
    if not is_gone and not (match and match.hook.kind == "rename" and not match.hook.keywords):
        return None  # Its uses are rewritten, and the import does no harm.
    new = as_one_call(use, chain.follow(use, trail, Facts()), Form.MENTION, editor.store).target
    if new == name or chain.needs_arguments or (is_module and isinstance(new, AdapterSource)):
        if not (is_gone and (below or chain.needs_arguments)):
            return None
        if below and _must_still_fail(editor, statement, imported):
            return None
        # Each use is rewritten in full, and imports what it needs.
        hooks += chain.edits or [match.hook if match else below[0]]
        return _dropped(editor, statement, imported)
    hooks += chain.edits
    variable = imported.binds
    if variable is None:
        return [f"from {new} import *"]
    if imported.name is None and variable == top_level(name) != name:
        is_free = top_level(str(new)) not in editor.scopes.variables - {variable}
        kept = [] if top_level(str(new)) == variable else _dropped(editor, statement, imported)
        return [
            *kept,
            f"import {new}" if is_free else f"import {new} as {editor.imports.fresh('moved')}",
        ]
    editor.rebound[statement, variable] = new
    return _binding(editor, new, variable)


def _must_still_fail(editor: Editor, statement: ast.stmt, imported: Import) -> bool:
    """Whether dropping an absent library's import would only turn its error into a `NameError`."""
    top, scopes = imported.top_level, editor.scopes
    if editor.unit.run.framework or is_platform(top) or not editor.is_gone(top):
        return False
    uses = [
        scopes.parents[node]
        for node in scopes.nodes
        if isinstance(node, ast.Name) and node.id == imported.binds
    ]
    names = (editor.name_of(use) if isinstance(use, ast.Attribute) else None for use in uses)
    covered = [bool(n and (editor.is_hooked(n) or editor.unit.run.index.under(n))) for n in names]
    return not all(covered) and (editor.branches.is_tentative(statement) or not any(covered))


def _dropped(editor: Editor, statement: ast.stmt, imported: Import) -> list[str]:
    top = imported.top_level
    if imported.name is None and imported.binds == top and not editor.is_gone(top):
        return [f"import {top}"]
    if imported.binds is not None:
        editor.rebound[statement, imported.binds] = None
        editor.dropped.add(imported.target)
    return []


def _binding(editor: Editor, target: str | AdapterSource, variable: str) -> list[str]:
    if isinstance(target, AdapterSource):
        module, member = editor.store.place(target), target.name
    else:
        module, member = target.rpartition(".")[0], last_part(target)
        home = editor.store.module_of(target)
        if home not in (module, target):  # A member of a class, or an op.
            return [f"{variable} = {editor.imports.name(target, top_is_free=False)}"]
    alias = "" if member == variable else f" as {variable}"
    return [f"from {module} import {member}{alias}" if module else f"import {member}{alias}"]


def _remainder(
    editor: Editor, statement: ast.Import | ast.ImportFrom, removed: set[ast.alias]
) -> list[str]:
    """The statement without some of its names."""
    kept = [alias for alias in statement.names if alias not in removed]
    text = editor.splicer.text(statement)
    if kept and text.endswith(")") and statement.lineno != statement.end_lineno:
        offset = editor.splicer.span(statement)[0]
        for start, end in sorted(map(editor.splicer.span, removed), reverse=True):
            text = text[: start - offset] + re.sub(r"^\s*,[ \t]*", "", text[end - offset :])
        return [re.sub(r"(\r?\n)[ \t]+\r?\n", r"\1", text)]
    names = ", ".join(map(ast.unparse, kept))
    if isinstance(statement, ast.Import):
        return [f"import {names}"] if kept else []
    return [f"from {'.' * statement.level}{statement.module or ''} import {names}"] if kept else []
