"""Code that asks whether torch has a name, and has its own version for when it does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from modelarchive.hooks import Meta, Source, import_hook

#: An attribute inside one of these may never have been read.
_MAY_SKIP = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.comprehension)
_CATCH_ALL = {"Exception", "BaseException"}
#: One hook has all the names that came up to this release.
_FIRST_BOUNDARY = "2.13"
_COLLECTIONS = ("frozenset", "list", "set", "sorted", "tuple")
_MAY_ASK = re.compile(r"\b(hasattr|getattr|except|dir|vars|__dict__|__all__)\b")


_Additions = dict[str, tuple[str, str]]


@cache
def _additions() -> dict[str, tuple[str, str]]:
    """For each name, the first release that may have had it, and the first that is known to."""
    found: dict[str, tuple[str, str]] = {}
    for block in files(__package__).joinpath("additions.txt").read_text().split("\n\n"):
        without, having, *names = block.split()
        major, minor = without.split(".")
        found |= {f"torch.{name}": (f"{major}.{int(minor) + 1}", having) for name in names}
    return found


def unless_added(name: Any, added: tuple[str, ...]) -> Any:
    """A name that nothing has, in place of one that the old torch lacked."""
    return f"{name} (not in the old torch)" if name in added else name


def _only_refuses(source: Source, test: ast.AST) -> bool:
    """Code that would have raised shows that it ran on a release which had the name."""
    statement = next(node for node in source.ancestors(test) if isinstance(node, ast.stmt))
    branches = [*statement.body, *statement.orelse] if isinstance(statement, ast.If) else []
    return isinstance(statement, ast.Assert) or any(
        isinstance(node, ast.Raise) for node in [statement, *branches]
    )


def _survives(attempt: ast.Try, error: str) -> bool:
    return any(
        not isinstance(handler.body[-1], ast.Raise)
        and (
            not handler.type
            or {error, *_CATCH_ALL} & {*re.findall(r"\w+", ast.unparse(handler.type))}
        )
        for handler in attempt.handlers
    )


def _public(name: str | None) -> str:
    """A layer came to `torch.nn` and to the module that defines it at once."""
    return re.sub(r"^torch\.nn\.modules(\.[a-z_]+)?\b", "torch.nn", name or "")


def _listed(source: Source, table: ast.expr, depth: int = 5) -> str:
    """The module whose members `table` lists, as `dir(nn)` does. Empty for anything else."""
    match table:
        case ast.Attribute(value=owner, attr="__dict__" | "__all__"):
            return _public(source.resolve(owner))
        case ast.Call(func=function, args=[owner]) if source.is_builtin(function, "dir", "vars"):
            return _public(source.resolve(owner))
        case ast.Call(func=function, args=[inner]) if source.is_builtin(function, *_COLLECTIONS):
            return _listed(source, inner, depth)
        case ast.Call(func=ast.Attribute(value=inner, attr="keys"), args=[]):
            return _listed(source, inner, depth)
        case ast.Name(id=variable) if depth:
            match source.definitions(variable, table):
                case [ast.Assign(targets=[ast.Name()], value=value)]:
                    return _listed(source, value, depth - 1)
    return ""


def _question(source: Source, node: ast.AST) -> tuple[str, ast.expr, str | None] | None:
    """The module that `node` asks, for which name, and what it gives without one, if anything."""

    def given(default: list[ast.expr], otherwise: str | None) -> str | None:
        return f"({source.text_of(default[0])})" if default else otherwise

    match node:
        case ast.Call(func=function, args=[owner, name]) if source.is_builtin(function, "hasattr"):
            return _public(source.resolve(owner)), name, "False"
        case ast.Call(func=f, args=[owner, name, *default]) if source.is_builtin(f, "getattr"):
            return _public(source.resolve(owner)), name, given(default, None)
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[name, *default]):
            return _listed(source, table), name, given(default, "None")
        case ast.Compare(left=name, ops=[ast.In() | ast.NotIn() as sign], comparators=[table]):
            return _listed(source, table), name, str(isinstance(sign, ast.NotIn))
        case ast.Subscript(value=table, slice=name, ctx=ast.Load()):
            return _listed(source, table), name, None
    return None


def _is_caught(source: Source, node: ast.AST) -> bool:
    """Whether the code goes on if the lookup `node` fails."""
    error = "KeyError" if isinstance(node, ast.Subscript) else "AttributeError"
    return any(
        isinstance(outer, ast.Try) and inner in outer.body and _survives(outer, error)
        for inner, outer in pairwise(source.ancestors(node))
    )


def _attempts(source: Source) -> Iterator[tuple[ast.stmt, str, str]]:
    """Each statement that a `try` guards, a name that it needs, and the error without that."""
    for attempt in source.nodes(ast.Try):
        for statement in attempt.body:
            match statement:
                case ast.ImportFrom(module=module, level=0) if _survives(attempt, "ImportError"):
                    error, names = "ImportError", [f"{module}.{a.name}" for a in statement.names]
                case ast.Assign() | ast.Expr() | ast.Return() if _survives(
                    attempt, "AttributeError"
                ):
                    read = source.nodes(ast.Attribute, statement)
                    error, names = "AttributeError", [source.resolve(node) or "" for node in read]
                    if any(isinstance(part, _MAY_SKIP) for part in ast.walk(statement)):
                        continue
                case _:
                    continue
            yield from ((statement, _public(name), error) for name in names)


def _was_absent(source: Source, test: ast.AST, name: str, added: _Additions) -> bool:
    """Whether the old release lacked a name. Warns if the table cannot tell."""
    earliest, latest = added.get(name, ("", ""))
    if earliest and source.meta.predates(f"torch<{earliest}"):
        return True
    if latest and source.meta.predates(f"torch<{latest}"):
        source.warn(
            test,
            f"This asks whether {name} exists, and it came between torch {earliest} and "
            f"{latest}. If the old release lacked it, another branch ran than will now.",
        )
    return False


def _likely_members(source: Source, module: str, name: ast.expr) -> list[str]:
    """The added members of a module that a name may be. Code often changes a name's case."""
    if isinstance(name, ast.Constant):
        return [str(name.value)]
    held = {text.lower() for text in source.strings}
    added = (each.rpartition(".") for each in _additions())
    return [member for home, _, member in added if home == module and member.lower() in held]


