"""The modules of one codebase, as this process has them."""

from __future__ import annotations

import ast
import copy
import re
import sys
from collections.abc import Collection
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules import texts
from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.live import LiveScript, LiveSource, Origin
from modelarchive.capture.modules.naming import globals_of, home_of
from modelarchive.capture.modules.ownership import Ownership
from modelarchive.contents import History, SourceModule, decode_source, module_path
from modelarchive.environment.installed import (
    Location,
    locate,
    location_of,
)
from modelarchive.errors import CaptureError
from modelarchive.restore.importer import Namespace, namespace_of
from modelarchive.syntax.slicing.rationing import Rationing
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import OutsideImport, Slicer


class NeedsBinaries(Exception):
    """The forward path has come to compiled code of the carried library that is its argument."""


class LiveCodebase:
    """The user's live code, or with a `namespace`, the code of an archive that was loaded."""

    def __init__(
        self, key: str, ownership: Ownership, namespace: Namespace | None, has_libraries: bool
    ) -> None:
        self.key, self.ownership, self.namespace = key, ownership, namespace
        #: Whether the carried libraries go here. They have one copy, so that each class is one.
        self.has_libraries = has_libraries
        self.slicer = Slicer(self.find, on_outside=self._refuse_binaries)
        self.rationing = Rationing(self.slicer)
        #: Names under which `sys.modules` has a module of another name.
        self.aliases: dict[str, LiveSource] = {}
        self.problems: list[str] = []
        self._by_name: dict[str, LiveSource | None] = {}
        self._by_globals: dict[int, LiveSource] = {}
        #: The globals of modules that `sys.modules` no longer has, or never had.
        self._strays: dict[str, dict[str, Any]] = {}

    def _refuse_binaries(self, found: OutsideImport) -> None:
        """At once, since following the rest of a library such as SciPy would take long."""
        if found.ring is Ring.FORWARD and self.ownership.may_be_carried(found.module):
            location = locate(found.module)
            is_compiled = location is not None and location.kind == "compiled"
            if location and is_compiled and (library := self.ownership.library_at(location)):
                raise NeedsBinaries(library)

    def reached(self) -> list[LiveSource]:
        return [source for source in self.slicer.reached if isinstance(source, LiveSource)]

    def owns(self, function: FunctionType) -> bool:
        """Whether a function is archived, in this codebase or another."""
        return self.ownership.archives(function.__globals__)

    def find(self, name: str) -> LiveSource | None:
        if name not in self._by_name:
            self._by_name[name] = None
            try:
                found = (self._archived(name) if self.namespace else None) or self._live(name)
            except CaptureError as error:
                self.problems.append(f"{error.summary}. {error.remedy}")
            else:
                self._by_name[name] = found
        return self._by_name[name]

    def _archived(self, name: str) -> LiveSource | None:
        assert self.namespace is not None
        modules = self.namespace.codebase.modules
        origin = Origin(globals_of(f"{self.namespace.prefix}.{name}"), namespace=self.namespace)
        if name in modules:
            origin.stored, part = modules[name], modules[name].part
            origin.library = part.library if part else None
            return _parsed(LiveSource, name, modules[name].text, modules[name].is_package, origin)
        is_parent = any(other.startswith(name + ".") for other in modules)
        return LiveSource(name, "", True, origin) if is_parent else None

    def _live(self, name: str) -> LiveSource | None:
        if self.namespace and not (self.has_libraries and self.ownership.carried):
            return None
        namespace = globals_of(name) or self._strays.get(name)
        if namespace:
            if not (self.ownership.owns(namespace) and self._takes(location_of(namespace))):
                return None
            source = self.source_of(namespace, name)
            if source.name != name:
                self.aliases[name] = source
            return source
        location = locate(name) or locate(name, self.roots())
        if location is None or not (self.ownership.is_archived(location) and self._takes(location)):
            return None
        text, encoding = decode_source(location.file.read_bytes() if location.file else b"")
        origin = Origin({}, location, encoding, library=self.ownership.library_at(location))
        return _parsed(LiveSource, name, text, bool(location.folders), origin)

    def _takes(self, location: Location) -> bool:
        """Whether a live module that is archived belongs in this codebase."""
        is_library = self.ownership.library_at(location) is not None
        return location.kind != "compiled" and (
            self.has_libraries if is_library else self.namespace is None
        )

    def roots(self) -> list[Any]:
        """The folders that the user's modules were imported from."""
        locations = (s.origin.location for s in self._by_globals.values() if not s.library)
        return list(dict.fromkeys(filter(None, (at.root for at in locations if at))))

    def known_source(self, namespace: dict[str, Any]) -> LiveSource | None:
        is_loaded = namespace_of(str(namespace.get("__name__"))) is not None
        return self.source_of(namespace) if is_loaded else self._by_globals.get(id(namespace))

    def source_of(self, namespace: dict[str, Any], imported_as: str = "") -> LiveSource:
        """The source of the module with these globals. Raises `CaptureError` if it has none."""
        if self.namespace is not None and self.ownership.library_of(namespace) is None:
            found = self.find(self.namespace.plain_name(namespace["__name__"]))
            assert found is not None
            return found
        if id(namespace) not in self._by_globals:
            source = self._read(namespace, imported_as)
            self._by_name[source.name] = self._by_globals[id(namespace)] = source
            if not source.library:
                self._note_strays(namespace)
        return self._by_globals[id(namespace)]

    def _read(self, namespace: dict[str, Any], imported_as: str) -> LiveSource:
        location = location_of(namespace)
        if location.kind == "compiled":
            raise compiled_error(location)
        name = self._name_for(namespace, imported_as)
        origin = Origin(namespace, location, library=self.ownership.library_at(location))
        if location.kind == "namespace":
            return LiveSource(name, "", True, origin)
        found = texts.text_of(namespace)
        if found is None and location.name not in ("__main__", "__mp_main__"):
            raise CaptureError(
                f"the source of the module {location.name} cannot be found",
                remedy="Put its code in a file and import that, or put the file back if it was "
                "deleted.",
            )
        text, origin.encoding = found or ("", "utf-8")
        kind = LiveScript if texts.is_script(namespace) else LiveSource
        return _parsed(kind, name, text, bool(location.folders), origin)

    def _name_for(self, namespace: dict[str, Any], imported_as: str) -> str:
        name = str(namespace.get("__name__") or "__main__")
        if name in ("__main__", "__mp_main__", "<run_path>"):
            # `python -m pkg.train` may have relative imports, which need its package.
            package = namespace.get("__package__")
            name = f"{package}.__main__" if package else "__main__"
            is_taken = name in self._by_name and name != imported_as
            return self.unique_name(name) if is_taken else name
        if globals_of(name) is namespace:
            return name
        if imported_as:
            return imported_as
        name = ".".join(re.sub(r"\W|^(?=\d|$)", "_", part) for part in name.split("."))
        elsewhere = locate(name)
        is_free = name not in self._by_name and name not in sys.modules
        if is_free and (elsewhere is None or elsewhere.file == location_of(namespace).file):
            return name
        return self.unique_name(name + "_2")

    def unique_name(self, stem: str) -> str:
        number, name = 1, stem
        while self._by_name.get(name) is not None or (self.namespace and self.find(name)):
            number += 1
            name = f"{stem}_{number}"
        return name

    def _note_strays(self, namespace: dict[str, Any]) -> None:
        for value in list(namespace.values()):
            if type(value) is ModuleType:
                home = vars(value)
            elif issubclass(type(value), type | FunctionType):
                home = home_of(value)
            else:
                continue
            name = home.get("__name__")
            if isinstance(name, str) and name not in sys.modules:
                self._strays.setdefault(name, home)

    def generate(self, module: SourceModule) -> LiveSource:
        """Add a module that no file has. One with the same text is added once."""
        for source in self._by_name.values():
            stored = source and source.origin.stored
            if source and stored and (stored.text, stored.role) == (module.text, module.role):
                return source
        name = self.unique_name(module.name)
        origin = Origin(stored=replace(module, name=name, path=module_path(name)))
        origin.namespace = self.namespace
        source = self._by_name[name] = LiveSource(name, module.text, False, origin)
        self.slicer.want(source, ())
        return source

    def detach(self, factory: str, used: Collection[str], home: LiveSource) -> LiveSource:
        """A module for a factory whose own module is installed, or must stay as it is."""
        lines = []
        for name in sorted(set(used) & home.globals.keys()):
            value = home.globals[name]
            if isinstance(value, ModuleType):
                lines.append(f"import {home.plain_name(value.__name__)} as {name}\n")
            elif not name.startswith("__"):
                lines.append(f"from {home.name} import {name}\n")
        tree = ast.parse(factory)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                parents = home.package.split(".")[: home.package.count(".") + 2 - node.level]
                node.module, node.level = ".".join(filter(None, [*parents, node.module])), 0
        text = "".join(lines) + ("\n\n" if lines else "") + ast.unparse(tree) + "\n"
        history = copy.deepcopy(home.origin.stored.history) if home.origin.stored else History()
        return self.generate(
            SourceModule("_from_" + home.name.replace(".", "_"), "", text, history)
        )


def compiled_error(location: Location) -> CaptureError:
    return CaptureError(
        f"{location.name} is compiled ({location.file}), and only source can be archived",
        remedy=f"Install it as a package, or pass exclude=[{location.name!r}] and have it "
        "importable wherever the model is loaded.",
    )


def _parsed(
    kind: type[LiveSource], name: str, text: str, is_package: bool, origin: Origin
) -> LiveSource:
    # One that was imported has been parsed before, and most of a library is only glanced at.
    kind = LibrarySource if origin.library and origin.stored is None else kind
    if kind is LibrarySource and origin.globals:
        return kind(name, text, is_package, origin)
    try:
        source = kind(name, text, is_package, origin)
        _ = source.tree
    except SyntaxError as error:
        raise CaptureError(
            f"the source of the module {name} does not parse ({error})",
            remedy="If it was edited since it was imported, undo the edit or restart Python.",
        ) from None
    return source
