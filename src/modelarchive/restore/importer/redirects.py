"""Compiles an archived module so that its imports and devices are those of its namespace.

A custom `__import__` would not do: `torch.compile` runs a function's imports with the host's.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from modelarchive.restore.importer.devices.uses import (
    DeviceUses,
    Function,
    without_demand_for_a_gpu,
)
from modelarchive.restore.importer.stand_ins import STOOD_IN_FOR
from modelarchive.syntax.imports import survives_import_error
from modelarchive.syntax.nodes import dotted_name, in_scope

if TYPE_CHECKING:
    from modelarchive.restore.importer import Namespace

#: The global through which an archived module reaches its namespace.
HANDLE = "__archive__"


def redirected(tree: ast.Module, namespace: Namespace) -> ast.Module:
    """Edits `tree` in place."""
    return _Redirects(namespace).visit(tree)


def statements_at(lines: list[str], at: ast.stmt) -> list[ast.stmt]:
    tree = ast.parse("\n".join(lines))
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return tree.body


class _Redirects(ast.NodeTransformer):
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        #: Code that is ready for a library's absence must find it absent.
        self._tentative: set[ast.AST] = set()
        # torch has one table of operators, in which a copy must not replace the installed ones.
        libraries = namespace.codebase.libraries.values()
        self._operators = {name for library in libraries for name in library.operators}
        self._devices = DeviceUses(HANDLE) if namespace.devices.is_needed else None
        #: The function whose body is being visited, and the calls that a `with` enters.
        self._function: Function | None = None
        self._entered: set[ast.AST] = set()
        #: The parts of annotations, whose text a program may read.
        self._annotating: set[ast.AST] = set()

    def _renamed(self, operators: str) -> str:
        return f"{self._namespace.prefix}_{operators}"

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            operators, colons, _ = node.value.partition("::")
            if colons and operators in self._operators:
                node.value = self._renamed(node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in self._operators and (dotted_name(node.value) or "").endswith("ops"):
            node.attr = self._renamed(node.attr)
        self.generic_visit(node)
        is_a_value = node not in self._annotating
        return self._devices.attribute(node) if self._devices and is_a_value else node

    def _visit_annotated(self, node: ast.AST) -> ast.AST:
        for field in ("annotation", "returns"):
            if annotation := getattr(node, field, None):
                self._annotating.update(ast.walk(annotation))
        return self.generic_visit(node)

    visit_arg = visit_AnnAssign = _visit_annotated

    def _visit_scope(self, node: Function | ast.ClassDef) -> ast.AST:
        """Defaults, decorators and bases belong to the scope around it."""
        body, outer = node.body, self._function
        node.body = []
        self._visit_annotated(node)
        node.body, self._function = body, None if isinstance(node, ast.ClassDef) else node
        is_a_block = isinstance(body, list)
        node.body = self.visit(ast.Module([*body], [])).body if is_a_block else self.visit(body)  # type: ignore[misc, arg-type]
        self._function = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _visit_scope

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self._entered.add(node.context_expr)
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if self._devices:
            node.test = without_demand_for_a_gpu(node.test)
        return self.generic_visit(node)

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        # A pattern takes only a dotted name.
        return node

    visit_MatchValue = visit_MatchClass  # type: ignore[assignment]

    def visit_Try(self, node: ast.Try) -> ast.AST:
        if survives_import_error(node) and HANDLE not in ast.unparse(node.handlers[0]):
            self._tentative.update(in_scope(node.body))
        return self.generic_visit(node)

    def _redirect(self, name: str, at: ast.AST) -> str:
        return self._namespace.redirect(name, standing_in=at not in self._tentative)

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        lines = []
        for alias in node.names:
            top, target = alias.name.partition(".")[0], self._redirect(alias.name, node)
            variable = alias.asname or top
            if self._namespace.is_absent(alias.name):
                lines.append(f"{HANDLE}.refuse({alias.name!r})")
            elif target != alias.name:
                lines.append(f"import {target} as {variable}")
                if alias.asname is None and top != alias.name:
                    lines.append(f"import {self._namespace.prefix}.{top} as {top}")
            else:
                lines.append(f"import {ast.unparse(alias)}")
                if top in STOOD_IN_FOR:
                    lines.append(f"{variable} = {HANDLE}.stand_in({variable})")
        return statements_at(lines, node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if node.level or node.module is None:
            return [node]
        module = node.module
        for name in [module, *(f"{module}.{alias.name}" for alias in node.names)]:
            if self._namespace.is_absent(name):
                return statements_at([f"{HANDLE}.refuse({name!r})"], node)
        node.module = self._redirect(module, node)
        if node.module.partition(".")[0] not in STOOD_IN_FOR:
            lines = self._devices.after_import(node) if self._devices else []
            return [node, *statements_at(lines, node)]
        variables = [alias.asname or alias.name for alias in node.names if alias.name != "*"]
        return [node, *statements_at([f"{v} = {HANDLE}.stand_in({v})" for v in variables], node)]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.args:
            case [ast.Constant(value=str() as name) as first, *_] if name in self._operators:
                if (dotted_name(node.func) or "").endswith("Library"):
                    first.value = self._renamed(name)
        if isinstance(node.func, ast.Name) and node.func.id == "__import__":
            [called] = statements_at([f"{HANDLE}.stand_in(__import__)"], node)  # type: ignore[arg-type]
            node.func = called.value  # type: ignore[attr-defined]
        if self._devices:
            return self._devices.call(node, self._function, node in self._entered)
        return node
