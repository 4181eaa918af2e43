"""Tells the calls at a module's top level that can change nothing a model reads.

A library's check of its dependencies' versions is one, and would refuse today's.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.statements import CodeUses, Statement

#: Calls of Python's own that can make a difference to later code.
_LASTING = re.compile(
    r"(copyreg|ctypes|decimal|importlib|random|sys|os\.(environ|chdir|putenv))\b.*"
    r"|builtins\.(delattr|exec|setattr)"
)


def is_inert(
    names: NameResolver,
    find: Callable[[str], SlicedModule | None],
    source: SlicedModule,
    statement: Statement,
) -> bool:
    """Whether it only calls functions that, however deep, assign and import nothing of ours."""
    # A function may alter what it is given, and that is not followed.
    given = {name.partition(".")[0] for name in statement.eager.passed} - statement.binds
    if (
        given
        or not statement.changes
        or not isinstance(statement.node, ast.Expr | ast.If | ast.For)
    ):
        return False
    pending: dict[CodeUses, SlicedModule] = {statement.eager: source}
    seen = set(pending)
    while pending:
        code, home = pending.popitem()
        if code.changes - code.calls or code.is_reflective or code.computed_imports:
            return False
        if any(find(entry.candidates()[-1]) for entry in code.imports):
            return False
        starts = {path[0]: via for path, via in code.uses}
        for call in (call for call in code.calls if call.partition(".")[0] in starts):
            first, dot, rest = call.partition(".")
            via = starts[first]
            is_builtin = via is None and not (home.binders(first) or home.stars())
            start = via.target if via else f"{'builtins' if is_builtin else home.name}.{first}"
            name = names.follow(start + dot + rest).name
            module, _, last = name.rpartition(".")
            owner = find(module) if module else None
            binders = owner.binders(last) if owner else []
            if owner and binders and all(isinstance(s.node, ast.FunctionDef) for s in binders):
                pending |= {b: owner for s in binders for b in s.bodies.values() if b not in seen}
                seen |= pending.keys()
            elif binders:
                return False  # It is a class of ours, or a callable that we cannot see into.
            elif call in code.changes and (
                name.partition(".")[0] not in sys.stdlib_module_names or _LASTING.fullmatch(name)
            ):
                return False
    return True
