"""`Tensor` nodes -> live tensors, arrays and storages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from modelarchive.errors import CorruptArchiveError, MigrationError
from modelarchive.graph.nodes import Storage, Tensor
from modelarchive.graph.walk import with_parts
from modelarchive.quiet import without_warnings
from modelarchive.tensors import assemble
from modelarchive.tensors.devices import MapLocation, Placement
from modelarchive.tensors.dtypes import DTYPES, QUANTIZED
from modelarchive.tensors.layouts import LAYOUT_PARTS, bytes_reached, fault_of
from modelarchive.tensors.loading import Place, load_storages
from modelarchive.tensors.memory import byte_tensor
from modelarchive.util.text import FETCH_AGAIN


def materialize(
    tensors: Sequence[Tensor],
    *,
    map_location: MapLocation | Placement = None,
    mmap: bool = False,
    progress: bool = False,
) -> list[Any]:
    """The live value of each node, less its `subclass` and `state`. Shared storages stay shared."""
    placement = map_location if isinstance(map_location, Placement) else Placement(map_location)
    faults = [f"{node!r}: {fault}" for node in tensors if (fault := fault_of(node))]
    if faults:
        raise CorruptArchiveError(
            "The file describes tensors that cannot exist.", faults, "Fetch or copy it again."
        )
    wanted = {
        (node.storage, _saved_device(node)): None
        for node in with_parts(tensors)
        if node.storage is not None
    }
    # An array is on the host whatever `map_location` says; it shares with tensors that are too.
    stays_on_cpu = (
        placement.mover is None
        and any(saved == "cpu" for _, saved in wanted)
        and placement.target("cpu") == "cpu"
    )
    shared = {s for s, saved in wanted if saved is None and stays_on_cpu and (s, "cpu") in wanted}
    places = [place for place in wanted if place[1] is not None or place[0] not in shared]
    storages = load_storages(places, placement, mmap, progress)
    storages |= {(storage, None): storages[storage, "cpu"] for storage in shared}
    with torch.no_grad():
        return [_build(node, storages, placement) for node in tensors]


def _saved_device(node: Tensor) -> str | None:
    return None if node.kind == "array" else node.device


def torch_dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise MigrationError(
            f"The file holds {name} tensors, and torch {torch.__version__} has no such dtype.",
            remedy="Load it with a newer torch.",
        )
    return dtype


def _build(node: Tensor, storages: dict[Place, torch.UntypedStorage], placement: Placement) -> Any:
    storage: Storage | None = node.storage
    live = None if storage is None else storages[storage, _saved_device(node)]
    if node.kind == "array":
        assert live is not None
        return _array(node, live)
    dtype = torch_dtype(node.dtype)
    if live is None and node.layout == "strided":
        live = torch.UntypedStorage(bytes_reached(node), device="meta")
    if node.kind == "untyped_storage":
        return live
    if node.kind == "storage":
        return torch.TypedStorage(wrap_storage=live, dtype=dtype, _internal=True)
    parts = {name: _build(part, storages, placement) for name, part in (node.parts or {}).items()}
    try:
        if live is None:
            tensor = assemble.from_parts(node, [parts[name] for name in LAYOUT_PARTS[node.layout]])
        elif node.dtype in QUANTIZED:
            with without_warnings():
                tensor = assemble.quantized(node, dtype, live, parts)
        else:
            tensor = assemble.strided(node, dtype, live)
        if node.kind == "parameter":
            return torch.nn.Parameter(tensor, node.requires_grad)
        return tensor.requires_grad_() if node.requires_grad else tensor
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise _unbuildable("torch", node, error) from error


def _unbuildable(library: str, node: Tensor, error: Exception) -> CorruptArchiveError:
    summary = f"{library} cannot build {node!r} as the file describes it: {error}"
    return CorruptArchiveError(summary, remedy=FETCH_AGAIN)


def _array(node: Tensor, live: torch.UntypedStorage) -> np.ndarray[Any, Any]:
    dtype = np.dtype(DTYPES[node.dtype].numpy)
    try:
        if 0 in node.shape:
            array = np.empty(node.shape, dtype)
        else:
            strides = [stride * dtype.itemsize for stride in node.strides]
            memory = byte_tensor(live).numpy()
            array = np.ndarray(node.shape, dtype, memory, node.offset * dtype.itemsize, strides)
    except (ValueError, OverflowError) as error:
        raise _unbuildable("NumPy", node, error) from error
    array.flags.writeable = not (node.options or {}).get("readonly")
    return array
