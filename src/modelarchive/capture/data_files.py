"""The files that archived code reads beside itself.

Expressions that start from `__file__` are evaluated as far as they can be. What cannot be
known becomes a wildcard.
"""

from __future__ import annotations

import ast
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import ModuleType

from modelarchive.capture.modules.live import LiveSource
from modelarchive.syntax.nodes import dotted_name
from modelarchive.syntax.slicing.statements import Statement

#: In a path, where it came from `__file__`, and where a part is unknown.
_ANCHOR, _ANY = "\1", "\2"
_UNCHANGED = frozenset(
    {"abspath", "absolute", "as_file", "as_posix", "expanduser", "fspath", "normpath"}
    | {"realpath", "resolve", "str"}
)
_JOINS = frozenset({"Path", "PurePath", "join", "joinpath", "glob"})
_IN_A_PACKAGE = re.compile(r"(importlib[._]resources|pkg_resources|pkgutil)\.\w+")
_NOT_READING = re.compile(r"append|insert|makedirs|mkdir|print|save\w*|write\w*|chdir")


class _Paths:
    """Evaluates the path expressions of one statement."""

    def __init__(
        self, source: LiveSource, node: ast.AST, find: Callable[[str], LiveSource | None]
    ) -> None:
        self._source, self._find = source, find
        self._assigned: dict[str | None, ast.expr] = {}
        for part in ast.walk(node):
            match part:
                case (
                    ast.Assign(targets=[target], value=value)
                    | ast.AnnAssign(target=target, value=ast.expr() as value)
                    | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
                ):
                    self._assigned.setdefault(dotted_name(target), value)

    def of(self, node: ast.AST, depth: int = 30) -> str:
        def of(part: ast.AST) -> str:
            return self.of(part, depth - 1) if depth else _ANY

        match node:
            case ast.Constant(value=str() as text):
                return text
            case ast.JoinedStr():
                return "".join(map(of, node.values))
            case ast.FormattedValue():
                return of(node.value)
            case ast.BinOp(op=ast.Div()):
                return _joined([of(node.left), of(node.right)])
            case ast.BinOp(op=ast.Add()):
                return of(node.left) + of(node.right)
            case ast.BinOp(op=ast.Mod()):
                return re.sub(r"%[^a-z%]*[a-z]", _ANY, of(node.left))
            case ast.BoolOp() | ast.IfExp():
                options = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
                return next((path for path in map(of, options) if _ANCHOR in path), _ANY)
            case ast.Attribute(attr="parent"):
                return _parent(of(node.value))
            case ast.Subscript(
                value=ast.Attribute(attr="parents", value=start), slice=ast.Constant(int() as up)
            ):
                return _parent(of(start), up + 1)
            case ast.Subscript(value=ast.Call() as call, slice=ast.Constant(0)):
                is_split = (dotted_name(call.func) or "").endswith("path.split") and call.args
                return _parent(of(call.args[0])) if is_split else _ANY
            case ast.Subscript(slice=ast.Constant(0)):
                return of(node.value)
            case ast.Call():
                return self._call(node, of)
        name = dotted_name(node)
        if name is not None and name in self._assigned:
            return of(self._assigned[name])
        return _ANY if name is None or not depth else self._global(self._source, name, depth)

    def _global(self, source: LiveSource | None, dotted: str, depth: int) -> str:
        name, _, rest = dotted.partition(".")
        if source is None or not depth:
            return _ANY
        location = source.origin.location
        if name in ("__file__", "__path__") and location and location.file:
            return _ANCHOR + str(location.file if name == "__file__" else location.file.parent)
        if name in ("__name__", "__package__"):
            return source.name if name == "__name__" else source.package
        for entry in source.imports_binding(name):
            if module := self._find(entry.target):
                return self._global(module, rest or "__name__", depth - 1)
            return self._global(self._find(entry.module), f"{entry.name}.{rest}", depth - 1)
        if submodule := source.is_package and self._find(f"{source.name}.{name}"):
            return self._global(submodule, rest or "__name__", depth - 1)
        live = source.globals.get(name)
        if not rest and isinstance(live, str | os.PathLike):
            is_anchored = os.path.isabs(live) and source.depends_on(name, {"__file__"})
            if is_anchored or not os.path.isabs(live):
                return _ANCHOR * is_anchored + os.fspath(live)
        for binder in source.binders(name)[-1:] if not isinstance(live, ModuleType) else ():
            paths = _Paths(source, binder.node, self._find)
            if name in paths._assigned and not rest:
                return paths.of(paths._assigned[name], depth - 1)
        return _ANY

    def _call(self, call: ast.Call, of: Callable[[ast.AST], str]) -> str:
        called = self._source.resolve(dotted_name(call.func) or "")
        name = called.rpartition(".")[2] or getattr(call.func, "attr", "")
        parts = list(map(of, call.args))
        receiver = of(call.func.value) if isinstance(call.func, ast.Attribute) else _ANY
        if name == "format":
            return re.sub(r"\{[^}]*\}", _ANY, receiver)
        parts = [receiver, *parts] if _ANCHOR in receiver else parts
        if name in _UNCHANGED and parts:
            return parts[0]
        if _IN_A_PACKAGE.fullmatch(called):
            package = self._find(parts[0] if parts else self._source.package)
            location = package and package.origin.location
            if location and (location.folders or location.file):
                folder = location.folders[0] if location.folders else location.file.parent  # type: ignore[union-attr]
                return _joined([_ANCHOR + str(folder), *parts[1:2]])
        if name in _JOINS and parts:
            return _joined(parts)
        match name, parts:
            case "dirname", [path]:
                return _parent(path)
            case "rglob", [path, pattern]:
                return _joined([path, "**", pattern])
            case "with_name", [path, other]:
                return _joined([_parent(path), other])
            case "with_suffix", [path, suffix]:
                return os.path.splitext(path)[0] + suffix
            case "replace", [path, old, new] if _ANCHOR in path:
                return path.replace(old, new)
        # A helper of the module's own, such as `def asset(name): return HERE / name`.
        for binder in self._source.binders(called):
            if isinstance(binder.node, ast.FunctionDef):
                paths = _Paths(self._source, binder.node, self._find)
                for parameter, part in zip(binder.node.args.args, parts, strict=False):
                    paths._assigned[parameter.arg] = ast.Constant(part)
                match binder.node.body[-1]:
                    case ast.Return(value=ast.expr() as value) if called not in ast.unparse(value):
                        return paths.of(value, 6)
        return _ANY


