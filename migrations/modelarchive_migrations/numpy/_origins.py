"""Which expressions may hold NumPy's values.

NumPy's changes reach operators, and every old file predates them. To leave arithmetic on tensors
as it was written, values are followed from where NumPy makes them: through variables, and by name
through attributes, arguments and results. A wrong "may" costs only a test at run time.
"""

import ast
import enum
import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from modelarchive.hooks import Call, Expression
from modelarchive_migrations.operands import Codebase


class Holds(enum.Flag):
    NOTHING = 0
    SCALAR = enum.auto()
    ARRAY = enum.auto()
    #: A dtype of under 64 bits. Among wider ones, promotion has not changed.
    NARROW = enum.auto()
    ANY = SCALAR | ARRAY | NARROW


_ARRAY_LIBRARIES = {"cv2", "h5py", "imageio", "librosa", "pandas", "scipy", "skimage", "sklearn"}
_NARROW_DTYPE = re.compile(
    r"(u?int|float|complex)(8|16|32)|uint64|complex64|half|single|u?byte|u?short|intc|[<>=]?[fiu][124]"
)
#: NumPy functions that give what their argument or their file happens to hold.
_READERS = {"array", "asarray", "asanyarray", "ascontiguousarray", "frombuffer", "fromfile", "load"}
#: NumPy functions that make a scalar of Python's numbers.
_ARITHMETIC = re.compile(
    r"abs|ceil|cos|exp|floor|log(2|10)?|(max|min)(imum)?|mean|power|prod(uct)?|round|sin|sqrt|sum"
)
#: Attributes, of NumPy and of its values, that give Python's own.
_PLAIN = {"asscalar", "e", "float", "inf", "int", "item", "nan", "ndim", "newaxis", "pi", "shape"}
_PLAIN |= {"size", "tolist"}
#: What only a tensor has, so that what it gives is none of NumPy's.
_OF_TENSORS = {"contiguous", "cuda", "detach", "device", "permute", "stride", "to", "unsqueeze"}
_PASSING_BUILTINS = {"abs", "dict", "enumerate", "filter", "iter", "list", "map", "max", "min"}
_PASSING_BUILTINS |= {"next", "pow", "reversed", "round", "sorted", "sum", "tuple", "zip"}

_Function = ast.FunctionDef | ast.Lambda
#: A variable's owner: a function with all that it nests, or "global", "attribute" or "result".
_Owner = ast.AST | str


