"""What each top-level statement of a module binds, reads and changes."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from modelarchive.syntax.imports import (
    Import,
    imports_at,
    is_dynamic_import,
    never_runs,
    survives_import_error,
)
from modelarchive.syntax.nodes import (
    COMPREHENSIONS,
    DefinitionNode,
    FunctionNode,
    dotted_name,
    in_scope,
    local_names,
    names_bound,
    parameters,
)

#: A global name and what is taken from it: `cfg.sizes["in"]` is ("cfg", "sizes", "[in]").
AccessPath = tuple[str, ...]

_LOOKS_UP_BY_NAME = frozenset({"globals", "eval", "exec"})


@dataclass(eq=False)
class CodeUses:
    """What some code needs when it runs."""

    #: Each with the import in its own function that binds it, or None if it is a global.
    uses: dict[tuple[AccessPath, Import | None], None] = field(default_factory=dict)
    #: Those that bind no global.
    imports: list[Import] = field(default_factory=list)
    #: Calls of `import_module` whose name is computed.
    computed_imports: list[ast.Call] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    #: Whether it can reach any global by a computed name.
    is_reflective: bool = False


@dataclass(eq=False)
class Statement:
    """One top-level statement. An import of several names counts as one statement for each."""

    node: ast.stmt
    #: The node that stands in the text, of which `node` may be a part.
    written: ast.stmt
    binds: set[str] = field(default_factory=set)
    #: The imports that bind globals.
    imports: list[Import] = field(default_factory=list)
    #: The dotted names that it assigns into, or calls for their effect.
    changes: set[str] = field(default_factory=set)
    #: What runs when the module is imported.
    eager: CodeUses = field(default_factory=CodeUses)
    #: What runs when a function is called, by the name of the method; else under "".
    bodies: dict[str, CodeUses] = field(default_factory=dict)

    def code(self) -> list[CodeUses]:
        return [self.eager, *self.bodies.values()]


def analyse(node: ast.stmt, package: str, lazy_annotations: bool = False) -> Iterator[Statement]:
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
        _Reader(statement, package, lazy_annotations).read(part)
        yield statement


def path_of(node: ast.AST) -> AccessPath | None:
    parts = []
    while not isinstance(node, ast.Name):
        match node:
            case ast.Attribute():
                parts.append(node.attr)
            case ast.Subscript(slice=ast.Constant(value=str() as key)):
                parts.append(f"[{key}]")
            case _:
                return None
        node = node.value
    return (node.id, *reversed(parts))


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
    is_module: bool = False
    optional: bool = False


class _Reader:
    def __init__(self, statement: Statement, package: str, lazy_annotations: bool) -> None:
        self._statement = statement
        self._package = package
        self._lazy_annotations = lazy_annotations

    def read(self, root: ast.stmt) -> None:
        pending: list[tuple[ast.AST, _Scope]] = [
            (root, _Scope(self._statement.eager, {}, {}, True))
        ]
        while pending:
            node, scope = pending.pop()
            if scope.is_module:
                self._note_effects(node)
            pending += list(self._visit(node, scope))[::-1]

    def _note_effects(self, node: ast.AST) -> None:
        self._statement.binds.update(names_bound(node))
        subjects: list[ast.AST] = []
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[obj, *_])):
                subjects = [obj]
            case ast.Expr(value=ast.Call() as call):
                subjects = [call]
            case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                subjects = [node]
            case ast.Name(ctx=ast.Del()):
                subjects = [node]
        self._statement.changes.update(filter(None, map(_subject, subjects)))

    def _visit(self, node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.AST, _Scope]]:
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if path := path_of(node):
            self._use(node, path, scope)
            return
        if isinstance(node, DefinitionNode):
            scope.code.calls.update(filter(None, map(dotted_name, node.decorator_list)))
        if isinstance(node, FunctionNode | ast.Lambda):
            yield from self._function(node, scope)
            return
        if isinstance(node, ast.ClassDef):
            yield from ((c, scope) for c in [*node.decorator_list, *node.bases, *node.keywords])
            inner = _Scope(scope.code, dict(scope.inherited), scope.inherited)
            yield from ((child, inner) for child in node.body)
            return
        if isinstance(node, COMPREHENSIONS):
            yield node.generators[0].iter, scope
            targets = in_scope(generator.target for generator in node.generators)
            own: dict[str, list[Import]] = {n: [] for t in targets for n in names_bound(t)}
            scope = _Scope(scope.code, scope.names | own, scope.inherited | own)
        elif isinstance(node, ast.If) and never_runs(node):
            children = [node.test, *node.orelse]
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            children = [ast.Name(node.target.id, ast.Load()), *children]
        elif isinstance(node, ast.Attribute):
            scope.code.attributes.add(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom | ast.Call):
            self._note_imports(node, scope)
        guarded = getattr(node, "body", ()) if survives_import_error(node) else ()
        within = _Scope(scope.code, scope.names, scope.inherited, scope.is_module, True)
        yield from ((child, within if child in guarded else scope) for child in children)

    def _use(self, node: ast.AST, path: AccessPath, scope: _Scope) -> None:
        scope.code.attributes.update(path[1:])
        if isinstance(getattr(node, "ctx", None), ast.Store):
            path = path[:-1]
        if not path:
            return
        if path[0] not in scope.names:
            scope.code.uses[path, None] = None
            scope.code.is_reflective |= path[0] in _LOOKS_UP_BY_NAME or path == ("sys", "modules")
        for via in scope.names.get(path[0], ()):
            scope.code.uses[path, via] = None

    def _note_imports(self, node: ast.Import | ast.ImportFrom | ast.Call, scope: _Scope) -> None:
        deferred = scope.code is not self._statement.eager
        found = list(imports_at(node, self._package, deferred, scope.optional))
        if not isinstance(node, ast.Call):
            (self._statement.imports if scope.is_module else scope.code.imports).extend(found)
            for entry in found:
                if entry.binds and not scope.is_module:
                    scope.names.setdefault(entry.binds, []).append(entry)
            return
        called = dotted_name(node.func) or ""
        scope.code.calls.add(called or getattr(node.func, "attr", ""))
        scope.code.imports += found
        if is_dynamic_import(node) and not found:
            scope.code.computed_imports.append(node)
        match node.args:
            case [ast.Constant(value=str() as name)] if called.endswith("find_spec"):
                scope.code.imports.append(Import(name, None, None, name, node.lineno, True, True))

    def _function(
        self, node: FunctionNode | ast.Lambda, scope: _Scope
    ) -> Iterator[tuple[ast.AST, _Scope]]:
        header: list[ast.AST | None] = [*node.args.defaults, *node.args.kw_defaults]
        if not isinstance(node, ast.Lambda):
            header += node.decorator_list
            if not self._lazy_annotations:
                header += [node.returns, *(arg.annotation for arg in parameters(node))]
        yield from ((child, scope) for child in header if child is not None)
        code = scope.code
        if code is self._statement.eager:
            is_method = not scope.is_module and not isinstance(node, ast.Lambda)
            code = self._statement.bodies.setdefault(
                getattr(node, "name", "") * is_method, CodeUses()
            )
        names = dict(scope.inherited)
        names.update({name: [] for name in sorted(local_names(node))})
        inner = _Scope(code, names, names)
        body = node.body if isinstance(node.body, list) else [node.body]
        yield from ((child, inner) for child in body)
