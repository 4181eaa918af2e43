"""Finds the programs and their weights in a `.pt2` zip, whose layout has changed with torch."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from modelarchive.errors import ArchiveError, CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.streams import CHUNK, part_of, spooled
from modelarchive.files.zips import Zip
from modelarchive.formats.generated import add_traced_module, keep_extra_files
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.formats.storages import from_big_endian
from modelarchive.formats.torch.exported import COMPILED, holder, schema
from modelarchive.formats.torch.exported.program import Stored, graph_module
from modelarchive.formats.torch.exported.schema import Json, Unsupported, size_of
from modelarchive.graph.nodes import (
    Node,
    Object,
    Storage,
    Tensor,
    attributes_of,
    expect,
    expect_dict,
    installed,
    mapping_of,
)
from modelarchive.graph.walk import globals_in

#: A later one changes what fields mean. A later minor version only adds to them.
_NEWEST_SCHEMA = 8
#: Those between the schemas of torch 2.1 and 2.3. Their layout differs, and is untested.
_UNKNOWN_SCHEMAS = range(2, 5)
_SINGLE_PROGRAM = "serialized_exported_program.json"
_NO_WEIGHTS = "weights without values, as a model on fake tensors has"
_SAVE_THE_MODEL = "Save the model that it was exported from, with modelarchive.save."


def read_file(reading: Reading, folder: str) -> Node:
    """The one program, or a dictionary of them by name."""
    assert reading.zip is not None
    zip, name = reading.zip, reading.input.name
    records = _Records(reading, zip, folder)
    problems: list[str] = []
    modules: dict[str, Object] = {}
    try:
        for stored in records.programs():
            _note_release(reading, stored.json)
            modules[stored.name] = graph_module(reading, stored, problems)
    except Unsupported as error:
        problems.append(str(error))
    except (*NODE_ERRORS, SyntaxError, OverflowError, MemoryError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise reading.damaged(f"as a program of torch.export, {fault:.200}") from None
    if problems:
        raise UnsupportedFormatError(
            f"The exported program in {name} has what cannot be written as Python source:",
            dict.fromkeys(problems),
            _SAVE_THE_MODEL,
        )
    is_compiled = any(map(COMPILED.fullmatch, zip.members))
    if not modules:
        raise (_only_compiled if is_compiled else _left_empty)(name)
    if is_compiled:
        reading.report.warnings.append(
            f"{name} also holds compiled code, which is left out. Compile the program again."
        )
    keep_extra_files(reading, zip, folder + "extra/", folder + "extra_files/")
    reading.evidence.add("python", "its source is translated, not quoted", "3")
    source = add_traced_module(reading.codebase, holder.MODULE_STEM, holder.TEXT)
    programs: dict[Node, Node] = {
        key: Object(
            installed(source, holder.CLASS_NAME),
            new=True,
            state=holder.holder_state(module, attributes_of(module)),
        )
        for key, module in modules.items()
    }
    return programs["model"] if list(programs) == ["model"] else programs


def _only_compiled(name: str) -> ArchiveError:
    return UnsupportedFormatError(
        f"{name} holds only code that AOTInductor or ExecuTorch compiled for one kind of machine, "
        "and no graph that can be kept.",
        remedy="Pass the file that torch.export.save writes for the same program, or save the "
        "model itself with modelarchive.save.",
    )


def _left_empty(name: str) -> ArchiveError:
    return CorruptArchiveError(
        f"{name} holds no program. torch.export.save leaves such a file when it fails.",
        remedy="Export the model again, and pass the program itself to modelarchive.save.",
    )


def _schema_of(program: Json) -> int:
    version = program["schema_version"]
    return expect(version["major"] if isinstance(version, dict) else version, int)


def _note_release(reading: Reading, program: Json) -> None:
    evidence, stated = reading.evidence, program.get("torch_version", "")
    if re.fullmatch(r"\d+\.\d+[\w.+]*", stated, re.ASCII):
        evidence.recorded["torch"] = stated
    elif _schema_of(program) == 1:
        evidence.add("torch", "its program has the first schema", "2.1", "2.2")
    else:
        evidence.add("torch", "its program does not state a release", "2.3", "2.5")


class _Records:
    def __init__(self, reading: Reading, zip: Zip, folder: str) -> None:
        self._reading, self._zip, self._folder = reading, zip, folder
        self._storages: dict[str, Storage] = {}
        self._tensors: dict[str, Tensor] = {}
        self._is_big_endian = self._has("byteorder") and zip.read(folder + "byteorder") == b"big"

    def _has(self, name: str) -> bool:
        return self._folder + name in self._zip.members

    def _json(self, name: str) -> Json:
        return json.loads(self._zip.read(self._folder + name))

    def programs(self) -> list[Stored]:
        if self._has(_SINGLE_PROGRAM):
            program = self._program(_SINGLE_PROGRAM)
            return [Stored("model", program, self._beside("state_dict"), self._beside("constants"))]
        pattern = re.compile(re.escape(self._folder) + r"models/(.+)\.json")
        return [
            Stored(
                name,
                self._program(f"models/{name}.json"),
                self._weights(name, "weights"),
                self._weights(name, "constants"),
            )
            for name in (found[1] for found in map(pattern.fullmatch, self._zip.members) if found)
        ]

    def _program(self, name: str) -> Json:
        program = self._json(name)
        if (version := _schema_of(program)) > _NEWEST_SCHEMA:
            raise UnsupportedFormatError(
                f"{self._reading.input.name} is a program of torch.export in the schema {version}, "
                f"and this release of modelarchive knows those up to {_NEWEST_SCHEMA}.",
                remedy="Upgrade modelarchive, or pass what torch.export.load gives to "
                "modelarchive.save.",
            )
        if version in _UNKNOWN_SCHEMAS:
            raise UnsupportedFormatError(
                f"{self._reading.input.name} is a program of torch.export in the schema {version}, "
                "from after torch 2.1 and before 2.3, which modelarchive does not read.",
                remedy="On the torch that wrote it, pass what torch.export.load gives to "
                "modelarchive.save. Or export the model again with a later torch.",
            )
        return program

    def _beside(self, what: str) -> dict[str, Node]:
        """torch 2.1 named these files of `torch.save` as JSON."""
        names = filter(self._has, (f"serialized_{what}.pt", f"serialized_{what}.json"))
        return next(map(self._saved_dict, names), {})

    def _weights(self, program: str, kind: str) -> dict[str, Node]:
        """torch 2.8 pickled them all together. Later ones list a member for each."""
        if self._has(whole := f"data/{kind}/{program}.pt"):
            return self._saved_dict(whole)
        listed = self._json(f"data/{kind}/{program}_{kind}_config.json")["config"]
        return {
            name: self._weight(f"data/{kind}/{expect(entry['path_name'], str)}", entry)
            for name, entry in listed.items()
        }

    def _saved_dict(self, name: str) -> dict[str, Node]:
        if not self._zip.members[self._folder + name].file_size:
            return {}
        saved = expect_dict(mapping_of(self._saved(name)))
        return {expect(key, str): value for key, value in saved.items()}

    def _saved(self, name: str) -> Node:
        """The root of a member that `torch.save` wrote."""
        zip, member = self._zip, self._folder + name
        storage, info = zip.storage(member), zip.members[member]
        if info.compress_type:
            file = spooled(map(bytes, storage.chunks(CHUNK)), zip.input)
        else:
            file = part_of(
                zip.input, zip.offset(info), info.file_size, f"{name} in {zip.input.name}"
            )
        root = read_nested(self._reading, file)
        names = {node.name.qualname for node in globals_in(root)}
        if "_reconstruct_fake_tensor" in names:
            raise Unsupported(_NO_WEIGHTS)
        if "ScriptObject" in names:
            raise Unsupported("an object of a C++ class")
        return root

    def _weight(self, name: str, entry: Json) -> Node:
        if entry["tensor_meta"] is None:
            raise Unsupported("an object of a C++ class")
        if entry["use_pickle"]:
            return self._saved(name)
        described = entry["tensor_meta"]
        if (layout := schema.named(schema.LAYOUTS, described["layout"], "layout")) != "strided":
            raise Unsupported(f"a weight of the layout {layout}")
        shape, strides, (offset,) = (
            tuple(expect(size_of(size), int) for size in sizes)
            for sizes in (described["sizes"], described["strides"], [described["storage_offset"]])
        )
        dtype = schema.named(schema.DTYPES, described["dtype"], "dtype")
        tensor = Tensor(
            dtype, shape, None, strides, offset, schema.device_name(described["device"])
        )
        tensor.kind = "parameter" if entry["is_param"] else "tensor"
        tensor.requires_grad = bool(described["requires_grad"])
        if tensor.device == "meta":
            return tensor
        if name not in self._storages:
            storage = self._zip.storage(self._folder + name)
            self._storages[name] = (
                from_big_endian(storage, dtype) if self._is_big_endian else storage
            )
        if not self._storages[name].nbytes and all(shape):
            raise Unsupported(_NO_WEIGHTS)
        # Tied weights have equal entries, and become one tensor again.
        tensor = replace(tensor, storage=self._storages[name])
        return self._tensors.setdefault(json.dumps([name, entry]), tensor) if all(shape) else tensor
