"""`reference=`: what `migrate` asks of an old stack."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents, ReferenceStack
from modelarchive.errors import MigrationError
from modelarchive.files.inputs import Input
from modelarchive.formats.torch import legacy_file
from modelarchive.formats.wrappers import compressed
from modelarchive.graph.modules import holds_a_module
from modelarchive.graph.nodes import Graph, attributes_of, mapping_of
from modelarchive.graph.walk import globals_in, tensors_in
from modelarchive.proof.example import Example
from modelarchive.proof.outputs import differences
from modelarchive.proof.reference.interpreter import Interpreter
from modelarchive.proof.reference.recording import OldModel, Recording, record_with, send
from modelarchive.proof.reference.sources import OldSource
from modelarchive.proof.replay import Record, to_record
from modelarchive.releases import Stack
from modelarchive.report import Report
from modelarchive.restore.build import Builder
from modelarchive.state_dicts.candidates import state_dicts_in
from modelarchive.syntax.parse import words_of
from modelarchive.util.scratch import Scratch

if TYPE_CHECKING:
    from modelarchive.state_dicts import Built


class Reference:
    """One migration's use of an old stack. The stack runs once, however many attempts are made."""

    _source: OldSource

    def __init__(
        self, python: str | PathLike[str], seconds: float, input: Input, given: Stack
    ) -> None:
        """What is `given` as `saved_with` still wins over the stack's releases."""
        if container.is_archive(input):
            raise ValueError(
                f"reference= runs an older file, and {input.name} is an archive, which the old "
                "stack cannot read. Migrate the file that it was made from."
            )
        self._interpreter, self._input, self._given = Interpreter(python, seconds), input, given
        self._releases = self._interpreter.platform
        self._recording: Recording | None = None
        self._was_on_a_gpu = False

    def settled(self, known: Knowledge) -> Knowledge:
        return replace(known, saved_with=self._interpreter.platform | known.saved_with)

    def read(self, known: Knowledge, report: Report, build: str | None) -> Contents:
        """Any of the stack's libraries may be fetched. Only those in use are then recorded."""
        installed = self._interpreter.libraries()
        pinned = replace(known, saved_with=installed | known.saved_with)
        contents = pipeline.read(self._input, pinned, report, build=build)
        named = {node.name.module.partition(".")[0] for node in globals_in(contents.graph)}
        for module in contents.modules():
            lines = (line for line in module.text.splitlines() if "import " in line)
            named |= {module.name.partition(".")[0], *words_of(" ".join(lines))}
        used = self._interpreter.libraries(named)
        for history in [contents.history, *(module.history for module in contents.modules())]:
            for name in installed.keys() - used.keys() - known.saved_with.keys():
                history.written_for.pop(name, None)
        self._releases = self._interpreter.platform | used
        self._source = OldSource(contents)
        self._was_on_a_gpu = any(t.device.startswith("cuda") for t in tensors_in(contents.graph))
        return contents

    def records(
        self, contents: Contents, examples: list[Example], built: Built | None, report: Report
    ) -> list[Record]:
        """An example that came with outputs is kept beside the stack's answer to it."""
        records = list(map(to_record, examples))
        for record in records:
            record["path"] = record["path"] or _path_of_the_model(contents, self._input.name)
        if self._recording is None:
            scratch = Scratch()
            model = self._model(contents, built, scratch.path / "model")
            self._recording = record_with(self._interpreter, model, records)
        _require_given_outputs(records, self._recording.records)
        versions = {name: release.version for name, release in self._releases.items()}
        recorded = self._recording.records
        contents.reference = ReferenceStack(versions, len(recorded), self._recording.notes)
        report.notes += contents.reference.lines()
        report.notes += [
            f"saved_with says {name} {given.version}, and the reference has {versions[name]}."
            for name, given in self._given.items()
            if not versions.get(name, given.version).startswith(given.version)
        ]
        return recorded + [record for record in records if record["outputs"] is not None]

    def _model(self, contents: Contents, built: Built | None, spare: Path) -> OldModel:
        if built is not None:
            send(self._weights(built), spare, self._interpreter)
            recipe = {"module": built.module, "expression": built.expression}
            return OldModel(spare, "state dict", self._source, self._was_on_a_gpu, False, **recipe)
        input, origin = self._input, contents.origin
        head = input.read(0, min(input.size, 512))
        if compressed.SERIAL.starts(head):
            raise MigrationError(
                f"{input.name} is compressed, and the reference's torch reads only plain files.",
                remedy="Unpack it, and migrate the result.",
            )
        if origin in ("torchscript", "torch-package"):
            kind = str(origin)
        elif head.startswith(b"PK") or legacy_file.SERIAL.starts(head) or origin == "torch-tar":
            kind = "torch"
        else:
            kind = "pickle"
        if input.path is None:
            with open(spare, "wb") as copy:
                copy.writelines(input.chunks(0, input.size))
        file = spare if input.path is None else Path(input.path).absolute()
        return OldModel(file, kind, self._source, self._was_on_a_gpu, origin == "dill")

    def _weights(self, built: Built) -> Any:
        """The state dict as the file has it, less the prefixes that the model's keys lack."""
        graph = pipeline.read(self._input, Knowledge(), Report(), find_source=False).graph
        saved = Builder({}, map_location="cpu").build(Graph(state_dicts_in(graph)[built.place]))
        weights: Any = OrderedDict((built.keys[key], _as_tensor(v)) for key, v in saved.items())
        versions = getattr(saved, "_metadata", {})
        layers = {old.rpartition(".")[0]: new.rpartition(".")[0] for old, new in built.keys.items()}
        weights._metadata = {new: versions[old] for old, new in layers.items() if old in versions}
        return weights


def _path_of_the_model(contents: Contents, name: str) -> list[Any]:
    """A checkpoint with one model needs no path, so that one command serves a mixed folder."""
    entries = mapping_of(contents.graph.root)
    if entries is None:
        return []
    keys = [key for key, value in entries.items() if "_modules" in attributes_of(value)]
    if len(keys) == 1 and type(keys[0]) in (str, int):
        return keys
    if not holds_a_module(contents.graph):
        raise MigrationError(
            f"{name} holds no model that the reference could call.",
            remedy="For a state dict, give build= and source=. Otherwise leave reference= out.",
        )
    raise MigrationError(
        f"{name} is a dictionary, and the example does not say which model in it to call.",
        remedy=f"Give Example(inputs, path={next(iter(keys), 'model')!r}), or --path.",
    )


def _as_tensor(value: Any) -> Any:
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _require_given_outputs(given: list[Record], recorded: list[Record]) -> None:
    problems = [
        f"example {number}: {how}"
        for number, (ours, old) in enumerate(zip(given, recorded, strict=True), 1)
        if ours["outputs"] is not None and not old["random"]
        for how in differences(old["outputs"], ours["outputs"], ours["rtol"], ours["atol"], True)
    ]
    if problems:
        raise MigrationError(
            "The reference does not give the outputs that came with the examples, so nothing was "
            "written.",
            problems,
            "Check that it is the stack that made them, or leave those outputs out.",
        )
