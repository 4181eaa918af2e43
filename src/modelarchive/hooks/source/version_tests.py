"""Working out tests such as `TORCH_VERSION >= (1, 9)` for any release, without running them."""

from __future__ import annotations

import ast
import operator
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from modelarchive.hooks.run.units import Run
from modelarchive.hooks.source.sites import owner_of_table
from modelarchive.hooks.targets import last_part, top_level
from modelarchive.releases import release_numbers
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes

Numbers = tuple[int, ...]

_COMPARE: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_BUILTINS: dict[str, Callable[..., Any]] = {
    f"builtins.{f.__name__}": f for f in (int, float, str, bool, tuple, list, any, all)
}
_PARSERS = ("LooseVersion", "StrictVersion", "Version", "parse", "parse_version", "TorchVersion")
_STRING_METHODS = ("split", "startswith", "strip", "partition", "isdigit", "join")
_FIELDS = {"major": 0, "minor": 1, "micro": 2}
_LONGEST = 200


class Undecidable(Exception):
    pass


class _Version(tuple[int, ...]):
    """What a version parser returns."""


class _TorchVersion(str):
    """Since 1.10, `torch.__version__` compares by release and not as text."""


def _parsed(value: Any) -> _Version:
    text = ".".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return _Version((*release_numbers(text), 0, 0, 0)[:3])