def _joined(parts: list[str]) -> str:
    start = max((index for index, part in enumerate(parts) if _ANCHOR in part), default=0)
    return os.sep.join(parts[start:])


def _parent(path: str, levels: int = 1) -> str:
    if _ANCHOR not in path:
        return _ANY
    return _ANCHOR + os.path.normpath(os.path.join(path.replace(_ANCHOR, ""), *[".."] * levels))


def files_read_by(
    source: LiveSource,
    statement: Statement,
    find: Callable[[str], LiveSource | None],
    strings: Callable[[], Collection[str]],
) -> Iterator[list[Path]]:
    """The files that each path in the statement may stand for.

    `strings` are those of the model and its code, one of which an unknown part is likely to be.
    """
    paths = _Paths(source, statement.node, find)
    pending: list[tuple[ast.AST, bool]] = [(statement.node, False)]
    while pending:
        node, is_read = pending.pop()
        path = paths.of(node) if isinstance(node, ast.expr) else ""
        if path.startswith(_ANCHOR):
            yield _matches(os.path.normpath(path.replace(_ANCHOR, "")), is_read, strings)
            continue
        if isinstance(node, ast.Call):
            is_read = not _NOT_READING.fullmatch(
                getattr(node.func, "attr", "") or ast.unparse(node.func)
            )
        elif not isinstance(node, ast.Attribute | ast.keyword):
            is_read = False
        pending += [(child, is_read) for child in ast.iter_child_nodes(node)][::-1]


def _matches(path: str, is_read: bool, strings: Callable[[], Collection[str]]) -> list[Path]:
    if os.path.isfile(path):
        return [Path(path)]
    if os.path.isdir(path):
        if not is_read:
            return []
        path = os.path.join(path, _ANY)
    pattern = re.sub(f"{_ANY}+", "*", glob.escape(path).replace("[*]", "*"))
    found = [Path(match) for match in sorted(glob.glob(pattern, recursive=True))]
    folder = Path(re.split(f"[*{_ANY}]", path)[0] + "x").parent
    # Beside code lie checkpoints, logs and credentials too, so there the name must be known.
    if os.path.basename(pattern) == "*" and any(folder.glob("*.py")):
        named = (os.path.normpath(folder / text) for text in strings() if 0 < len(text) < 250)
        present = {entry.name for entry in found}
        found = [
            Path(name)
            for name in sorted(named)
            if name.startswith(f"{folder}{os.sep}")
            and Path(name).relative_to(folder).parts[0] in present
            and os.path.isfile(name)
        ]
    return [file for match in found for file in files_under(match) if file.suffix != ".py"]


def files_under(path: Path) -> list[Path]:
    """A file, or the files of a folder that are neither hidden nor Python's caches."""
    if path.is_file():
        return [path]
    found = glob.glob(os.path.join(glob.escape(str(path)), "**"), recursive=True)
    return [Path(f) for f in sorted(found) if os.path.isfile(f) and not f.endswith(".pyc")]
