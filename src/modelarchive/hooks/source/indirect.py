"""Uses of a library that no name shows: by a computed name, or through a variable that holds it.

They cannot be rewritten, so a hook that may concern one is reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from modelarchive.hooks.run.units import Applicability
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.targets import last_part
from modelarchive.syntax.nodes import defaults_of


def doubt_indirect_uses(editor: Editor) -> None:
    unit = editor.unit
    if unit.role != "module":
        return  # Generated source names every operator that it calls.
    for node, name in _indirect_uses(editor):
        for hook, _, _ in unit.run.index.matches(name):
            applies = (
                unit.is_due(hook) and unit.applicability(hook, name) is not Applicability.ASSUME_NEW
            )
            if applies and not hook.harmless and editor.branches.trail_at(node):
                unit.doubt(
                    editor.place(node),
                    f"this may be {name}, which has changed, and was left "
                    "as it is. Spell the name out in the source to have it rewritten.",
                    hook,
                )
                break


def _indirect_uses(editor: Editor) -> Iterator[tuple[ast.expr, str]]:
    scopes, program, run = editor.scopes, editor.sites.program, editor.unit.run
    held: dict[str, set[str]] = {}
    for node in scopes.nodes:
        parent = scopes.parents.get(node)
        if not isinstance(node, ast.Name | ast.Attribute) or isinstance(parent, ast.Attribute):
            continue
        module = program.name(scopes, node) if isinstance(node.ctx, ast.Load) else None
        if not module or not run.index.under(module) or not editor.sites.is_module(module):
            continue
        match parent:
            case ast.Call(func=ast.Name(id="getattr"), args=[owner, member, *_]) if owner is node:
                # Libraries look up a dtype by its name, and their text spells nearly any word.
                is_dtype = editor.module.part and "dtype" in ast.unparse(member)
                if not (isinstance(member, ast.Constant) or is_dtype):
                    members = {last_part(hook.name) for hook in run.index.under(module)}
                    yield from ((parent, f"{module}.{m}") for m in sorted(members & run.strings()))
            case _:
                for holder in _holders(editor, node):
                    held.setdefault(holder, set()).add(module)
    for node in scopes.nodes if held else ():
        if isinstance(node, ast.Attribute):
            owner = node.value.func if isinstance(node.value, ast.Call) else node.value
            modules = held.get(getattr(owner, "id", None) or getattr(owner, "attr", ""), ())
            known = program.name(scopes, node.value)
            yield from ((node, f"{m}.{node.attr}") for m in sorted(modules) if known != m)


def _holders(editor: Editor, value: ast.expr) -> Iterator[str]:
    """The variables, attributes or functions that give `value` to the code after it."""
    for parent, child in editor.scopes.ancestors(value):
        if isinstance(parent, ast.arguments):
            yield from (each.arg for each, default in defaults_of(parent) if default is child)
        elif isinstance(parent, ast.Assign):
            yield from (getattr(t, "id", None) or getattr(t, "attr", "") for t in parent.targets)
        elif isinstance(parent, ast.Return):
            functions = (outer for outer, _ in editor.scopes.ancestors(parent))
            yield next(
                f.name for f in functions if isinstance(f, ast.FunctionDef | ast.AsyncFunctionDef)
            )
        elif isinstance(parent, ast.keyword) and parent.arg:
            yield parent.arg
        elif isinstance(parent, ast.IfExp | ast.BoolOp):
            continue
        return