class Evaluation:
    """One expression's value, if `library` were at `release` and all else as it is installed."""

    def __init__(
        self, run: Run, program: NameResolver, library: str = "", release: Numbers = ()
    ) -> None:
        self._run, self._program = run, program
        self._library, self._release = library, release
        self._steps = 0
        #: The libraries whose versions it depends on.
        self.consulted: set[str] = set()

    def truth(self, module: Scopes, test: ast.expr) -> bool | None:
        try:
            return bool(self._value(module, test, {}))
        except (Undecidable, TypeError, ValueError, LookupError, OverflowError, RecursionError):
            return None

    def _version(self, library: str) -> str:
        self.consulted.add(library)
        if library == self._library:
            return ".".join(map(str, (*self._release, 0, 0, 0)[:3]))
        if (installed := self._run.libraries.version(library)) is None:
            raise Undecidable
        return installed

    def _value(self, module: Scopes, node: ast.AST, local: dict[str, Any]) -> Any:
        self._steps += 1
        if self._steps > 10 * _LONGEST:
            raise Undecidable

        def value(part: ast.AST | None) -> Any:
            return None if part is None else self._value(module, part, local)

        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return (tuple if isinstance(node, ast.Tuple) else list)(map(value, items))
            case ast.Name(id=name) if name in local:
                return local[name]
            case ast.Name() | ast.Attribute():
                return self._named(module, node, local)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not value(operand)
            case ast.BoolOp(op=op, values=tests):
                decisive = isinstance(op, ast.Or)
                truths = [None if local else self.truth(module, test) for test in tests]
                if decisive not in truths and None in truths:
                    return (any if decisive else all)(map(value, tests))
                return decisive if decisive in truths else not decisive
            case ast.Compare(
                left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[table]
            ) if owner := owner_of_table(table, partial(self._program.name, module)):
                has = self._has(self._program.name(module, owner), value(left))
                return has == isinstance(op, ast.In)
            case ast.Compare(left=left, ops=ops, comparators=others):
                values = list(map(value, (left, *others)))
                return all(map(_compared, values, ops, values[1:]))
            case ast.Subscript(value=container, slice=index):
                return value(container)[value(index)]
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(value(lower), value(upper), value(step))
            case (
                ast.GeneratorExp(elt=item, generators=[loop])
                | ast.ListComp(elt=item, generators=[loop])
            ) if isinstance(loop.target, ast.Name):
                scopes = [{**local, loop.target.id: each} for each in value(loop.iter)]
                kept = [s for s in scopes if all(self._value(module, t, s) for t in loop.ifs)]
                return [self._value(module, item, scope) for scope in kept]
            case ast.Call(keywords=[]):
                return self._called(module, node, value)
        raise Undecidable

    def _named(self, module: Scopes, node: ast.Name | ast.Attribute, local: dict[str, Any]) -> Any:
        name = self._program.name(module, node) or ""
        owner, rest = self._program.split(name)
        if owner is None and re.fullmatch(r"\w+\.(version\.)?(__version__|version)", name):
            library = (
                "python" if name == "sys.version" else top_level(name).replace("_", "-").lower()
            )
            text = self._version(library)
            is_smart = library == "torch" and release_numbers(text) >= (1, 10)
            return _TorchVersion(text) if is_smart else text
        if name == "sys.version_info":
            return tuple(_parsed(self._version("python")))
        if last_part(name) in ("PY2", "PY3") and owner is None:
            return self._version("python")[0] == name[-1]
        if isinstance(node, ast.Attribute) and node.attr in (*_FIELDS, "release", "version"):
            numbers = self._value(module, node.value, local)
            return numbers[_FIELDS[node.attr]] if node.attr in _FIELDS else tuple(numbers)
        if owner is not None and len(rest) == 1:
            module, bindings = owner, self._program.globals_named(owner, rest[0])
        elif isinstance(node, ast.Name):
            bindings = self._program.bindings(module, node.id, node)
        else:
            raise Undecidable
        match bindings:
            case [binding] if binding.value is not None:
                return self._value(module, binding.value, {})
            case [binding] if isinstance(statement := binding.node, ast.Assign):
                names = [getattr(n, "id", None) for n in getattr(statement.targets[0], "elts", ())]
                return self._value(module, statement.value, {})[names.index(binding.name)]
        raise Undecidable

    def _called(self, module: Scopes, call: ast.Call, value: Callable[[ast.AST], Any]) -> Any:
        name = self._program.name(module, call.func) or ""
        if name == "builtins.hasattr" and len(call.args) == 2:
            return self._has(self._program.name(module, call.args[0]), value(call.args[1]))
        if name == "builtins.map" and len(call.args) == 2:
            function = _BUILTINS[self._program.name(module, call.args[0]) or ""]
            return list(map(function, value(call.args[1])))
        owner, rest = self._program.split(name)
        if owner is not None and len(rest) == 1:
            match [binding.node for binding in self._program.globals_named(owner, rest[0])]:
                case [
                    ast.FunctionDef(
                        args=signature, body=[*_, ast.Return(value=ast.expr() as returned)]
                    )
                ]:
                    names = [parameter.arg for parameter in signature.args]
                    given = dict(zip(names, map(value, call.args), strict=True))
                    return self._value(owner, returned, given)
        if name in _BUILTINS:
            result = _BUILTINS[name](*map(value, call.args))
        elif last_part(name) in _PARSERS and len(call.args) == 1:
            result = _parsed(value(call.args[0]))
        elif isinstance(call.func, ast.Attribute) and call.func.attr in _STRING_METHODS:
            result = getattr(str, call.func.attr)(value(call.func.value), *map(value, call.args))
        else:
            raise Undecidable
        if isinstance(result, str | list | tuple) and len(result) > _LONGEST:
            raise Undecidable
        return result

    def _has(self, owner: str | None, attribute: str) -> bool:
        if owner is None or self._program.split(owner)[0] is not None:
            raise Undecidable
        name, top = f"{owner}.{attribute}", top_level(owner)
        found = self._run.libraries.find(name)
        if found.exists is None or not found.module:
            raise Undecidable
        library = "python" if top in sys.stdlib_module_names else top.replace("_", "-").lower()
        self.consulted.add(library)
        removals = [m.hook.boundary for m in self._run.index.matches(name) if m.hook.boundary]
        was_there = any(b.library == self._library and self._release < b.numbers for b in removals)
        return found.exists or was_there


def _compared(left: Any, op: ast.cmpop, right: Any) -> bool:
    by_release = any(isinstance(side, _Version | _TorchVersion) for side in (left, right))
    if by_release and not isinstance(op, ast.In | ast.NotIn):
        left, right = _parsed(left), _parsed(right)
    return bool(_COMPARE[type(op)](left, right))
