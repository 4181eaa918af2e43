"""Lays `Contents` out as members, before anything is written."""

from __future__ import annotations

import json
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from blake3 import blake3

from modelarchive.container import entries
from modelarchive.container.entries import Slot, TensorEntry, without_empty
from modelarchive.container.manifest import (
    BASE,
    FORMAT,
    REDUCTIONS,
    VERSION,
    VERSION_1_1,
    Manifest,
    to_json,
)
from modelarchive.container.members import NPY_MAGIC, NPY_PREFIX
from modelarchive.container.names import GRAPH, GRAPH_FOLDERS, MemberNames
from modelarchive.container.schema import lent_bytes
from modelarchive.container.zip_writer import ALIGNMENT
from modelarchive.contents import Codebase, Contents, SourceModule
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import MemoryStorage, Storage, Tensor, reductions_in
from modelarchive.graph.places import tensor_names
from modelarchive.graph.writer import write_pickle
from modelarchive.tensors.chunks import CHUNK
from modelarchive.tensors.dtypes import DTYPES, LATER_DTYPES
from modelarchive.tensors.layouts import fault_of, is_contiguous, logical_bytes
from modelarchive.util.paths import stays_inside

_SAMPLE = 256
_MOST_NUMPY_DIMENSIONS = 32


class Member(NamedTuple):
    name: str
    storage: Storage
    #: "npy", "zstd" or "delta" for a blob; None for a file, which is written as it is.
    codec: str | None = None
    #: The tensor whose dtype and shape a blob is coded for.
    tensor: Tensor | None = None
    match: Match | None = None


class Match(NamedTuple):
    """A blob of the base that equals a storage, or that the storage is coded against."""

    name: str
    is_equal: bool
    #: Its bytes. None if the storage is coded against it already, and is to be copied.
    counterpart: Storage | None = None
    #: About what share of its size the storage would take alone.
    alone: float = 1.0


class Base(NamedTuple):
    """What an archive is to be stored against."""

    #: The manifest's entry for it, without the blobs.
    entry: TensorEntry
    match: Callable[[Mapping[Storage, Owner]], Mapping[Storage, Match]]


