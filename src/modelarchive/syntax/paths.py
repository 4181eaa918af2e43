"""Works out which files archived code reads, from the paths that it spells.

Expressions that start from `__file__` are evaluated as far as they can be. What cannot be known
becomes a wildcard.
"""

from __future__ import annotations

import ast
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FUNCTIONS, dotted_name
from modelarchive.syntax.scopes import Binding, Scopes
from modelarchive.syntax.slicing.modules import READS_FILES, SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import Statement

#: In a path, where it came from `__file__`, and where a part is unknown.
_ANCHOR, _ANY = "\1", "\2"
_UNCHANGED = frozenset(
    {"abspath", "absolute", "as_file", "as_posix", "expanduser", "fspath", "normpath"}
    | {"realpath", "resolve", "str"}
)
_JOINS = frozenset({"Path", "PurePath", "join", "joinpath", "glob"})
_IN_A_PACKAGE = re.compile(r"(importlib[._]resources|pkg_resources|pkgutil)\.\w+")
_LONGEST_HELPER = 4
_NOT_READING = re.compile(r"append|insert|makedirs|mkdir|print|save\w*|write\w*|chdir")


class Read(NamedTuple):
    source: SlicedModule
    line: int
    ring: Ring
    #: The files that the path may stand for.
    files: list[Path]
    #: The path, if it starts from the working folder.
    relative: str = ""


def reads_in(slicer: Slicer, strings: Callable[[], Collection[str]]) -> Iterator[Read]:
    """Each path in the code that can run.

    `strings` are those of the model and its code, one of which an unknown part is likely to be.
    """
    paths, anchored = _Paths(slicer), _near_an_anchor(slicer)
    for statement, source in list(slicer.kept.items()):
        opens = not source.is_rationed and any(
            READS_FILES.fullmatch(c.rpartition(".")[2])
            for code in statement.code()
            for c in code.calls
        )
        if statement.node is not statement.written or not (opens or statement in anchored):
            continue
        # What runs at import is needed for loading, whichever ring its result is for.
        pending: list[tuple[ast.AST, str, Ring]] = [(statement.node, "", Ring.FORWARD)]
        while pending:
            node, reader, ring = pending.pop()
            is_wanted = (
                isinstance(node, ast.expr)
                and node in source.scopes.parents
                and (statement in anchored or READS_FILES.fullmatch(reader))
            )
            path = paths.of(source.scopes, node) if is_wanted else _ANY
            line = getattr(node, "lineno", 0)
            if path.startswith(_ANCHOR):
                path = os.path.normpath(path.replace(_ANCHOR, ""))
                is_read = bool(reader) and not _NOT_READING.fullmatch(reader)
                yield Read(source, line, ring, _matches(path, is_read, strings))
                continue
            if READS_FILES.fullmatch(reader) and _ANY not in path and not os.path.isabs(path):
                yield Read(source, line, ring, [], path)
                continue
            if isinstance(node, ast.Call):
                reader = getattr(node.func, "attr", "") or ast.unparse(node.func)
            elif not isinstance(node, ast.Attribute | ast.keyword):
                reader = ""
            elif isinstance(node, ast.keyword) and node.arg in ("mode", "encoding"):
                continue
            if isinstance(node, FUNCTIONS) and source.scopes.scope_of(node) in (
                source.tree,
                statement.node,
            ):
                bodies = statement.bodies
                ring = slicer.ring_of(bodies.get(getattr(node, "name", "")) or bodies.get(""))
            if ring >= (Ring.PUBLIC if source.is_rationed else Ring.CONSTRUCTOR):
                pending += [(child, reader, ring) for child in ast.iter_child_nodes(node)][::-1]


def _near_an_anchor(slicer: Slicer) -> set[Statement]:
    """The statements that name `__file__`, or name what such a statement defines."""
    found: set[Statement] = set()
    names = {
        "__file__",
        "__path__",
        "getfile",
        "resources",
        "importlib_resources",
        "pkg_resources",
        "pkgutil",
    }
    words = {
        statement: {word for entry in statement.imports for word in entry.target.split(".")}.union(
            *(path for code in statement.code() for path, _ in code.uses)
        )
        for statement in slicer.kept
    }
    while fresh := [s for s in words if s not in found and not names.isdisjoint(words[s])]:
        found.update(fresh)
        # In a library, nearly everything uses something that uses such a statement.
        spreading = (s for s in fresh if not slicer.kept[s].is_rationed or _may_give_a_path(s.node))
        names.update(*(statement.binds for statement in spreading))
    return found


