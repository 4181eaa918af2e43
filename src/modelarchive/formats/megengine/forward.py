"""Writes one traced graph as a `forward` method, with a statement for each expression."""

from __future__ import annotations

import builtins
import keyword
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelarchive.formats.generated import unused_name
from modelarchive.formats.megengine.trees import (
    Operand,
    Spelled,
    UnknownExpression,
    leaves,
    spelled,
    unflattened,
)
from modelarchive.formats.megengine.values import LIBRARY, class_of, is_megengines, state_of
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Node, Object, Tensor, expect_items
from modelarchive.tensors.dtypes import FROM_NUMPY

_ARITHMETIC = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_UNARY = {"neg": "-", "pos": "+", "invert": "~"}
#: These first cast every operand to the dtype of their result, by rules that are not torch's.
_PROMOTING = re.compile(r"megengine\.functional\.(elemwise\.\w+|tensor\.(concat|stack|where))")
#: MegEngine has no 64-bit tensors.
_NARROWED = {"float64": "float32", "int64": "int32", "float": "float32", "int": "int32"}
_SCALAR_CODES = {"f2": "e", "f4": "f", "f8": "d", "i1": "b", "i2": "h", "i4": "i", "i8": "q"}
_SCALAR_CODES |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q", "b1": "?"}
#: What `torch.nn.Module` itself defines, and so hides from attribute access.
_SHADOWED = frozenset(
    [
        "apply",
        "bfloat16",
        "buffers",
        "children",
        "compile",
        "cpu",
        "cuda",
        "double",
        "eval",
        "float",
        "forward",
        "half",
        "ipu",
        "modules",
        "mtia",
        "parameters",
        "to",
        "train",
        "type",
        "xpu",
    ]
)
_NUMPY_SCALAR = (FORMAT_MODULE, "numpy_scalar", None)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class _Value(Spelled):
    """A tensor or a module in the graph."""

    dtype: str | None = None
    #: Others can see this very object, so a change in place must reach them.
    is_shared: bool = False


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not keyword.iskeyword(text)


def _dotted(*parts: str) -> str:
    name = ".".join(parts)
    if not all(map(_is_name, name.split("."))):
        raise UnknownExpression(f"it calls {name!r}, which is not a name")
    return name


def _dtype(node: Node) -> str | None:
    match node:
        case Object(args=[str(descr)]) if node.maker_name == (FORMAT_MODULE, "numpy_dtype", None):
            name = FROM_NUMPY.get(descr)
        case Global(("numpy" | "builtins", qualname, _)):
            name = qualname.rstrip("_")
        case _:
            return None
    return _NARROWED.get(name or "", name)


