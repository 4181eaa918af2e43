"""Reads a top-level statement: what it binds, uses and changes, at import and when called."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from modelarchive.syntax.imports import (
    Import,
    Respell,
    imports_at,
    is_dynamic_import,
    never_runs,
    survives_import_error,
)
from modelarchive.syntax.nodes import (
    DefinitionNode,
    FunctionNode,
    decorator_names,
    defaults_of,
    dotted_name,
    in_scope,
    local_names,
    names_bound,
    parameters,
)
from modelarchive.syntax.slicing.statements import (
    EXISTS,
    AccessPath,
    CodeUses,
    Statement,
    Use,
    Uses,
    path_of,
)

_LOOKS_UP_BY_NAME = frozenset({"globals", "eval", "exec"})
_LOGS = re.compile(r"(?i)(.*\.)?_?log(ger|ging)?\.(debug|info|warn\w*|error|exception)")
#: These are given a class only to tell its instances.
_TYPE_TESTS = ("isinstance", "issubclass", "super")


def analyse(
    node: ast.stmt,
    package: str,
    lazy_annotations: bool = False,
    respell: Respell = lambda entry: entry,
) -> Iterator[Statement]:
    parts: list[ast.stmt] = [node]
    if isinstance(node, ast.Import):
        parts = [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        parts = [
            ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
            for alias in node.names
        ]
    for part in parts:
        statement = Statement(part, node)
        _Reader(statement, package, lazy_annotations, respell).read(part)
        yield statement


def _subject(node: ast.AST) -> str | None:
    """The dotted name at the start of a chain of attributes, subscripts and calls."""
    while (name := dotted_name(node)) is None:
        if not isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            return None
        node = node.func if isinstance(node, ast.Call) else node.value
    return name


@dataclass(frozen=True)
class _Scope:
    code: CodeUses
    #: The names that are not globals here, each with the imports that bind it.
    names: dict[str, list[Import]]
    #: Those of them that a function defined here sees: not a class's attributes.
    inherited: dict[str, list[Import]]
    #: Where uses are recorded as well as in `code`.
    part: Uses | None
    is_module: bool = False
    optional: bool = False
    use: Use = Use.VALUE
    #: The function's parameters that are off by default, and whether this is under one.
    flags: frozenset[str] = frozenset()
    is_switched: bool = False

    def note(self, *needed: object) -> None:
        (self.code.switched if self.is_switched else self.code.unswitched).update(needed)


_Visits = Iterable[tuple[ast.AST, _Scope]]


class _Reader:
    def __init__(
        self, statement: Statement, package: str, lazy_annotations: bool, respell: Respell
    ) -> None:
        self._statement = statement
        self._package, self._respell = package, respell
        self._lazy_annotations = lazy_annotations

    def read(self, root: ast.stmt) -> None:
        top = _Scope(self._statement.eager, {}, {}, self._statement.frame, is_module=True)
        pending: list[tuple[ast.AST, _Scope]] = [(root, top)]
        while pending:
            node, scope = pending.pop()
            if type(node) is not ast.Constant and node._fields:
                if scope.is_module:
                    self._statement.binds.update(names_bound(node))
                self._note_changes(node, scope)
                pending += reversed(list(self._visit(node, scope)))

    def _note_changes(self, node: ast.AST, scope: _Scope) -> None:
        subject: ast.AST
        match node:
            case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                subject = node
            case ast.Name(ctx=ast.Del()) if scope.is_module:
                subject = node
            case ast.Expr(value=ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[obj, *_])):
                subject = obj
            case ast.Expr(value=ast.Call() as call) if not _LOGS.fullmatch(_subject(call) or ""):
                subject = call
            case (
                ast.Assign(value=value)
                | ast.Return(value=ast.expr() as value)
                | ast.keyword(value=value)
            ):
                scope.code.passed.update(filter(None, [dotted_name(value)]))
                return
            case ast.Global():
                scope.code.changes.update(node.names)
                return
            case _:
                return
        name = _subject(subject)
        is_own = scope.is_module or scope.code is not self._statement.eager
        if name and is_own and scope.names.get(name.partition(".")[0]) != []:
            scope.code.changes.add(name)

    def _visit(self, node: ast.AST, scope: _Scope) -> _Visits:
        if path := path_of(node):
            self._use(node, path, scope)
            return ()
        if isinstance(node, DefinitionNode):
            scope.code.calls.update(decorator_names(node))
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        match node:
            case ast.Call():
                return self._call(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                return self._function(node, scope)
            case ast.ClassDef():
                return self._class(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                targets = in_scope(generator.target for generator in node.generators)
                own: dict[str, list[Import]] = {n: [] for t in targets for n in names_bound(t)}
                inner = replace(
                    scope, names=scope.names | own, inherited=scope.inherited | own, is_module=False
                )
                return [(node.generators[0].iter, scope), *((c, inner) for c in children)]
            case ast.Try() | ast.With() if survives_import_error(node):
                within = replace(scope, optional=True)
                return ((child, within if child in node.body else scope) for child in children)
            case ast.AnnAssign(target=target, annotation=annotation, value=value):
                return [(target, scope), (annotation, _annotating(scope))] + (
                    [(value, scope)] if value else []
                )
            case ast.If(test=ast.Name(id=flag)) if flag in scope.flags:
                under = replace(scope, is_switched=True)
                return ((child, under if child in node.body else scope) for child in children)
            case ast.If() if never_runs(node):
                children = [node.test, *node.orelse]
            case ast.AugAssign(target=ast.Name(id=name)):
                children = [ast.Name(name, ast.Load()), *children]
            case ast.Subscript(value=ast.Call(func=ast.Name(id="globals")), slice=key) if (
                isinstance(key, ast.Constant) and isinstance(node.ctx, ast.Load)
            ):
                children = [ast.Name(str(key.value), ast.Load())]
            case ast.Subscript(ctx=ast.Store()) if dotted_name(node.value) == "sys.modules":
                children = [ast.Name("sys", ast.Load()), node.slice]
            case ast.Attribute():
                scope.code.attributes.add(node.attr)
                scope.code.attributes_of_values.add(node.attr)
                scope.note(node.attr)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
        return ((child, scope) for child in children)

    def _use(self, node: ast.AST, path: AccessPath, scope: _Scope) -> None:
        scope.code.attributes.update(path[1:])
        scope.note(*path[1:])
        if scope.names.get(path[0]) == []:
            scope.code.attributes_of_values.update(path[1:])
        if isinstance(getattr(node, "ctx", None), ast.Store):
            path = path[:-1]
        if not path:
            return
        is_global = path[0] not in scope.names
        if is_global and (path[0] in _LOOKS_UP_BY_NAME or path == ("sys", "modules")):
            scope.code.is_reflective = True
        for via in [None] if is_global else scope.names[path[0]]:
            scope.note((path, via))
            for uses in (scope.code.uses, scope.part):
                if uses is not None:
                    uses[path, via] = uses.get((path, via), Use.NAMED) | scope.use

    def _imports_at(self, node: ast.AST, scope: _Scope) -> list[Import]:
        deferred = scope.code is not self._statement.eager
        return list(map(self._respell, imports_at(node, self._package, deferred, scope.optional)))

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        for entry in self._imports_at(node, scope):
            (self._statement.imports if scope.is_module else scope.code.imports).append(entry)
            scope.note(entry)
            if entry.binds and not scope.is_module:
                scope.names.setdefault(entry.binds, []).append(entry)

    def _call(self, node: ast.Call, scope: _Scope) -> _Visits:
        code, called = scope.code, dotted_name(node.func) or ""
        code.calls.add(called or getattr(node.func, "attr", ""))
        if not hasattr(builtins, called):
            code.passed.update(filter(None, map(dotted_name, node.args)))
        if is_dynamic_import(node):
            found = self._imports_at(node, scope)
            code.imports += found
            code.computed_imports += [] if found else [node]
        match called, node.args:
            case _, [ast.Constant(value=str() as name)] if called.endswith("find_spec"):
                code.imports.append(Import(name, None, None, name, node.lineno, True, True))
            case ("getattr", [_, ast.Constant(value=str() as name), *_]) | (
                "methodcaller" | "operator.methodcaller",
                [ast.Constant(value=str() as name), *_],
            ):
                code.attributes.add(name)
                code.attributes_of_values.add(name)
                scope.note(name)
            case "getattr", [ast.Name(id="self" | "cls"), *_]:
                code.picks_methods = True
            case "getattr", [owner, *_] if path := path_of(owner):
                self._use(owner, path, replace(scope, use=Use.VALUE | Use.HELD))
        last = called.rpartition(".")[2] or getattr(node.func, "attr", "")
        given = [*enumerate(node.args), *((each.arg, each.value) for each in node.keywords)]
        on = [key for key, value in given if not _is_off(value, scope.flags)]
        # A module is called by the name of its variable, and a class by its own.
        code.turns_on.update((name, key) for key in on for name in (last, "forward", "__init__"))
        match node.func:
            case (
                ast.Attribute(attr="__init__" | "__class__")
                | ast.Call(func=ast.Name(id="type"))
                | ast.Name(id="cls")
            ):
                code.constructs_own_class = True
        if called == "dir" and len(node.args) == 1 and (path := path_of(node.args[0])):
            self._use(node.args[0], (*path, EXISTS), replace(scope, use=Use.NAMED))
            return ()
        named = replace(scope, use=Use.NAMED) if called in _TYPE_TESTS else scope
        classes = node.args[:1] if called == "super" else node.args[1:]
        return ((c, named if c in classes else scope) for c in ast.iter_child_nodes(node))

    def _class(self, node: ast.ClassDef, scope: _Scope) -> _Visits:
        yield from ((child, scope) for child in [*node.decorator_list, *node.keywords])
        heir = replace(scope, use=Use.INHERITED) if node is self._statement.node else scope
        yield from ((base, heir if dotted_name(base) else scope) for base in node.bases)
        inner = _Scope(scope.code, dict(scope.inherited), scope.inherited, scope.part)
        yield from ((child, inner) for child in node.body)

    def _function(self, node: FunctionNode | ast.Lambda, scope: _Scope) -> _Visits:
        code, outer = scope.code, scope
        code.defines_functions = True
        if code is self._statement.eager:
            is_method = not scope.is_module and not isinstance(node, ast.Lambda)
            code = self._statement.bodies.setdefault(
                getattr(node, "name", "") if is_method else "", CodeUses()
            )
            decorators = map(dotted_name, getattr(node, "decorator_list", ()))
            code.is_class_method = "classmethod" in decorators
            code.is_defining = getattr(node, "name", "") == "__init_subclass__"
            outer = replace(scope, part=code.header)
        header = [*node.args.defaults, *node.args.kw_defaults, *getattr(node, "decorator_list", ())]
        yield from ((child, outer) for child in header if child is not None)
        if not isinstance(node, ast.Lambda) and not self._lazy_annotations:
            annotations = [node.returns, *(arg.annotation for arg in parameters(node))]
            yield from ((child, _annotating(scope)) for child in annotations if child is not None)
        own: dict[str, list[Import]] = {name: [] for name in sorted(local_names(node))}
        names = scope.inherited | own
        inner = _Scope(code, names, names, None, flags=_flags_of(node))
        name = getattr(node, "name", "").replace("__call__", "forward")
        positional = [each.arg for each in node.args.args if each.arg not in ("self", "cls")]
        places = [positional.index(flag) for flag in inner.flags if flag in positional]
        # Any call may be one of `forward`, so only a keyword shows that its flag is meant.
        keys = [*inner.flags, *(places if name != "forward" else ())]
        code.flags.update((name, key) for key in keys)
        body = node.body if isinstance(node.body, list) else [node.body]
        yield from ((child, inner) for child in body)


def _annotating(scope: _Scope) -> _Scope:
    return replace(scope, part=None, use=Use.NAMED)


def _is_off(value: ast.expr, flags: Collection[str] = ()) -> bool:
    return getattr(value, "value", None) is False or getattr(value, "id", None) in flags


def _flags_of(function: FunctionNode | ast.Lambda) -> frozenset[str]:
    flags = {
        parameter.arg
        for parameter, default in defaults_of(function.args)
        if default is not None and _is_off(default)
    }
    nodes = in_scope(function.body) if flags and isinstance(function.body, list) else ()
    return frozenset(flags.difference(*map(names_bound, nodes)))
