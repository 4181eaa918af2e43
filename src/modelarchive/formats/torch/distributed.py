"""A folder that `torch.distributed.checkpoint` wrote with its own `FileSystemWriter`.

`.metadata` is a pickle that cuts each tensor into chunks, and says where in the ranks' `.distcp`
files each chunk and each other value lies. Every one of those is a whole `torch.save` file, unless
the chunks were written together as safetensors.
"""

from __future__ import annotations

import errno
import json
import os
import re
from functools import partial
from typing import Any, NamedTuple

from modelarchive.errors import ArchiveError, CorruptArchiveError, UnsupportedFormatError
from modelarchive.files import TORCH_INDEX, TORCH_RANK_SUFFIX
from modelarchive.files.inputs import Input
from modelarchive.files.streams import part_of
from modelarchive.files.zips import MEMBER_MAGIC
from modelarchive.formats.arrays import safetensors_file
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.reading import NODE_ERRORS, Format, Reading
from modelarchive.formats.torch import tensors, zip_file
from modelarchive.formats.wrappers.compressed import decompressed
from modelarchive.graph.nodes import (
    Global,
    Graph,
    MemoryStorage,
    Node,
    Object,
    Storage,
    Tensor,
    attributes_of,
    expect,
    expect_dict,
    expect_items,
    mapping_of,
)
from modelarchive.report import Report
from modelarchive.tensors.dtypes import DTYPES, QUANTIZED
from modelarchive.tensors.flattened import unflattened
from modelarchive.tensors.joining import Box, Piece, box, fault_of_cover, joined_tensor
from modelarchive.tensors.layouts import fault_of, is_contiguous, logical_bytes
from modelarchive.util.text import first_few

#: Before torch 2.0 the package was under `_shard`.
_START = re.compile(
    rb"\x80[\x02-\x05].{0,12}torch\.distributed\.(_shard\.)?checkpoint\.metadata.{1,4}Metadata",
    re.DOTALL,
)
_COPY_AGAIN = "Copy the whole folder again, with the files of every rank."
_CONVERT = (
    "Load it with the code that saved it, and save that state with modelarchive.save or "
    "modelarchive.distributed.ArchiveWriter."
)
#: Where safetensors' metadata has the place of each chunk in its tensor, as JSON.
_PLACES = "DCP_SHARDING_INFO"


class _Extent(NamedTuple):
    file: str
    start: int
    size: int
    #: The stream extensions that it was written through.
    transforms: tuple[str, ...]


class _Entry(NamedTuple):
    """A tensor as the index describes it."""

    dtype: str
    shape: Box
    chunks: list[tuple[Box, Box, _Extent]]


def _sizes(node: Node) -> Box:
    return box(expect_items(node.args[0] if type(node) is Object else node))


def _extents(index: dict[Node, Node]) -> dict[tuple[str, Box | None], _Extent]:
    extents = {}
    for key, value in expect_dict(index["storage_data"]).items():
        item, place = attributes_of(key), attributes_of(value)
        offsets = None if item.get("offset") is None else _sizes(item["offset"])
        start, size = box([place["offset"], place["length"]])
        transforms = expect_items(place.get("transform_descriptors") or ())
        extents[expect(item["fqn"], str), offsets] = _Extent(
            expect(place["relative_path"], str),
            start,
            size,
            tuple(expect(name, str) for name in transforms),
        )
    return extents


def _entries(index: dict[Node, Node]) -> tuple[dict[str, _Entry | _Extent], list[str]]:
    """What the index describes by its flat name, and the files that hold it."""
    extents = _extents(index)
    entries: dict[str, _Entry | _Extent] = {}
    for key, node in expect_dict(mapping_of(index["state_dict_metadata"])).items():
        name, described = expect(key, str), attributes_of(node)
        if "chunks" not in described:
            entries[name] = extents[name, None]
            continue
        match expect(described["properties"], Object).state:
            case (Global() as dtype, *_) | {"dtype": Global() as dtype}:
                shape = _sizes(described["size"])
            case _:
                raise ValueError(f"{name} has no dtype")
        chunks = map(attributes_of, expect_items(described["chunks"]))
        boxes = [(_sizes(chunk["offsets"]), _sizes(chunk["sizes"])) for chunk in chunks]
        if fault := fault_of_cover(boxes, shape):
            raise ValueError(f"in {name}, {fault}")
        held = [(at, sizes, extents[name, at]) for at, sizes in boxes if all(sizes)]
        entries[name] = _Entry(dtype.name.qualname, shape, held)
    return entries, sorted({extent.file for extent in extents.values()})


