"""Builds a graph's live objects.

The nodes are written out as a pickle and given to Python's unpickler, so objects are made
exactly as pickle makes them, and only from nodes that the audit has seen.
"""

from __future__ import annotations

import importlib
import io
import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from modelarchive.contents import Codebase
from modelarchive.environment.installed import strays_refused
from modelarchive.environment.pandas_moves import is_pandas
from modelarchive.errors import ArchiveError, CorruptArchiveError, MigrationError
from modelarchive.graph.nodes import FORMAT_MODULE, Graph, Name, Object, Tensor, reductions_in
from modelarchive.graph.walk import globals_in
from modelarchive.graph.writer import ImpossibleCycle, write_pickle
from modelarchive.restore import code, constructors, old_pandas, traced
from modelarchive.restore.device_values import PLACED_DEVICE, devices_placed, place_attributes
from modelarchive.restore.importer import Namespaces
from modelarchive.restore.importer.devices.calls import Devices
from modelarchive.restore.importer.warning_filters import our_warnings_kept
from modelarchive.tensors.devices import MapLocation, Placement
from modelarchive.tensors.materialize import materialize


class Builder:
    """Builds graphs that share one set of archived modules."""

    def __init__(
        self,
        codebases: dict[str, Codebase],
        *,
        map_location: MapLocation = None,
        mmap: bool = False,
        progress: bool = False,
        trusted: bool = True,
    ) -> None:
        self.placement = Placement(map_location)
        #: What could not come back as it was saved.
        self.doubts: list[str] = []
        self._mmap, self._progress, self._trusted = mmap, progress, trusted
        self._has_quantized_layers = False
        self.namespaces = Namespaces(codebases, Devices(self.placement))
        self._constructors = {
            **constructors.constructors(self.placement, self.doubts),
            **code.constructors(),
            "traced_module": traced.traced_module,
        }

    def build(self, graph: Graph) -> Any:
        indices: dict[Tensor, int] = {}
        if unused := reductions_in(graph):
            graph = Graph(graph.root, [call for call in graph.setup if call not in unused])

        def written() -> bytes:
            return write_pickle(graph, lambda node: indices.setdefault(node, len(indices)))

        try:
            data = written()
            if b"pandas" in data and any(is_pandas(node.name) for node in globals_in(graph)):
                graph = old_pandas.rerouted(graph)
                indices.clear()
                data = written()
        except ImpossibleCycle as error:
            raise CorruptArchiveError(
                f"The object graph cannot be built: {error}.", remedy="Fetch or copy it again."
            ) from None
        tensors = materialize(
            list(indices), map_location=self.placement, mmap=self._mmap, progress=self._progress
        )
        if b"cuda" in data or b"mps" in data or b"xpu" in data:
            with devices_placed(graph):
                data = written()
        try:
            unpickler = _Unpickler(data, tensors, self._resolve)
            with our_warnings_kept():
                root = unpickler.load()
        except (ArchiveError, MemoryError):
            raise
        except Exception as error:
            raise MigrationError(
                f"The objects could not be rebuilt: {type(error).__name__}: {error}",
                remedy="If a library has changed since the file was saved, register a hook for "
                "the change; the traceback above shows where. modelarchive.open() still gives "
                "the tensors and the source.",
            ) from error
        objects: Iterable[Any] = unpickler.memo.copy().values()
        layers = [each for each in objects if issubclass(type(each), torch.nn.Module)]
        _reserve_hook_ids(layers)
        _complete_modules(layers, self._has_quantized_layers)
        whereabouts = self.namespaces.devices.whereabouts
        whereabouts.watch(layers)
        place_attributes(layers, whereabouts)
        return root

    def fault_in_importing(self, name: Name) -> str:
        """Why a name leads nowhere, once its module has been run. Empty if it is there."""
        try:
            with our_warnings_kept():
                self._resolve(name)
        except MigrationError as error:
            return str(error.__cause__ or error.summary)
        except ImportError as error:
            return str(error) or type(error).__name__
        return ""

    def runs_code_for(self, node: Object) -> bool:
        """False if making it only sets its attributes, so that they may be anything."""
        if not node.new or node.args or node.state_setter is not None or not node.maker_name:
            return True
        setter = getattr(self._resolve(node.maker_name), "__setstate__", None)
        return setter is not None and setter is not torch.nn.Module.__setstate__

    def _resolve(self, name: Name) -> Any:
        self._has_quantized_layers |= "quantized" in name.module
        if name.codebase is not None:
            return self.namespaces.resolve(name)
        devices = self.namespaces.devices
        if name == PLACED_DEVICE:
            return partial(devices.whereabouts.replacement, kind=torch.device)
        try:
            if name.module == FORMAT_MODULE:
                return self._constructors[name.qualname]
            if is_pandas(name):
                return old_pandas.find(name)
            # A library tries optional imports, which a file beside the model could answer.
            is_safe = self._trusted or name.module in sys.modules
            with nullcontext() if is_safe else strays_refused():
                module = importlib.import_module(name.module)
            found = reduce(getattr, name.qualname.split("."), module) if name.qualname else module
            return devices.tensor_type(found)
        except (ImportError, AttributeError, KeyError) as error:
            raise MigrationError(
                f"The file needs {name}, which cannot be imported: {error}",
                remedy="Install or upgrade the library that provides it, or register a hook "
                'that renames it. load(missing="keep") gives everything else.',
            ) from error


def _complete_modules(layers: Iterable[torch.nn.Module], has_quantized_layers: bool) -> None:
    """A class's own `__setstate__` may leave out what today's torch needs of every module."""
    needed = vars(torch.nn.Module()).keys()
    for layer in layers:
        if not needed <= vars(layer).keys():
            is_restored = has_quantized_layers or "_modules" in vars(layer)
            vars(layer).update(vars(torch.nn.Module()) | vars(layer) if is_restored else {})


def _reserve_hook_ids(layers: Iterable[torch.nn.Module]) -> None:
    """Hooks are keyed by a counter of the process, so a new hook could replace a loaded one."""
    for layer in layers:
        for name, hooks in vars(layer).items():
            if type(hooks) is OrderedDict and hooks and name.endswith("_hooks"):
                last = max(key if type(key) is int else 0 for key in hooks)
                RemovableHandle.next_id = max(RemovableHandle.next_id, last + 1)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, tensors: list[Any], resolve: Callable[[Name], Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._tensors, self._resolve = tensors, resolve

    def find_class(self, module: str, qualname: str) -> Any:
        return self._resolve(Name(module, qualname))

    def persistent_load(self, identifier: Any) -> Any:
        match identifier:
            case ("tensor", index):
                return self._tensors[index]
            case ("tensor", index, subclass):
                tensor = self._tensors[index]
                return torch.Tensor._make_subclass(subclass, tensor.detach(), tensor.requires_grad)
            case ("source", codebase, module, qualname):
                return self._resolve(Name(module, qualname, codebase))
        return self._resolve(Name(identifier[1], ""))
