"""The way out: an archive's weights, source and requirements as files that need nothing of ours."""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

import numpy
import torch
from packaging.requirements import InvalidRequirement, Requirement
from safetensors.torch import save

from modelarchive.api import extra_state, pipeline
from modelarchive.api.arguments import named
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents
from modelarchive.errors import CorruptArchiveError, MigrationError
from modelarchive.files import Bytes
from modelarchive.files.folder_outputs import NewFolder
from modelarchive.files.inputs import File, open_input
from modelarchive.formats.arrays.safetensors_file import CODES, header_for
from modelarchive.formats.generated import unused_name
from modelarchive.formats.pretrained.layout import layout_of
from modelarchive.formats.pretrained.writer import Layout
from modelarchive.graph.modules import state_dict_of
from modelarchive.graph.nodes import Graph, Tensor
from modelarchive.graph.places import tensor_names, tensors_by_name
from modelarchive.graph.walk import tensors_in
from modelarchive.hooks.engine.moves import (
    as_written,
    boundaries_in,
    declared_limit,
    histories_of,
    is_within,
)
from modelarchive.hooks.registry import FOUNDATIONS
from modelarchive.releases import public, release_numbers
from modelarchive.report import Report
from modelarchive.restore.build import Builder
from modelarchive.restore.trust import Trust, is_trusted, untrusted_uses
from modelarchive.tensors.layouts import LAYOUT_PARTS
from modelarchive.tensors.materialize import materialize
from modelarchive.tensors.memory import bytes_of
from modelarchive.util.paths import stays_inside
from modelarchive.util.text import counted


def export_file(
    file: File,
    folder: str,
    destination_options: Mapping[str, Any] | None,
    known: Knowledge,
    progress: bool,
    trust: Trust = False,
    **access: Any,
) -> Report:
    destination = NewFolder(folder, destination_options)
    report = Report()
    with open_input(file, **access) as input:
        contents = pipeline.read(input, known, report)
        trusted = is_trusted(trust, contents)
        try:
            pipeline.update(contents, known, report, keep_original=False)
        except MigrationError as error:
            # A way out must stay open when the model no longer runs.
            report = Report(warnings=[f"Exported as it is, unmigrated. {error}"])
            contents = pipeline.read(input, known, report)
        layout = layout_of(contents.graph)
        report.warnings += layout.doubts
        nodes = _weights(contents, layout)
        states = _built_states(contents, layout, trusted, report)
        weights = {name: _plain(each, report, progress) for name, each in nodes.items()}
        _add_extra_state(contents, trusted, weights, states, report)
        large: dict[str, Iterable[Bytes]] = {n: _safetensors(t) for n, t in weights.items()}
        large |= {name: _torch_file(value) for name, value in states.items()}
        ours = _source_files(contents) | {"requirements.txt": _requirements(contents).encode()}
        taken = {name.partition("/")[0] for name in layout.files}
        spare = unused_name("exported", taken) + "/"
        # The files of a model's own folder keep their names, unless new weights need them.
        aside = "" if taken.isdisjoint(name.partition("/")[0] for name in ours) else spare
        moved = {name: f"{spare}older/{name}" for name in layout.files if name in large}
        report.warnings += [f"The folder's own {old} is now {new}." for old, new in moved.items()]
        theirs = {moved.get(name, name): data for name, data in layout.files.items()}
        large |= {name: _array_file(data) for name, data in theirs.items() if type(data) is Tensor}
        small = {aside + name: data for name, data in ours.items()}
        small |= {name: data for name, data in theirs.items() if type(data) is bytes}
        if outside := [name for name in [*large, *small] if not stays_inside(name)]:
            raise CorruptArchiveError("Some files would land outside the folder:", outside)
        destination.fill(large, small)
    report.path = named(folder)
    written = ", ".join([*weights, *states, f"{aside}requirements.txt"])
    report.notes.append(f"Wrote {written} and the source.")
    if layout.superseded:
        report.notes.append(
            f"Left out {', '.join(layout.superseded)}, since the model or tokenizer was saved anew."
        )
    if layout.files:
        report.notes.append(f"Wrote {counted(len(layout.files), 'file')} for from_pretrained.")
    else:
        report.notes.append("Settings that are not tensors stay in the archive's graph.pkl.")
    return report


