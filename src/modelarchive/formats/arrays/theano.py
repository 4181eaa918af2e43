"""Theano's `pkl_utils` zips, and its shared variables in any pickle. Both become named arrays."""

from __future__ import annotations

import sys

from modelarchive.environment.installed import distribution_of
from modelarchive.formats.arrays.npz import member_array
from modelarchive.formats.pickles.strings import text_of
from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Global,
    Graph,
    Name,
    Node,
    Object,
    Set,
    Tensor,
    attributes_of,
    installed,
)
from modelarchive.graph.places import UniqueNames
from modelarchive.graph.walk import globals_in, rewrite, walk
from modelarchive.util.text import counted

#: Its successors pickle their variables in the same way.
_LIBRARIES = ("theano", "aesara", "pytensor")
_GPU_UNPICKLERS = ("CudaNdarray_unpickler", "GpuArray_unpickler")
_PICKLE = "pkl"


def _read(reading: Reading) -> Node:
    zip = reading.zip
    assert zip is not None
    arrays: dict[str, Node] = {}

    def array(identifier: Node) -> Node:
        if not isinstance(identifier, str):
            raise zip.damaged(_PICKLE, "names an array in a way that Theano does not")
        kind, _, name = text_of(identifier).partition(".")
        if name not in zip.members:
            # Python 2 wrote UTF-8 names without the flag that says so.
            name = name.encode("utf-8", "replace").decode("cp437")
        if name not in arrays:
            # The name of the GPU's context is pickled in front.
            skip = reading.unpickle(zip.head(name, 4096)).end if kind == "gpuarray" else 0
            arrays[name] = member_array(reading, zip, name, skip)
        return arrays[name]

    return reading.unpickle(zip.read(_PICKLE), persistent=array).root


def _is_theanos(name: Name | None) -> bool:
    return name is not None and name.module.partition(".")[0] in _LIBRARIES


def _is_foreign(name: Name | None) -> bool:
    """Whether it is Theano's, or of code that was built on Theano and is gone with it."""
    if name is None or name.module == FORMAT_MODULE:
        return False
    top = name.module.partition(".")[0]
    return _is_theanos(name) or not (top in sys.stdlib_module_names or distribution_of(top))


def _held_by(node: Node) -> tuple[Node] | None:
    """The value of a shared variable, in a tuple since it may be None. None for other nodes."""
    if type(node) is Object and _is_theanos(node.maker_name):
        match node.state:
            case {"container": Object(state={"storage": [value]}), "owner": None}:
                return (value,)
    return None


def _on_host(node: Node) -> Node:
    match node:
        case Object(Global(name), (array, *_)) if name.qualname in _GPU_UNPICKLERS:
            return array if _is_theanos(name) else node
    return node


def _name_of(variable: Node) -> str | None:
    name = attributes_of(variable).get("name")
    return text_of(name) if isinstance(name, str) and name else None


class _Conversion:
    def __init__(self, graph: Graph) -> None:
        self.symbolic = self.instances = 0
        #: Found beforehand, since `rewrite` takes a symbolic graph apart from its leaves up.
        self._replacements: dict[Node, Node] = {}
        for node in walk(graph):
            if (storage := _held_by(node)) is not None:
                value = self._replacements[node] = _on_host(storage[0])
                if type(value) is Tensor:
                    value.label = value.label or _name_of(node)
        for node in walk(graph, stop=lambda n: type(n) is Object and _is_theanos(n.maker_name)):
            if type(node) is Object and _is_theanos(node.maker_name):
                if _on_host(node) is not node:
                    self._replacements[node] = _on_host(node)
                elif node not in self._replacements:
                    self._replacements[node] = self._variables_in(node)
                    self.symbolic += 1
            elif type(node) is Object and _is_foreign(node.maker_name):
                self._to_namespace(node)

    def name_keys(self, graph: Graph) -> None:
        """An array cannot be a key, as a variable is in a table of updates. Its name can."""
        for node in walk(graph):
            mapping = node.entries if type(node) is Object else node
            if type(mapping) is dict and self._replacements.keys() & mapping.keys():
                names = UniqueNames({key for key in mapping if isinstance(key, str)})
                entries = {self._key(key, names): value for key, value in mapping.items()}
                mapping.clear()
                mapping.update(entries)
            elif type(node) is Set:
                names = UniqueNames()
                node.items = [self._key(item, names) for item in node.items]

    def _key(self, key: Node, names: UniqueNames) -> Node:
        is_replaced = type(key) is Object and key in self._replacements
        return names.claim(_name_of(key) or "unnamed") if is_replaced else key

    def _variables_in(self, symbolic: Object) -> dict[Node, Node]:
        names = UniqueNames()
        found = (node for node in walk(symbolic) if _held_by(node) is not None)
        return {names.claim(_name_of(v) or "unnamed"): self._replacements[v] for v in found}

    def _to_namespace(self, node: Object) -> None:
        state: dict[Node, Node] = node.state if type(node.state) is dict else {"state": node.state}
        others: dict[Node, Node] = {"args": node.args, "items": node.items, "entries": node.entries}
        node.state = {name: value for name, value in others.items() if value} | state
        node.maker, node.new = installed("types", "SimpleNamespace"), False
        node.args, node.kwargs, node.items, node.entries = (), None, None, None
        self.instances += 1

    def replace(self, node: Node) -> Node:
        if type(node) is Global and _is_foreign(node.name):
            return str(node.name)
        return self._replacements.get(node, node) if type(node) is Object else node


def normalise(graph: Graph, reading: Reading) -> None:
    if not any(_is_theanos(node.name) for node in globals_in(graph)):
        return
    reading.origin = "theano"
    conversion = _Conversion(graph)
    conversion.name_keys(graph)
    rewrite(graph, conversion.replace)
    if conversion.symbolic:
        reading.report.warnings.append(
            f"Theano's symbolic graphs are not kept ({counted(conversion.symbolic, 'place')}). "
            "Each became a dictionary of the shared variables that it uses. Keep the old file."
        )
    if conversion.instances:
        reading.report.notes.append(
            f"{counted(conversion.instances, 'instance')} of code that needs Theano became "
            "SimpleNamespace, with the same attributes."
        )


FORMAT = Format("theano", lambda r: r.zip is not None and _PICKLE in r.zip.members, _read)
