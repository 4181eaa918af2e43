"""Finds the state dicts in a checkpoint."""

from __future__ import annotations

from collections import deque

from modelarchive.graph.nodes import ORDERED_DICT, Global, Graph, Node, Object, Tensor

#: The keys, indices and attribute names that lead to a state dict in a checkpoint.
Place = tuple[str | int, ...]


def spelled(place: Place) -> str:
    return ".".join(map(str, place))


def _entries(node: Node) -> dict[str | int, Node]:
    """A dictionary's, a subclass's or an object's, such as a Namespace; a sequence's by index."""
    if type(node) is Object:
        is_module = type(node.state) is dict and "_modules" in node.state
        return _entries(node.entries or (None if is_module else node.state))
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    # An optimizer's state is keyed by number, or by parameter.
    entries = node if type(node) is dict else {}
    return {key: value for key, value in entries.items() if isinstance(key, str)}


def _is_state(key: str, value: Node) -> bool:
    return type(value) is Tensor or key.endswith("_extra_state") or "_packed_params" in key


def state_dicts_in(graph: Graph) -> dict[Place, Object]:
    """Each mapping of names to tensors by its place, outermost first, with nothing else in it."""
    found: dict[Place, Object] = {}
    seen = {id(graph.root)}
    pending: deque[tuple[Place, Node]] = deque([((), graph.root)])
    while pending:
        place, node = pending.popleft()
        named = _entries(node)
        state: dict[Node, Node] = {
            key: value for key, value in named.items() if _is_state(str(key), value)
        }
        if state and type(node) not in (list, tuple):
            attributes = node.state if type(node) is Object and type(node.state) is dict else {}
            versions: Node = {key: value for key, value in attributes.items() if key == "_metadata"}
            found[place] = Object(Global(ORDERED_DICT), entries=state, state=versions or None)
        for key, value in named.items():
            if key not in state and id(value) not in seen and _entries(value):
                seen.add(id(value))
                pending.append(((*place, key), value))
    return found