class Plan:
    """The members to write, and the manifest but for its table of them."""

    def __init__(self, contents: Contents, codec: str, base: Base | None = None) -> None:
        self.files: list[Member] = []
        self.blobs: list[Member] = []
        self.slots: dict[Storage, Slot] = {}
        #: The blobs that are left to the base, by their names here.
        self.borrowed: dict[str, TensorEntry] = {}
        self._codec, self._base = codec, base
        self._names = MemberNames()
        self._faults: list[str] = []

        tables = self._add_graphs(contents)
        classes = sorted(contents.classes.items(), key=lambda item: [p or "" for p in item[0]])
        self.has_base = bool(self.borrowed) or any(blob.match for blob in self.blobs)
        optional = {
            "base": self.has_base and base and without_empty(base.entry | {"blobs": self.borrowed}),
            "metadata": contents.metadata,
            "origin": contents.origin,
            "reference": contents.reference and without_empty(vars(contents.reference)),
            "history": entries.history_entry(contents.history),
            "requirements": {name: list(m) for name, m in sorted(contents.requirements.items())},
            "classes": [
                {"class": entries.name_entry(name), "bases": list(map(entries.name_entry, bases))}
                for name, bases in classes
            ],
            "codebases": {n: self._add_codebase(n, c) for n, c in contents.codebases.items()},
        }
        for name, storage in contents.unknown_members.items():
            self.files.append(Member(self._names.claim_path(name), storage))
        self._refuse_faults()
        carries = any(each.libraries or each.ran_on_a_gpu for each in contents.codebases.values())
        is_later = carries or self.has_base or contents.reference or contents.history.brought_to
        dtypes = _later_dtypes(tables)
        graphs = filter(None, [contents.graph, contents.examples, contents.original_graph])
        self.manifest: Manifest = (
            {
                "format": FORMAT,
                "version": VERSION_1_1 if is_later or dtypes else VERSION,
                "required_features": [REDUCTIONS] * any(map(reductions_in, graphs))
                + [BASE] * self.has_base
                + dtypes,
            }
            | without_empty(optional)
            | contents.unknown
            | tables
        )

    def foreseen(self) -> dict[str, TensorEntry]:
        """What is known of each member before it is written."""
        table: dict[str, TensorEntry] = {}
        for name, storage, *_ in self.files:
            table[name] = {"size": storage.nbytes}
            if storage.nbytes <= CHUNK:
                table[name]["digest"] = "blake3:" + storage.digest().hex()
        for name, storage, codec, _, match in self.blobs:
            table[name] = {"codec": codec, "nbytes": storage.nbytes}
            if match:
                table[name]["against"] = match.name
        return table

    def _refuse_faults(self) -> None:
        if self._faults:
            raise CaptureError("The archive could not be read back if written.", self._faults)

    def _add_file(self, path: str, data: bytes) -> str:
        if not stays_inside(path):
            self._faults.append(f"the path {path!r} leads out of its folder")
        name = self._names.claim_path(path)
        self.files.append(Member(name, MemoryStorage(data)))
        return name

    def _add_codebase(self, folder: str, codebase: Codebase) -> TensorEntry:
        modules, files = sorted(codebase.modules.items()), sorted(codebase.files.items())
        entry = {
            "modules": {name: self._add_module(folder, module) for name, module in modules},
            "files": {path: self._add_file(f"{folder}/{path}", data) for path, data in files},
            "absent": sorted(codebase.absent),
            "optional": sorted(codebase.optional),
            "ran_on_a_gpu": codebase.ran_on_a_gpu,
            "libraries": {
                name: entries.library_entry(each)
                for name, each in sorted(codebase.libraries.items())
            },
        }
        return without_empty(entry) | codebase.unknown

    def _add_module(self, folder: str, module: SourceModule) -> TensorEntry:
        path, original = f"{folder}/{module.path}", module.original
        entry = {
            "path": module.path,
            "member": self._add_file(path, module.encode(module.text)),
            "original": original is not None
            and self._add_file(f"original/{path}", module.encode(original)),
            "role": module.role != "module" and module.role,
            "encoding": module.encoding != "utf-8" and module.encoding,
            "history": entries.history_entry(module.history),
            "part": module.part and vars(module.part),
        }
        return without_empty(entry) | module.unknown

    def _add_graphs(self, contents: Contents) -> dict[str, TensorEntry]:
        graphs = (contents.graph, contents.examples, contents.original_graph)
        named: dict[str, dict[Tensor, list[str]]] = {}
        owners: dict[Storage, Owner] = {}
        for (table, folder), graph in zip(GRAPH_FOLDERS.items(), graphs, strict=True):
            if graph is not None:
                named[table] = tensor_names(graph)
                keys = {tensor: names[0] for tensor, names in named[table].items()}
                self._add_file(folder + GRAPH, write_pickle(graph, keys.__getitem__))
                self._find_owners(keys, (*folder.split("/")[:-1], "tensors"), owners)
        self._refuse_faults()
        self._add_blobs(owners)
        return {
            table: {names[0]: self._entry(tensor, names) for tensor, names in tensors.items()}
            for table, tensors in named.items()
        }

    def _entry(self, tensor: Tensor, names: list[str]) -> TensorEntry:
        entry = entries.tensor_entry(tensor, self.slots)
        if len(names) > 1:
            entry["aliases"] = names[1:]
        return entry

    def _find_owners(
        self, keys: dict[Tensor, str], folders: tuple[str, ...], owners: dict[Storage, Owner]
    ) -> None:
        """A blob is named after the first tensor that covers it, or else the first that uses it."""
        for whole, key in keys.items():
            if fault := fault_of(whole):
                self._faults.append(f"the tensor {key!r}: {fault}")
                continue
            parts = [(f"{key}.{name}", part) for name, part in (whole.parts or {}).items()]
            for name, tensor in [(key, whole), *parts]:
                if tensor.storage is None:
                    continue
                owner = owners.get(tensor.storage)
                if owner is None or (
                    owner.folders == folders and not covers(owner.tensor) and covers(tensor)
                ):
                    owners[tensor.storage] = Owner(folders, name, tensor)

    def _add_blobs(self, owners: dict[Storage, Owner]) -> None:
        compressed = self._codec == "zstd"
        equals = _first_equals(owners) if compressed else {}
        firsts = {storage: owner for storage, owner in owners.items() if storage not in equals}
        matches = self._base.match(firsts) if self._base else {}
        copies: Counter[Storage] = Counter()
        for storage, owner in owners.items():
            if first := equals.get(storage):
                copies[first] += 1
                self.slots[storage] = (self.slots[first][0], copies[first])
                continue
            name = self._names.claim(owner.folders, owner.name, "" if compressed else ".npy")
            self.slots[storage] = (name, 0)
            match = matches.get(storage)
            if match and match.is_equal:
                renamed = {"blob": match.name} if match.name != name else {}
                self.borrowed[name] = {"nbytes": storage.nbytes} | renamed
            else:
                codec = "delta" if match else self._codec
                self.blobs.append(Member(name, storage, codec, owner.tensor, match))

    def own_bytes(self) -> int:
        """What the archive expands to, less what its base answers for."""
        return sum(storage.nbytes for storage in self.slots) - lent_bytes(self.borrowed)