def _may_give_a_path(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return len(node.body) <= _LONGEST_HELPER and isinstance(node.body[-1], ast.Return)
    return not isinstance(node, ast.ClassDef)


class _Paths:
    def __init__(self, slicer: Slicer) -> None:
        def scopes_of(name: str) -> Scopes | None:
            """A library's star imports lead to all of it, and the model only to what it reaches."""
            source = slicer.find(name)
            is_open = source is not None and (not source.is_rationed or source in slicer.reached)
            return source.scopes if source and is_open else None

        self._find, self._names = slicer.find, NameResolver(scopes_of)
        self._known: dict[ast.AST, str] = {}
        #: The values of the parameters of the helpers that are being evaluated.
        self._given: dict[ast.AST, str] = {}

    def of(self, module: Scopes, node: ast.AST) -> str:
        if node not in self._known:
            self._known[node] = _ANY  # `path = path / name` must not go round for ever.
            try:
                self._known[node] = self._evaluate(module, node)
            except RecursionError:
                return _ANY
        return self._known[node]

    def _evaluate(self, module: Scopes, node: ast.AST) -> str:
        def of(part: ast.AST) -> str:
            return self.of(module, part)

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
                return _likeliest(list(map(of, options)))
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
                return self._call(module, node, list(map(of, node.args)))
            case ast.Name(id="__file__" | "__path__" | "__name__" | "__package__" as name):
                return self._global(f"{module.name}.{name}")
            case ast.Name(id=name):
                bindings = self._names.bindings(module, name, node)
                return _likeliest([self._bound(module, binding) for binding in bindings])
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                stores = [module.parents[at] for at in module.assigned_attributes.get(name, ())]
                owner = module.enclosing_class(node)
                stores += [b.node for b in module.table[owner[0]].get(name, ())] if owner else []
                return _likeliest([of(s.value) for s in stores if isinstance(s, ast.Assign)])
            case ast.Attribute():
                return self._global(self._names.name(module, node) or "")
        return _ANY

    def _bound(self, module: Scopes, binding: Binding) -> str:
        if binding.imported is not None or module.scope_of(binding.node) is module.tree:
            name = binding.imported.target if binding.imported else f"{module.name}.{binding.name}"
            if not isinstance(binding.node, ast.arg) and (found := self._global(name)) != _ANY:
                return found
        holder = module.parents[binding.node]
        value = holder.context_expr if isinstance(holder, ast.withitem) else binding.value
        return self.of(module, value) if value else self._given.get(binding.node, _ANY)

    def _global(self, dotted: str) -> str:
        module, rest = self._names.split(self._names.follow(dotted).name)
        source = self._find(module.name) if module else None
        if module is None or source is None or len(rest) > 2:
            return _ANY
        name = rest[-1] if rest else "__name__"
        if name in ("__file__", "__path__") and source.file:
            return _ANCHOR + str(source.file if name == "__file__" else source.file.parent)
        if name in ("__name__", "__package__"):
            return source.name if name == "__name__" else source.package
        owner = self._names.class_named(f"{module.name}.{rest[0]}") if rest[1:] else None
        bindings = module.table[owner[1] if owner else module.tree].get(name, ())
        path = _likeliest([self.of(module, b.value) for b in bindings if b.value])
        live = None if rest[1:] else source.live_value(name)
        if isinstance(live, str | os.PathLike) and not (
            os.path.isabs(live) and _ANCHOR not in path
        ):
            return _ANCHOR * os.path.isabs(live) + os.fspath(live)
        return path if owner or not rest[1:] else _ANY

    def _call(self, module: Scopes, call: ast.Call, parts: list[str]) -> str:
        called = self._names.name(module, call.func) or ""
        name = called.rpartition(".")[2] or getattr(call.func, "attr", "")
        receiver = (
            self.of(module, call.func.value) if isinstance(call.func, ast.Attribute) else _ANY
        )
        if name == "format":
            return re.sub(r"\{[^}]*\}", _ANY, receiver)
        parts = [receiver, *parts] if _ANCHOR in receiver else parts
        if name in _UNCHANGED and parts:
            return parts[0]
        if _IN_A_PACKAGE.fullmatch(called):
            package = self._find(parts[0] if parts else module.package)
            if package and package.folder:
                return _joined([_ANCHOR + str(package.folder), *parts[1:2]])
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
        if called == "inspect.getfile":
            return self._global(f"{module.name}.__file__")
        return self._helper(called, parts)

    def _helper(self, called: str, parts: list[str]) -> str:
        """The result of the user's own function, such as `def asset(name): return HERE / name`."""
        module, rest = self._names.split(called)
        bindings = self._names.globals_named(module, rest[0]) if module and len(rest) == 1 else []
        match [binding.node for binding in bindings]:
            case [
                ast.FunctionDef(args=signature, body=[*_, ast.Return(value=ast.expr() as value)])
            ]:
                if module is not None and signature not in self._given:
                    known, given = self._known, self._given
                    self._known = {}
                    self._given = {
                        signature: "",
                        **given,
                        **dict(zip(signature.args, parts, strict=False)),
                    }
                    try:
                        return self.of(module, value)
                    finally:
                        self._known, self._given = known, given
        return _ANY


def _likeliest(paths: list[str]) -> str:
    only = paths[0] if len(set(paths)) == 1 else _ANY
    return next((path for path in paths if _ANCHOR in path), only)


def _joined(parts: list[str]) -> str:
    start = max((index for index, part in enumerate(parts) if _ANCHOR in part), default=0)
    return os.sep.join(parts[start:])


def _parent(path: str, levels: int = 1) -> str:
    if _ANCHOR not in path:
        return _ANY
    return _ANCHOR + os.path.normpath(os.path.join(path.replace(_ANCHOR, ""), *[".."] * levels))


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
