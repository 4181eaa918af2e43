"""Presents a distributed checkpoint as the one state dict that the ranks saved."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from modelarchive.checkpoint.layout import INDEX_KEY, ChunkedTensor, Layout
from modelarchive.checkpoint.ranks import Ranks
from modelarchive.contents import Contents
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Node, Storage, Tensor
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import contiguous_strides


class _JoinedStorage(Storage):
    """A whole tensor's bytes, put together from its chunks a few rows at a time."""

    __slots__ = ("_ranks", "_tensor")

    def __init__(self, tensor: ChunkedTensor, ranks: Ranks) -> None:
        self._tensor, self._ranks = tensor, ranks
        self.nbytes = math.prod(tensor.shape) * DTYPES[tensor.dtype].itemsize

    def read_into(self, target: memoryview, start: int = 0) -> None:
        if not len(target):
            return
        height, *row = self._tensor.shape or (1,)
        row_bytes = self.nbytes // height
        first, last = start // row_bytes, -(-(start + len(target)) // row_bytes)
        block = np.empty((last - first, *row, DTYPES[self._tensor.dtype].itemsize), np.uint8)
        for chunk in self._tensor.chunks:
            (top, *offsets), (length, *sizes) = chunk.offsets or (0,), chunk.sizes or (1,)
            low, high = max(first, top), min(last, top + length)
            if low < high and all(sizes):
                across = (slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))
                place = (slice(low - first, high - first), *across)
                block[place] = self._ranks.rows(chunk, self._tensor.dtype, low - top, high - low)
        skipped = start - first * row_bytes
        target[:] = block.reshape(-1).data[skipped : skipped + len(target)]


def join(index: Contents, input: Input) -> None:
    """Turn the contents of an index into those of the whole checkpoint. No chunk is read yet."""
    layout = Layout.from_json(index.metadata.pop(INDEX_KEY), input.name)
    ranks = Ranks(input, layout)
    match index.graph.root:
        case {"values": dict() as values, "opaque": dict() as opaque}:
            flat: dict[Node, Node] = values | opaque
        case _:
            raise ranks.damaged("its index holds no values")
    for name, tensor in layout.tensors.items():
        storage = _JoinedStorage(tensor, ranks)
        flat[name] = Tensor(tensor.dtype, tensor.shape, storage, contiguous_strides(tensor.shape))
    if flat.keys() != layout.paths.keys():
        raise ranks.damaged("its index does not place each of its entries")
    try:
        index.graph.root = nested({layout.paths[name]: flat[name] for name in layout.paths})
    except ValueError as error:
        raise ranks.damaged(str(error)) from None
    index.origin = "distributed-checkpoint"


def nested(leaves: dict[tuple[str | int, ...], Node]) -> dict[Any, Node]:
    """Undo torch's flattening, in which a text key is a dictionary's and a number is a list's."""
    holders: dict[tuple[str | int, ...], Any] = {(): {}}
    for path, leaf in leaves.items():
        for depth, key in enumerate(path):
            holder, place = holders[path[:depth]], path[: depth + 1]
            if place == path:
                value = leaf
            elif place in leaves:
                raise ValueError(f"its index puts an entry inside the value at {place}")
            else:
                value = holders.setdefault(place, [] if type(path[depth + 1]) is int else {})
            if type(holder) is list:
                if type(key) is not int or not 0 <= key < len(leaves) + 1_000_000:
                    raise ValueError(f"its index has {key!r} as a place in a list")
                holder += [None] * (key + 1 - len(holder))
            holder[key] = value
    return holders[()]