def describe(contents: Contents) -> Manifest:
    """The manifest of contents that are not written: it has no seal, nor digests of blobs."""
    plan = Plan(contents, "npy")
    return json.loads(to_json(plan.manifest | {"members": plan.foreseen()}))


class Owner(NamedTuple):
    folders: tuple[str, ...]
    name: str
    tensor: Tensor


def covers(tensor: Tensor) -> bool:
    """Whether the tensor's values, in order, are exactly its storage."""
    options = tensor.options or {}
    return (
        tensor.storage is not None
        and logical_bytes(tensor) == tensor.storage.nbytes
        and is_contiguous(tensor)
        and not (options.get("conj") or options.get("neg"))
    )


def npy_header(tensor: Tensor, nbytes: int) -> bytes:
    descr, shape = DTYPES[tensor.dtype].numpy, tensor.shape
    if descr is None or len(shape) > _MOST_NUMPY_DIMENSIONS or not covers(tensor):
        descr, shape = "|u1", (nbytes,)
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {tuple(shape)}, }}"
    text += " " * (-(NPY_PREFIX + len(text) + 1) % ALIGNMENT) + "\n"
    return NPY_MAGIC + struct.pack("<H", len(text)) + text.encode()


def _later_dtypes(tables: dict[str, TensorEntry]) -> list[str]:
    used = {entry["dtype"] for table in tables.values() for entry in table.values()}
    return [name for name in LATER_DTYPES if name in used]


def _first_equals(storages: Iterable[Storage]) -> dict[Storage, Storage]:
    """For each storage with the bytes of an earlier one, the first such.

    Only those alike in size and in a sample are read in full.
    """
    equals = {}
    for sized in _groups((storage.nbytes, storage) for storage in storages):
        for alike in _groups((_sample(storage), storage) for storage in sized):
            is_settled = alike[0].identity() is not None or alike[0].nbytes <= 3 * _SAMPLE
            for first, *rest in [alike] if is_settled else _groups((s.digest(), s) for s in alike):
                equals.update(dict.fromkeys(rest, first))
    return equals


def _groups(keyed: Iterable[tuple[Hashable, Storage]]) -> list[list[Storage]]:
    groups = defaultdict(list)
    for key, storage in keyed:
        groups[key].append(storage)
    return [group for group in groups.values() if len(group) > 1]


def _sample(storage: Storage) -> Hashable:
    if (identity := storage.identity()) is not None:
        # It may be copied as it is, so it is not decoded here either.
        return identity
    size = storage.nbytes
    sample = memoryview(bytearray(min(size, 3 * _SAMPLE)))
    if size == len(sample):
        storage.read_into(sample)
    else:
        for index, start in enumerate((0, size // 2, size - _SAMPLE)):
            storage.read_into(sample[index * _SAMPLE : (index + 1) * _SAMPLE], start)
    return blake3(sample).digest()
