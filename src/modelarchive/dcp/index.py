"""Makes a checkpoint's index from what its ranks wrote, and refuses one that would not load."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.distributed.checkpoint.storage import WriteResult

from modelarchive.checkpoint.layout import Chunk, ChunkedTensor, Layout
from modelarchive.errors import CaptureError, CorruptArchiveError
from modelarchive.tensors.flattened import nested


class WrittenChunk(NamedTuple):
    chunk: Chunk
    #: The planner's metadata may have another: it is cached, or the planner cast the tensor.
    dtype: str
    file_id: str


def make_index(
    save_id: str, metadata: Metadata, results: list[list[WriteResult]]
) -> tuple[Layout, dict[str, dict[str, Any]]]:
    """The layout, and the entries that are not tensors."""
    chunks: dict[str, list[WrittenChunk]] = {}
    held: dict[str, dict[str, Any]] = {"values": {}, "opaque": {}}
    for result in (result for ranks_results in results for result in ranks_results):
        name, written = result.index.fqn, result.storage_data
        if isinstance(written, WrittenChunk):
            chunks.setdefault(name, []).append(written)
        elif written.startswith(b"PK\x03\x04"):
            # This job's own planner pickled it a moment ago.
            held["values"][name] = torch.load(io.BytesIO(written), weights_only=False)
        else:
            held["opaque"][name] = written
    entries = metadata.state_dict_metadata
    known = metadata.planner_data if isinstance(metadata.planner_data, dict) else {}
    paths = {name: tuple(known.get(name, [name])) for name in known | entries if name in entries}
    tensors = {
        name: _tensor(name, entry, chunks.get(name, []))
        for name, entry in entries.items()
        if isinstance(entry, TensorStorageMetadata)
    }
    layout = Layout(save_id, tensors, paths, _file_ids(save_id, chunks))
    _check(layout, {*tensors, *held["values"], *held["opaque"]})
    return layout, held


def _refusal(fault: str) -> CaptureError:
    return CaptureError(
        f"The checkpoint was not saved, since it would not load: {fault}.",
        remedy="Check that the ranks' state dicts agree, and that the planner describes them.",
    )


def _tensor(name: str, entry: TensorStorageMetadata, written: list[WrittenChunk]) -> ChunkedTensor:
    dtypes = {w.dtype for w in written if all(w.chunk.sizes)} or {w.dtype for w in written}
    dtypes = dtypes or {str(entry.properties.dtype).removeprefix("torch.")}
    if len(dtypes) > 1:
        raise _refusal(f"the chunks of {name} are {' and '.join(sorted(dtypes))}")
    return ChunkedTensor(dtypes.pop(), tuple(entry.size), tuple(w.chunk for w in written))


def _file_ids(save_id: str, chunks: dict[str, list[WrittenChunk]]) -> dict[int, str]:
    files = {(w.chunk.rank, w.file_id) for written in chunks.values() for w in written}
    if len(dict(files)) < len(files):
        raise _refusal("two ranks took the same number")
    return {rank: file_id for rank, file_id in files if file_id != save_id}


def _check(layout: Layout, written: set[str]) -> None:
    if odd := [name for name in layout.paths if not isinstance(name, str)]:
        raise _refusal(f"the key {odd[0]!r} is not text")
    if unmatched := written ^ layout.paths.keys():
        raise _refusal(f"the plan and the ranks disagree about {', '.join(sorted(unmatched))}")
    try:
        Layout.from_json(layout.to_json(), "the planner's metadata")
        nested(dict.fromkeys(layout.paths.values()))
    except CorruptArchiveError as error:
        raise _refusal(error.summary) from None
    except ValueError as error:
        raise _refusal(str(error)) from None
