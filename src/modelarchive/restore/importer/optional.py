"""Lets archived modules be imported without the libraries that the forward path does not use."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import wraps
from inspect import CO_OPTIMIZED
from traceback import walk_stack
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from modelarchive.errors import ArchiveWarning
from modelarchive.restore.importer.redirects import HANDLE, statements_at
from modelarchive.syntax.imports import imports_of, imports_on_import
from modelarchive.syntax.nodes import FunctionNode, in_scope, is_docstring
from modelarchive.syntax.parse import parse
from modelarchive.syntax.slicing.analysis import analyse
from modelarchive.syntax.slicing.statements import Statement

if TYPE_CHECKING:
    from modelarchive.restore.importer import Namespace


class UnavailableError(ModuleNotFoundError):
    """Code used an optional name that could not be imported."""


class MissingModule(ModuleType):
    __path__ = ()  # type: ignore[assignment]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__error = ModuleNotFoundError(f"No module named {name!r}", name=name)

    def __getattr__(self, name: str) -> MissingValue:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return MissingValue(self.__error)


class MissingValue:
    """Using it raises. Only the top level of a module may still build on it, or configure it."""

    def __init__(self, cause: ImportError) -> None:
        vars(self)["_cause"] = ImportError(_reason(cause), name=cause.name)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        if any(_is_in_a_try(frame) for frame, _ in walk_stack(sys._getframe())):
            _warn(f"{self._cause}. The model's code may catch that error and go on without it")
        raise UnavailableError(
            f"{self._cause}. The model loads without it, but this part of its code needs it: "
            "install it and load the model again.",
            name=self._cause.name,
        )

    def _absorb(self, *args: object, **kwargs: object) -> Any:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals is globals():
            frame = frame.f_back
        # Unlike a function, the body of a module or a class has no fast locals.
        is_importing = not frame.f_code.co_flags & CO_OPTIMIZED and HANDLE in frame.f_globals
        if not is_importing:
            self._refuse()
        if len(args) == 1 and isinstance(args[0], FunctionType):
            # It decorates a function, whose name the next decorator may ask for.
            return wraps(args[0])(lambda *args, **kwargs: self._refuse())
        return MissingValue(self._cause)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._absorb()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this, and the model's code must not branch on the answer."""
        frame = sys._getframe(1)
        if HANDLE in frame.f_globals and frame.f_code.co_flags & CO_OPTIMIZED:
            self._refuse()
        return MissingValue

    def __mro_entries__(self, bases: object) -> tuple[type]:
        refusing = dict.fromkeys(("__new__", "__class_getitem__"), staticmethod(self._refuse))
        return (type("MissingBase", (), {**refusing, "__init_subclass__": _ignore}),)

    __call__ = __getitem__ = __setitem__ = __setattr__ = __or__ = __ror__ = _absorb
    __iter__ = __len__ = __bool__ = __str__ = __index__ = __float__ = __contains__ = _refuse
    __fspath__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __instancecheck__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _absorb
    __hash__ = object.__hash__


def _is_in_a_try(frame: FrameType) -> bool:
    if HANDLE not in frame.f_globals:
        return False
    tree = parse("".join(linecache.getlines(frame.f_code.co_filename)))
    return any(
        node.body[0].lineno <= frame.f_lineno <= (node.body[-1].end_lineno or 0)
        for node in ast.walk(tree)
        if isinstance(node, ast.Try) and node.handlers
    )


def _warn(event: str) -> None:
    message = f"{event}, so outputs may differ. Install it and load the model again."
    warnings.warn(message, ArchiveWarning, stacklevel=3)


def _reason(error: ImportError) -> str:
    return str(error).partition(". The model loads")[0]


def _ignore(*args: object, **kwargs: object) -> None:
    pass


