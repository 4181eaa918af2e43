"""What `torch.package` writes: pickles, the source of their classes, and other resources."""

from __future__ import annotations

import re

from modelarchive.contents import SourceModule, decode_source, module_path
from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.zips import Zip
from modelarchive.formats.reading import Format, Reading
from modelarchive.formats.torch.fx import graph_module
from modelarchive.formats.torch.zip_file import note_record, storage_loader
from modelarchive.graph.nodes import Global, Node, Object, installed
from modelarchive.graph.reader import MalformedPickle

#: Where torch keeps its own records, where the storages are, and the releases that did so.
_LAYOUTS = {
    ".data/extern_modules": (".data/{}.storage", ("1.8", None)),
    "extern_modules": ("data/{}", ("1.7", "1.9")),
}
_OWN_MEMBERS = re.compile(r"\.data/.*|data/\d+|extern_modules|version|byteorder|\.[a-z_]+")
_FX_FOLDER = "fx-generated/"
_IMPORTER = "torch_package_importer"
_IMPORTER_SOURCE = '''\
"""Stands for the PackageImporter through which packaged code read its resources."""

import importlib
from pathlib import Path


def import_module(name, package=None):
    return importlib.import_module(name, package)


def load_binary(package, resource):
    return Path(__file__).parent.joinpath(*package.split("."), resource).read_bytes()


def load_text(package, resource, encoding="utf-8", errors="strict"):
    return load_binary(package, resource).decode(encoding, errors)


def load_pickle(package, resource, map_location=None):
    raise NotImplementedError(
        f"The pickle {package}/{resource} is now an entry of what modelarchive.load returns."
    )
'''


class _Package:
    def __init__(self, reading: Reading, zip: Zip, record: str) -> None:
        self.reading, self.zip = reading, zip
        self.folder = zip.folder_of(record) or ""
        member, releases = _LAYOUTS[record]
        reading.evidence.add("torch", f"it is a torch.package with {record}", *releases)
        self.load_storage = storage_loader(zip, self.folder, member)
        self.reduced: dict[Node, Node] = {}
        self.needs_importer = False

    def read(self) -> Node:
        inside = [
            m.removeprefix(self.folder) for m in self.zip.members if m.startswith(self.folder)
        ]
        self.note_records(inside)
        paths = [path for path in inside if not _OWN_MEMBERS.fullmatch(path)]
        # Source comes first, so that generated modules take names that it leaves free.
        for path in paths:
            if path.endswith(".py") and not path.startswith(_FX_FOLDER):
                self.add_module(path, self.zip.read(self.folder + path))
        pickles: dict[Node, Node] = {}
        for path in paths:
            if not path.endswith(".py"):
                self.add_resource(path, pickles)
        if not pickles:
            raise UnsupportedFormatError(
                f"{self.reading.input.name} is a torch.package that holds no pickled object.",
                remedy="Any unzip tool gives its source and resources.",
            )
        self.note_source()
        if len(pickles) == 1:
            return pickles.popitem()[1]
        names = ", ".join(map(str, pickles))
        self.reading.report.notes.append(f"The package's pickles became a dict with keys {names}.")
        return pickles

    def note_records(self, inside: list[str]) -> None:
        evidence = self.reading.evidence
        if ".data/python_version" in inside:
            version = self.zip.read(self.folder + ".data/python_version").decode(errors="replace")
            if re.fullmatch(r"\d{1,3}(\.\d{1,3})+", version):
                evidence.recorded["python"] = version
            evidence.add("torch", "it records its Python", "1.12")
        note_record(self.reading, self.zip, self.folder, "byteorder")

    def add_module(self, path: str, data: bytes) -> None:
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if not all(name.split(".")) or module_path(name, path.endswith("/__init__.py")) != path:
            self.add_file(path, data)
            return
        text, encoding = decode_source(data)
        self.reading.codebase.modules[name] = SourceModule(name, path, text, encoding=encoding)

    def add_file(self, path: str, data: bytes) -> None:
        if {"", ".", ".."} & set(path.replace("\\", "/").split("/")):
            raise self.reading.damaged(f"its member {path!r} lies outside the package")
        self.reading.codebase.files[path] = data

    def add_resource(self, path: str, pickles: dict[Node, Node]) -> None:
        """Nothing in a package says which of its resources are pickles."""
        data = self.zip.read(self.folder + path)
        if data[:2] in (b"\x80\x03", b"\x80\x04"):
            try:
                pickles[path] = self.reading.unpickle(data, persistent=self.persistent).root
                return
            except (CorruptArchiveError, UnsupportedFormatError):
                if path.endswith((".pkl", ".pickle", ".pt", ".pth")) or b"torch" in data:
                    raise
        self.add_file(path, data)

    def note_source(self) -> None:
        modules, report = self.reading.codebase.modules, self.reading.report
        if self.needs_importer or any(_IMPORTER in module.text for module in modules.values()):
            self.add_module(f"{_IMPORTER}.py", _IMPORTER_SOURCE.encode())
        if mocked := [
            n for n, m in modules.items() if m.text.startswith("from _mock import Mocked")
        ]:
            report.notes.append(f"The package mocks {', '.join(mocked)}; using them still raises.")
        for module in modules.values():
            if re.search(r"\b(__torch_package__|is_from_package)\b", module.text):
                report.warnings.append(
                    f"{module.path} tests whether it runs inside a torch.package, which it no "
                    "longer does."
                )

    def persistent(self, identifier: Node) -> Node:
        match identifier:
            case ("reduce_package", int() as key, Global() as function, tuple() as args):
                if key not in self.reduced:
                    self.reduced[key] = self.unpackaged(function, args)
                return self.reduced[key]
            case ("reduce_package", Global() as function, tuple() as args):
                return self.unpackaged(function, args)
            case ("storage", cls, str() as key, *rest):
                return self.load_storage(("storage", cls, key.removesuffix(".storage"), *rest))
        return self.load_storage(identifier)

    def unpackaged(self, function: Global, args: tuple[Node, ...]) -> Node:
        """The object that `function(importer, *args)` stands for."""
        match str(function.name), args:
            case "torch.fx.graph_module.reduce_package_graph_module", (
                dict() as body,
                str() as name,
            ):
                code = self.zip.read(self.folder + module_path(name))
                return graph_module(self.reading, body, decode_source(code)[0])
            case "torch.jit._script.unpackage_script_module", (str() as key,):
                return self.script_module(key)
        if function.name.module.partition(".")[0] == "torch":
            raise MalformedPickle(
                f"it calls {function.name} with arguments that torch never writes"
            )
        self.needs_importer = True
        return Object(function, (installed(_IMPORTER, ""), *args))

    def script_module(self, key: str) -> Node:
        # Imported here, since few packages need it.
        from modelarchive.formats.torch.torchscript.archive import read_program, translated

        scripts = self.folder + ".data/ts_code/"
        storages = (self.persistent, self.persistent)
        found = read_program(
            self.reading, self.zip, f"{scripts}{key}/", scripts + "code/", *storages
        )
        return translated(self.reading, *found)


def _record_of(zip: Zip | None) -> str | None:
    return next((record for record in _LAYOUTS if zip and zip.folder_of(record)), None)


def _read(reading: Reading) -> Node:
    record = _record_of(reading.zip)
    assert reading.zip is not None
    assert record is not None
    return _Package(reading, reading.zip, record).read()


FORMAT = Format("torch-package", lambda reading: bool(_record_of(reading.zip)), _read)
