"""Imports archived modules into a namespace of their own.

Each codebase of each load becomes a package with a unique name, and its absolute imports are
pointed into that package when they are compiled. Python's own machinery does the rest, so
circular imports, threads, tracebacks and compilers behave as they do for any other module.
"""

from __future__ import annotations

import ast
import importlib
import linecache
import os
import re
import secrets
import sys
import weakref
from functools import reduce
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from modelarchive.contents import Codebase, SourceModule
from modelarchive.environment.installed import locate
from modelarchive.errors import CorruptArchiveError, MigrationError
from modelarchive.graph.nodes import Name
from modelarchive.restore.importer import optional, pickling
from modelarchive.restore.importer.redirects import HANDLE, redirected
from modelarchive.restore.importer.stand_ins import stand_ins
from modelarchive.restore.importer.tracebacks import show_archived_lines
from modelarchive.restore.importer.unloading import PREFIX, namespace_of, register
from modelarchive.restore.importer.warning_filters import our_warnings_kept
from modelarchive.syntax.imports import FINDS_ITS_FOLDER, lineage
from modelarchive.syntax.parse import parse
from modelarchive.util.scratch import Scratch

if TYPE_CHECKING:
    from modelarchive.restore.importer.devices.calls import Devices

__all__ = ["Namespace", "Namespaces", "namespace_of"]


