"""Reads storages into memory, or maps them, on the devices where they belong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import torch

from modelarchive.errors import UnsupportedFormatError
from modelarchive.graph.nodes import MemoryStorage, Storage
from modelarchive.tensors.chunks import CHUNK
from modelarchive.tensors.devices import Placement
from modelarchive.tensors.memory import TorchStorage, byte_tensor, bytes_of
from modelarchive.util import kernel
from modelarchive.util.progress import Advance, tracking
from modelarchive.util.threads import WORTH_A_THREAD, Pool, Task, in_order

#: A storage, and the device that it was saved on; None for an array's, which stays on the host.
Place = tuple[Storage, str | None]
#: A storage, and the memory that it is to be read into.
_Unread = tuple[Storage, torch.UntypedStorage]

_TRANSFER_BYTES = 1 << 22


def load_storages(
    places: Sequence[Place], placement: Placement, mmap: bool, progress: bool
) -> dict[Place, torch.UntypedStorage]:
    loaded: dict[Place, torch.UntypedStorage] = {}
    unread: list[_Unread] = []
    for place in places:
        storage, saved = place
        device = "cpu" if saved is None or placement.mover else placement.target(saved)
        live = _mapped(storage) if mmap and device == "cpu" else None
        if live is None:
            if device != "meta":
                storage.require()
            live = torch.UntypedStorage(storage.nbytes, device=device)
            if device != "meta":
                unread.append((storage, live))
        loaded[place] = live
    with tracking("Loading", sum(storage.nbytes for storage, _ in unread), progress) as advance:
        fill_storages(unread, advance)
    if placement.mover is not None:
        for (storage, saved), live in loaded.items():
            if saved is not None:
                loaded[storage, saved] = _moved(live, saved, placement)
    return loaded


def _mapped(storage: Storage) -> torch.UntypedStorage | None:
    if not storage.nbytes or isinstance(storage, MemoryStorage | TorchStorage):
        return None
    memory = storage.mapped()
    if memory is None:
        raise UnsupportedFormatError(
            "mmap=True needs an uncompressed archive in a local file.",
            remedy="Load without mmap, or write one: migrate(old, new, compression=None).",
        )
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()


def _moved(live: torch.UntypedStorage, saved: str, placement: Placement) -> torch.UntypedStorage:
    assert placement.mover is not None
    moved = placement.mover(live, saved)
    if moved is None:
        return byte_tensor(live).to(placement.target(saved)).untyped_storage()
    moved = getattr(moved, "_untyped_storage", moved)
    if not isinstance(moved, torch.UntypedStorage):
        raise TypeError(
            f"map_location returned a {type(moved).__name__}. A function of (storage, location) "
            "returns a storage; a function of the device name alone returns a device."
        )
    placement.chosen.setdefault(saved, str(moved.device))
    return moved


def fill_storages(unread: list[_Unread], advance: Advance) -> None:
    """Only the calling thread touches a device: MPS allows no other, and a stream is a thread's."""
    on_host = [pair for pair in unread if pair[1].device.type == "cpu"]
    on_devices = [pair for pair in unread if pair[1].device.type != "cpu"]
    for storage, _ in unread:
        storage.expect()
    with Pool() as pool:
        _fill_on_host(on_host, pool, advance)
        _fill_on_devices(on_devices, pool, advance)


def _is_for_the_caller(storage: Storage) -> bool:
    is_on_a_device = isinstance(storage, TorchStorage) and not storage.on_cpu
    return storage.nbytes < WORTH_A_THREAD or is_on_a_device


def _fill_on_host(unread: list[_Unread], pool: Pool, advance: Advance) -> None:
    def fill(storage: Storage, live: torch.UntypedStorage, start: int, size: int) -> int:
        kernel.prefault(live.data_ptr() + start, size)
        storage.read_into(bytes_of(live)[start : start + size], start)
        return size

    def fill_small(batch: list[_Unread]) -> int:
        for storage, live in batch:
            storage.read_into(bytes_of(live))
        return sum(storage.nbytes for storage, _ in batch)

    def tasks() -> Iterator[Task[int]]:
        for is_kept, run in groupby(unread, lambda pair: _is_for_the_caller(pair[0])):
            if is_kept:
                while batch := list(islice(run, CHUNK // WORTH_A_THREAD)):
                    yield Task(partial(fill_small, batch))
                continue
            for storage, live in run:
                size = storage.nbytes
                step = CHUNK if storage.reads_in_parts else size
                for start in range(0, size, step):
                    yield pool.submit(fill, storage, live, start, min(step, size - start))

    # The threads stay close together, since only the latest part of a remote file is held.
    for size in in_order(tasks(), ahead=2 * pool.threads + 4):
        advance(size)


def _fill_on_devices(unread: list[_Unread], pool: Pool, advance: Advance) -> None:
    pieces = in_order(_reads([storage for storage, _ in unread], pool), ahead=pool.threads + 1)
    for storage, live in unread:
        target = byte_tensor(live)
        for start in range(0, storage.nbytes, _TRANSFER_BYTES):
            piece = next(pieces)
            target[start : start + len(piece)].copy_(torch.frombuffer(piece, dtype=torch.uint8))
            advance(len(piece))


def _reads(storages: list[Storage], pool: Pool) -> Iterator[Task[memoryview]]:
    """The bytes of each storage in writable pieces, which other threads decode where they can."""

    def read(storage: Storage, start: int) -> memoryview:
        piece = memoryview(bytearray(min(_TRANSFER_BYTES, storage.nbytes - start)))
        storage.read_into(piece, start)
        return piece

    def writable(piece: memoryview) -> memoryview:
        return memoryview(bytearray(piece)) if piece.readonly else piece

    for storage in storages:
        if storage.reads_in_parts and storage.nbytes >= WORTH_A_THREAD:
            for start in range(0, storage.nbytes, _TRANSFER_BYTES):
                yield pool.submit(read, storage, start)
        else:
            yield from (Task(partial(writable, p)) for p in storage.chunks(_TRANSFER_BYTES))
