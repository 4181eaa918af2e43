"""State dicts whose weights are elsewhere, as Accelerate leaves those of an offloaded model."""

from __future__ import annotations

from modelarchive.graph.nodes import ORDERED_DICT, Graph, Node, Object, Tensor
from modelarchive.graph.walk import walk
from modelarchive.util.text import counted, one_line


def doubts_about_weights(graph: Graph) -> list[str]:
    """A layer is left alone: it is on the meta device on purpose, or its hooks hold the weights."""
    names = [
        name
        for node in walk(graph.root, stop=_is_no_plain_container)
        for name, value in _entries(node).items()
        if type(value) is Tensor and value.device == "meta" and isinstance(name, str)
    ]
    if not names:
        return []
    return [
        f"No values are stored for {counted(len(names), 'tensor')} on the meta device, such as "
        f"{one_line(names[0])}. If Accelerate offloaded the weights, save the model itself, or "
        "accelerate.utils.modeling.get_state_dict_offloaded_model(model)."
    ]


def _is_no_plain_container(node: Node) -> bool:
    return type(node) is Object and node.maker_name != ORDERED_DICT


def _entries(node: Node) -> dict[Node, Node]:
    if type(node) is Object and node.maker_name == ORDERED_DICT:
        return node.entries or {}
    return node if type(node) is dict else {}