class _Ranks:
    """The files of all ranks, held open."""

    def __init__(self, reading: Reading, names: list[str]) -> None:
        self._reading = reading
        self._files: dict[str, Input] = {}
        self._tables: dict[tuple[str, int], dict[tuple[str, Box], Node]] = {}
        missing = []
        for name in names:
            try:
                self._files[name] = reading.beside(name)
            except FileNotFoundError:
                missing.append(f"{name} is missing")
            except OSError as error:
                if error.errno == errno.EMFILE:
                    advice = f"All {len(names):,} must be open at once, so raise `ulimit -n`"
                    error.strerror = f"{error.strerror}. {advice}"
                raise
        if missing:
            summary = f"The files that {reading.input.name} lists cannot all be read."
            raise CorruptArchiveError(summary, missing, _COPY_AGAIN)
        # Each is now held to one version. This shows that there was a moment when all were current.
        for input in (reading.input, *self._files.values()):
            input.confirm()
        self.size = reading.input.size + sum(file.size for file in self._files.values())

    def _part(self, name: str, extent: _Extent) -> Input:
        file = self._files[extent.file]
        file.require_unchanged()
        part = part_of(file, extent.start, extent.size, f"{name} in {file.name}")
        for transform in extent.transforms:
            if transform != "stream.zstd/1":
                raise self._unsupported(name, f"was written through the extension {transform!r}")
            part = decompressed(part)
        return part

    def _unsupported(self, name: str, why: str) -> ArchiveError:
        summary = f"The entry {name} of {self._reading.input.name} {why}."
        return UnsupportedFormatError(summary, remedy=_CONVERT)

    def value(self, name: str, extent: _Extent) -> Node:
        part = self._part(name, extent)
        if part.head(len(MEMBER_MAGIC)) == MEMBER_MAGIC:
            return read_nested(self._reading, part)
        self._reading.report.warnings.append(
            f"{part.name} is not what torch.save writes, and is kept as bytes. If no planner of "
            "your own wrote it, the file is damaged."
        )
        return part.read(0, part.size)

    def tensor(self, name: str, entry: _Entry) -> Tensor:
        # A planner may cast what it writes, so the chunks know better than the index.
        dtypes = (self._chunk(name, *chunk).dtype for chunk in entry.chunks)
        dtype = next(dtypes, entry.dtype)
        if dtype not in DTYPES or dtype in QUANTIZED:
            raise self._unsupported(name, f"has the dtype {dtype}")
        pieces = (
            Piece(offsets, sizes, partial(self._elements, name, dtype, offsets, sizes, extent))
            for offsets, sizes, extent in entry.chunks
        )
        return joined_tensor(dtype, entry.shape, pieces)

    def _alone(self, part: Input) -> Reading:
        """A reading of its own, since any thread may come here after the file's has ended."""
        return Reading(part, self._reading.hints, Report(), self._reading.catalogue)

    def _table(self, extent: _Extent) -> dict[tuple[str, Box], Node]:
        """The chunks by name and offsets, if they are safetensors. Each then claims its start."""
        file, key = self._files[extent.file], (extent.file, extent.start)
        if key not in self._tables:
            reading = self._alone(part_of(file, extent.start, file.size - extent.start, file.name))
            if not safetensors_file.FORMAT.recognises(reading):
                return {}
            found = expect_dict(safetensors_file.FORMAT.read(reading))
            places = _places(reading).items()
            self._tables[key] = {(name, offsets): found.get(name) for name, offsets in places}
        return self._tables[key]

    def _chunk(self, name: str, offsets: Box, sizes: Box, extent: _Extent) -> Tensor:
        reading = self._alone(self._part(name, extent))
        if reading.head.startswith(MEMBER_MAGIC) and zip_file.FORMAT.recognises(reading):
            graph = Graph(zip_file.FORMAT.read(reading))
            tensors.normalise(graph, reading)
            chunk = graph.root
        elif (chunk := self._table(extent).get((name, offsets))) is None:
            raise UnsupportedFormatError(
                f"{reading.input.name} is not what torch.save writes.",
                remedy=f"If it was saved with torch's defaults, copy it again. If not: {_CONVERT}",
            )
        if type(chunk) is not Tensor or chunk.storage is None or chunk.options or chunk.parts:
            raise self._unsupported(name, "is not a plain tensor")
        if fault := fault_of(chunk):
            raise reading.damaged(fault)
        if chunk.shape != sizes or logical_bytes(chunk) > chunk.storage.nbytes:
            raise reading.damaged(f"it does not hold the {list(sizes)} elements of its chunk")
        return chunk

    def _elements(
        self, name: str, dtype: str, offsets: Box, sizes: Box, extent: _Extent
    ) -> Storage:
        chunk = self._chunk(name, offsets, sizes, extent)
        assert chunk.storage is not None
        if chunk.dtype != dtype:
            raise self._reading.damaged(f"the chunks of {name} are {dtype} and {chunk.dtype}")
        if is_contiguous(chunk) and logical_bytes(chunk) == chunk.storage.nbytes:
            return chunk.storage
        import numpy as np

        data, width = bytearray(chunk.storage.nbytes), DTYPES[dtype].itemsize
        chunk.storage.read_into(memoryview(data))
        steps = [step * width * (size > 1) for step, size in zip(chunk.strides, sizes, strict=True)]
        view: Any = np.ndarray((*sizes, width), np.uint8, data, chunk.offset * width, (*steps, 1))
        return MemoryStorage(view.tobytes())


