"""The live layers that a hook has added to a saved module, and what they must fit in with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from modelarchive.graph.nodes import Node, Tensor
from modelarchive.graph.walk import walk
from modelarchive.hooks.subjects.views import Entries, is_live_layer

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def added_layers(state: Any) -> list[Any]:
    """Those among a module's children, and those inside them. Saved ones are left out."""
    children = _given(state).get("_modules")
    layers = [child for child in _given(children).values() if is_live_layer(child)]
    for layer in layers:
        inner = filter(is_live_layer, layer._modules.values())
        layers += [child for child in inner if not any(child is each for each in layers)]
    return layers


def _given(mapping: Any) -> Mapping[Any, Any]:
    """The entries that a hook may have touched. Reading the others would load their tensors."""
    if isinstance(mapping, Entries):
        return {key: value for key, value in mapping.current.items() if key in mapping.opened}
    return mapping if isinstance(mapping, dict) else {}


def tensors_of(layers: Iterable[Any]) -> Iterator[Any]:
    for layer in layers:
        slots = [*layer._parameters.values(), *layer._buffers.values()]
        yield from (tensor for tensor in slots if tensor is not None)


def typical_tensor(start: Node) -> Tensor | None:
    """The first floating-point parameter, or else buffer."""
    buffer = None
    for node in walk(start):
        if type(node) is Tensor and node.dtype in _FLOATS and node.kind != "array":
            if node.kind == "parameter":
                return node
            buffer = buffer or node
    return buffer
