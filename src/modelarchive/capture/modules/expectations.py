"""What a module's source would give its names if it ran again, found without running it.

Only expressions without effects are evaluated. Any other has the value `UNKNOWN`.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import math
import os.path
import pathlib
import re
from collections import OrderedDict
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import packaging.version
import torch

from modelarchive.capture.modules.fingerprints import is_same_code
from modelarchive.restore.importer.devices.gpu_types import real_value
from modelarchive.syntax.nodes import DefinitionNode, in_scope, names_bound
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive

if TYPE_CHECKING:
    from modelarchive.capture.modules.live import LiveSource

UNKNOWN: Any = object()

_PURE_FUNCTIONS = (
    *(abs, all, any, bool, dict, enumerate, float, frozenset, getattr, hasattr, int, len, list),
    *(map, max, min, range, round, set, sorted, str, sum, tuple, zip),
    *(OrderedDict, functools.partial, re.compile, pathlib.Path),
    *(packaging.version.parse, packaging.version.Version),
    *(torch.device, torch.cuda.is_available, torch.cuda.device_count),
    torch.backends.mps.is_available,
    *(getattr(os.path, name) for name in ("abspath", "dirname", "join", "normpath", "realpath")),
    *filter(callable, vars(math).values()),
)
_PURE_METHODS = {
    dict: ("copy", "get", "items", "keys", "values"),
    pathlib.PurePath: ("absolute", "as_posix", "joinpath", "resolve", "with_name", "with_suffix"),
}


def _pure(function: Any) -> Any:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, str | bytes | tuple) or any(function is f for f in _PURE_FUNCTIONS):
        return function
    for kind, methods in _PURE_METHODS.items():
        if isinstance(owner, kind) and function.__name__ in methods:
            return function
    raise ValueError("the call may have effects")


class _CheckCalls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node.func) == "map":
            node.args[:1] = map(self._checked, node.args[:1])
        node.func = self._checked(node.func)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.visit(node.args)
        return node

    def _checked(self, function: ast.expr) -> ast.expr:
        return ast.Call(ast.Name("_pure", ast.Load()), [function], [])


def is_as_expected(expected: Any, live: Any, depth: int = 20) -> bool:
    def all_are(first: Any, second: Any) -> bool:
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(is_as_expected(*p, depth - 1) for p in pairs)

    if real_value(expected) is real_value(live):
        return True
    if type(expected) is not type(live) or depth == 0:
        return False
    if isinstance(live, dict):
        return all_are(expected.items(), live.items())
    if isinstance(live, list | tuple):
        return all_are(expected, live)
    if isinstance(live, functools.partial):
        return all_are(*((part.func, part.args, part.keywords) for part in (expected, live)))
    if isinstance(live, FunctionType):
        return is_same_code(live.__code__, expected.__code__) and all_are(
            *((f.__defaults__, f.__kwdefaults__, f.__closure__) for f in (expected, live))
        )
    if isinstance(live, float):
        return repr(expected) == repr(live)
    return not hasattr(live, "shape") and (expected == live) is True


class Expectations:
    def __init__(self, source: LiveSource) -> None:
        self._source = source
        self._values: dict[str, Any] = {}

    def of_name(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = UNKNOWN
            self._values[name] = self._find(name)
        return self._values[name]

    def _find(self, name: str) -> Any:
        source = self._source
        live, binders = source.globals.get(name, UNKNOWN), source.binders(name)
        if name == "__file__":
            return live
        if not binders:
            return getattr(builtins, name, UNKNOWN) if live is UNKNOWN else UNKNOWN
        if imports := source.imports_binding(name):
            # Another of the user's modules may have been changed before this one read from it.
            is_fixed = comes_with_modelarchive(imports[0].module) or (
                callable(live) and not isinstance(live, ModuleType)
            )
            return live if is_fixed else UNKNOWN
        if all(isinstance(binder.node, DefinitionNode) for binder in binders):
            return live
        if len(binders) > 1 or source.changers(name):
            return UNKNOWN
        return self.assigned(name, [binders[0].node])

    def assigned(
        self, name: str, block: list[ast.stmt], scope: Mapping[str, Any] | None = None
    ) -> Any:
        """The value that `name` has after `block`."""
        for node in reversed(block):
            if any(name in names_bound(part) for part in in_scope([node])):
                if isinstance(node, ast.If):
                    test = self.of(node.test, scope)
                    if test is not UNKNOWN:
                        return self.assigned(name, node.body if test else node.orelse, scope)
                elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
                    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
                    if name in (getattr(target, "id", None) for target in targets):
                        return self.of(node.value, scope)
                break
        return UNKNOWN

    def of(self, expression: ast.expr, scope: Mapping[str, Any] | None = None) -> Any:
        """`scope` has names that hide the module's."""
        if isinstance(expression, ast.Constant):
            return expression.value
        names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
        values = {n: scope[n] if scope and n in scope else self._in_effect(n) for n in names}
        known = {name: value for name, value in values.items() if value is not UNKNOWN}
        checked = ast.Expression(_CheckCalls().visit(copy.deepcopy(expression)))
        if re.search(r"\b(environ|argv|modules)\b", ast.unparse(expression)):
            return UNKNOWN
        try:
            code = compile(ast.fix_missing_locations(checked), "<expected>", "eval")
            return eval(code, {**known, "_pure": _pure, "__builtins__": {}})
        except Exception:
            return UNKNOWN

    def _in_effect(self, name: str) -> Any:
        pinned = self._source.pins.written_value(name)
        return self.of_name(name) if pinned is UNKNOWN else pinned
