"""One spelling for whatever a hook names: targets, operators and `when=` conditions."""

from __future__ import annotations

import ast
import re
import sys
import types
import typing
from dataclasses import dataclass
from typing import Any

TENSOR = "torch.Tensor"
OPS = "torch.ops."

BINARY: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("add", "+"),
    ast.Sub: ("sub", "-"),
    ast.Mult: ("mul", "*"),
    ast.Div: ("truediv", "/"),
    ast.FloorDiv: ("floordiv", "//"),
    ast.Mod: ("mod", "%"),
    ast.Pow: ("pow", "**"),
    ast.MatMult: ("matmul", "@"),
    ast.BitAnd: ("and_", "&"),
    ast.BitOr: ("or_", "|"),
    ast.BitXor: ("xor", "^"),
    ast.LShift: ("lshift", "<<"),
    ast.RShift: ("rshift", ">>"),
}
COMPARISONS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Lt: ("lt", "<"),
    ast.LtE: ("le", "<="),
    ast.Gt: ("gt", ">"),
    ast.GtE: ("ge", ">="),
    ast.Eq: ("eq", "=="),
    ast.NotEq: ("ne", "!="),
}
UNARY: dict[type[ast.AST], tuple[str, str]] = {
    ast.USub: ("neg", "-"),
    ast.UAdd: ("pos", "+"),
    ast.Invert: ("invert", "~"),
}
INFIX = {f"operator.{name}": sign for name, sign in (*BINARY.values(), *COMPARISONS.values())}
PREFIX = {f"operator.{name}": sign for name, sign in UNARY.values()}
#: The in-place form of each binary operator.
IN_PLACE = {f"operator.{name}": f"operator.i{name.rstrip('_')}" for name, _ in BINARY.values()}
GETITEM, SETITEM = "operator.getitem", "operator.setitem"
#: How many operands each operator takes.
OPERATORS = {
    **dict.fromkeys([*INFIX, *IN_PLACE.values(), GETITEM], 2),
    **dict.fromkeys(PREFIX, 1),
    SETITEM: 3,
}
SPECIAL_METHODS = {f"__{name.partition('.')[2].rstrip('_')}__": name for name in OPERATORS}
SPECIAL_METHODS |= {"__div__": "operator.truediv", "__idiv__": "operator.itruediv"}
REFLECTED_METHODS = {
    f"__r{method[2:]}": name for method, name in SPECIAL_METHODS.items() if name in IN_PLACE
}

#: Classes whose names do not look like those of classes.
_LOWER_CASE_CLASSES = re.compile(r"numpy\.(ndarray|generic|dtype)|builtins\.\w+")
_DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def top_level(name: str) -> str:
    return name.partition(".")[0]


def is_under(name: str, prefix: str) -> bool:
    return name == prefix or name.startswith(prefix + ".")


def name_of(target: object) -> str:
    """The dotted name of a target that is given as a name, an op or a live object."""
    name = target if isinstance(target, str) else _live_name(target)
    if "::" in name:
        name = OPS + name.replace("::", ".")
    if not _DOTTED.fullmatch(name):
        raise ValueError(f"{target!r} is not a dotted name, nor an object that has one.")
    return normalised(name)


def normalised(name: str) -> str:
    """`name` with the private homes of operators, ops and tensor methods made public."""
    name = re.sub(r"^torch\._C\._?TensorBase\b|^torch\._tensor\.Tensor\b", TENSOR, name)
    name = re.sub(r"^torch\.(_C\.)?_VariableFunctions(Class)?\.", "torch.", name)
    name = re.sub(r"^_operator\.", "operator.", name)
    name = re.sub(r"^torch\._ops\.(?=[a-z]\w*\.)", OPS, name)
    if name.startswith("operator.__"):
        return SPECIAL_METHODS.get(last_part(name), name)
    return name