def _may_name(source: Source, added: _Additions) -> bool:
    members = {name.rpartition(".")[2].lower() for name in added}
    words = re.findall(r"\w+", source.meta.module_src)
    return not members.isdisjoint(map(str.lower, [*words, *source.strings]))


def _answer(meta: Meta, added: _Additions) -> None:
    is_asked = _MAY_ASK.search(meta.module_src)
    source = meta.parse() if is_asked else None
    if source is None or not _may_name(source, added):
        return
    for node in source.nodes(ast.expr):
        module, name, without = _question(source, node) or ("", node, None)
        if not module.startswith("torch") or not (without or _is_caught(source, node)):
            continue
        is_spelled = isinstance(name, ast.Constant)
        if is_spelled and without in ("False", "True") and _only_refuses(source, node):
            continue
        members = _likely_members(source, module, name)
        absent = tuple(m for m in members if _was_absent(source, node, f"{module}.{m}", added))
        if absent and is_spelled and without:
            source.replace(node, without)
        elif absent:
            source.wrap(name, f"{meta.use(unless_added)}(", f", {absent!r})")
    for statement, dotted, error in _attempts(source):
        if _was_absent(source, statement, dotted, added):
            source.replace(statement, f'raise {error}("torch had no {dotted}")')
    source.commit()


def _register(boundary: str, added: _Additions) -> None:
    is_first = boundary == _FIRST_BOUNDARY

    @import_hook(saved_with=f"torch<{boundary}", per="module", revision=2 if is_first else 1)
    def keep_fallbacks(meta: Meta) -> None:
        """Answers a test for a name that torch has gained as the old release did, or warns."""
        _answer(meta, added)


def _by_boundary() -> dict[str, _Additions]:
    """Each later release has a hook of its own, since an archive has each hook only once."""
    found: dict[str, _Additions] = {}
    for name, (earliest, latest) in _additions().items():
        boundary = max(latest, _FIRST_BOUNDARY, key=lambda text: [*map(int, text.split("."))])
        found.setdefault(boundary, {})[name] = earliest, latest
    return found


for _boundary, _added in _by_boundary().items():
    _register(_boundary, _added)
