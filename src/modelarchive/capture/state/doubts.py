"""State that a model's outputs may rest on, and that an archive cannot hold. `save` warns of it."""

from __future__ import annotations

import ast
import builtins
import contextvars
import functools
import inspect
import os
import re
import threading
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules.definitions import functions_in, overloads_of
from modelarchive.capture.modules.expectations import UNKNOWN, is_as_expected
from modelarchive.capture.modules.literals import literal
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.syntax.nodes import DefinitionNode, FunctionNode, dotted_name
from modelarchive.syntax.slicing.analysis import analyse
from modelarchive.syntax.slicing.modules import DRAWS, reads_outside
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, Statement

#: These say where things are, and should differ on another machine.
_OF_THE_HOST = frozenset(
    {"PATH", "HOME", "USER", "TMPDIR", "XDG_CACHE_HOME", "CUDA_HOME", "TERM", "SHELL", "NO_COLOR"}
)
_CACHED = type(functools.lru_cache(len))
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def doubts_about(program: LiveCodebase) -> list[str]:
    found = list(_about_statements(program))
    for source, path, ring, deferred, _ in program.slicer.needs:
        if isinstance(source, LiveSource) and path and deferred and ring >= _least_ring(source):
            found += _about_global(program, source, path[0])
    return list(dict.fromkeys(found))


def _about_statements(program: LiveCodebase) -> Iterator[str]:
    for statement, source in program.slicer.kept.items():
        assert isinstance(source, LiveSource)
        ring = max(map(program.slicer.ring_of, statement.code()))
        if not isinstance(statement.node, DefinitionNode) or ring < _least_ring(source):
            continue
        label = f"{source.name}.{statement.node.name}"
        if source.library and _compares_its_name(program, source, statement):
            yield (
                f"{label} may compare `__module__` with the name of its library, which has a "
                "prefix in the archived copy. Give examples= to check the outputs."
            )
        for part, is_settled in _unstored_parts(program, statement, _least_ring(source)):
            for name in _variables_read(part):
                yield (
                    f"{label} reads the environment variable {name}, which is set here and is "
                    "not stored. Set it in the same way where the model is loaded."
                )
            for path in _paths_in(part, source) if is_settled else ():
                if _has_moved(program, source, statement, path):
                    yield (
                        f"A decorator in {label} read {'.'.join(path)}, which has been changed, "
                        "so it may be given another value on loading. Read it in the function."
                    )


def _compares_its_name(program: LiveCodebase, source: LiveSource, statement: Statement) -> bool:
    if not any("__module__" in code.attributes for code in statement.bodies.values()):
        return False
    top = source.name.partition(".")[0]
    # One that returns nothing only logs it.
    if not any(isinstance(n, ast.Return) and n.value for n in ast.walk(statement.node)):
        return False
    at_import = program.rationing.run_only_at_import()
    tables = (
        s for s in source.statements if isinstance(s.node, ast.Assign) and s in program.slicer.kept
    )
    texts = statement.strings.union(*(each.strings for each in tables))
    return any(text.partition(".")[0] == top and " " not in text for text in texts) and any(
        "__module__" in code.attributes and program.slicer.ring_of(code) is Ring.FORWARD
        for code in statement.bodies.values()
        if code not in at_import and not code.is_defining
    )


def _least_ring(source: LiveSource) -> Ring:
    """A library's classes have many public methods that this model will never be asked for."""
    return Ring.FORWARD if source.library else Ring.PUBLIC


def _unstored_parts(
    program: LiveCodebase, statement: Statement, least: Ring
) -> Iterator[tuple[ast.AST, bool]]:
    """Decorators, which are settled at import, and the functions in the rings."""
    for node in ast.walk(statement.node):
        code = statement.eager
        if is_function := isinstance(node, FunctionNode):
            code = statement.bodies.get("" if node is statement.node else vars(node)["name"], code)
        if program.slicer.ring_of(code) >= least:
            yield from ((decorator, True) for decorator in getattr(node, "decorator_list", ()))
            yield from [(node, False)] if is_function and code is not statement.eager else []


