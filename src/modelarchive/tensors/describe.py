"""Live tensors, arrays and storages -> `Tensor` nodes. No element is copied that need not be."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import torch

from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import MemoryStorage, Storage, Tensor
from modelarchive.tensors.dtypes import DTYPES, FROM_NUMPY
from modelarchive.tensors.layouts import LAYOUT_PARTS, bytes_reached, contiguous_strides
from modelarchive.tensors.memory import TorchStorage, bytes_at

_DTYPE_NAMES = {getattr(torch, name): name for name in DTYPES if hasattr(torch, name)}
_BARE_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


def is_describable(value: object) -> bool:
    """Whether a `Tensor` node, with its `subclass` and `state`, holds all of `value`."""
    if isinstance(value, torch.Tensor):
        cls: Any = type(value)
        return cls is torch.Tensor or (
            cls.__reduce_ex__ in (torch.Tensor.__reduce_ex__, torch.nn.Parameter.__reduce_ex__)
            and cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        )
    if type(value) is np.ndarray or type(value) is np.memmap:
        return value.dtype.str in FROM_NUMPY and not value.dtype.metadata
    return isinstance(value, _BARE_STORAGES)


class Describer:
    """Describes the tensors of one graph, so that those that share memory share a `Storage`."""

    def __init__(self) -> None:
        if sys.byteorder != "little":
            raise CaptureError(
                "Archives are little-endian and this machine is not.",
                remedy="Use torch.save here, and migrate the file on a little-endian machine.",
            )
        self._storages: dict[int, TorchStorage] = {}
        self._arrays: list[tuple[np.ndarray[Any, Any], Tensor]] = []

    def describe(self, value: Any) -> Tensor:
        """The node for `value`, less its `subclass` and `state`. Raises `CaptureError`."""
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, _BARE_STORAGES):
            return self._bare_storage(value)
        if type(value) is torch.Tensor or type(value) is torch.nn.Parameter:
            node = self._tensor(value)
        else:
            with torch._C.DisableTorchFunctionSubclass():
                node = self._tensor(value)
        if isinstance(value, torch.nn.Parameter):
            node.kind = "parameter"
        return node

    def finish(self) -> None:
        """Make arrays that overlap each other, or a tensor, share a storage. Call it last."""
        spans = sorted(
            ((_address(array), array, node) for array, node in self._arrays),
            key=lambda span: span[0],
        )
        group: list[tuple[int, np.ndarray[Any, Any], Tensor]] = []
        end = 0
        for start, array, node in spans:
            storage = self._storage_under(array)
            if storage is not None:
                _view_into(storage, start - storage.live.data_ptr(), array, node)
                continue
            if start >= end:
                _share(group, end)
                group = []
            group.append((start, array, node))
            end = max(end, start + bytes_reached(_as_it_lies(array, node)))
        _share(group, end)

    def _storage_under(self, array: Any) -> TorchStorage | None:
        while isinstance(array, np.ndarray):
            array = array.base
        if isinstance(array, torch.Tensor):
            return self._storages.get(array.untyped_storage()._cdata)
        return None

    def _storage(self, live: torch.UntypedStorage, device: str) -> Storage | None:
        if device == "meta":
            return None
        storage = self._storages.get(live._cdata)
        if storage is None:
            storage = self._storages[live._cdata] = TorchStorage(live, device == "cpu")
        return storage

    def _bare_storage(self, value: Any) -> Tensor:
        typed = isinstance(value, torch.TypedStorage)
        live = value._untyped_storage if typed else value
        dtype, device = _DTYPE_NAMES[value.dtype] if typed else "uint8", str(live.device)
        shape = (live.nbytes() // DTYPES[dtype].itemsize,)
        node = Tensor(dtype, shape, self._storage(live, device), (1,), device=device)
        node.kind = "storage" if typed else "untyped_storage"
        return node

    def _tensor(self, value: torch.Tensor) -> Tensor:
        dtype = _DTYPE_NAMES.get(value.dtype)
        if dtype is None:
            raise CaptureError(
                f"the format has no {value.dtype}", remedy="Store it viewed as torch.uint8."
            )
        device = "cpu" if value.is_cpu else str(value.device)
        node = Tensor(dtype, (), device=device, requires_grad=value.requires_grad)
        if value.layout is not torch.strided or value.is_nested:
            self._add_parts(value.detach(), node)
            return node
        node.shape, node.strides = tuple(value.shape), value.stride()
        node.offset = int(value.storage_offset())
        node.storage = self._storage(value.untyped_storage(), device)
        if value.is_quantized:
            self._add_quantization(value, node)
        elif value.is_conj() or value.is_neg():
            flags = {"conj": value.is_conj(), "neg": value.is_neg()}
            node.options = {name: True for name, is_set in flags.items() if is_set}
        if node.storage is not None and bytes_reached(node) > node.storage.nbytes:
            raise CaptureError(
                "its storage has been freed or shrunk, so its values are not in memory",
                remedy="Gather a sharded or offloaded model before saving it.",
            )
        return node

    def _add_parts(self, value: Any, node: Tensor) -> None:
        layout = "nested" if value.is_nested else str(value.layout).removeprefix("torch.")
        node.layout = layout = layout.lstrip("_")
        if layout == "nested":
            parts = [
                value.values(),
                value._nested_tensor_size(),
                value._nested_tensor_strides(),
                value._nested_tensor_storage_offsets(),
            ]
        elif layout == "sparse_coo":
            parts = [value._indices(), value._values()]
            node.options = {"coalesced": value.is_coalesced()}
        elif layout == "mkldnn":
            parts = [value.to_dense()]
        elif layout in LAYOUT_PARTS:
            parts = [getattr(value, name)() for name in LAYOUT_PARTS[layout]]
        else:
            raise CaptureError(f"the format has no {layout} layout", remedy="Store it dense.")
        node.shape = (value.size(0),) if layout == "nested" else tuple(value.shape)
        node.parts = dict(zip(LAYOUT_PARTS[layout], map(self._tensor, parts), strict=True))

    def _add_quantization(self, value: torch.Tensor, node: Tensor) -> None:
        scheme = str(value.qscheme()).removeprefix("torch.")
        if scheme == "per_tensor_affine":
            scale, zero_point = value.q_scale(), value.q_zero_point()
            node.options = {"qscheme": scheme, "scale": scale, "zero_point": zero_point}
        else:
            node.options = {"qscheme": scheme, "axis": value.q_per_channel_axis()}
            node.parts = {
                "scales": self._tensor(value.q_per_channel_scales()),
                "zero_points": self._tensor(value.q_per_channel_zero_points()),
            }

    def _array(self, array: np.ndarray[Any, Any]) -> Tensor:
        node = Tensor(FROM_NUMPY[array.dtype.str], array.shape, kind="array")
        if not array.flags.writeable:
            node.options = {"readonly": True}
        # As pickle does, keep only its own elements: it may be a few rows of a whole data set.
        dense = array.flags.c_contiguous or array.flags.f_contiguous
        own = array if dense else np.ascontiguousarray(array)
        node.storage = MemoryStorage(bytes_at(_address(own), own.nbytes, own))
        node.strides = contiguous_strides(own.shape, fortran=not own.flags.c_contiguous)
        if array.size and all(s >= 0 and s % array.itemsize == 0 for s in array.strides):
            self._arrays.append((array, node))
        return node


def _address(array: np.ndarray[Any, Any]) -> int:
    return array.__array_interface__["data"][0]


def _as_it_lies(array: np.ndarray[Any, Any], node: Tensor) -> Tensor:
    return Tensor(node.dtype, node.shape, None, tuple(s // array.itemsize for s in array.strides))


def _view_into(storage: Storage, start: int, array: np.ndarray[Any, Any], node: Tensor) -> None:
    if start % array.itemsize == 0:
        node.storage, node.offset = storage, start // array.itemsize
        node.strides = _as_it_lies(array, node).strides


def _share(group: list[tuple[int, np.ndarray[Any, Any], Tensor]], end: int) -> None:
    if len(group) > 1:
        first = group[0][0]
        storage = MemoryStorage(bytes_at(first, end - first, group))
        for start, array, node in group:
            _view_into(storage, start - first, array, node)
