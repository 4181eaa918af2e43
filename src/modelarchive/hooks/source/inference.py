"""The types of expressions that are certainly plain Python, so that hooks can pass them by."""

from __future__ import annotations

import ast

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FUNCTIONS
from modelarchive.syntax.scopes import Binding, Scopes

_DISPLAYS: dict[type[ast.AST], str] = {
    ast.JoinedStr: "str",
    ast.List: "list",
    ast.ListComp: "list",
    ast.Tuple: "tuple",
    ast.Dict: "dict",
    ast.DictComp: "dict",
    ast.Set: "set",
    ast.SetComp: "set",
    ast.Slice: "slice",
    ast.Lambda: "object",
    ast.GeneratorExp: "object",
}
_CONVERSIONS = ("int", "float", "bool", "str", "bytes", "list", "tuple", "dict", "set")
_REAL = ("sqrt", "log", "log2", "log10", "exp", "pow", "sin", "cos", "tan", "tanh", "fabs")
_RESULTS = {
    **{f"builtins.{name}": name for name in _CONVERSIONS},
    **{f"math.{name}": "float" for name in _REAL},
    **dict.fromkeys(("math.ceil", "math.floor"), "number"),
    **dict.fromkeys(("builtins.len", "builtins.ord"), "int"),
    **dict.fromkeys(("builtins.isinstance", "builtins.hasattr", "builtins.callable"), "bool"),
    "builtins.sorted": "list",
    "builtins.super": "object",
    "time.time": "float",
}
_VALUES = dict.fromkeys(("math.pi", "math.e", "math.inf", "numpy.pi", "numpy.inf"), "float")
_NUMBERS = ("bool", "int", "float", "number")
_SEQUENCES = ("str", "bytes", "list", "tuple")


class Types:
    def __init__(self, module: Scopes, program: NameResolver) -> None:
        self._module, self._program = module, program
        self._known: dict[ast.AST, str | None] = {}

    def of(self, node: ast.AST) -> str | None:
        if node not in self._known:
            self._known[node] = None
            try:
                self._known[node] = self._infer(node)
            except RecursionError:
                return None
        return self._known[node]

    def _infer(self, node: ast.AST) -> str | None:
        match node:
            case ast.Constant(value=value):
                kind = "None" if value is None else type(value).__name__
                return kind if kind in (*_CONVERSIONS, "None") else None
            case ast.Name(id=name):
                bindings = self._program.bindings(self._module, name, node)
                return _joined([self._of_binding(binding) for binding in bindings])
            case ast.UnaryOp(op=ast.Not()):
                return "bool"
            case ast.UnaryOp(operand=operand):
                return self._of_arithmetic(self.of(operand), ast.Add(), "int")
            case ast.BinOp(left=left, op=op, right=right):
                return self._of_arithmetic(self.of(left), op, self.of(right))
            case ast.Compare(left=left, ops=ops, comparators=others):
                identity = all(
                    isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in ops
                )
                plain = all(self.of(n) in (*_NUMBERS, *_SEQUENCES) for n in (left, *others))
                return "bool" if identity or plain else None
            case ast.BoolOp(values=values):
                return _joined(list(map(self.of, values)))
            case ast.IfExp(body=body, orelse=other):
                return _joined([self.of(body), self.of(other)])
            case ast.Call():
                return self._of_call(node)
            case ast.Subscript(value=value, slice=index) if _is_shape(value):
                return "tuple" if isinstance(index, ast.Slice) else "int"
            case ast.Attribute(attr="shape" | "ndim" as attribute) if not self._is_own(node):
                return "tuple" if attribute == "shape" else "int"
            case ast.Attribute():
                return _VALUES.get(self._program.name(self._module, node) or "")
        return _DISPLAYS.get(type(node))

    def _is_own(self, node: ast.Attribute) -> bool:
        return self.of(node.value) == "object"

    def _of_call(self, call: ast.Call) -> str | None:
        name = self._program.name(self._module, call.func) or ""
        if name in ("builtins.min", "builtins.max", "builtins.abs") and not call.keywords:
            kind = _joined(list(map(self.of, call.args)))
            return kind if kind in _NUMBERS else None
        if isinstance(method := call.func, ast.Attribute) and not self._is_own(method):
            if method.attr in ("dim", "numel", "nelement", "ndimension") and not call.args:
                return "int"
            if method.attr == "size":
                return "int" if call.args or call.keywords else "tuple"
            if method.attr in ("format", "join") and self.of(method.value) == "str":
                return "str"
        return _RESULTS.get(name)

    def _of_arithmetic(self, left: str | None, op: ast.operator, right: str | None) -> str | None:
        if left in _NUMBERS and right in _NUMBERS:
            if "float" in (left, right):
                return "float"
            # `/` on whole numbers depends on the Python that the code was written for.
            open_ended = "number" in (left, right) or isinstance(op, ast.Div | ast.Pow)
            return "number" if open_ended else "int"
        if left == "str" and isinstance(op, ast.Mod):
            return "str"
        repeated = isinstance(op, ast.Mult) and right == "int"
        return left if left in _SEQUENCES and (left == right or repeated) else None

    def _of_binding(self, binding: Binding) -> str | None:
        node, parents = binding.node, self._module.parents
        if binding.value is not None:
            return self.of(binding.value)
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            return "object"
        if isinstance(node, ast.arg):
            return "object" if self.is_self(node) else None
        if isinstance(node, ast.Assign) and _is_shape(node.value):
            starred = any(
                isinstance(part, ast.Starred) for t in node.targets for part in ast.walk(t)
            )
            return None if starred else "int"
        loop = parents.get(node)
        if isinstance(loop, ast.Tuple) and loop.elts[0] is node:
            loop, counter = parents.get(loop), ("builtins.enumerate",)
        else:
            counter = ("builtins.range", "builtins.xrange")  # type: ignore[assignment]
        if isinstance(loop, ast.For | ast.comprehension) and isinstance(loop.iter, ast.Call):
            return "int" if self._program.name(self._module, loop.iter.func) in counter else None
        return None

    def is_self(self, parameter: ast.arg) -> bool:
        """Whether it is the instance of a method, and that cannot be a tensor or an array."""
        function = self._module.parents[self._module.parents[parameter]]
        owner = self._module.parents.get(function)
        if parameter.arg not in ("self", "cls") or not isinstance(owner, ast.ClassDef):
            return False
        base = self._program.inherits_from(self._module, owner, "") or ""
        return not base.endswith(("Tensor", "Parameter", "Variable")) and not base.startswith(
            ("builtins.", "numpy.", "collections.")
        )


def _is_shape(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(attr="shape", value=owner):
            pass
        case ast.Call(func=ast.Attribute(attr="size", value=owner), args=[], keywords=[]):
            pass
        case ast.Subscript(value=value, slice=ast.Slice()):
            return _is_shape(value)
        case _:
            return False
    return not (isinstance(owner, ast.Name) and owner.id == "self")


def _joined(kinds: list[str | None]) -> str | None:
    if len(set(kinds)) == 1:
        return kinds[0]
    return "number" if kinds and all(kind in _NUMBERS for kind in kinds) else None
