"""How two files differ in source, tensors and versions."""

from __future__ import annotations

import difflib
import hashlib
from typing import Any

from modelarchive.api import pipeline
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents
from modelarchive.files.inputs import File, open_input
from modelarchive.graph.nodes import Storage, Tensor
from modelarchive.graph.places import tensors_by_name
from modelarchive.graph.writer import write_pickle
from modelarchive.report import Report
from modelarchive.syntax.parse import split_lines
from modelarchive.util.text import one_line

_READ_BYTES = 1 << 22


def compare_files(first: File, second: File, **access: Any) -> dict[str, Any]:
    """The differences as JSON values. Both files are taken as they are, with no hook applied."""
    with open_input(first, **access) as one, open_input(second, **access) as other:
        old, new = (pipeline.read(input, Knowledge(), Report()) for input in (one, other))
        found = {
            "versions": _changed(_versions(old), _versions(new)),
            "metadata": _changed(old.metadata, new.metadata),
            "source": _source_diff(old, new),
            "tensors": _tensor_changes(tensors_by_name(old.graph), tensors_by_name(new.graph)),
            "other_values_differ": _graph_bytes(old) != _graph_bytes(new),
        }
    return {"same": not any(found.values()), **found}


def _changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[Any]]:
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def _versions(contents: Contents) -> dict[str, str]:
    return {name: release.version for name, release in contents.history.written_for.items()}


def _graph_bytes(contents: Contents) -> bytes:
    return write_pickle(contents.graph, lambda tensor: 0)


def _texts(contents: Contents) -> dict[str, str]:
    texts: dict[str, str] = {}
    for folder, code in contents.codebases.items():
        texts |= {f"{folder}/{module.path}": module.text for module in code.modules.values()}
        for path, data in code.files.items():
            try:
                texts[f"{folder}/{path}"] = data.decode()
            except UnicodeDecodeError:
                digest = hashlib.sha256(data).hexdigest()
                texts[f"{folder}/{path}"] = f"({len(data):,} bytes, sha256 {digest})\n"
    return texts


def _source_diff(old: Contents, new: Contents) -> str:
    lines: list[str] = []
    for path, (before, after) in sorted(_changed(_texts(old), _texts(new)).items()):
        sides = [split_lines(text or "") for text in (before, after)]
        name = one_line(path)
        lines += difflib.unified_diff(sides[0], sides[1], f"a/{name}", f"b/{name}")
    return "".join(
        line if line.endswith("\n") else line.removesuffix("\r") + "\n" for line in lines
    )


def _tensor_changes(old: dict[str, Tensor], new: dict[str, Tensor]) -> dict[str, str]:
    changes = {}
    for name in old | new:
        if name not in old or name not in new:
            changes[name] = "removed" if name in old else "added"
        elif _form(old[name]) != _form(new[name]):
            changes[name] = f"{_form(old[name])} -> {_form(new[name])}"
        elif not _lie_alike(old[name], new[name]) and (how := _values_differ(old[name], new[name])):
            changes[name] = how
    return changes


def _form(tensor: Tensor) -> str:
    layout = "" if tensor.layout == "strided" else f" {tensor.layout}"
    return f"{tensor.dtype}{list(tensor.shape)}{layout}" + (
        " meta" if tensor.device == "meta" else ""
    )


def _lie_alike(old: Tensor, new: Tensor) -> bool:
    """Whether the two are the same view of the same bytes."""
    if (_form(old), old.strides, old.offset) != (_form(new), new.strides, new.offset):
        return False
    old_parts, new_parts = old.parts or {}, new.parts or {}
    return (
        (old.options or {}) == (new.options or {})
        and all(_lie_alike(part, new_parts[name]) for name, part in old_parts.items())
        and _hold_the_same(old.storage, new.storage)
    )


def _hold_the_same(old: Storage | None, new: Storage | None) -> bool:
    if old is None or new is None or old.nbytes != new.nbytes:
        return old is new
    pairs = zip(old.chunks(_READ_BYTES), new.chunks(_READ_BYTES), strict=True)
    return all(bytes(one) == bytes(other) for one, other in pairs)


def _values_differ(old: Tensor, new: Tensor) -> str | None:
    import torch

    from modelarchive.proof.outputs import flatten
    from modelarchive.tensors.materialize import materialize

    sides = [list(flatten(value).values()) for value in materialize([old, new], map_location="cpu")]
    try:
        precise = torch.complex128 if "complex" in old.dtype else torch.float64
        before, after = (torch.cat([t.flatten() for t in side]) for side in sides)
        apart = (before != after) & ~(before.isnan() & after.isnan())
        gaps = before[apart].to(precise) - after[apart].to(precise)
    except (RuntimeError, ValueError):
        # torch has no arithmetic for storages and packed dtypes.
        return "its bytes differ"
    if not len(gaps):
        return None
    return f"{len(gaps):,} of {len(apart):,} values differ, by up to {float(gaps.abs().max()):.3g}"