def _source_files(contents: Contents) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for folder, code in contents.codebases.items():
        files |= {f"{folder}/{m.path}": m.encode(m.text) for m in code.modules.values()}
        files |= {f"{folder}/{path}": data for path, data in code.files.items()}
    return files


def _weights(contents: Contents, layout: Layout) -> dict[str, dict[str, Tensor]]:
    """By file. What safetensors cannot hold of a state dict joins the layout's `states`.

    A model's file holds just its state dict, so that `load_state_dict` accepts it.
    """
    graph = contents.graph
    files: dict[str, dict[str, Tensor]] = {}
    if extra := extra_state.in_state_dicts(graph.root):
        layout.states[extra_state.FILE] = dict(extra.items())
    for name, entries in layout.weights.items():
        files[name] = {key: value for key, value in entries.items() if type(value) is Tensor}
        if others := {key: value for key, value in entries.items() if key not in files[name]}:
            path = posixpath.join(posixpath.dirname(name), extra_state.FILE)
            layout.states[path] = dict(others.items())
    exported = set(tensors_in([*layout.states.values(), *layout.files.values()]))
    if not layout.is_the_models:
        model = state_dict_of(graph.root)
        if model is None:
            model = {n: t for n, t in tensors_by_name(graph).items() if t not in exported}
        if model or not layout.files:
            files = {"model.safetensors": model} | files
    exported.update(tensor for tensors in files.values() for tensor in tensors.values())
    rest = {tied[0]: t for t, tied in tensor_names(graph).items() if t not in exported}
    return files | ({"other.safetensors": rest} if rest else {})


def _built_states(
    contents: Contents, layout: Layout, trusted: bool, report: Report
) -> dict[str, Any]:
    """Plain values and tensors are built without trust."""
    states = {}
    for name, node in layout.states.items():
        if uses := [] if trusted else untrusted_uses([Graph(node)], {}):
            report.warnings.append(f"{name} is left out, since it needs {uses[0]}. Pass --trust.")
        else:
            codebases = contents.codebases if trusted else {}
            builder = Builder(codebases, map_location="cpu", trusted=trusted)
            states[name] = builder.build(Graph(node))
    return states


def _add_extra_state(
    contents: Contents,
    trusted: bool,
    weights: dict[str, dict[str, torch.Tensor]],
    states: dict[str, Any],
    report: Report,
) -> None:
    """Only a model's own code can say what its `get_extra_state` gives."""
    if not extra_state.is_computed_by(contents) or state_dict_of(contents.graph.root) is None:
        return
    if not trusted:
        report.warnings.append(
            "The model's code has get_extra_state, so load_state_dict may miss `_extra_state`. "
            "Pass --trust to run it and export what it gives."
        )
        return
    model = Builder(contents.codebases, map_location="cpu").build(contents.graph)
    for key, value in extra_state.of_model(model).items():
        is_dense = type(value) is torch.Tensor and value.layout == torch.strided
        if is_dense and _is_held_by_safetensors(value.dtype) and "model.safetensors" in weights:
            weights["model.safetensors"][key] = value.detach().resolve_conj().resolve_neg()
        else:
            states.setdefault(extra_state.FILE, {})[key] = value


def _torch_file(value: Any) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        torch.save(value, file)
        file.seek(0)
        yield from iter(lambda: file.read(1 << 24), b"")


def _array_file(node: Tensor) -> Iterator[memoryview]:
    yield numpy.ascontiguousarray(materialize([node], map_location="cpu")[0]).data


