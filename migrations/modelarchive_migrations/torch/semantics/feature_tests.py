"""Code that asks whether torch has a name, and has its own version for when it does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from modelarchive.hooks import Meta, Source, import_hook

#: An attribute inside one of these may never have been read.
_MAY_SKIP = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.comprehension)
_CATCH_ALL = {"Exception", "BaseException"}


@cache
def _additions() -> dict[str, tuple[str, str]]:
    """For each name, the first release that may have had it, and the first that is known to."""
    found: dict[str, tuple[str, str]] = {}
    for block in files(__package__).joinpath("additions.txt").read_text().split("\n\n"):
        without, having, *names = block.split()
        major, minor = without.split(".")
        found |= {f"torch.{name}": (f"{major}.{int(minor) + 1}", having) for name in names}
    return found


def _only_refuses(source: Source, test: ast.AST) -> bool:
    """Code that would have raised shows that it ran on a release which had the name."""
    statement = next(node for node in source.ancestors(test) if isinstance(node, ast.stmt))
    return any(isinstance(node, ast.Raise | ast.Assert) for node in ast.walk(statement))


def _survives(attempt: ast.Try, error: str) -> bool:
    return any(
        not isinstance(handler.body[-1], ast.Raise)
        and (
            not handler.type
            or {error, *_CATCH_ALL} & {*re.findall(r"\w+", ast.unparse(handler.type))}
        )
        for handler in attempt.handlers
    )


def _tests(source: Source) -> Iterator[tuple[ast.AST, str, str]]:
    """Each test, the name that it asks for, and what it came to without that name."""
    for call in source.nodes(ast.Call):
        match call.args:
            case [owner, ast.Constant(value=str() as attribute), *default]:
                name = f"{source.resolve(owner)}.{attribute}"
                if source.is_builtin(call.func, "hasattr") and not _only_refuses(source, call):
                    yield call, name, "False"
                elif source.is_builtin(call.func, "getattr") and default:
                    yield call, name, f"({source.text_of(default[0])})"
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
            for name in names:
                yield statement, name, f'raise {error}("torch had no {name}")'


@import_hook(saved_with="torch<2.13", per="module")
def keep_fallbacks(meta: Meta) -> None:
    """Answers a test for a name that torch has gained as the old release did, or warns."""
    is_asked = re.search(r"\b(hasattr|getattr|except)\b", meta.module_src)
    source = meta.parse() if is_asked else None
    if source is None:
        return
    for node, name, without in _tests(source):
        earliest, latest = _additions().get(name, ("", ""))
        if earliest and meta.predates(f"torch<{earliest}"):
            source.replace(node, without)
        elif latest and meta.predates(f"torch<{latest}"):
            source.warn(
                node,
                f"This asks whether {name} exists, and it came between torch {earliest} and "
                f"{latest}. If the old release lacked it, another branch ran than will now.",
            )
    source.commit()