def _places(reading: Reading) -> dict[str, Box]:
    """The offsets of the chunks in a safetensors file, if torch's writer made it."""
    try:
        described = json.loads(reading.metadata[_PLACES])
        return {name: box(entry["saved_offsets"]) for name, entry in described.items()}
    except NODE_ERRORS:
        return {}


def _unflattened(flat: dict[str, Node], paths: Node, report: Report) -> Node:
    """torch's planner records the keys that led to each flat name. Another may record anything."""
    known: dict[Any, Any] = mapping_of(paths) or {}
    places = {
        name: path
        for name, path in known.items()
        if name in flat and type(path) is tuple and path and {str, int} >= set(map(type, path))
    }
    places |= {name: (name,) for name in flat if name not in places}
    if len(set(places.values())) < len(places):
        raise ValueError("two entries have the same place")
    return unflattened({path: flat[name] for name, path in places.items()}, report.warnings)


def _warn_of_the_rest(reading: Reading, files: list[str]) -> None:
    input = reading.input
    if re.search(r"__\d+\.metadata$", input.name):
        reading.report.warnings.append(
            f"{input.name} lists only what one rank saved. Each other rank has a file like it."
        )
    elif input.path is not None:
        names = os.listdir(os.path.dirname(input.path) or ".")
        if rest := sorted({name for name in names if name[0] != "."} - set(files)):
            reading.report.warnings.append(
                f"The checkpoint's folder also holds {first_few(rest)}, which {TORCH_INDEX} does "
                "not list. That is left out: keep it, or migrate it by its own name."
            )


def _read(reading: Reading) -> Node:
    parsed = reading.unpickle(reading.buffer)
    reading.evidence.add("torch", "it is a distributed checkpoint", "1.13")
    try:
        index = attributes_of(parsed.root)
        entries, files = _entries(index)
        ranks = _Ranks(reading, files)
        flat: dict[str, Node] = {
            name: ranks.tensor(name, entry)
            if isinstance(entry, _Entry)
            else ranks.value(name, entry)
            for name, entry in entries.items()
        }
        root = _unflattened(flat, index.get("planner_data"), reading.report)
    except NODE_ERRORS as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise reading.damaged(f"as the index of a distributed checkpoint, {fault}") from None
    # Many chunks could claim the same bytes.
    claimed = sum(logical_bytes(node) for node in flat.values() if type(node) is Tensor)
    what = f"The expansion of {reading.input.name}"
    reading.input.limits.require("expansion", claimed // ranks.size, what)
    _warn_of_the_rest(reading, files)
    return root


def warn_of_lone_rank(graph: Graph, reading: Reading) -> None:
    name = reading.input.name
    file = os.path.basename(name.partition("::")[0])
    # `HuggingFaceStorageWriter` gives these in a whole file too, where they are all zero.
    places = _places(reading).values()
    if file.endswith(TORCH_RANK_SUFFIX):
        reading.report.warnings.append(
            f"{name} is one rank's part of a distributed checkpoint, with no names. "
            "For the whole checkpoint, pass its folder."
        )
    elif places and (re.match(r"shard-\d+-", file) or any(map(any, places))):
        reading.report.warnings.append(
            f"{name} is one rank's part of a distributed checkpoint, so its tensors may be mere "
            "slices. Join the ranks' files with consolidate_safetensors_files, from "
            "torch.distributed.checkpoint._consolidate_hf_safetensors, and pass the result."
        )


FORMAT = Format("torch-distributed", lambda reading: bool(_START.match(reading.head)), _read)