def _plain(nodes: dict[str, Tensor], report: Report, progress: bool) -> dict[str, torch.Tensor]:
    """Dense tensors, which is all that safetensors holds."""
    values = materialize(list(nodes.values()), map_location="cpu", progress=progress)
    plain: dict[str, torch.Tensor] = {}
    for (name, node), value in zip(nodes.items(), values, strict=True):
        if node.device == "meta":
            report.warnings.append(f"{name} is on the meta device, so it has no values to export.")
            continue
        pieces = _pieces(node, value)
        if name == "__metadata__" and "" in pieces:
            # safetensors keeps that name for itself.
            pieces = {unused_name(f"{name}.tensor", nodes).removeprefix(name): pieces[""]}
        if list(pieces) != [""]:
            spelled = ", ".join(name + suffix for suffix in pieces)
            report.warnings.append(f"safetensors cannot hold {name} as it is. It is in {spelled}.")
        plain |= {name + suffix: piece for suffix, piece in pieces.items()}
    return plain


def _safetensors(tensors: dict[str, torch.Tensor]) -> Iterator[bytes | memoryview]:
    """The library writes either to a named file, which a kill leaves, or all of it to memory."""
    # The widest first, so that each is aligned.
    ordered = sorted(tensors.items(), key=lambda item: (-item[1].element_size(), item[0]))
    yield header_for(
        (name, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.nbytes)
        for name, tensor in ordered
    )
    for _, tensor in ordered:
        dense = tensor.contiguous()
        start = dense.storage_offset() * dense.element_size()
        yield bytes_of(dense.untyped_storage())[start : start + dense.nbytes]


def _pieces(node: Tensor, value: Any) -> dict[str, torch.Tensor]:
    if node.layout != "strided":
        parts = {f".{name}": (node.parts or {})[name] for name in LAYOUT_PARTS[node.layout]}
        return dict(zip(parts, materialize([*parts.values()], map_location="cpu"), strict=True))
    if node.kind == "array":
        value = torch.from_numpy(value.copy())
    elif node.kind in ("storage", "untyped_storage"):
        return {".bytes": torch.empty(0, dtype=torch.uint8).set_(value.untyped())}
    value = value.detach().resolve_conj().resolve_neg()
    if value.is_quantized:
        return {".dequantized": value.dequantize()}
    if _is_held_by_safetensors(value.dtype):
        return {"": value}
    if value.is_complex():
        return {".real": value.real, ".imag": value.imag}
    return {".bytes": value.contiguous().reshape(-1).view(torch.uint8)}


def _is_held_by_safetensors(dtype: torch.dtype) -> bool:
    try:
        save({"probe": torch.empty(1, dtype=dtype)})
    except Exception:
        return False
    return str(dtype).removeprefix("torch.") in CODES


def _requirements(contents: Contents) -> str:
    """Pins to the stack that the exported source is right for."""
    lines = []
    for name in sorted({"torch", *contents.requirements}):
        version = _release_for(contents, name)
        lines.append(f"{name}=={public(version)}" if version else name)
    text = "".join(f"{line}\n" for line in lines if _is_one_requirement(line))
    for folder, code in contents.codebases.items():
        for name, library in code.libraries.items():
            if _is_one_requirement(pin := f"{name}=={public(library.version)}"):
                text += f"# What the model needs of {pin} is in {folder}/.\n"
    return text


def _release_for(contents: Contents, name: str) -> str | None:
    """The release that it was saved with, unless hooks have brought it to another."""
    if name in contents.history.brought_to:
        return contents.history.brought_to[name]
    applied = [each for history in histories_of(contents) for each in history.applied]
    release = contents.history.written_for.get(name)
    saved = release.version if release and release.basis != "inferred" else None
    installed = next((found.version for found in metadata.distributions(name=name)), None)
    if saved is None or (name in FOUNDATIONS and applied):
        return installed or saved
    if boundaries := boundaries_in(applied, name):
        newest = max(boundaries, key=release_numbers)
        limit = max(declared_limit(name), as_written(newest))
        return installed if installed and is_within(limit, saved, installed) else newest
    # A hook without a boundary is written for whatever is installed.
    tops = contents.requirements.get(name, ())
    named = {word for each in applied if "<" not in each for word in re.findall(r"(\w+)\.", each)}
    return (installed or saved) if named.intersection(tops) else saved


def _is_one_requirement(line: str) -> bool:
    """A file's words must not become pip's options or a URL to fetch."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return False
    return line.isprintable() and requirement.url is None and requirement.marker is None
