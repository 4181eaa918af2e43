"""torch.distributed.checkpoint's `StorageReader`."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.distributed.checkpoint.storage import StorageReader
from torch.futures import Future

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.api.load import restore_trusted, warn_of
from modelarchive.checkpoint.layout import Layout
from modelarchive.checkpoint.ranks import Ranks, described_by
from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files import CHECKPOINT_INDEX
from modelarchive.files.inputs import Input, open_input
from modelarchive.limits import Limits
from modelarchive.report import Report
from modelarchive.restore.trust import Trust, is_trusted
from modelarchive.tensors.materialize import torch_dtype
from modelarchive.util.urls import inside


class ArchiveReader(StorageReader):
    """Reads what `ArchiveWriter` wrote, on any number of ranks. Each reads only what it needs.

    Args:
        path: The checkpoint's folder, local or at an fsspec URL.
        trust: As for `load`. Tensors and ordinary values need none.
        storage_options: Passed to fsspec.
        limits: Bounds on what the files may ask of their reader.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        trust: Trust = False,
        storage_options: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self._trust, self._storage_options, self._limits = trust, storage_options, limits

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self.path = os.fspath(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def _open_index(self) -> AbstractContextManager[Input]:
        index = inside(self.path, CHECKPOINT_INDEX)
        return open_input(index, storage_options=self._storage_options, limits=self._limits)

    def read_metadata(self) -> Metadata:
        try:
            with self._open_index() as index:
                self._layout = Layout.from_json(described_by(index), index.name)
        except FileNotFoundError:
            raise UnsupportedFormatError(
                f"{self.path} holds no finished checkpoint: it has no {CHECKPOINT_INDEX}.",
                remedy="If a save was interrupted there, use the checkpoint before it.",
            ) from None
        entries: dict[str, Any] = dict.fromkeys(self._layout.paths, BytesStorageMetadata())
        for name, tensor in self._layout.tensors.items():
            entries[name] = TensorStorageMetadata(
                TensorProperties(dtype=torch_dtype(tensor.dtype)),
                torch.Size(tensor.shape),
                [
                    ChunkStorageMetadata(*map(torch.Size, (c.offsets, c.sizes)))
                    for c in tensor.chunks
                ],
            )
        return Metadata(entries, planner_data=self._layout.paths)

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        """Nothing to do: `read_metadata` has read the layout on every rank."""

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return replace(plan, storage_data=self._layout.save_id)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise self._replaced()
        return plans

    def _replaced(self) -> CorruptArchiveError:
        return CorruptArchiveError(
            f"The checkpoint in {self.path} was replaced while it was being loaded.",
            remedy="Load it again, once the save has finished.",
        )

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        values = [item for item in plan.items if item.type == LoadItemType.BYTE_IO]
        with self._open_index() as index:
            save_id = (described_by(index) or {}).get("save_id")
            if {save_id, plan.storage_data or save_id} != {self._layout.save_id}:
                raise self._replaced()
            # Values come first, so that a refusal leaves the model as it was.
            if values:
                self._read_values(index, values, planner)
            ranks = Ranks(index, self._layout)
            for item in plan.items:
                if item.type != LoadItemType.BYTE_IO:
                    self._read_tensor(ranks, item, planner)
        done: Future[None] = Future()
        done.set_result(None)
        return done

    def _read_values(self, index: Input, items: list[ReadItem], planner: LoadPlanner) -> None:
        known = pipeline.Knowledge()
        # The digest is the whole checkpoint's, as `audit` prints it.
        trusted = is_trusted(self._trust, pipeline.read(index, known, Report()))
        (held,), doubts, _ = restore_trusted(container.read_contents(index), index, known, trusted)
        warn_of(doubts)
        if not trusted and held["opaque"]:
            summary = f"The planner may unpickle these entries of {self.path}, which needs trust:"
            raise pipeline.refusal(summary, list(held["opaque"]), index, known)
        for item in items:
            name, data = item.storage_index.fqn, io.BytesIO()
            if name in held["opaque"]:
                data.write(held["opaque"][name])
            else:
                torch.save(held["values"][name], data)
            data.seek(0)
            planner.load_bytes(item, data)

    def _read_tensor(self, ranks: Ranks, item: ReadItem, planner: LoadPlanner) -> None:
        target = planner.resolve_tensor(item).detach()
        if target.numel():
            tensor = self._layout.tensors[item.storage_index.fqn]
            offsets = tuple(item.storage_index.offset or ())
            chunk = next(c for c in tensor.chunks if c.offsets == offsets and all(c.sizes))
            (first, *starts), (count, *lengths) = item.storage_offsets or (0,), item.lengths or (1,)
            rows = torch.from_numpy(ranks.rows(chunk, tensor.dtype, first, count))
            part = rows.view(torch_dtype(tensor.dtype)).squeeze(-1)
            for dim, (start, length) in enumerate(zip(starts, lengths, strict=True), 1):
                part = part.narrow(dim, start, length)
            target.copy_(part.reshape(target.shape))
        planner.commit_tensor(item, target)
