"""The kinds of the values that a file's objects hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import or_

from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Graph,
    Name,
    Node,
    Object,
    Tensor,
    attributes_of,
    mapping_of,
)
from modelarchive.graph.walk import children, walk
from modelarchive.hooks.operands.kinds import Kind
from modelarchive.hooks.operands.results import of_layer
from modelarchive.tensors.dtypes import FROM_NUMPY

_TABLES = ("_parameters", "_buffers", "_modules")


class SavedValues:
    """`lineage` gives a class and its ancestors."""

    def __init__(self, graph: Graph, lineage: Callable[[Name], list[Name]]) -> None:
        self._graph, self._lineage = graph, lineage

    def of_attribute(self, owner: Name, attribute: str) -> Kind:
        """What the saved modules of a class, and of its subclasses, have under a name."""
        return union(_held(node, attribute) for node in self._modules.get(owner, ()))

    def held_as(self, owner: Name, attribute: str) -> list[Node]:
        """The values themselves. Empty unless each such module has one."""
        tables = [members_of(node) for node in self._modules.get(owner, ())]
        is_known = all(attribute in table for table in tables)
        return [table[attribute] for table in tables] if is_known else []

    @cached_property
    def strings(self) -> set[str]:
        return strings_under(self._graph)

    @cached_property
    def _modules(self) -> dict[Name, list[Object]]:
        found = defaultdict(list)
        for node in walk(self._graph):
            if type(node) is Object and node.maker_name and "_modules" in attributes_of(node):
                for cls in self._lineage(node.maker_name) if node.maker_name.codebase else ():
                    found[cls].append(node)
        return found

    @cached_property
    def variables(self) -> set[Node]:
        """The names of the globals and class attributes whose values the file sets."""
        steps = (step.args for step in self._graph.setup if type(step) is Object)
        return {
            name for arguments in steps for each in arguments for name in mapping_of(each) or ()
        }

    @cached_property
    def array_attributes(self) -> frozenset[tuple[str, str]]:
        mappings = filter(None, map(mapping_of, walk(self._graph)))
        entries = (entry for mapping in mappings for entry in mapping.items())
        return frozenset(
            (key, dtype)
            for key, value in entries
            if isinstance(key, str)
            for dtype in _dtypes(value)
        )


def union(kinds: Iterable[Kind]) -> Kind:
    """With nothing to go by, a value may be anything."""
    return reduce(or_, kinds, Kind.NOTHING) or Kind.ANY


def members_of(node: Node) -> dict[Node, Node]:
    """What a value has by key or as an attribute, a module's tensors and submodules included."""
    if type(node) is not Object:
        return mapping_of(node) or {}
    state = attributes_of(node)
    tables = [mapping_of(state.get(name)) or {} for name in _TABLES]
    given = [each for each in node.args if type(each) is dict]
    return {k: v for each in (*given, *tables, node.entries or {}, state) for k, v in each.items()}


def strings_under(start: Node) -> set[str]:
    """The strings that are data. The names of attributes, such as `mode` or `norm`, are not."""
    found: set[str] = set()
    namespaces: set[int] = set()
    for node in walk(start):
        if state := attributes_of(node):
            name = node.maker_name if type(node) is Object else None
            is_keyed = name is not None and name.qualname.endswith("Dict")
            tables = [] if is_keyed else [state.get(table) for table in _TABLES]
            namespaces.update(map(id, [state, *tables]))
        is_namespace = id(node) in namespaces
        parts = (mapping_of(node) or {}).values() if is_namespace else children(node)
        found.update(part for part in parts if type(part) is str)
    return found


def _held(module: Object, attribute: str) -> Kind:
    state = attributes_of(module)
    for table in (state, *(mapping_of(state.get(name)) or {} for name in _TABLES)):
        if attribute in table:
            return _kind(table[attribute])
    return Kind.ANY


def _kind(node: Node, depth: int = 5) -> Kind:
    if isinstance(node, int | float):
        return Kind.NUMBER  # Its user may well set it to another number.
    if type(node) is Tensor and node.kind != "array" and "float" in node.dtype:
        return Kind.FLOATS if node.shape else Kind.FLOAT_0D
    name = node.maker_name if type(node) is Object else None
    if name and depth and not name.codebase and name.module.startswith("torch.nn.modules."):
        state = attributes_of(node)
        inner = (mapping_of(state.get("_modules")) or {}).values()
        # A hook may give back anything.
        if not mapping_of(state.get("_forward_hooks")):
            layers = [_kind(each, depth - 1) for each in inner]
            return of_layer(name.qualname, layers, bool(state.get("return_indices")))
    return Kind.OTHER if isinstance(node, str) else Kind.ANY


def _dtypes(node: Node, depth: int = 3) -> set[str]:
    """Those of the NumPy values in a node. Empty for one that torch has no name for."""
    if type(node) is Tensor:
        return {node.dtype} if node.kind == "array" else set()
    if type(node) is Object and (name := node.maker_name) and name.module == FORMAT_MODULE:
        is_numpy = name.qualname in ("numpy_scalar", "numpy_array") and node.args
        return {FROM_NUMPY.get(str(node.args[0]), "")} if is_numpy else set()
    items = node if isinstance(node, list | tuple) else (mapping_of(node) or {}).values()
    return {dtype for item in items if depth > 0 for dtype in _dtypes(item, depth - 1)}