class Forward:
    def __init__(self, state: dict[str, Node], nesting: int) -> None:
        #: The tensors and layers that the graph holds itself, by the attributes that they get.
        self.constants: dict[str, Node] = {}
        self._state, self._nesting = state, nesting
        self._values: dict[Object, _Value] = {}
        self._names = {"self", "torch", LIBRARY, *keyword.kwlist, *vars(builtins)} - {"input"}
        self._lines: list[str] = []

    def write(self, graph: dict[str, Any], arguments: Object, results: Object) -> str:
        signature = self._signature(arguments, graph["_inputs"])
        for expression in graph["_exprs"]:
            self._expression(class_of(expression), state_of(expression))
        outputs = (self._values[node] for node in graph["_outputs"])
        self._lines.append(f"return {spelled(self._unflattened(results, outputs))}")
        return f"def forward({signature}):\n" + "\n".join("    " + line for line in self._lines)

    def _unflattened(self, tree: Object, values: Iterator[Operand]) -> Operand:
        return unflattened(tree, values, self._constant, self._nesting)

    def _fresh(self, wanted: Node) -> str:
        stem = re.sub(r"\W+", "_", str(wanted), flags=re.ASCII).strip("_")
        name = unused_name(stem if _NAME.fullmatch(stem) else f"value_{stem}", self._names)
        self._names.add(name)
        return name

    def _define(self, node: Object, name: str = "", is_shared: bool = False) -> _Value:
        name = name or self._fresh(state_of(node)["_name"])
        self._values[node] = _Value(name, _dtype(state_of(node).get("_dtype")), is_shared)
        return self._values[node]

    def _signature(self, arguments: Object, inputs: list[Object]) -> str:
        (own, *args), kwargs = self._unflattened(arguments, iter(inputs))
        self._define(own, "self")
        spec = self._state.get("argspec")
        declared = expect_items(spec.args[0])[1:] if type(spec) is Object else []
        parameters, has_default = [], []
        for index, (key, value) in enumerate([*((None, a) for a in args), *kwargs.items()]):
            wanted = key or (declared[index] if index < len(declared) else None)
            name = self._fresh(
                wanted or (state_of(value)["_name"] if type(value) is Object else "arg")
            )
            if key and name != key:
                raise UnknownExpression(f"it takes a keyword named {key!r}")
            is_fixed = not any(type(leaf) is Object for _, leaf in leaves(value, name))
            has_default.append(is_fixed or bool(key))
            parameters.append((name, f"{name}={spelled(value) if is_fixed else None}"))
            self._unpack(value, name)
        required = max((i + 1 for i, default in enumerate(has_default) if not default), default=0)
        return ", ".join(["self", *(pair[i >= required] for i, pair in enumerate(parameters))])

    def _unpack(self, value: Node, name: str) -> None:
        for path, leaf in leaves(value, name):
            if type(leaf) is not Object:
                # The graph holds only for the value that it was traced with.
                message = f"This module was traced with {path} = {spelled(leaf)}."
                test = "is not None" if leaf is None else f"!= {spelled(leaf)}"
                self._lines += [f"if {path} {test}:", f"    raise ValueError({message!r})"]
            elif path == name:
                self._define(leaf, name, is_shared=True)
            else:
                self._lines.append(f"{self._define(leaf, is_shared=True).text} = {path}")

    def _constant(self, node: Node) -> Operand:
        """A leaf that is no node of the graph, as a plain value or as `Spelled`."""
        if type(node) is Tensor:
            held = self._hold(replace(node, kind="tensor"))
            dtype = _NARROWED.get(node.dtype, node.dtype)
            return _Value(held if dtype == node.dtype else f"{held}.astype({dtype!r})", dtype)
        match node:
            case Object(args=[str(descr), bytes(data)]) if node.maker_name == _NUMPY_SCALAR:
                return struct.unpack("<" + _SCALAR_CODES[descr[1:]], data)[0]
            case Global(("builtins", "Ellipsis", _)):
                return ...
            case Global(name) if is_megengines(name):
                return Spelled(_dotted(*name[:2]))
            case Object(maker=Global(name), state=str(member)) if is_megengines(name):
                return member
            case Object() | Global() if not _dtype(node):
                raise UnknownExpression(f"it holds a {getattr(node, 'maker_name', None) or node}")
        return _dtype(node) or node

    def _hold(self, value: Node) -> str:
        name = unused_name(f"_constant{len(self.constants)}", self._state)
        self.constants[name] = value
        return f"self.{name}"

    def _expression(self, kind: str, fields: dict[str, Any]) -> None:
        inputs, outputs = [self._values[node] for node in fields["inputs"]], fields["outputs"]
        if kind == "GetAttr":
            path = inputs[0].text
            for part in fields["name"].split("."):
                if part in _SHADOWED:
                    path = f"{path}.__getattr__({part!r})"
                else:
                    path = f"{path}.{part}" if _is_name(part) else f"getattr({path}, {part!r})"
            self._define(outputs[0], path, is_shared=True)
        elif kind == "Constant":
            self._define(outputs[0], self._hold(fields["value"]))
        elif kind == "Apply":
            options = dict(fields.get("opdef_state") or fields["opdef"])
            op = options.pop("opdef_type", None) or options.pop("type")
            options = {name: self._option(value) for name, value in options.items()}
            call = _call(_dotted("torch.ops", LIBRARY, op.name.qualname), inputs, options)
            self._assign(outputs[0] if len(outputs) == 1 else tuple(outputs), call)
        elif kind in ("CallFunction", "CallMethod"):
            self._call(fields, inputs)
        elif kind != "Input":
            raise UnknownExpression(f"its graph has an expression of the unknown kind {kind!r}")

    def _option(self, value: Node) -> Operand:
        if isinstance(value, list | tuple):
            return [*map(self._option, value)]
        return self._constant(value)

    def _call(self, fields: dict[str, Any], inputs: list[_Value]) -> None:
        operands: list[Operand] = list(inputs)
        for position, constant in fields["const_val"]:
            operands.insert(position, self._constant(constant))
        outputs, method = fields["outputs"], fields.get("method", "")
        function = "" if method else fields["func"]
        function = function and _dotted(
            *(function.name[:2] if type(function) is Global else function)
        )
        word = method.strip("_")
        is_in_place = word == "setitem" or (word[:1] == "i" and word[1:] in _ARITHMETIC)
        is_arithmetic = word in _ARITHMETIC or (word[:1] in ("r", "i") and word[1:] in _ARITHMETIC)
        if outputs and (is_arithmetic or _PROMOTING.fullmatch(function)):
            skipped = function.endswith(".where")
            dtype = _dtype(state_of(outputs[0])["_dtype"])
            operands[skipped:] = [_cast(operand, dtype) for operand in operands[skipped:]]
        args, kwargs = unflattened(fields["arg_def"], iter(operands), None, self._nesting)
        code = _method(method, args, kwargs) if method else _call(function, args, kwargs)
        if not outputs:
            self._lines.append(code)
        elif is_in_place and inputs[0].is_shared:
            self._lines.append(f"{inputs[0].text}._reset({code})")
            self._define(outputs[0], inputs[0].text, is_shared=True)
        else:
            tree = fields.get("out_def")
            self._assign(self._unflattened(tree, iter(outputs)) if tree else outputs[0], code)

    def _assign(self, outputs: Operand, code: str) -> None:
        if type(outputs) is Object:
            self._lines.append(f"{self._define(outputs).text} = {code}")
        elif type(outputs) is not dict and outputs and all(type(o) is Object for o in outputs):
            names = [self._define(output).text for output in outputs]
            self._lines.append(f"{', '.join(names)}{',' * (len(names) == 1)} = {code}")
        else:
            whole = self._fresh("results")
            self._lines.append(f"{whole} = {code}")
            self._lines += [
                f"{self._define(o).text} = {path}" for path, o in leaves(outputs, whole)
            ]


