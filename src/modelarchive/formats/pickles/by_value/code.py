"""What a pickled code object shows of its source. Its bytecode is read, and never run."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from modelarchive.formats.pickles.by_value.helpers import helper_called
from modelarchive.formats.pickles.strings import bytes_of
from modelarchive.graph.nodes import Name, Node, Object, Set, expect, expect_items
from modelarchive.syntax.nodes import names_bound, parameters

CompiledNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_CODE_TYPE = Name("types", "CodeType")
#: Each operator with its opcodes up to Python 3.10, and its operands of BINARY_OP from 3.11.
_OPERATORS: dict[type[ast.operator], tuple[Callable[[Any, Any], Any], set[int], set[int]]] = {
    ast.Add: (operator.add, {23, 55}, {0, 13}),
    ast.Sub: (operator.sub, {24, 56}, {10, 23}),
    ast.Mult: (operator.mul, {20, 57}, {5, 18}),
    ast.Div: (operator.truediv, {21, 27, 29, 58}, {11, 24}),
    ast.FloorDiv: (operator.floordiv, {26, 28}, {2, 15}),
    ast.Pow: (operator.pow, {19, 67}, {8, 21}),
}
#: BINARY_OP by RESUME, which opens a function: 3.11 and 3.12, then 3.13.
_BINARY_OP = {151: 122, 149: 45}
#: Names that some compilers add or drop.
_UNSTABLE = {"True", "False", "None", "AssertionError", "print", "super"}


@dataclass(eq=False)
class PickledCode:
    name: str
    filename: str
    line: int
    parameters: frozenset[str]
    free: tuple[str, ...]
    _names: tuple[str, ...]
    _constants: tuple[Node, ...]
    _bytecode: bytes
    #: How many fields its Python gave a code object: 14 in 2.7, up to 18 in 3.11.
    _fields: int

    @cached_property
    def _nested(self) -> list[PickledCode]:
        inner = filter(None, map(read_code, self._constants))
        return [self, *(code for child in inner for code in child._nested)]

    def _operators(self) -> set[type[ast.operator]] | None:
        """None for a Python whose opcodes are not known here."""
        data = self._bytecode
        if self._fields >= 18:
            resume = next((opcode for opcode in _BINARY_OP if opcode in data[::2]), 0)
            if not resume:
                return None
            used = {
                data[i + 1] for i in range(0, len(data) - 1, 2) if data[i] == _BINARY_OP[resume]
            }
            return {kind for kind, (_, _, operands) in _OPERATORS.items() if operands & used}
        # Before 3.6 only opcodes from 90 had an operand, of two bytes. Code ends in RETURN_VALUE.
        if data.endswith(b"S"):
            used, position = set(), 0
            while position < len(data):
                used.add(data[position])
                position += 3 if data[position] >= 90 else 1
        else:
            used = set(data[::2])
        return {kind for kind, (_, opcodes, _) in _OPERATORS.items() if opcodes & used}

    def differences(self, definition: CompiledNode) -> list[str]:
        """The names, constants and operators that only one of the two has."""
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        nodes = [node for statement in body for node in _compiled_parts(statement)]
        names = {arg.arg for arg in parameters(definition)}
        names.update(name for node in nodes for name in _names_in(node))
        own = {name for code in self._nested for name in code._names}
        found = [name for name in names ^ own if _is_stable(name)]

        constants = {_plain(c) for code in self._nested for c in _flat(code._constants)}
        written = {_plain(value) for node in nodes if (value := _folded(node)) is not None}
        written |= {node.level for node in nodes if isinstance(node, ast.ImportFrom)}
        numbers = {value for value in constants if isinstance(value, int | float)}
        found += map(repr, numbers - written - {0, 1})
        operators = [code._operators() for code in self._nested]
        if None in operators:
            return sorted(found)
        found += {repr(value) for value in _lasting_constants(nodes) if value not in constants}

        compiled = {kind for some in operators for kind in some or ()}
        operations = [node for node in nodes if isinstance(node, ast.BinOp | ast.AugAssign)]
        lasting = {type(node.op) for node in operations if not _has_only_constants(node)}
        odd = (compiled - {type(node.op) for node in operations}) | (lasting - compiled)
        return sorted(found + [kind.__name__ for kind in odd if kind in _OPERATORS])


def read_code(node: Node) -> PickledCode | None:
    """The code object that `node` makes, if it makes one."""
    if type(node) is not Object:
        return None
    if helper_called(node) != "_create_code" and node.maker_name != _CODE_TYPE:
        return None
    # dill may put a line table first. Then come counts, of which the last is the flags.
    fields = list(node.args if isinstance(node.args[0], int) else node.args[1:])
    size = next(index for index, field in enumerate(fields) if not isinstance(field, int))
    *counts, _, _, flags = (expect(field, int) for field in fields[:size])
    bytecode, constants, names, variables, filename, name, *rest = fields[size:]
    count = counts[0] + (counts[-1] if len(counts) > 1 else 0) + bool(flags & 4) + bool(flags & 8)
    free, cells = [_strings(field) for field in rest if type(field) is tuple] or ((), ())
    return PickledCode(
        str(name),
        str(filename),
        next(field for field in rest if isinstance(field, int)),
        frozenset(_strings(variables)[:count]),
        free,
        (*_strings(names), *_strings(variables), *free, *cells),
        tuple(expect_items(constants)),
        bytes(bytes_of(bytecode) or b""),
        len(fields),
    )


def _strings(node: Node) -> tuple[str, ...]:
    return tuple(expect(item, str) for item in expect_items(node))


def _compiled_parts(node: ast.AST) -> Iterator[ast.AST]:
    """What leaves a trace in bytecode: not docstrings, nor the annotations of variables."""
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield node
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.AnnAssign) and child is node.annotation):
                yield from _compiled_parts(child)


def _names_in(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return [name]
        case ast.ImportFrom(module=str(name)):
            return [name]
        case ast.alias(name=name):
            return [*names_bound(node), name, *(name.split(".")[1:] if node.asname else ())]
    return names_bound(node)


def _is_stable(name: str) -> bool:
    return name.isidentifier() and "__" not in name and name not in _UNSTABLE


def _flat(constants: Iterable[Node]) -> Iterator[Node]:
    for constant in constants:
        if isinstance(constant, tuple | Set):
            yield from _flat(constant.items if type(constant) is Set else constant)
        elif type(constant) is Object and constant.maker_name == Name("builtins", "slice"):
            yield from _flat(constant.args)
        elif isinstance(constant, int | float | str):
            yield constant


def _plain(value: Any) -> Any:
    """Compilers differ on whether the sign is part of a constant."""
    return abs(value) if isinstance(value, int | float) else value


def _folded(node: ast.AST) -> int | float | None:
    """The number that a compiler may put in place of `node`."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand) if (inner := _folded(operand)) is not None:
            return -inner
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            a, b = _folded(left), _folded(right)
            if a is not None and b is not None and not (isinstance(op, ast.Pow) and abs(b) > 128):
                try:
                    return _OPERATORS[type(op)][0](a, b)
                except ArithmeticError:
                    pass
    return None


def _has_only_constants(node: ast.AST) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _lasting_constants(nodes: list[ast.AST]) -> Iterator[Any]:
    """The numbers and strings that no compiler folds into others."""
    folded: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.BinOp() if _has_only_constants(node):
                folded.update(ast.walk(node))
            case ast.BinOp(op=ast.Mod(), left=ast.Constant() as template):
                folded.add(template)
            case ast.JoinedStr():
                folded.update(node.values)
            case ast.Constant(value=value) if node not in folded:
                if type(value) in (int, float) or (type(value) is str and value.isascii()):
                    yield _plain(value)
