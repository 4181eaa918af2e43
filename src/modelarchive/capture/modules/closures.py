"""Source for functions and classes that no name leads to: lambdas, closures and local classes.

Each gets a *factory*, a top-level function that holds its definition and whose parameters are
its free variables. A factory is ordinary source, so hooks migrate it with the rest.
"""

from __future__ import annotations
import __future__

import ast
import copy
import hashlib
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from modelarchive.capture.modules.definitions import functions_in, mangled, methods_of
from modelarchive.capture.modules.fingerprints import is_same_code
from modelarchive.capture.modules.live import LiveSource
from modelarchive.errors import CaptureError
from modelarchive.restore.code import defined_by
from modelarchive.syntax.nodes import (
    DefinitionNode,
    FunctionNode,
    bare,
    first_line,
    in_scope,
    local_names,
    names_bound,
    parameters,
)
from modelarchive.syntax.parse import parse

EDITED = "If its file was edited since it was imported, undo the edit or restart Python."


class Factory(NamedTuple):
    name: str
    text: str
    #: What to call the factory of a class with.
    arguments: tuple[Any, ...] = ()


def _factory(
    defined: str, variables: dict[str, Any], body: str, source: LiveSource, imports: list[str]
) -> Factory:
    # An import, unlike a parameter, tells hooks which library a name stands for.
    modules = {name: v for name, v in variables.items() if isinstance(v, ModuleType)}
    imports = [
        *imports,
        *(f"import {source.plain_name(m.__name__)} as {n}" for n, m in modules.items()),
    ]
    taken = {name: value for name, value in variables.items() if name not in modules}
    rest = f"({', '.join(taken)}):\n" + textwrap.indent("\n".join([*imports, body]), "    ")
    name = f"_make_{defined.strip('<>_')}_{hashlib.sha256(rest.encode()).hexdigest()[:8]}"
    return Factory(name, f"def {name}{rest}", tuple(taken.values()))


def _unparse(node: ast.AST) -> str:
    """Its text, fit to be indented: `ast.unparse` lets only docstrings span lines."""
    return ast.unparse(ast.fix_missing_locations(node))


def _with_ancestors(tree: ast.Module) -> Iterator[tuple[ast.AST, tuple[ast.AST, ...]]]:
    """Each function and class, with those that enclose it."""
    pending: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(tree, ())]
    while pending:
        node, ancestors = pending.pop()
        if isinstance(node, DefinitionNode | ast.Lambda):
            yield node, ancestors
            ancestors = (*ancestors, node)
        pending += [(child, ancestors) for child in ast.iter_child_nodes(node)]


def _free_variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        value = None
        with suppress(ValueError):
            value = cell.cell_contents
        yield name, value


