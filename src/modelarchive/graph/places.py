"""Naming nodes by where they are. Inside a model the names are those of its `state_dict`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from modelarchive.graph.modules import weights_argument
from modelarchive.graph.nodes import Graph, Node, Object, Set, Tensor, mapping_of, reductions_in
from modelarchive.graph.walk import tensors_in

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOLDERS = frozenset({Object, Tensor, Set, dict, list, tuple})
#: Longer names keep their end. Without a bound, a deep graph's names would take quadratic space.
_LONGEST_NAME = 1000

#: How well an edge names its target. A model's own name beats an optimizer's for one parameter.
_REGISTERED, _KEYED, _INCIDENTAL = range(3)


def _keyed(mapping: dict[Node, Node], rank: int) -> Iterator[tuple[str, Node, int]]:
    for index, (key, value) in enumerate(mapping.items()):
        if type(key) in _HOLDERS:
            yield f"key{index}", key, _INCIDENTAL
        if type(value) in _HOLDERS:
            readable = isinstance(key, str) or (type(key) is int and abs(key) < 1 << 64)
            yield str(key if readable else index), value, rank


def _edges(node: Node) -> Iterator[tuple[str, Node, int]]:
    if type(node) is dict:
        yield from _keyed(node, _KEYED)
    elif type(node) is Object or type(node) is Tensor:
        if type(node.state) is dict:
            for label, value, rank in _keyed(node.state, _KEYED):
                registry = mapping_of(value) if label in _REGISTRIES else None
                if registry is not None:
                    yield from _keyed(registry, _REGISTERED)
                else:
                    yield label, value, rank
        elif node.state is not None:
            yield "state", node.state, _INCIDENTAL
        if type(node) is Tensor:
            yield "class", node.subclass, _INCIDENTAL
            return
        if node.entries:
            yield from _keyed(node.entries, _KEYED)
        if weights := weights_argument(node):
            yield from _keyed(weights, _REGISTERED)
            yield from _edges([*node.args[:-1], *(node.items or ())])
        elif node.args or node.items:
            yield from _edges([*node.args, *(node.items or ())])
        if node.kwargs:
            yield from _keyed(node.kwargs, _KEYED)
        if type(node.maker) is Object or node.state_setter is not None:
            yield "class", (node.maker, node.state_setter), _INCIDENTAL
    elif type(node) is list or type(node) is tuple or type(node) is Set:
        for index, item in enumerate(node.items if type(node) is Set else node):
            yield str(index), item, _INCIDENTAL


def _visits(graph: Graph) -> Iterator[tuple[Node, str, int]]:
    """Every edge's target, name and rank, nearest to the root first."""
    seen: dict[int, Node] = {}
    # What a reducer made of an object holds the same tensors again, which need no second name.
    reductions = reductions_in(graph)
    setup = [call for call in graph.setup if call not in reductions] if reductions else graph.setup
    starts: dict[str, Node] = {"": graph.root, "setup": setup, "reductions": [*reductions]}
    for prefix, start in starts.items():
        if type(start) not in _HOLDERS or id(start) in seen:
            continue
        seen[id(start)] = start
        yield start, prefix, _REGISTERED
        pending = deque([(start, prefix)])
        while pending:
            node, place = pending.popleft()
            for label, child, rank in _edges(node):
                if type(child) in _HOLDERS:
                    name = (f"{place}.{label}" if place else label)[-_LONGEST_NAME:]
                    yield child, name, _INCIDENTAL if prefix == "reductions" else rank
                    if id(child) not in seen:
                        seen[id(child)] = child
                        pending.append((child, name))


def places(graph: Graph) -> dict[Object | Tensor, str]:
    """The shortest dotted path to each object and tensor. The root's is empty."""
    found: dict[Object | Tensor, str] = {}
    for node, name, _ in _visits(graph):
        if type(node) is Object or type(node) is Tensor:
            found.setdefault(node, name)
    return found


def tensor_names(graph: Graph) -> dict[Tensor, list[str]]:
    """Each tensor's names, in the graph's order: its own first, then those it is tied to.

    No name is given twice: a clash gets `_2`, `_3` and so on.
    """
    candidates: dict[Tensor, list[tuple[int, str]]] = {t: [] for t in tensors_in(graph)}
    for node, name, rank in _visits(graph):
        if type(node) is Tensor:
            candidates[node].append((rank, name or "tensor"))
    wanted: dict[Tensor, list[str]] = {}
    for tensor, found in candidates.items():
        if tensor.label and all(rank == _INCIDENTAL for rank, _ in found):
            found.append((_KEYED, tensor.label[-_LONGEST_NAME:]))
        if len(found) > 1:
            found.sort(key=lambda candidate: candidate[0])
            found[1:] = [other for other in found[1:] if other[0] != _INCIDENTAL]
        wanted[tensor] = list(dict.fromkeys(name for _, name in found)) or ["tensor"]
    unique = UniqueNames({name for names in wanted.values() for name in names})
    return {tensor: list(map(unique.claim, names)) for tensor, names in wanted.items()}


def tensors_by_name(graph: Graph) -> dict[str, Tensor]:
    return {name: tensor for tensor, names in tensor_names(graph).items() for name in names}


class UniqueNames:
    """Gives each name once. A repeat gets the first free suffix that is not `reserved`."""

    def __init__(self, reserved: set[str] | None = None) -> None:
        self._reserved = reserved or set()
        self._last_suffix: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._last_suffix or (name != wanted and name in self._reserved):
            self._last_suffix[wanted] += 1
            name = f"{wanted}_{self._last_suffix[wanted]}"
        self._last_suffix[name] = 1
        return name