def _variables_read(code: ast.AST) -> Iterator[str]:
    for node in ast.walk(code):
        match node:
            case ast.Call(func=reader, args=[ast.Constant(value=str() as name), *_]):
                pass
            case ast.Subscript(value=reader, slice=ast.Constant(value=str() as name)):
                pass
            case ast.Compare(left=ast.Constant(value=str() as name), comparators=[reader]):
                pass
            case _:
                continue
        if (
            name in os.environ
            and name not in _OF_THE_HOST
            and re.search(r"\b(environ|getenv)\b", dotted_name(reader) or "")
        ):
            yield name


def _paths_in(decorator: Any, source: LiveSource) -> Iterator[AccessPath]:
    for call in ast.walk(decorator):
        if isinstance(call, ast.Call):
            for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
                [statement] = analyse(ast.Expr(argument), source.package)
                yield from (path for path, _ in statement.eager.uses)


def _has_moved(
    program: LiveCodebase, source: LiveSource, reader: Statement, path: AccessPath
) -> bool:
    """Whether importing the archived source may give `path` another value than `reader` saw."""
    name, *rest = path
    if not source.is_imported:
        writers = [*source.binders(name), *source.changers(name)]
        touched = {".".join(path[:2]), name}
        return source.is_pinned(name) and any(
            writer.written.lineno > reader.written.lineno
            and (name in writer.binds or touched & writer.changes)
            for writer in writers
        )
    if source.is_pinned(name):
        return False
    for entry in source.imports_binding(name):
        is_module = isinstance(source.globals.get(name), ModuleType)
        origin = program.find(entry.target if is_module else entry.module)
        variable = "".join(rest[:1]) if is_module else entry.name or ""
        if (
            origin
            and variable in origin.globals
            and not any(map(reads_outside, origin.binders(variable)))
        ):
            expected = origin.expectations.of_name(variable)
            return expected is not UNKNOWN and not is_as_expected(
                expected, origin.globals[variable]
            )
    return False


def _about_global(program: LiveCodebase, source: LiveSource, name: str) -> Iterator[str]:
    value = source.globals.get(name, UNKNOWN)
    if value is UNKNOWN:
        added = vars(builtins).get(name, UNKNOWN)
        home = getattr(added, "__module__", None) or ""
        is_pythons = home.lstrip("_") in ("builtins", "io", "sitebuiltins") or name[0] == "_"
        if added is not UNKNOWN and not is_pythons and name not in ("NotImplemented", "Ellipsis"):
            yield (
                f"{source.name} reads {name}, which this process has added to `builtins` and "
                "which is not stored. Import it from a module."
            )
    elif (
        source.binders(name)
        and not source.imports_binding(name)
        and _hides_state(program, source, value)
    ):
        yield (
            f"{source.name}.{name} holds state that is not stored, so loading will compute it "
            "again from the source. Keep what the outputs depend on in the model or in a plain "
            "global."
        )


def _hides_state(program: LiveCodebase, source: LiveSource, value: Any) -> bool:
    if isinstance(value, threading.local):
        return bool(vars(value))
    if isinstance(value, contextvars.ContextVar):
        return value in contextvars.copy_context()
    if isinstance(value, _CACHED) and value.cache_info().currsize:
        if (function := next(functions_in(value), None)) is None:
            return False
        code = function.__code__
        if any(map(DRAWS.fullmatch, code.co_names)):
            return True
        # Without arguments it is a singleton, which its callers may have changed.
        takes_nothing = not (code.co_argcount or code.co_kwonlyargcount or code.co_flags & _STARRED)
        return takes_nothing and _holds_settings(value())
    if isinstance(value, FunctionType):
        homes = (each.__globals__ for each in overloads_of(value))
        # Those of a carried library are kept with it.
        return any(
            home is not source.globals
            and not (source.library and program.ownership.library_of(home))
            for home in homes
        )
    return False


def _holds_settings(value: object) -> bool:
    fields = getattr(value, "__dict__", None)
    return isinstance(value, dict | list) or (bool(fields) and literal(fields) is not None)