def _cast(operand: Operand, dtype: str | None) -> Operand:
    if isinstance(operand, _Value) and dtype not in (None, "bool", operand.dtype) and operand.dtype:
        return _Value(f"{operand.text}.astype({dtype!r})", dtype)
    return operand


def _call(callee: str, args: Sequence[Operand], kwargs: dict[str, Operand]) -> str:
    keywords = [f"{_dotted(name)}={spelled(value)}" for name, value in kwargs.items()]
    return f"{callee}({', '.join([*map(spelled, args), *keywords])})"


def _method(method: str, args: Sequence[Operand], kwargs: dict[str, Operand]) -> str:
    receiver, word = spelled(args[0]), method.strip("_")
    if word in ("call", "new"):
        return _call(receiver, args[1:], kwargs)
    if word in _UNARY:
        return _UNARY[word] + receiver
    if word == "getitem":
        return f"{receiver}[{_index(args[1])}]"
    if word == "setitem":
        return _call(f"{receiver}._with_item", args[1:], kwargs)
    signs = _ARITHMETIC | _COMPARISONS
    sign = signs.get(word) or (_ARITHMETIC.get(word[1:]) if word[:1] in ("r", "i") else None)
    if sign is None:
        return _call(
            f"{receiver}.{_dotted(word if method.endswith('__') else method)}", args[1:], kwargs
        )
    operands = [f"({text})" if text[0] == "-" else text for text in map(spelled, args)]
    is_reflected = word not in signs and word[0] == "r"
    return f" {sign} ".join(reversed(operands) if is_reflected else operands)


def _index(index: Operand) -> str:
    def item(part: Operand) -> str:
        if type(part) is not slice:
            return spelled(part)
        bounds = ["" if b is None else spelled(b) for b in (part.start, part.stop, part.step)]
        return ":".join(bounds if bounds[2] else bounds[:2])

    is_many = type(index) is tuple and len(index) > 1
    return ", ".join(map(item, index)) if is_many else item(index)