def _live_name(target: Any) -> str:
    if isinstance(target, types.ModuleType):
        return target.__name__
    kind = type(target)
    if kind.__module__ == "torch._ops":
        return OPS + str(target)
    if kind.__module__ == "torch" and not callable(target):
        return str(target)
    if isinstance(owner := getattr(target, "__objclass__", None), type):
        return f"{_live_name(owner)}.{target.__name__}"
    module = getattr(target, "__module__", None) or kind.__module__
    name = getattr(target, "__name__", "")
    if getattr(sys.modules.get(module), name, None) is target:
        return f"{module}.{name}"
    return f"{module}.{getattr(target, '__qualname__', name)}"


def op_spelling(name: str) -> str:
    """`torch.ops.aten.div.Tensor` as `aten::div.Tensor`. Other names stay as they are."""
    if name.startswith(OPS):
        return name.removeprefix(OPS).replace(".", "::", 1)
    return name


def without_overload(name: str) -> str:
    return ".".join(name.split(".")[:4]) if name.startswith(OPS) else name


def class_of_method(name: str) -> str | None:
    """The class, if `name` looks like that of a method."""
    owner, _, member = name.rpartition(".")
    looks_like_class = "." in owner and last_part(owner).lstrip("_")[:1].isupper()
    if looks_like_class or _LOWER_CASE_CLASSES.fullmatch(owner):
        return None if name.startswith(OPS) or member[:1].isupper() else owner
    return None


#: The classes of which an operand must be one. Empty for any.
Types = tuple[str, ...]


@dataclass(frozen=True)
class Clause:
    """One alternative of a `when=`: types by position, or types that any one operand has."""

    by_position: tuple[Types, ...] = ()
    anywhere: Types = ()

    def __str__(self) -> str:
        if self.anywhere:
            return "|".join(self.anywhere)
        return "(" + ",".join("|".join(types) or "object" for types in self.by_position) + ")"


#: Holds if any clause does.
Condition = tuple[Clause, ...]


def parse_condition(when: object) -> Condition:
    clauses = []
    for alternative in when if isinstance(when, list) else [when]:
        if isinstance(alternative, tuple):
            clauses.append(Clause(tuple(map(_types, alternative))))
        else:
            clauses.append(Clause(anywhere=_types(alternative)))
    return tuple(clauses)


def on_receiver(condition: Condition, owner: str) -> Condition:
    """A method's `when=` holds only for instances of its class, unless it accepts anything."""
    clauses = []
    for clause in condition or (Clause(((owner,),)),):
        if owner in clause.anywhere:
            clauses.append(Clause(((owner,),)))
        elif clause.anywhere:
            clauses += [Clause(((owner,), *[()] * skip, clause.anywhere)) for skip in range(3)]
        elif any(clause.by_position):
            clauses.append(Clause((clause.by_position[0] or (owner,), *clause.by_position[1:])))
        else:
            clauses.append(clause)
    return tuple(dict.fromkeys(clauses))


def _types(spec: object) -> Types:
    members: list[object] = [spec]
    if isinstance(spec, str):
        members = [part.strip() for part in spec.split("|")]
    elif isinstance(spec, tuple) or typing.get_args(spec):
        parts = spec if isinstance(spec, tuple) else typing.get_args(spec)
        return tuple(name for part in parts for name in _types(part))
    elif not isinstance(spec, type):
        raise TypeError(f"when= takes classes, their names, tuples and lists, not {spec!r}.")
    names = [name if "." in name else f"builtins.{name}" for name in map(name_of, members)]
    names = [name.replace("builtins.NoneType", "types.NoneType") for name in names]
    return () if "builtins.object" in names else tuple(names)


def as_written(target: str) -> str:
    """For messages: an operator by its sign, and any other target by its name."""
    signs = INFIX | {IN_PLACE[name]: f"{sign}=" for name, sign in INFIX.items() if name in IN_PLACE}
    return f"`{signs[target]}`" if target in signs else target