class _Flow:
    def __init__(self, codebase: Codebase) -> None:
        self.of_node: dict[ast.AST, Holds] = {}
        self._expression = codebase.expression
        self._held: dict[tuple[_Owner, str], Holds] = {}
        self._functions: dict[str, list[tuple[_Owner, ast.arguments]]] = defaultdict(list)
        self._locals: set[tuple[_Owner, str]] = set()
        #: Each owner's nodes, children first, with the name of their function.
        self._nodes: dict[_Owner, list[tuple[ast.AST, str]]] = defaultdict(list)
        #: The owners to go through again when what a variable holds has grown.
        self._readers: dict[tuple[_Owner, str], set[_Owner]] = defaultdict(set)
        for tree in codebase.trees:
            self._collect(tree)
        self._pending = dict.fromkeys(self._nodes)
        for name, dtype in codebase.array_attributes:
            is_wide = dtype in ("float64", "int64", "complex128")
            self._add("attribute", name, Holds.SCALAR | Holds.ARRAY if is_wide else Holds.ANY)
        while self._pending:
            self._reader, _ = self._pending.popitem()
            for node, function in self._nodes[self._reader]:
                if holds := self._evaluate(node, self._reader):
                    self.of_node[node] = holds
                self._pass_on(node, self._reader, function)

    def _collect(self, tree: ast.Module) -> None:
        found: list[tuple[ast.AST, _Owner, str]] = []
        pending: list[tuple[ast.AST, _Owner, str]] = [(tree, "global", "")]
        while pending:
            node, owner, name = pending.pop()
            if isinstance(node, _Function) and owner == "global":
                owner = node
            match node:
                case ast.ClassDef():
                    name = node.name
                case ast.FunctionDef():
                    name = name if node.name == "__init__" else node.name
                    self._functions[name].append((owner, node.args))
                case ast.arg(arg=variable) | ast.Name(id=variable, ctx=ast.Store()):
                    self._locals.add((owner, variable))
            if node._fields and not isinstance(node, ast.Constant):
                found.append((node, owner, name))
            pending += [(child, owner, name) for child in ast.iter_child_nodes(node)]
        for node, owner, name in reversed(found):
            self._nodes[owner].append((node, name))

    def _add(self, owner: _Owner, name: str, holds: Holds) -> None:
        if holds and holds not in (held := self._held.get((owner, name), Holds.NOTHING)):
            self._held[owner, name] = held | holds
            self._pending |= dict.fromkeys(self._readers[owner, name])

    def _read(self, owner: _Owner, name: str) -> Holds:
        self._readers[owner, name].add(self._reader)
        return self._held.get((owner, name), Holds.NOTHING)

    def _union(self, nodes: Iterable[ast.AST | None]) -> Holds:
        found = Holds.NOTHING
        for node in nodes:
            if node in self.of_node:
                found |= self.of_node[node]
        return found

    def _evaluate(self, node: ast.AST, owner: _Owner) -> Holds:
        match node:
            case ast.Call():
                return self._result(node)
            case ast.Attribute(attr=name) if name in _PLAIN or name in _OF_TENSORS:
                return Holds.NOTHING
            case ast.Attribute(value=value, attr=name):
                elsewhere = self._read("attribute", name) | self._read("global", name)
                return elsewhere | self._union([value])
            case ast.Name(id=name):
                return self._read(owner if (owner, name) in self._locals else "global", name)
            case ast.Subscript(value=value, slice=ast.Constant(value=str(key))):
                return self._read("attribute", key) | self._union([value])
            case ast.Subscript(value=value):
                return self._union([value])
            case ast.expr() | ast.keyword():
                return self._union(ast.iter_child_nodes(node))
        return Holds.NOTHING

    def _result(self, call: ast.Call) -> Holds:
        name = _last_name(call.func)
        library = (self._expression(call.func).name or "").partition(".")[0]
        arguments = self._union([*call.args, *call.keywords])
        if name in _PLAIN or name in _OF_TENSORS or library in ("torch", "math"):
            return Holds.NOTHING
        if name in ("numpy", "astype") or library in _ARRAY_LIBRARIES:
            return Holds.ANY
        if library != "numpy":
            passed = arguments if name in _PASSING_BUILTINS else Holds.NOTHING
            result = self._read("result", name) | self._union([call.func])
            return passed | result | (arguments if result else Holds.NOTHING)
        literal = call.args and isinstance(call.args[0], ast.List | ast.Tuple | ast.Constant)
        if (name in _READERS and not literal) or any(map(_names_narrow_dtype, ast.walk(call))):
            return Holds.ANY
        return arguments | (Holds.SCALAR if _ARITHMETIC.fullmatch(name) else Holds.ARRAY)

    def _pass_on(self, node: ast.AST, owner: _Owner, function: str) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, self._union([value]), owner)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr():
                self._assign(node.target, self._union([node.value]), owner)
            case ast.For() | ast.comprehension():
                self._assign(node.target, self._union([node.iter]), owner)
            case ast.Return() | ast.Yield():
                self._add("result", function, self._union([node.value]))
            case ast.Call(func=ast.Attribute(value=items, attr="append" | "extend" | "insert")):
                self._assign(items, self._union(node.args), owner)
            case ast.Call() if _last_name(node.func) == "from_numpy":
                # Whoever calls this function may be the one who supplies the array.
                for parameter in _parameters(owner.args) if isinstance(owner, _Function) else ():
                    self._add(owner, parameter, Holds.ANY)
            case ast.Call() if self._union([*node.args, *node.keywords]):
                for callee, signature in self._functions.get(_last_name(node.func), ()):
                    given = dict(zip(_parameters(signature), node.args, strict=False))
                    given |= {k.arg: k.value for k in node.keywords if k.arg}
                    for parameter, value in given.items():
                        self._add(callee, parameter, self._union([value]))

    def _assign(self, target: ast.expr, holds: Holds, owner: _Owner) -> None:
        match target:
            case ast.Name(id=name):
                self._add(owner if (owner, name) in self._locals else "global", name, holds)
            case ast.Attribute(attr=name):
                self._add("attribute", name, holds)
            case ast.Subscript(value=inner) | ast.Starred(value=inner):
                self._assign(inner, holds, owner)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                for item in items:
                    self._assign(item, holds, owner)


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _parameters(signature: ast.arguments) -> list[str]:
    names = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
    return [name for name in names if name not in ("self", "cls", "ctx")]


def _names_narrow_dtype(node: ast.AST) -> bool:
    match node:
        case ast.keyword(arg="dtype", value=ast.Name() | ast.Attribute() as dtype):
            return _last_name(dtype) not in ("bool", "double", "float", "float64", "int", "int64")
        case ast.Constant(value=str(text)):
            return bool(_NARROW_DTYPE.fullmatch(text))
    return bool(_NARROW_DTYPE.fullmatch(_last_name(node)))


_flow = functools.lru_cache(maxsize=1)(_Flow)


def may_hold(holds: Holds, argument: Any, call: Call) -> bool:
    """Whether an argument of `call` may be, or contain, such a value of NumPy's."""
    if not isinstance(argument, Expression):
        return False
    flow = _flow(Codebase.of(call))
    return bool(holds & flow.of_node.get(argument.node, Holds.NOTHING))
