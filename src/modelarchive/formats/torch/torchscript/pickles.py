"""The pickles that torch's C++ writes: a module's attributes, and its code's constants."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from modelarchive.formats.reading import Reading
from modelarchive.formats.torch.tensors import normalise
from modelarchive.graph.nodes import Graph, Node, Object, Tensor
from modelarchive.graph.reader import read_pickle
from modelarchive.graph.walk import rewrite


def read_values(
    reading: Reading,
    data: bytes,
    persistent: Callable[[Node], Node] | None = None,
    tensors: Sequence[Tensor] = (),
) -> Node:
    """The root of one pickle. Before torch 1.3 it names each tensor by its place in `tensors`."""

    def untagged(node: Node) -> Node:
        if type(node) is not Object or (name := node.maker_name) is None:
            return node
        if name.module not in ("torch.jit._pickle", "__main__"):
            return node
        match name.qualname, node.args or (node.state,):
            case "build_tensor_from_id" | "TensorID", (int() as index,) if (
                0 <= index < len(tensors)
            ):
                return tensors[index]
            case _, (list() | dict() as container, *_):
                return container
        raise reading.damaged(f"it calls {name} with arguments that torch never writes")

    def storage(identifier: Node) -> Node:
        assert persistent is not None
        # torch 1.3 ended the id with the legacy format's unused field for a view.
        return persistent(identifier[:5] if type(identifier) is tuple else identifier)

    limits = reading.input.limits
    parsed = read_pickle(
        data, what=reading.input.name, persistent=persistent and storage, limits=limits
    )
    graph = Graph(parsed.root)
    rewrite(graph, untagged)
    normalise(graph, reading)
    return graph.root
