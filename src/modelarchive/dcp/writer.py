"""torch.distributed.checkpoint's `StorageWriter`."""

from __future__ import annotations

import io
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import get_ident
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

from modelarchive.api.arguments import Compression, check_compression
from modelarchive.api.save import save
from modelarchive.checkpoint.layout import INDEX_KEY, RANK_KEY, Chunk, rank_file
from modelarchive.dcp.attempts import Attempt
from modelarchive.dcp.index import WrittenChunk, make_index
from modelarchive.errors import CaptureError
from modelarchive.files import CHECKPOINT_INDEX
from modelarchive.files.inputs import make_folder
from modelarchive.util.urls import inside, is_url


class _Ticket(NamedTuple):
    """What the coordinator tells a rank to name its file for."""

    save_id: str
    rank: int


#: A planner that caches its plans hands a rank the ticket of an earlier save again.
_used_tickets: set[_Ticket] = set()


@dataclass
class _Save:
    folder: str
    #: Only the coordinator has one.
    attempt: Attempt | None = None


class ArchiveWriter(StorageWriter):
    """Writes a checkpoint into the folder `path`, which every rank must be able to reach.

    The checkpoint exists only once every rank has finished. Until then, one that was in the folder
    before stays whole.

    Args:
        path: A folder, local or at an fsspec URL.
        compression: "zstd" or None, as for `save`.
        storage_options: Passed to fsspec.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        compression: Compression = "zstd",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_compression(compression)
        self.path = os.fspath(path)
        self._compression, self._storage_options = compression, storage_options
        # Saves that overlap may share a writer, so what is one save's is kept by its thread.
        self._asked: dict[int, str] = {}
        #: A save in a signal handler comes after the one that it interrupts.
        self._saves: dict[int, list[_Save]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """`async_save` may send the writer to a process of its own."""
        return vars(self) | {"_asked": {}, "_saves": {}}

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self.path = self._asked[get_ident()] = os.fspath(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise ValueError(
                "ArchiveWriter must know that every rank is done: use_collectives=True."
            )
        folder = self._asked.pop(get_ident(), self.path)
        begun = _Save(folder if is_url(folder) else os.path.join(os.getcwd(), folder))
        self._saves.setdefault(get_ident(), []).append(begun)

    @contextmanager
    def _step(self, is_last: bool = False) -> Iterator[_Save]:
        """This thread's save, which ends if the step fails."""
        saves = self._saves.setdefault(get_ident(), [])
        if not saves:
            saves.append(_Save(self.path))
        current = saves[-1]
        try:
            if current.attempt:
                current.attempt.is_between_steps = False
            yield current
        except BaseException:
            is_last = True
            raise
        finally:
            if is_last:
                saves.pop()
                if current.attempt:
                    current.attempt.end()
            elif current.attempt:
                current.attempt.is_between_steps = True

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        with self._step() as current:
            make_folder(current.folder, self._storage_options)
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        with self._step() as current:
            current.attempt = Attempt(current.folder, self._storage_options, len(plans))
            tickets = [_Ticket(current.attempt.save_id, rank) for rank in range(len(plans))]
            return [replace(plan, storage_data=t) for plan, t in zip(plans, tickets, strict=True)]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        with self._step(is_last=not self._is_coordinator()) as current:
            file_id, rank = ticket = _unused(plan.storage_data, current.attempt)
            chunks, results = _resolve(plan, planner, ticket)
            # The coordinator learns of an id that it did not draw only from a chunk.
            if chunks or current.attempt or ticket == plan.storage_data:
                path = inside(current.folder, rank_file(rank, file_id))
                self._save(chunks, path, {RANK_KEY: {"save_id": file_id, "rank": rank}})
        done: Future[list[WriteResult]] = Future()
        done.set_result(results)
        return done

    def _is_coordinator(self) -> bool:
        return any(current.attempt for current in self._saves.get(get_ident(), [])[-1:])

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        with self._step(is_last=True) as current:
            attempt = current.attempt = current.attempt or Attempt(
                current.folder, self._storage_options, len(results)
            )
            layout, held = make_index(attempt.save_id, metadata, results)
            path = inside(current.folder, CHECKPOINT_INDEX)
            attempt.publish(layout, lambda: self._save(held, path, {INDEX_KEY: layout.to_json()}))

    def _save(self, obj: Any, path: str, metadata: dict[str, Any]) -> None:
        save(
            obj,
            path,
            compression=self._compression,
            metadata=metadata,
            storage_options=self._storage_options,
        )


def _unused(given: object, attempt: Attempt | None) -> _Ticket:
    """The plan's ticket, or a new one if the plan was cached, perhaps for another writer."""
    own_id = attempt.save_id if attempt else secrets.token_hex(8)
    if not isinstance(given, _Ticket):
        return _Ticket(own_id, dist.get_rank() if dist.is_initialized() else 0)
    is_new = given not in _used_tickets
    _used_tickets.add(given)
    return given if is_new and not attempt else given._replace(save_id=own_id)


def _resolve(
    plan: SavePlan, planner: SavePlanner, ticket: _Ticket
) -> tuple[dict[str, torch.Tensor], list[WriteResult]]:
    """The chunks for this rank's file, and what the coordinator is told."""
    chunks: dict[str, torch.Tensor] = {}
    results = []
    for item in plan.items:
        data = planner.resolve_data(item)
        if isinstance(data, io.BytesIO):
            # Values go to the coordinator, so that all the code lies in the index.
            results.append(WriteResult(item.index, data.getbuffer().nbytes, data.getvalue()))
            continue
        assert item.tensor_data is not None
        offsets = tuple(item.tensor_data.chunk.offsets)
        key = f"{item.index.fqn}@{','.join(map(str, offsets))}"
        data = chunks[key] = _standing_alone(data, item.index.fqn)
        chunk = Chunk(ticket.rank, key, offsets, tuple(data.shape))
        written = WrittenChunk(chunk, str(data.dtype).removeprefix("torch."), ticket.save_id)
        results.append(WriteResult(item.index, data.nbytes, written))
    return chunks, results


def _standing_alone(data: torch.Tensor, name: str) -> torch.Tensor:
    """A plain tensor with only these values: a shard is often a view of a far larger buffer."""
    if type(data).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise CaptureError(
            f"{name} is a {type(data).__name__}, which keeps its values in a way of its own, so it "
            "cannot be a chunk.",
            remedy="Put the plain tensors that it holds in its place, or use modelarchive.save.",
        )
    with torch._C.DisableTorchFunctionSubclass():
        if data.layout is not torch.strided or data.is_quantized or data.is_meta or data.is_nested:
            raise CaptureError(
                f"{name} is not a dense tensor with values, so it cannot be a chunk.",
                remedy="Save it with modelarchive.save, or wrap it in an object of its own.",
            )
        data = torch.Tensor.detach(data).resolve_conj().resolve_neg()
    if data.is_contiguous() and data.nbytes == data.untyped_storage().nbytes():
        return data
    return data.clone(memory_format=torch.contiguous_format)
