"""Follows the kinds of values through one module, without running it.

A variable is whatever the assignments that reach it give. An attribute of `self` is what the saved
objects hold. Anything else, such as a parameter, may be anything.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from modelarchive.graph.nodes import Name, Node
from modelarchive.hooks.operands import kinds, results
from modelarchive.hooks.operands.kinds import Kind
from modelarchive.hooks.operands.saved import SavedValues, union
from modelarchive.hooks.operands.strings import Strings
from modelarchive.hooks.operands.uses import Uses
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import in_scope
from modelarchive.syntax.scopes import Binding, Scopes


class Value(NamedTuple):
    kind: Kind
    #: Its Python type, where that is certain and the kind does not give it.
    plain: str | None = None

    @property
    def type(self) -> str | None:
        return self.plain or _NUMBER_TYPES.get(self.kind)


_NUMBER_TYPES = {Kind.INT: "int", Kind.FLOAT: "float", Kind.NUMBER: "number"}
_UNKNOWN, _BOOL, _OBJECT = Value(Kind.ANY), Value(Kind.INT, "bool"), Value(Kind.OTHER, "object")
_DISPLAYS: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.List, ast.ListComp), "list"),
    **dict.fromkeys((ast.Dict, ast.DictComp), "dict"),
    **dict.fromkeys((ast.Set, ast.SetComp), "set"),
    **dict.fromkeys((ast.Lambda, ast.GeneratorExp), "object"),
    ast.JoinedStr: "str",
    ast.Slice: "slice",
}
_SEQUENCES = ("str", "bytes", "list", "tuple")
_RESULTS = {
    **{f"builtins.{name}": Value(Kind.OTHER, name) for name in (*_SEQUENCES, "dict", "set")},
    **{f"builtins.{name}": _BOOL for name in ("bool", "isinstance", "hasattr", "callable")},
    "builtins.sorted": Value(Kind.OTHER, "list"),
    "builtins.super": _OBJECT,
    "time.time": Value(Kind.FLOAT),
}
_CONSTANTS = {f"{module}.{name}" for module in ("math", "numpy") for name in ("pi", "e", "inf")}


def _joined(values: Iterable[Value]) -> Value:
    distinct = set(values)
    plain = {value.plain for value in distinct}
    return Value(union(value.kind for value in distinct), plain.pop() if len(plain) == 1 else None)


class Operands:
    """`is_assigned` tells whether the codebase may set an attribute after construction."""

    def __init__(
        self,
        module: Scopes,
        names: NameResolver,
        codebase: str,
        saved: SavedValues,
        is_assigned: Callable[[str], bool],
    ) -> None:
        self._module, self._names, self._codebase = module, names, codebase
        self._saved, self._is_assigned = saved, is_assigned
        self._known: dict[ast.AST | Binding, Value] = {}
        self._begun: set[ast.AST] = set()

    @cached_property
    def uses(self) -> Uses:
        return Uses(self._module, self._names)

    def strings(self, node: ast.expr, guesses: Callable[[], Collection[str]]) -> set[str]:
        """What `node` may be. Whatever cannot be followed may be any of `guesses`."""

        def saved(attribute: ast.Attribute) -> list[Node]:
            owner = self._saved_owner(attribute)
            return self._saved.held_as(owner, attribute.attr) if owner else []

        def is_changed(name: str) -> bool:
            return name in self._saved.variables or self._is_assigned(name)

        return Strings(self._module, self._names, saved, is_changed, guesses).of(node)

    def of(self, node: ast.AST) -> Value:
        if (scope := self._module.scope_of(node)) not in self._begun:
            self._begun.add(scope)
            # In order, so that a long chain of assignments needs no deep recursion.
            bindings = (each for found in self._module.table[scope].values() for each in found)
            for binding in sorted(bindings, key=lambda binding: binding.position):
                self._value(binding)
        return self._value(node)

    def _value(self, key: ast.AST | Binding) -> Value:
        if key not in self._known:
            self._known[key] = _UNKNOWN  # It stays so for whatever a loop leads back here.
            with suppress(RecursionError):
                self._known[key] = self._bound(key) if type(key) is Binding else self._computed(key)
        return self._known[key]

    def _kind(self, node: ast.AST) -> Kind:
        return self._value(node).kind

    def _computed(self, node: ast.AST | Binding) -> Value:
        match node:
            case ast.Constant(value=value):
                plain = "None" if value is None else type(value).__name__
                is_named = plain in ("None", "bool", *_SEQUENCES)
                return Value(kinds.of_constant(value), plain if is_named else None)
            case ast.Name(id=name):
                bindings = self._names.bindings(self._module, name, node)
                is_global = any(
                    self._module.scope_of(b.node) is self._module.tree for b in bindings
                )
                if is_global and (name in self._saved.variables or self._is_assigned(name)):
                    return _UNKNOWN
                return _joined(map(self._value, bindings))
            case ast.Attribute():
                return self._attribute(node)
            case ast.BinOp(left=left, op=operator, right=right):
                return _arithmetic(self._value(left), operator, self._value(right))
            case ast.UnaryOp(op=operator, operand=operand):
                return _BOOL if isinstance(operator, ast.Not) else Value(self._kind(operand))
            case ast.Compare(left=left, ops=operators, comparators=others):
                operands = list(map(self._value, [left, *others]))
                if all(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in operators):
                    return _BOOL
                if all(each.type not in (None, "object") for each in operands):
                    return _BOOL
                return Value(kinds.of_comparison(operands[0].kind, _joined(operands[1:]).kind))
            case ast.BoolOp(values=values):
                return _joined(map(self._value, values))
            case ast.IfExp(body=body, orelse=other):
                return _joined(map(self._value, [body, other]))
            case ast.NamedExpr(value=value):
                return self._value(value)
            case ast.Subscript(value=owner, slice=index):
                return self._item(self._value(owner), index)
            case ast.Call():
                return self._result(node)
            case ast.Tuple(elts=items):
                is_shape = items and all(self._kind(item) == Kind.INT for item in items)
                return Value(Kind.SHAPE if is_shape else Kind.OTHER, "tuple")
            case ast.AST() if type(node) in _DISPLAYS:
                return Value(Kind.OTHER, _DISPLAYS[type(node)])
        return _UNKNOWN

    def _bound(self, binding: Binding) -> Value:
        node, parent = binding.node, self._module.parents.get(binding.node)
        if binding.value is not None:
            return self._value(binding.value)
        match node, parent:
            case ast.FunctionDef() | ast.ClassDef(), _ if not node.decorator_list:
                return _OBJECT
            case ast.arg(arg="self" | "cls"), _:
                return _OBJECT if self._class_of(node) else _UNKNOWN
            case ast.AugAssign(target=target, op=operator, value=value), _:
                return _arithmetic(self._value(target), operator, self._value(value))
            case ast.Assign(targets=[ast.Tuple(elts=parts)], value=value), _:
                if not all(isinstance(part, ast.Name) for part in parts):
                    return _UNKNOWN
                position = [vars(part)["id"] for part in parts].index(binding.name)
                return self._item(self._value(value), ast.Constant(position))
            case ast.Name(), (ast.For(iter=items) | ast.comprehension(iter=items)):
                return Value(kinds.of_element(self._kind(items)))
            case ast.Name(), ast.Tuple(elts=[first, *_]) if first is node:
                match self._module.parents[parent]:
                    case (
                        ast.For(iter=ast.Call() as call)
                        | ast.comprehension(iter=ast.Call() as call)
                    ):
                        if self._names.name(self._module, call.func) == "builtins.enumerate":
                            return Value(Kind.INT)
        return _UNKNOWN

    def _class_of(self, parameter: ast.AST) -> ast.ClassDef | None:
        """The class whose instance a parameter is, unless that may be a tensor or a container."""
        owner = self._module.scope_of(parameter)
        if not isinstance(owner, ast.ClassDef):
            return None
        base = self._names.inherits_from(self._module, owner, "") or ""
        is_value = base.endswith(("Tensor", "Parameter", "Variable"))
        return (
            None if is_value or base.startswith(("builtins.", "numpy.", "collections.")) else owner
        )

    def _attribute(self, node: ast.Attribute) -> Value:
        if self._names.name(self._module, node) in _CONSTANTS:
            return Value(Kind.FLOAT)
        if (owner := self._value(node.value)) != _OBJECT:
            plain = "tuple" if node.attr == "shape" else None
            return Value(results.of_attribute(node.attr, owner.kind), plain)
        name = self._saved_owner(node)
        return Value(self._saved.of_attribute(name, node.attr)) if name else _UNKNOWN

    def _saved_owner(self, node: ast.Attribute) -> Name | None:
        """The class whose saved instances show what an attribute of `self` is."""
        match node.value:
            case ast.Name(id="self") if self._value(node.value) == _OBJECT:
                if self._is_assigned(node.attr):
                    return None
                [parameter, *_] = self._names.bindings(self._module, "self", node)
                cls, method = self._class_of(parameter.node), self._module.parents[parameter.node]
                # A constructor that runs again may be given anything.
                if cls and getattr(self._module.parents.get(method), "name", "") != "__init__":
                    return Name(self._module.name, cls.name, self._codebase)
        return None

    def _item(self, owner: Value, index: ast.expr) -> Value:
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        if any(isinstance(part, ast.Slice) for part in parts):
            return owner if owner.kind in Kind.TENSOR | Kind.SHAPE else _UNKNOWN
        if owner.kind == Kind.PAIR and isinstance(index, ast.Constant) and index.value == 1:
            return Value(Kind.INTS)
        return Value(kinds.of_element(owner.kind))

    def _result(self, call: ast.Call) -> Value:
        args = list(map(self._kind, call.args))
        keywords = {word.arg or "dtype": self._kind(word.value) for word in call.keywords}
        function = self._names.name(self._module, call.func) or ""
        module, rest = self._names.split(function)
        if module is self._module and len(rest) == 1:
            return _joined(map(self._returned, self._names.globals_named(module, rest[0])))
        if function in ("torch.cat", "torch.stack") and call.args:
            # Tensors are joined in one dtype, so one float tensor among them settles it.
            parts = map(self._kind, getattr(call.args[0], "elts", ()))
            args[0] = Kind.FLOATS if any(kind in Kind.FLOATING for kind in parts) else Kind.ANY
        if function and module is None:
            name = function.replace("builtins.xrange", "builtins.range")
            return _RESULTS.get(name) or Value(results.of_function(name, args, keywords))
        if isinstance(method := call.func, ast.Attribute) and self._value(method.value) != _OBJECT:
            owner = self._value(method.value)
            if owner.plain == "str" and method.attr in ("format", "join"):
                return owner
            kind = results.of_method(method.attr, owner.kind, args, keywords)
            return Value(kind, "tuple" if kind == Kind.SHAPE else None)
        return Value(results.of_calling(self._kind(call.func), args))

    def _returned(self, binding: Binding) -> Value:
        """What one of the module's own functions returns, whatever it is given."""
        function = binding.node
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return _UNKNOWN
        parts = list(in_scope(function.body))
        if self._is_assigned(function.name) or not isinstance(function.body[-1], ast.Return):
            return _UNKNOWN
        if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in parts):
            return _UNKNOWN
        returned = (part.value for part in parts if isinstance(part, ast.Return))
        return _joined(self.of(value) if value else _UNKNOWN for value in returned)


def _arithmetic(left: Value, operator: ast.operator, right: Value) -> Value:
    is_repeated = isinstance(operator, ast.Mult) and right.kind == Kind.INT
    is_formatted = isinstance(operator, ast.Mod) and left.plain == "str"
    if left.plain in _SEQUENCES and (left.plain == right.plain or is_repeated or is_formatted):
        return Value(left.kind if right.kind in left.kind | Kind.INT else Kind.OTHER, left.plain)
    # An object of the user's own class may give anything.
    if _OBJECT in (left, right):
        return _UNKNOWN
    return Value(kinds.of_arithmetic(left.kind, right.kind, operator))
