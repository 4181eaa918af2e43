"""What a distributed checkpoint's index says. `spec/distributed.md` defines it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.tensors.dtypes import DTYPES, QUANTIZED
from modelarchive.tensors.joining import Box, box, fault_of_cover

#: The metadata keys that mark an index, and a rank's archive.
INDEX_KEY, RANK_KEY = "modelarchive.checkpoint", "modelarchive.checkpoint.rank"
RANK_FILE = re.compile(r"rank-\d{5,}-[0-9a-f]{16}\.marz")

#: The second adds `file_ids`, and is written only where that is needed.
_VERSIONS = (1, 2)


def rank_file(rank: int, save_id: str) -> str:
    return f"rank-{rank:05d}-{save_id}.marz"


@dataclass(frozen=True)
class Chunk:
    rank: int
    #: Its key in that rank's archive.
    key: str
    offsets: Box
    sizes: Box


@dataclass(frozen=True)
class ChunkedTensor:
    dtype: str
    shape: Box
    chunks: tuple[Chunk, ...]


@dataclass(frozen=True)
class Layout:
    save_id: str
    tensors: dict[str, ChunkedTensor]
    #: The keys that lead to each flat name in the nested state dict, in that dictionary's order.
    paths: dict[str, tuple[str | int, ...]]
    #: The ranks whose files have another id than the save's.
    file_ids: dict[int, str] = field(default_factory=dict)

    def id_of(self, rank: int) -> str:
        return self.file_ids.get(rank, self.save_id)

    def file_of(self, rank: int) -> str:
        return rank_file(rank, self.id_of(rank))

    def chunks_by_rank(self) -> dict[int, list[tuple[Chunk, str]]]:
        """Each chunk with its dtype, under the rank that holds it."""
        held: dict[int, list[tuple[Chunk, str]]] = {}
        for tensor in self.tensors.values():
            for chunk in tensor.chunks:
                held.setdefault(chunk.rank, []).append((chunk, tensor.dtype))
        return held

    def files(self) -> set[str]:
        return set(map(self.file_of, self.chunks_by_rank()))

    def owns(self, name: str) -> bool:
        """Whether a rank's file is of this checkpoint, even one that holds no chunks."""
        return name == self.file_of(int(name.split("-")[1]))

    def to_json(self) -> dict[str, Any]:
        tensors = {
            name: {**vars(tensor), "chunks": [vars(chunk) for chunk in tensor.chunks]}
            for name, tensor in self.tensors.items()
        }
        paths = list(self.paths.items())
        described = {"version": 1, "save_id": self.save_id, "tensors": tensors, "paths": paths}
        if self.file_ids:
            described |= {"version": 2, "file_ids": sorted(self.file_ids.items())}
        return described

    @classmethod
    def from_json(cls, data: Any, file: str) -> Layout:
        try:
            if data["version"] not in _VERSIONS:
                raise UnsupportedFormatError(
                    f"{file} is a distributed checkpoint of version {data['version']!r}.",
                    remedy="Upgrade modelarchive.",
                )
            tensors = {name: _tensor(entry) for name, entry in data["tensors"].items()}
            paths = {name: tuple(path) for name, path in data["paths"]}
            file_ids = {box([rank])[0]: id for rank, id in data.get("file_ids", ())}
            ids = [data["save_id"], *file_ids.values()]
            if not all(RANK_FILE.fullmatch(rank_file(0, id)) for id in ids):
                raise ValueError("an id is not 16 hexadecimal digits")
            if not all(path and {str, int} >= set(map(type, path)) for path in paths.values()):
                raise ValueError("a path is not a list of keys")
            return cls(data["save_id"], tensors, paths, file_ids)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise CorruptArchiveError(
                f"{file} does not describe a checkpoint: {error}", remedy="Copy the folder again."
            ) from None


def _tensor(entry: dict[str, Any]) -> ChunkedTensor:
    if entry["dtype"] not in DTYPES or entry["dtype"] in QUANTIZED:
        raise ValueError(f"a chunked tensor cannot be {entry['dtype']!r}")
    shape = box(entry["shape"])
    chunks = tuple(
        Chunk(box([c["rank"]])[0], str(c["key"]), box(c["offsets"]), box(c["sizes"]))
        for c in entry["chunks"]
    )
    if fault := fault_of_cover(((chunk.offsets, chunk.sizes) for chunk in chunks), shape):
        raise ValueError(fault)
    return ChunkedTensor(entry["dtype"], shape, chunks)
