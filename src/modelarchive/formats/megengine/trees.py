"""MegEngine's `TreeDef`s, which say how flat lists of values nest, and those values as source."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from modelarchive.formats.megengine.values import class_of, state_of
from modelarchive.graph.nodes import Node, Object

#: An argument in generated source: a node, a `Spelled`, a slice, `...`, or a container of these.
Operand = Any

_MAPPINGS = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict")
#: A leaf that lists one of these among its types is a node of the graph.
_NODES = ("TensorNode", "ModuleNode")


class UnknownExpression(Exception):
    """Says why, as a clause."""


@dataclass(frozen=True)
class Spelled:
    text: str


def unflattened(
    tree: Object, values: Iterator[Operand], constant: Callable[[Node], Operand] | None, depth: int
) -> Operand:
    """`values` in the containers that `tree` describes.

    With `constant`, they are only the graph's nodes, and it converts the tree's own other leaves.
    """
    # Shared branches could describe more than memory holds.
    seen: set[Object] = set()

    def build(branch: Object, depth: int) -> Operand:
        if depth <= 0 or branch in seen:
            raise ValueError("arguments nest without end")
        seen.add(branch)
        fields = state_of(branch)
        if class_of(branch) == "LeafDef":
            is_node = any(getattr(t, "name", [0, 0])[1] in _NODES for t in fields["type"])
            if constant and not is_node:
                return constant(fields["const_val"])
            for value in values:
                return value
            raise ValueError("a call has too few operands")
        kind, items = (
            str(fields["type"].name),
            [build(c, depth - 1) for c in fields["children_defs"]],
        )
        if kind in _MAPPINGS:
            return dict(zip(fields["aux_data"], items, strict=True))
        if kind == "builtins.slice":
            return slice(*items)
        if kind not in ("builtins.tuple", "builtins.list"):
            raise UnknownExpression(f"it passes tensors in a {kind}")
        return tuple(items) if kind == "builtins.tuple" else items

    return build(tree, depth)


def leaves(value: Operand, path: str) -> Iterator[tuple[str, Operand]]:
    """Each leaf, with the expression that reaches it from `path`."""
    if type(value) in (dict, list, tuple):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from leaves(item, f"{path}[{spelled(key)}]")
    else:
        yield path, value


def spelled(value: Operand) -> str:
    match value:
        case Spelled(text):
            return text
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case None | bool() | int() | float() | str() | bytes():
            return repr(value)
        case tuple():
            return f"({', '.join(map(spelled, value))}{',' * (len(value) == 1)})"
        case list():
            return f"[{', '.join(map(spelled, value))}]"
        case dict():
            return f"{{{', '.join(f'{spelled(k)}: {spelled(v)}' for k, v in value.items())}}}"
        case slice():
            return f"slice({', '.join(map(spelled, (value.start, value.stop, value.step)))})"
    if value is ...:
        return "..."
    raise UnknownExpression(f"it holds {value!r} as a constant")