class Namespace:
    """One codebase as one load sees it. It is the loader of its modules."""

    UnavailableError, skip = optional.UnavailableError, optional.skip
    warn_of_move = optional.warn_of_move

    def __init__(
        self, codebase: Codebase, prefix: str | None = None, load: Namespaces | None = None
    ) -> None:
        self.codebase = codebase
        self.prefix = prefix or f"{PREFIX}{secrets.token_hex(6)}"
        self._packages = {part for name in codebase.modules for part in lineage(name)[:-1]}
        self._top_levels = {name.partition(".")[0] for name in codebase.modules}
        self.devices = load.devices if load else _default_devices()
        self.devices.knows_of_a_gpu |= codebase.ran_on_a_gpu
        self._load = weakref.ref(load) if load else None
        #: Its entries in `sys.modules` and `copyreg`, while it is being tried for unloading.
        self.withdrawn_modules: dict[str, ModuleType] = {}
        self.withdrawn_reducers: dict[type, Any] = {}
        #: The optional libraries whose move has been warned of.
        self.warned: set[str] = set()
        self.folder = self._unpack()
        self._stand_ins = stand_ins(self)
        if _ArchiveFinder not in sys.meta_path:
            sys.meta_path.insert(0, _ArchiveFinder)
        register(self)
        show_archived_lines()

    def is_being_loaded(self) -> bool:
        return self._load is not None and self._load() is not None

    def module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self.prefix}.{name}")

    def resolve(self, module: str, qualname: str) -> Any:
        found = self.module(module)
        try:
            value: Any = reduce(getattr, qualname.split("."), found) if qualname else found
        except AttributeError:
            raise MigrationError(
                f"The archived module {module} does not define {qualname}.",
                remedy="If it was renamed, register modelarchive.rename() for it.",
            ) from None
        if type(value) is optional.MissingValue:
            raise vars(value)["_cause"]
        return value

    def plain_name(self, name: str) -> str:
        """A module's name as its source spells it."""
        return name.partition(".")[2] if name.partition(".")[0] == self.prefix else name

    def redirect(self, name: str, standing_in: bool = True) -> str:
        """The name to import where archived code says `name`.

        With `standing_in`, an optional library that is missing gets a stand-in.
        """
        if name.partition(".")[0] in self._top_levels or (
            standing_in and self._is_optional(name) and locate(name.partition(".")[0]) is None
        ):
            return f"{self.prefix}.{name}"
        return name

    def is_absent(self, name: str) -> bool:
        return not self.codebase.absent.isdisjoint(lineage(name))

    def refuse(self, name: str) -> None:
        raise ModuleNotFoundError(
            f"No module named {name!r} (it was absent when the model was saved)", name=name
        )

    def stand_in(self, value: object) -> object:
        """What archived code gets in place of `value`, such as `importlib` or `warnings`."""
        return self._stand_ins.get(id(value), value)

    def _is_under_optional(self, name: str) -> bool:
        return not self.codebase.optional.isdisjoint(lineage(name))

    def _is_optional(self, name: str) -> bool:
        is_above = any(name in lineage(module) for module in self.codebase.optional)
        return is_above or self._is_under_optional(name)

    def _unpack(self) -> Path:
        """The folder that `__file__` points into. It is written only if some code may look."""
        modules = self.codebase.modules.values()
        if not self.codebase.data_files() and not any(
            FINDS_ITS_FOLDER.search(m.text) for m in modules
        ):
            return Path(os.path.abspath(os.sep), self.prefix)
        self._scratch = Scratch()
        folder = self._scratch.path
        files = self.codebase.files | {m.path: m.encode(m.text) for m in modules}
        for path, data in files.items():
            target = (folder / path).resolve()
            if not target.is_relative_to(folder):
                raise CorruptArchiveError(f"The archived file {path!r} is outside its codebase.")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        return folder

    def spec(self, full_name: str) -> ModuleSpec | None:
        name = self.plain_name(full_name)
        source = self.codebase.modules.get(name)
        is_outside = source is None and name and name not in self._packages
        if is_outside and (self.is_absent(name) or not self._is_optional(name)):
            return None
        spec = ModuleSpec(full_name, self)  # type: ignore[arg-type]
        if source is None:
            spec.submodule_search_locations = [str(self._package_folder(name))]
            return spec
        file = self.folder / source.path
        spec.origin, spec.has_location = str(file), True
        if source.is_package or name in self._packages:
            spec.submodule_search_locations = [str(file.parent)]
        return spec

    def _package_folder(self, name: str) -> Path:
        for source in self.codebase.modules.values():
            if name and source.name.startswith(name + "."):
                depth = source.name.count(".") - name.count(".") - 1 + source.is_package
                return (self.folder / source.path).parents[depth]
        return self.folder

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        withdrawn = self.withdrawn_modules.get(spec.name)
        return withdrawn if getattr(withdrawn, "__name__", None) == spec.name else None

    def exec_module(self, module: ModuleType) -> None:
        name = self.plain_name(module.__name__)
        if self.withdrawn_modules.get(module.__name__) is module:
            return
        if source := self.codebase.modules.get(name):
            self._run(source, module)
        elif name and name not in self._packages:
            installed = locate(name) is not None
            found = importlib.import_module(name) if installed else optional.MissingModule(name)
            sys.modules[module.__name__] = found

    def _run(self, source: SourceModule, module: ModuleType) -> None:
        file = str(module.__file__)
        try:
            tree = self.with_warnings(parse(source.text, file), source.package)
            if source.part and self.codebase.libraries[source.part.library].untried:
                tree = optional.forgiving(tree, source.package, source.part.reached)
            elif self.codebase.optional:
                tree = optional.tolerant(tree, source.package, self._is_under_optional)
            code = compile(redirected(tree, self), file, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise MigrationError(
                f"{source.path}:{error.lineno} is not valid in this Python: {error.msg}",
                remedy="Load it with the Python that saved it or a later one, or correct the "
                "source with an import hook.",
            ) from error
        lines = re.findall(r".*\n", self.get_source(module.__name__).removesuffix("\n") + "\n")
        linecache.cache[file] = (len(source.text), None, lines, file)
        module.__name__ = pickling.ModuleName(self, source.name)
        vars(module)[HANDLE] = self
        with our_warnings_kept():
            exec(code, vars(module))
        pickling.carry_source_with_instances(module)

    def with_warnings(self, tree: ast.Module, package: str) -> ast.Module:
        moved = self.codebase.moved
        return optional.warning_of_moves(tree, package, moved) if moved else tree

    def get_source(self, full_name: str) -> str:
        source = self.codebase.modules.get(self.plain_name(full_name))
        return re.sub(r"\r\n?", "\n", source.text) if source else ""

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_resource_reader(self, full_name: str) -> _Resources:
        return _Resources(Path(sys.modules[full_name].__path__[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce_namespace(self)

    def __deepcopy__(self, memo: object) -> Namespace:
        return self


def _default_devices() -> Devices:
    # It imports torch, which reading a file must not.
    from modelarchive.restore.importer.devices.calls import Devices

    return Devices()


class _Resources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def files(self) -> Path:
        return self._folder


class _ArchiveFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        namespace = namespace_of(name)
        return namespace.spec(name) if namespace else None


class Namespaces:
    """The codebases of one load. Nothing in them runs until a name is resolved."""

    def __init__(self, codebases: dict[str, Codebase], devices: Devices | None = None) -> None:
        self._codebases = codebases
        self.devices = devices or _default_devices()
        self._opened: dict[str, Namespace] = {}

    def open(self, codebase: str, prefix: str | None = None) -> Namespace:
        if codebase not in self._codebases:
            raise CorruptArchiveError(f"The graph names a codebase, {codebase}, that is not there.")
        if codebase not in self._opened:
            self._opened[codebase] = Namespace(self._codebases[codebase], prefix, self)
        return self._opened[codebase]

    def resolve(self, name: Name) -> Any:
        return self.open(str(name.codebase)).resolve(name.module, name.qualname)