def warning_of_moves(tree: ast.Module, package: str, moved: Collection[str]) -> ast.Module:
    """Make each function whose result may come from a library that has moved say so."""
    bound = {i.binds: i.top_level for i in imports_on_import(tree, package) if i.top_level in moved}
    definitions = list(in_scope(tree.body))
    definitions += [m for c in definitions if isinstance(c, ast.ClassDef) for m in c.body]
    for function in (each for each in definitions if isinstance(each, FunctionNode)):
        body = [part for statement in function.body for part in ast.walk(statement)]
        tops = {bound[part.id] for part in body if isinstance(part, ast.Name) and part.id in bound}
        tops.update(i.top_level for i in imports_of(function, package) if i.top_level in moved)
        if tops and any(isinstance(part, ast.Return) and part.value for part in body):
            start = int(is_docstring(function.body[0]))
            calls = [f"{HANDLE}.warn_of_move({top!r})" for top in sorted(tops)]
            function.body[start:start] = statements_at(calls, function.body[start])
    return tree


def warn_of_move(namespace: Namespace, top: str) -> None:
    """Once, and not for what a module does as it is imported."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()) if HANDLE in frame.f_globals)
    if top not in namespace.warned and all(f.f_code.co_flags & CO_OPTIMIZED for f in frames):
        namespace.warned.add(top)
        warnings.warn(namespace.codebase.moved[top], ArchiveWarning, stacklevel=2)


def tolerant(tree: ast.Module, package: str, is_optional: Callable[[str], bool]) -> ast.Module:
    """Make each top-level statement that fails for want of an optional name skip itself."""
    tree.body = [part for node in tree.body for part in _tolerant(node, package, is_optional)]
    return tree


def forgiving(tree: ast.Module, package: str, reached: Collection[str]) -> ast.Module:
    """Make each top-level statement that fails skip itself, whatever the reason.

    An old library does much on import that today's stack refuses, and that the model never needs.
    Skipping one is a warning only if it alters a name that is `reached`.
    """
    body: list[ast.stmt] = []
    for node in tree.body:
        is_plain = is_docstring(node) or getattr(node, "module", "") == "__future__"
        for part in analyse(node, package):
            altering = part.changes | {call for call in part.eager.calls if "regist" in call}
            touched = [name for name in altering if name.partition(".")[0] in reached]
            body.append(part.node if is_plain else _skipping(part, "Exception", touched))
    tree.body = body
    return tree


def _tolerant(
    node: ast.stmt, package: str, is_optional: Callable[[str], bool]
) -> Iterator[ast.stmt]:
    for part in analyse(node, package):
        if any(entry.binds and is_optional(entry.candidates()[-1]) for entry in part.imports):
            # An installed library that does not fit the rest of its stack may raise anything.
            is_bare = isinstance(node, ast.Import | ast.ImportFrom)
            yield _skipping(part, "Exception" if is_bare else "ImportError")
        elif isinstance(node, ast.Import | ast.ImportFrom) or is_docstring(node):
            yield part.node
        else:
            yield _skipping(part, f"{HANDLE}.UnavailableError")


def _skipping(statement: Statement, error: str, names: Iterable[str] | None = None) -> ast.stmt:
    """`names` are what it may alter: by default, all that it calls or assigns into."""
    is_read = names is not None
    names = statement.changes | statement.eager.calls if names is None else names
    touched = sorted({name.partition(".")[0] for name in names})
    skip = f"{HANDLE}.skip(globals(), {sorted(statement.binds)}, {touched}, {is_read})"
    [attempt] = statements_at([f"try: pass\nexcept {error}: {skip}"], statement.node)
    assert isinstance(attempt, ast.Try)
    attempt.body = [statement.node]
    return attempt


def skip(
    namespace: Namespace,
    variables: dict[str, Any],
    bound: list[str],
    touched: list[str],
    is_read: bool,
) -> None:
    """Make the variables that a failed statement binds raise when they are used.

    `touched` are those that it calls or alters, and `is_read` says that the model reads them.
    """
    error = sys.exc_info()[1]
    if not isinstance(error, ImportError):
        error = ImportError(f"An import failed ({type(error).__name__}: {error})")
    for value in (variables.get(name) for name in touched if name not in bound):
        home = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
        home = value.__module__ if isinstance(value, FunctionType | type) else home
        is_own = isinstance(value, dict | list | set) or home.startswith(namespace.prefix)
        if is_own or (is_read and not isinstance(value, ModuleType | MissingValue)):
            frame = sys._getframe(1)
            place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
            _warn(f"{_reason(error)}. {place} needs it, and was skipped")
            break
    variables.update(dict.fromkeys(bound, MissingValue(error)))
