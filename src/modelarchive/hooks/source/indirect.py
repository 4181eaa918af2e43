"""Uses of a library that no name shows: through a variable that holds it, or by way of `eval`.

They cannot be rewritten, so a hook that may concern one is reported.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from modelarchive.hooks.run.units import Applicability
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.source.lookups import lookup_at
from modelarchive.hooks.targets import TENSOR, last_part
from modelarchive.syntax.nodes import defaults_of

_IMPORTS = ("importlib.import_module", "builtins.__import__")
_LOCATORS = ("pydoc.locate", "pkgutil.resolve_name")
_DOTTED = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")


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
    held = _held_modules(editor)

    def modules_in(value: ast.expr) -> list[str]:
        owner = value.func if isinstance(value, ast.Call) else value
        modules = held.get(getattr(owner, "id", None) or getattr(owner, "attr", ""), set())
        return sorted(modules - {editor.name_of(value)}) if modules else []

    for node in editor.scopes.nodes:
        if isinstance(node, ast.Attribute):
            yield from ((node, f"{module}.{node.attr}") for module in modules_in(node.value))
        elif (lookup := lookup_at(editor, node)) and lookup.owner and not lookup.is_test:
            for module in [*modules_in(lookup.owner), *_imported_by(editor, lookup.owner)]:
                members = {last_part(hook.name) for hook in editor.unit.run.index.under(module)}
                if members:
                    names = editor.strings_of(lookup.name, in_source=not editor.module.part)
                    yield from ((lookup.node, f"{module}.{n}") for n in sorted(members & names))
        elif isinstance(node, ast.Call) and node.args and not editor.module.part:
            # A library's own text spells nearly any name, and its imports are mostly lazy ones.
            yield from ((node, name) for name in sorted(_named_by_text(editor, node)))


def _held_modules(editor: Editor) -> dict[str, set[str]]:
    """The hooked modules that each variable, attribute or function may give."""
    scopes, held = editor.scopes, defaultdict(set)
    for node in scopes.nodes:
        parent = scopes.parents.get(node)
        if not isinstance(node, ast.Name | ast.Attribute) or isinstance(parent, ast.Attribute):
            continue
        module = editor.name_of(node) if isinstance(node.ctx, ast.Load) else None
        if module and editor.unit.run.index.under(module) and editor.sites.is_module(module):
            for holder in _holders(editor, node):
                held[holder].add(module)
    return dict(held)


def _imported_by(editor: Editor, value: ast.expr) -> Iterator[str]:
    """The modules that a value may be, if it is imported by a computed name."""
    is_lazy = editor.module.part or editor.name_of(value)
    for each in [] if is_lazy else editor.values_of(value) or [value]:
        match each:
            case ast.Call(func=function, args=[name, *_]) if editor.name_of(function) in _IMPORTS:
                yield from sorted(editor.strings_of(name))
            case ast.Subscript(value=table, slice=name) if editor.name_of(table) == "sys.modules":
                yield from sorted(editor.strings_of(name))


def _named_by_text(editor: Editor, call: ast.Call) -> set[str]:
    """The dotted names that a call may reach, if it is one that finds things by their text."""
    function, first = editor.name_of(call.func), call.args[0]
    if function in ("builtins.eval", "builtins.exec"):
        found = {name for text in editor.strings_of(first) for name in _DOTTED.findall(text)}
        return {editor.program.follow(f"{editor.module.name}.{name}").name for name in found}
    if function == "operator.methodcaller":
        return {f"{TENSOR}.{name}" for name in editor.strings_of(first, in_source=False)}
    if function in _LOCATORS:
        return {text.replace(":", ".") for text in editor.strings_of(first)}
    if editor.name_of(first) == "builtins.getattr" and len(call.args) == 3:
        # As in `reduce(getattr, path.split("."), torch)`.
        path, root = call.args[1], editor.name_of(call.args[2])
        text = getattr(getattr(path, "func", None), "value", path)
        return {f"{root}.{name}" for name in editor.strings_of(text)} if root else set()
    return set()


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
