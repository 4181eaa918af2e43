"""Until Python 3.13, `locals()`, `exec` and `eval` shared one dictionary in each run of a function,
so one of them could read what another had put there."""

import ast
import re
import sys
from collections import defaultdict
from typing import Any

from modelarchive.hooks import Meta, Source, import_hook

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CHANGING = ("update", "setdefault", "__setitem__")
_SHARED = "_shared_locals"


def refreshed_locals(shared: dict[str, Any]) -> dict[str, Any]:
    caller = sys._getframe(1)
    code, variables = caller.f_code, caller.f_locals
    for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        if name in variables and variables[name] is not shared:
            shared[name] = variables[name]
        else:
            shared.pop(name, None)
    return shared


@import_hook(saved_with="python<3.13", per="module")
def share_locals(meta: Meta) -> None:
    """What `exec` or `locals()` sets in a function, a later `eval` or `locals()` sees."""
    text = meta.module_src
    if not any(word in text for word in ("exec", "locals()", "vars()")):
        return
    if not re.search(r"\b(exec\s*\(|(locals|vars)\(\))", text) or not (source := meta.parse()):
        return
    uses: dict[ast.FunctionDef, list[ast.Call]] = defaultdict(list)
    for call in source.nodes(ast.Call):
        if _uses_locals(source, call) and isinstance(scope := source.scope(call), ast.FunctionDef):
            uses[scope].append(call)
    for function, calls in uses.items():
        repeats = any(isinstance(n, ast.For | ast.While) for n in source.ancestors(calls[0]))
        if (len(calls) > 1 or repeats) and any(_writes(source, call) for call in calls):
            _share(source, function, calls)
    source.commit()


def _uses_locals(source: Source, call: ast.Call) -> bool:
    if source.is_builtin(call.func, "exec", "eval"):
        is_implicit = len(call.args) == 1 and not isinstance(call.args[0], ast.Starred)
    else:
        is_implicit = source.is_builtin(call.func, "locals", "vars") and not call.args
    # A comprehension had a dictionary of its own.
    return is_implicit and not any(
        isinstance(outer, _COMPREHENSIONS) and call not in ast.walk(outer.generators[0].iter)
        for outer in source.ancestors(call)
    )


def _writes(source: Source, call: ast.Call) -> bool:
    if source.is_builtin(call.func, "exec"):
        strings = (n for n in source.nodes(ast.Constant, call) if isinstance(n.value, str))
        first = min(strings, key=source.span, default=None)
        return first is None or not str(first.value).startswith("self.")
    if source.is_builtin(call.func, "eval"):
        return False
    holders: list[ast.expr] = [call]
    match source.parents[call]:
        case ast.Assign([ast.Name(name)]):
            holders = [n for n in source.nodes(ast.Name, source.scope(call)) if n.id == name]
    for holder in holders:
        match source.parents[holder]:
            case ast.Subscript(ctx=ast.Store()) | ast.Call(ast.Name(id="exec")):
                return True
            case ast.Attribute(attr=method) if method in _CHANGING:
                return True
    return False


def _share(source: Source, function: ast.FunctionDef, calls: list[ast.Call]) -> None:
    shared = f"{source.meta.use(refreshed_locals)}({_SHARED})"
    for call in calls:
        if call.args:
            end = source.span(call)[1] - 1
            has_comma = "," in source.text[source.span(call.args[0])[1] : end].partition("#")[0]
            source.splice(end, end, f"{'' if has_comma else ','} globals(), {shared}")
        else:
            source.replace(call, shared)
    first = next(node for node in function.body if not set(ast.walk(node)).isdisjoint(calls))
    start = source.span(first)[0]
    before = source.text[source.text.rfind("\n", 0, start) + 1 : start]
    source.splice(start, start, f"{_SHARED} = {{}}" + ("; " if before.strip() else f"\n{before}"))
