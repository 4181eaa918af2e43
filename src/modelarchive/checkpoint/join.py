"""Presents a distributed checkpoint as the one state dict that the ranks saved."""

from __future__ import annotations

from functools import partial

from modelarchive.checkpoint.layout import INDEX_KEY, Layout
from modelarchive.checkpoint.ranks import Ranks
from modelarchive.contents import Contents
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Node
from modelarchive.tensors.flattened import unflattened
from modelarchive.tensors.joining import Piece, joined_tensor


def join(index: Contents, input: Input, warnings: list[str]) -> None:
    """Turn the contents of an index into those of the whole checkpoint. No chunk is read yet."""
    layout = Layout.from_json(index.metadata.pop(INDEX_KEY), input.name)
    ranks = Ranks(input, layout)
    match index.graph.root:
        case {"values": dict() as values, "opaque": dict() as opaque}:
            flat: dict[Node, Node] = values | opaque
        case _:
            raise ranks.damaged("its index holds no values")
    for name, tensor in layout.tensors.items():
        pieces = (
            Piece(chunk.offsets, chunk.sizes, partial(ranks.storage, chunk, tensor.dtype))
            for chunk in tensor.chunks
        )
        flat[name] = joined_tensor(tensor.dtype, tensor.shape, pieces)
    if flat.keys() != layout.paths.keys():
        raise ranks.damaged("its index does not place each of its entries")
    try:
        leaves = {path: flat[name] for name, path in layout.paths.items()}
        index.graph.root = unflattened(leaves, warnings)
    except ValueError as error:
        raise ranks.damaged(str(error)) from None
    index.origin = "distributed-checkpoint"
