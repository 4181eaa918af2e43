"""TorchScript's static types, as far as the translation needs them."""

from __future__ import annotations

import ast
from typing import NamedTuple

from modelarchive.syntax.nodes import dotted_name


class ScriptType(NamedTuple):
    """A type: `Tensor`, `List[int]`, or the qualified name of a class or function."""

    name: str
    parts: tuple[ScriptType, ...] = ()

    def part(self, index: int) -> ScriptType:
        return self.parts[index] if -len(self.parts) <= index < len(self.parts) else ANY

    @property
    def required(self) -> ScriptType:
        """Without `Optional`."""
        return self.part(0) if self.name == "Optional" else self


#: What only run time can tell.
ANY = ScriptType("Any")
NONE, TENSOR, DEVICE = ScriptType("NoneType"), ScriptType("Tensor"), ScriptType("Device")
BOOL, INT, FLOAT, STR = map(ScriptType, ("bool", "int", "float", "str"))

#: TorchScript holds these as integers.
ENUMS = ("ScalarType", "Layout", "MemoryFormat", "QScheme")
_VARIABLES = ("t", "t1", "t2", "tVal")
_NUMBERS = ("int", "float", "complex", "bool", "number")


class ScriptValue(NamedTuple):
    """A translated expression and its type."""

    code: ast.expr
    kind: ScriptType = ANY


def kind_of(annotation: ast.expr | None) -> ScriptType:
    match annotation:
        case None:
            return TENSOR
        case ast.Constant(None):
            return NONE
        case ast.Subscript(ast.Name("Final"), inner):
            return kind_of(inner)
        case ast.Subscript(ast.Name("Union")):
            return ANY
        case ast.Subscript(ast.Name(name), inner):
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            return ScriptType(name, tuple(map(kind_of, parts)))
    return ScriptType(dotted_name(annotation) or "Any")


def parse_kind(text: str) -> ScriptType:
    try:
        return kind_of(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        return ANY


def join(first: ScriptType, second: ScriptType) -> ScriptType:
    """The type of something that may be either."""
    if first == second:
        return first
    if NONE in (first, second) or "Optional" in (first.name, second.name):
        others = [kind.required for kind in (first, second) if kind != NONE]
        inner = join(others[0], others[-1])
        return inner if inner == ANY else ScriptType("Optional", (inner,))
    if first.name == second.name and len(first.parts) == len(second.parts):
        return ScriptType(first.name, tuple(map(join, first.parts, second.parts)))
    return ANY


def fits(
    actual: ScriptType, formal: ScriptType, variables: dict[str, ScriptType], *, convert: bool
) -> bool:
    """Whether an argument may be of a schema's type. With `convert`, numbers are all alike."""
    if formal.name in _VARIABLES:
        variables.setdefault(formal.name, actual)
        return True
    if ANY in (actual, formal):
        return True
    if formal.name == "Optional":
        return actual == NONE or fits(actual.required, formal.required, variables, convert=convert)
    if convert:
        actual = actual.required
    if formal.name in ENUMS:
        return actual == INT
    if formal.name == "number" or (convert and formal.name in _NUMBERS):
        return actual.name in _NUMBERS
    return actual.name == formal.name and all(
        fits(mine, theirs, variables, convert=convert)
        for mine, theirs in zip(actual.parts, formal.parts, strict=False)
    )


def resolved(kind: ScriptType, variables: dict[str, ScriptType]) -> ScriptType:
    """A schema's result type, given what its type variables stand for."""
    if kind.name in _VARIABLES:
        return variables.get(kind.name, ANY)
    if kind.name in ENUMS:
        return INT
    return ScriptType(kind.name, tuple(resolved(part, variables) for part in kind.parts))
