"""The manifest's entries for tensors, histories and names, to and from their objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from modelarchive.container import schema
from modelarchive.contents import History, Library, LibraryPart
from modelarchive.graph.nodes import Name, Storage, Tensor
from modelarchive.releases import Release
from modelarchive.tensors.layouts import contiguous_strides

TensorEntry = dict[str, Any]
#: A storage's identity in an archive: its blob, and which of the blob's equal copies it is.
Slot = tuple[str, int]


def without_empty(entry: TensorEntry) -> TensorEntry:
    return {name: value for name, value in entry.items() if value}


def tensor_entry(tensor: Tensor, slots: dict[Storage, Slot]) -> TensorEntry:
    """Fields that have their default are left out."""
    entry: TensorEntry = {"dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.storage is not None:
        entry["storage"], copy = slots[tensor.storage]
        if copy:
            entry["copy"] = copy
    if tensor.strides != _default_strides(tensor.layout, tensor.shape):
        entry["strides"] = tensor.strides
    if tensor.offset:
        entry["offset"] = tensor.offset
    if tensor.device != "cpu":
        entry["device"] = tensor.device
    if tensor.kind != "tensor":
        entry["kind"] = tensor.kind
    if tensor.requires_grad:
        entry["requires_grad"] = True
    if tensor.layout != "strided":
        entry["layout"] = tensor.layout
    if tensor.label:
        entry["label"] = tensor.label
    if tensor.options:
        entry["options"] = tensor.options
    if tensor.parts:
        entry["parts"] = {name: tensor_entry(part, slots) for name, part in tensor.parts.items()}
    return entry | tensor.unknown if tensor.unknown else entry


def tensor_from(entry: TensorEntry, storage_at: Callable[[Slot], Storage]) -> Tensor:
    get = entry.get
    shape, layout, parts = tuple(entry["shape"]), get("layout", "strided"), get("parts")
    if layout == "nested" and not shape and parts and "offsets" in parts:
        # The first release left a migrated one's length out.
        shape = tuple(parts["offsets"]["shape"][:1])
    return Tensor(
        entry["dtype"],
        shape,
        storage_at((entry["storage"], get("copy", 0))) if "storage" in entry else None,
        tuple(entry["strides"]) if "strides" in entry else _default_strides(layout, shape),
        get("offset", 0),
        get("device", "cpu"),
        get("kind", "tensor"),
        get("requires_grad", False),
        layout,
        {name: tensor_from(part, storage_at) for name, part in parts.items()} if parts else None,
        get("options"),
        unknown=schema.TENSOR.unknown_in(entry) or None,
        label=get("label"),
    )


def _default_strides(layout: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    # A shape too long to be valid would take quadratic time; `fault_of` refuses it afterwards.
    return contiguous_strides(shape[:257]) if layout == "strided" else ()


def history_entry(history: History) -> TensorEntry:
    entry = {
        "written_for": {name: _release_entry(r) for name, r in sorted(history.written_for.items())},
        "applied": [{"id": id, "revision": revision} for id, revision in history.applied.items()],
        "brought_to": dict(sorted(history.brought_to.items())),
        "doubts": history.doubts,
    }
    return without_empty(entry) | history.unknown


def _release_entry(release: Release) -> TensorEntry:
    return {"version": release.version} | without_empty(vars(release))


def history_from(entry: TensorEntry) -> History:
    return History(
        {name: _release_from(release) for name, release in entry.get("written_for", {}).items()},
        {hook["id"]: hook["revision"] for hook in entry.get("applied", ())},
        list(entry.get("doubts", ())),
        schema.HISTORY.unknown_in(entry),
        dict(entry.get("brought_to", {})),
    )


def _release_from(entry: TensorEntry) -> Release:
    get = entry.get
    evidence = tuple(get("evidence", ()))
    return Release(entry["version"], entry["basis"], get("earliest"), get("before"), evidence)


def library_entry(library: Library) -> TensorEntry:
    known = {name: value for name, value in vars(library).items() if name != "unknown"}
    required = {"version": library.version, "modules": library.modules}
    return required | without_empty(known) | library.unknown


def library_from(entry: TensorEntry) -> Library:
    get = entry.get
    return Library(
        entry["version"],
        tuple(entry["modules"]),
        get("license", ""),
        tuple(get("license_files", ())),
        get("provenance", ""),
        tuple(get("altered", ())),
        tuple(get("operators", ())),
        get("untried", False),
        get("replaced_by", ""),
        schema.LIBRARY.unknown_in(entry),
    )


def part_from(entry: TensorEntry) -> LibraryPart:
    reached, values = tuple(entry.get("reached", ())), entry.get("values", {})
    return LibraryPart(entry["library"], entry["whole"], reached, values)


def name_entry(name: Name) -> TensorEntry:
    return {field: value for field, value in name._asdict().items() if value is not None}


def name_from(entry: TensorEntry) -> Name:
    return Name(entry["module"], entry["qualname"], entry.get("codebase"))
