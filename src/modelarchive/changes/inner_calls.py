"""Spells out a library's calls of itself, so that they compare by what the callee is given.

A caller whose text is the same has still changed if a default that it relies on has.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from modelarchive.changes.canonical import plain
from modelarchive.changes.folding import unless_it_is
from modelarchive.changes.signatures import Signatures

#: The two signatures of a function or class, by its name in canonical code.
Callees = Callable[[str], Signatures | None]


def spelled_out(node: ast.AST, callees: Callees, is_old: bool) -> None:
    """Edit canonical code in place: arguments get new keywords, and defaults are written out."""
    for call in [each for each in ast.walk(node) if isinstance(each, ast.Call)]:
        signatures = callees(call.func.id) if isinstance(call.func, ast.Name) else None
        if signatures is None:
            continue
        own = signatures.then if is_old else signatures.now
        renamed = signatures.edits.renamed if is_old else {}
        given = {each.arg or "**": each.value for each in call.keywords}
        is_starred = any(isinstance(each, ast.Starred) for each in call.args)
        if not is_starred and len(call.args) <= len(own.positional):
            given |= dict(zip(own.positional, call.args, strict=False))
            call.args = []
        if len(given) < len(call.keywords):
            continue  # It has several `**`.
        defaults = {k: plain(v) for k, v in own.defaults.items() if k not in signatures.fresh}
        values = {renamed.get(name, name): value for name, value in (defaults | given).items()}
        for name, default in signatures.fresh.items():
            if name in values and default is not None and not is_old:
                values[name] = unless_it_is(values[name], default)
        call.keywords = [ast.keyword(name, values[name]) for name in sorted(values)]