def function_factory(source: LiveSource, function: FunctionType) -> Factory:
    code = function.__code__
    variables = dict(_free_variables(function))
    flags = code.co_flags & __future__.annotations.compiler_flag
    candidates = [
        (node, ancestors)
        for node, ancestors in _with_ancestors(source.tree)
        if isinstance(node, FunctionNode | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    candidates.sort(key=lambda found: abs(first_line(found[0]) - code.co_firstlineno))
    for node, ancestors in candidates:
        body = _unparse(bare(node))
        owners = [ancestor.name for ancestor in ancestors if isinstance(ancestor, ast.ClassDef)]
        if owners and re.search(r"\b__\w*[^\W_]_?\b", body):
            body = f"class {owners[-1]}:\n" + textwrap.indent(body, "    ")
        elif isinstance(node, ast.Lambda):
            body = f"return {body}"
        elif node.name not in variables and node.name in code.co_names:
            body = f"global {node.name}\n{body}"
        factory = _factory(code.co_name, variables, body, source, [])
        with suppress(SyntaxError):
            made = defined_by(defined_by(source.compile(parse(factory.text), flags)))
            at_its_line = made.replace(co_firstlineno=first_line(node))
            if is_same_code(code, at_its_line):
                return factory
    raise CaptureError(
        f"the source of {source.name} does not match the running function {function.__qualname__}",
        remedy=f"{EDITED} If it was generated at run time, define it in a file.",
    )


def class_factory(source: LiveSource, cls: type) -> tuple[Factory, ast.ClassDef]:
    """The factory, and the statement that it was made from."""
    methods = list(methods_of(cls, source.globals))
    line = min((method.__code__.co_firstlineno for method in methods), default=0)
    candidates = [
        (node, ancestors)
        for node, ancestors in _with_ancestors(source.tree)
        if isinstance(node, ast.ClassDef) and source.defines(node, cls)
        if node.name == cls.__name__
    ]
    if not candidates:
        raise CaptureError(
            f"the source of {source.name} does not match the running class {cls.__qualname__}",
            remedy=f"{EDITED} If it was generated at run time, define it in a file.",
        )

    def distance(found: tuple[ast.ClassDef, tuple[Any, ...]]) -> tuple[bool, int]:
        scopes = [getattr(ancestor, "name", "<lambda>") for ancestor in (*found[1], found[0])]
        elsewhere = scopes != cls.__qualname__.replace(".<locals>", "").split(".")
        return elsewhere, (line - found[0].lineno) % 1_000_000

    node, ancestors = min(candidates, key=distance)
    plain = copy.copy(node)
    if not ancestors and not isinstance(source.globals.get(node.name, cls), type):
        # Its outer decorator put something else in its place, as `@singleton` does.
        plain.decorator_list = node.decorator_list[1:]
    return _LocalClass(source, cls, plain, ancestors).factory(methods), node


class _LocalClass:
    """A class statement, cut loose from the call that ran it.

    Its methods still hold the variables that they use. Of those that only its body used, the
    effect is left: a base, an attribute, a default. Such an expression becomes a parameter.
    """

    def __init__(
        self, source: LiveSource, cls: type, node: ast.ClassDef, ancestors: tuple[ast.AST, ...]
    ) -> None:
        self._source, self._cls, self._node = source, cls, copy.deepcopy(node)
        self._variables: dict[str, Any] = {}
        self._imports: dict[str, str] = {}
        self._enclosing: set[str] = set()
        for function in ancestors:
            if isinstance(function, FunctionNode):
                self._enclosing |= local_names(function)
                for part in in_scope(function.body):
                    if isinstance(part, ast.Import | ast.ImportFrom):
                        for alias in part.names:
                            single = copy.copy(part)
                            single.names = [alias]
                            self._imports.update(
                                dict.fromkeys(names_bound(alias), _unparse(single))
                            )

    def factory(self, methods: list[FunctionType]) -> Factory:
        node, cls = self._node, self._cls
        for method in methods:
            for name, value in _free_variables(method):
                if value is not cls and name != "__class__":
                    self._variables[name] = value
        self._loosen(node, cls)
        for expression in [*node.decorator_list, *node.keywords]:
            if lost := sorted(self._locals_in(expression) - self._variables.keys()):
                raise CaptureError(
                    f"the local class {cls.__qualname__} was made with {', '.join(lost)}, "
                    "which its function has not kept",
                    remedy="Define the class at the top level of a module.",
                )
        used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        imports = [text for name, text in self._imports.items() if name in used]
        variables = {n: v for n, v in self._variables.items() if n not in self._imports}
        body = f"{_unparse(node)}\nreturn {node.name}"
        return _factory(node.name, variables, body, self._source, imports)

    def _locals_in(self, expression: ast.AST) -> set[str]:
        names = {part.id for part in ast.walk(expression) if isinstance(part, ast.Name)}
        return (names & self._enclosing) - self._imports.keys()

    def _parameter(self, value: Any) -> ast.expr:
        name = f"_value_{len(self._variables)}"
        self._variables[name] = value
        return ast.Name(name, ast.Load())

    def _loosen(self, node: ast.ClassDef, cls: type) -> None:
        bases = vars(cls).get("__orig_bases__", cls.__bases__)
        for index, (base, live) in enumerate(zip(node.bases, bases, strict=False)):
            named = self._source.expectations.of(base, self._source.globals)
            if self._locals_in(base) or (isinstance(named, type) and named is not live):
                node.bases[index] = self._parameter(live)
        for member in in_scope(node.body):
            if isinstance(member, ast.Assign | ast.AnnAssign):
                self._loosen_attribute(member, cls)
            elif isinstance(member, FunctionNode):
                self._loosen_method(member, vars(cls).get(mangled(member.name, cls.__name__)))
            elif isinstance(member, ast.ClassDef) and member.name in vars(cls):
                self._loosen(member, vars(cls)[member.name])

    def _loosen_attribute(self, node: ast.Assign | ast.AnnAssign, cls: type) -> None:
        if isinstance(node, ast.AnnAssign) and self._locals_in(node.annotation):
            node.annotation = ast.Constant(ast.unparse(node.annotation))
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if node.value and self._locals_in(node.value) and isinstance(target, ast.Name):
            value = vars(cls).get(mangled(target.id, cls.__name__))
            node.value = self._parameter(getattr(value, "_value_", value))

    def _loosen_method(self, node: FunctionNode, member: object) -> None:
        for parameter in parameters(node):
            if parameter.annotation and self._locals_in(parameter.annotation):
                parameter.annotation = None
        if node.returns and self._locals_in(node.returns):
            node.returns = None
        if any(self._locals_in(d) - self._variables.keys() for d in node.decorator_list):
            raise CaptureError(
                f"{self._cls.__qualname__}.{node.name} has a decorator that was a local name",
                remedy="Define the decorator at the top level of a module.",
            )
        live = next((f for f in functions_in(member) if f.__code__.co_name == node.name), None)
        if live is None:
            return
        arguments = node.args
        for index, value in enumerate((live.__defaults__ or ())[: len(arguments.defaults)]):
            if self._locals_in(arguments.defaults[index]):
                arguments.defaults[index] = self._parameter(value)
        for index, default in enumerate(arguments.kw_defaults):
            if default is not None and self._locals_in(default):
                value = (live.__kwdefaults__ or {}).get(arguments.kwonlyargs[index].arg)
                arguments.kw_defaults[index] = self._parameter(value)
