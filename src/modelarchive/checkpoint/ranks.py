"""Reads parts of chunks from the ranks' archives, opening each only when it is needed."""

from __future__ import annotations

import math
import threading
from typing import TYPE_CHECKING, Any

from modelarchive import container
from modelarchive.checkpoint.layout import INDEX_KEY, RANK_KEY, Chunk, Layout
from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Node, Storage, Tensor
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import is_contiguous

if TYPE_CHECKING:
    from numpy.typing import NDArray


def described_by(index: Input) -> Any:
    """The layout as an index's manifest has it; None for any other archive."""
    return container.read_manifest(index).get("metadata", {}).get(INDEX_KEY)


class Ranks:
    def __init__(self, index: Input, layout: Layout) -> None:
        self._index, self._layout = index, layout
        self._chunks: dict[int, dict[Node, Node]] = {}
        # A signal handler may read from an open checkpoint while this thread is opening a file.
        self._lock = threading.RLock()

    def damaged(self, fault: str) -> CorruptArchiveError:
        return CorruptArchiveError(
            f"The checkpoint of {self._index.name} is damaged: {fault}.",
            remedy="Copy the whole folder again.",
        )

    def _open(self, rank: int) -> dict[Node, Node]:
        name = self._layout.file_of(rank)
        try:
            return self._chunks_in(self._index.open_beside(name), rank)
        except FileNotFoundError:
            raise self.damaged(f"{name} is missing") from None

    def _chunks_in(self, file: Input, rank: int) -> dict[Node, Node]:
        contents = container.read_contents(file)
        expected = {"save_id": self._layout.id_of(rank), "rank": rank}
        if contents.metadata.get(RANK_KEY) != expected or type(contents.graph.root) is not dict:
            raise self.damaged(f"{self._layout.file_of(rank)} is another save's or another rank's")
        return contents.graph.root

    def _storage(self, held: dict[Node, Node], chunk: Chunk, dtype: str) -> Storage:
        node = held.get(chunk.key)
        if not (
            type(node) is Tensor
            and node.storage is not None
            and (node.dtype, node.shape, node.offset, node.options) == (dtype, chunk.sizes, 0, None)
            and is_contiguous(node)
        ):
            raise self.damaged(f"rank {chunk.rank} does not hold {chunk.key!r} as the index says")
        return node.storage

    def check(self, rank: int, file: Input, chunks: list[tuple[Chunk, str]]) -> None:
        """Raise unless `file` is this rank's, and holds each of `chunks` with its dtype."""
        held = self._chunks_in(file, rank)
        for chunk, dtype in chunks:
            if all(chunk.sizes):
                self._storage(held, chunk, dtype)

    def storage(self, chunk: Chunk, dtype: str) -> Storage:
        with self._lock:
            if chunk.rank not in self._chunks:
                self._chunks[chunk.rank] = self._open(chunk.rank)
        return self._storage(self._chunks[chunk.rank], chunk, dtype)

    def rows(self, chunk: Chunk, dtype: str, first: int, count: int) -> NDArray[Any]:
        """Part of a chunk along its first dimension, with each element's bytes as a last one."""
        import numpy as np

        storage = self.storage(chunk, dtype)
        row = (*chunk.sizes[1:], DTYPES[dtype].itemsize)
        rows = np.empty((count, *row), np.uint8)
        storage.read_into(rows.reshape(-1).data, first * math.prod(row))
        return rows
