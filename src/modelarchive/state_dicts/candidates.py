"""Finds the state dicts in a checkpoint."""

from __future__ import annotations

from collections import deque

from modelarchive.graph.nodes import ORDERED_DICT, Global, Graph, Node, Object, Tensor


def _entries(node: Node) -> dict[Node, Node]:
    """A dictionary's, a subclass's or an object's, such as a Namespace; a sequence's by index."""
    if type(node) is Object:
        is_module = type(node.state) is dict and "_modules" in node.state
        return node.entries or ({} if is_module else _entries(node.state))
    if isinstance(node, list | tuple):
        return {str(index): item for index, item in enumerate(node)}
    return node if type(node) is dict else {}


def _is_state(key: str, value: Node) -> bool:
    return type(value) is Tensor or key.endswith("_extra_state") or "_packed_params" in key


def state_dicts_in(graph: Graph) -> dict[str, Object]:
    """Each mapping of names to tensors by its place, outermost first, with nothing else in it."""
    found: dict[str, Object] = {}
    seen = {id(graph.root)}
    pending = deque([("", graph.root)])
    while pending:
        place, node = pending.popleft()
        # An optimizer's state is keyed by number, or by parameter.
        named = {key: value for key, value in _entries(node).items() if isinstance(key, str)}
        state: dict[Node, Node] = {
            key: value for key, value in named.items() if _is_state(key, value)
        }
        if state and type(node) not in (list, tuple):
            attributes = node.state if type(node) is Object and type(node.state) is dict else {}
            versions: Node = {key: value for key, value in attributes.items() if key == "_metadata"}
            found[place] = Object(Global(ORDERED_DICT), entries=state, state=versions or None)
        for key, value in named.items():
            if key not in state and id(value) not in seen and _entries(value):
                seen.add(id(value))
                pending.append((f"{place}.{key}" if place else key, value))
    return found
