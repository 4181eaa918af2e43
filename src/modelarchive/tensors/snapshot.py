"""Copies of live storages, which stay as they are while training goes on."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Iterable
from contextlib import suppress

import torch

from modelarchive.graph.nodes import MemoryStorage, Storage, Tensor
from modelarchive.tensors.memory import TorchStorage, byte_tensor, bytes_at
from modelarchive.util import kernel
from modelarchive.util.threads import WORTH_A_THREAD, Pool

#: Pages that were just faulted in are then still in the cache when they are filled.
_STEP = 1 << 20
_ALIGNMENT = 64
#: The memory of the last snapshot. Faulting in fresh pages would take longer than the copy.
_spare: list[torch.Tensor] = []


class Snapshot:
    """All the copies share one allocation."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._storages = {tensor: tensor.storage for tensor in tensors if tensor.storage}
        #: Each storage that is copied, with where its copy starts.
        self._places: dict[Hashable, tuple[Storage, int]] = {}
        self._block: torch.Tensor | None = None
        self.nbytes = 0
        for storage in self._storages.values():
            if (key := _memory_of(storage)) not in self._places:
                self._places[key] = storage, self.nbytes
                self.nbytes += storage.nbytes + -storage.nbytes % _ALIGNMENT

    def take(self) -> None:
        """Copy the storages, and make the tensors view the copies."""
        block = _block_for(self.nbytes)
        self._block = block
        address, tasks = block.data_ptr(), []
        memory = bytes_at(address, self.nbytes, block)
        with Pool() as pool:
            for storage, at in self._places.values():
                size = storage.nbytes
                if not isinstance(storage, TorchStorage) or size < WORTH_A_THREAD:
                    storage.read_into(memory[at : at + size])
                elif not storage.on_cpu:
                    block[at : at + size].copy_(byte_tensor(storage.live))
                else:
                    source = storage.live.data_ptr()
                    tasks += [
                        pool.submit(_copy, address + at + n, source + n, min(_STEP, size - n))
                        for n in range(0, size, _STEP)
                    ]
            for task in tasks:
                task.result()
        copies = {
            key: MemoryStorage(memory[at : at + storage.nbytes])
            for key, (storage, at) in self._places.items()
        }
        for tensor, storage in self._storages.items():
            tensor.storage = copies[_memory_of(storage)]

    def close(self) -> None:
        """Free the copies. A cycle would hold them until the collector next came by."""
        for tensor in self._storages:
            if isinstance(tensor.storage, MemoryStorage):
                tensor.storage.data = memoryview(b"")
        block, self._block = self._block, None
        if block is not None and kernel.offer(block.data_ptr(), len(block)):
            _spare[:] = [block]


def _block_for(nbytes: int) -> torch.Tensor:
    with suppress(IndexError):
        if nbytes <= len(spare := _spare.pop()) <= 2 * nbytes:
            return spare
        del spare
    return torch.empty(nbytes, dtype=torch.uint8, device="cpu")


def _memory_of(storage: Storage) -> Hashable:
    """Two captures of one object have their own nodes for the same live storage."""
    return storage.live._cdata if isinstance(storage, TorchStorage) else storage


def _copy(target: int, source: int, size: int) -> None:
    kernel.prefault(target, size)
    ctypes.memmove(target, source, size)
