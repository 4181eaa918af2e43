"""Decides where each module comes from: the file, `source=`, quoted classes or `sys.path`."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from modelarchive.contents import Codebase
from modelarchive.environment.installed import ALWAYS_INSTALLED, Location, is_installed, locate
from modelarchive.environment.well_known import fetch_argument
from modelarchive.graph.nodes import FORMAT_MODULE, Name
from modelarchive.repos.comparison import differing, is_redefined
from modelarchive.repos.folders import (
    SourceFolders,
    comes_installed,
    defines,
    is_provided,
    library_of,
)
from modelarchive.repos.hints import ClassText
from modelarchive.repos.modules import FoundModule
from modelarchive.repos.quoted import Reconstruction, reconstruct
from modelarchive.syntax.imports import lineage


def is_never_archived(module: str) -> bool:
    return module == FORMAT_MODULE or module.partition(".")[0] in ALWAYS_INSTALLED


class Search:
    """The user's modules by name. `names` are those of the graph, which are settled first."""

    def __init__(
        self,
        names: Iterable[Name],
        carried: Codebase,
        class_texts: dict[Name, ClassText],
        folders: SourceFolders,
        looks_around: bool = True,
        released: Collection[Name] = (),
    ) -> None:
        """Unless it `looks_around`, nothing is taken from `sys.path`.

        A pack has proved the `released` quotes on the installed library.
        """
        #: None for a module that is installed, or nowhere.
        self.found: dict[str, FoundModule | None] = {
            name: FoundModule(module.text, "carried", module.is_package)
            for name, module in carried.modules.items()
        }
        #: What stops the migration.
        self.problems: list[str] = []
        #: Reasons to think that the source was ported after the file was saved.
        self.suspicions: list[str] = []
        self.reconstructions: dict[str, Reconstruction] = {}
        self.warnings: list[str] = []
        #: Warnings that the archive keeps.
        self.doubts: list[str] = []
        self._names, self._looks_around = list(dict.fromkeys(names)), looks_around
        self._class_texts, self._released = class_texts, released
        self._folders = folders
        modules = dict.fromkeys(name.module for name in self._names if name.qualname)
        # The script comes first, since its folder led `sys.path`.
        for module in sorted(modules, key=lambda module: module != "__main__"):
            if module not in self.found and not is_never_archived(module):
                self.found[module] = self._settle(module)

    def _quoted(self, module: str) -> dict[str, ClassText]:
        return {
            name.qualname: text
            for name, text in self._class_texts.items()
            if name.module == module and name.qualname.isidentifier()
        }

    def _settle(self, module: str) -> FoundModule | None:
        wanted = {n.qualname.partition(".")[0] for n in self._names if n.module == module} - {""}
        quoted = self._quoted(module)
        if given := self._folders.choose(module, wanted, quoted):
            if library_of(module, given) and (changed := differing(given, quoted)):
                return self._with_quotes(module, given, {name: quoted[name] for name in changed})
            self._compare(module, given, wanted)
            lost = {name: text for name, text in quoted.items() if not defines(given, [name])}
            return (self._from_quotes(module, lost, given) if lost else None) or given
        location = locate(module)
        nearby = read_nearby(location) if location else None
        if is_provided(module, wanted):
            unproved = {n: q for n, q in quoted.items() if Name(module, n) not in self._released}
            if nearby and (changed := differing(nearby, unproved)):
                self._doubt_quotes(f"The installed {module}", module, changed)
            return None
        top = module.partition(".")[0]
        of_the_library = [n for n in self._class_texts if n.module.partition(".")[0] == top]
        if quoted and all(name in self._released for name in of_the_library):
            return None  # The module has moved, and the pack knows where to.
        nearby = nearby if self._looks_around else None
        is_namesake = location is not None and module != "__main__" and is_installed(location)
        if nearby and (is_namesake or not defines(nearby, wanted, itself=module == "__main__")):
            nearby = None
        if wanted <= quoted.keys() and (nearby is None or differing(nearby, quoted)):
            made = self._from_quotes(module, quoted, must_run=nearby is not None)
            if made is not None or nearby is None:
                return made
        if nearby:
            self._compare(module, nearby, wanted)
        elif quoted and wanted - quoted.keys():
            return self._from_quotes(module, quoted)
        return nearby

    def _with_quotes(
        self, module: str, given: FoundModule, quoted: dict[str, ClassText]
    ) -> FoundModule:
        """A library's module, in which the file's own text of a class wins if it can run."""
        is_lost = not defines(given, quoted)
        if made := self._from_quotes(module, quoted, given, must_run=not is_lost):
            return made
        self._doubt_quotes(module, module, list(quoted))
        return given

    def _doubt_quotes(self, what: str, module: str, changed: list[str]) -> None:
        self.doubts.append(
            f"{what} defines {', '.join(changed)} differently from the text that the file quotes, "
            "so outputs may differ. To use the code of that time, migrate the original file with "
            f"{fetch_argument([module.partition('.')[0]])}, or pass its folder as source=."
        )

    def _compare(self, module: str, found: FoundModule, wanted: set[str]) -> None:
        quoted = self._quoted(module)
        if changed := differing(found, quoted):
            self.suspicions.append(
                f"{found.file} differs from the text of {', '.join(changed)} that the file quotes."
            )
        elif found.origin == "sys.path" and not quoted:
            self.suspicions.append(f"{module} was found on sys.path, as {found.file}.")
        if module == "__main__":
            self.warnings += [
                f"{found.file} defines {name} more than once. The last definition is used."
                for name in sorted(wanted)
                if is_redefined(found, name)
            ]

    def _from_quotes(
        self,
        module: str,
        quoted: dict[str, ClassText],
        start: FoundModule | None = None,
        must_run: bool = False,
    ) -> FoundModule | None:
        try:
            made = reconstruct(module, quoted, self._names, start)
        except SyntaxError:
            return None
        if must_run and (made.at_import or made.in_forward):
            return None
        self.problems += [
            f"The classes that the file quotes from {module} need {name}, which it does not quote."
            for name in made.at_import
        ]
        self.reconstructions[module] = made
        return made.found

    @cached_property
    def _packages(self) -> set[str]:
        """Those above the modules that the file names. Any other is found before its children."""
        return {
            above for name, found in self.found.items() if found for above in lineage(name)[:-1]
        }

    def find(self, module: str) -> FoundModule | None:
        """Any module that the others import."""
        if module not in self.found:
            self.found[module] = None if is_never_archived(module) else self._imported(module)
        return self.found[module]

    def _imported(self, module: str) -> FoundModule | None:
        parent = module.rpartition(".")[0]
        if parent and self.find(parent) is None:
            return None
        # Most names that are asked for are attributes, which need no look at the disk.
        holder = self.found[parent] if parent else None
        if holder and holder.file and not holder.is_package and module not in self._packages:
            return None
        location, origin = self._folders.locate(module), "given"
        if location is None and module != "__main__" and self._looks_around:
            location = self._elsewhere(module)
            origin = "given" if self._folders.locate(module) else "sys.path"
        if location is not None and location.kind == "source" and location.file:
            found = FoundModule.read(location.file, "given" if origin == "given" else "sys.path")
            if origin == "sys.path" and not self._is_beside_known(location):
                self.suspicions.append(f"{module} was found on sys.path, as {found.file}.")
            return found
        is_namespace = location is not None and location.kind == "namespace"
        has_children = module in self._packages
        return FoundModule("", "given", is_package=True) if is_namespace or has_children else None

    def _elsewhere(self, module: str) -> Location | None:
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names or comes_installed(top):
            return None
        if module == top and (discovered := self._folders.discover(module, self._closed())):
            return discovered
        # A package that came from elsewhere is not completed from a namesake on `sys.path`.
        package = self.find(top) if module != top else None
        if package and package.file and package.origin != "sys.path":
            return None
        location = locate(module)
        return location if location and not is_installed(location) else None

    def _closed(self) -> list[Path]:
        """The packages of the graph's classes, unless the classes' modules extend `sys.path`.

        In `import datasets`, a library means another one, and not its own `data/datasets`.
        """
        named = [(name.module, self.found.get(name.module)) for name in self._names]
        if any(found and "sys.path" in found.text for _, found in named):
            return []
        tops = [self._folders.locate(module.partition(".")[0]) for module, found in named if found]
        return [folder for top in tops if top and top.file for folder in top.folders]

    def _is_beside_known(self, location: Location) -> bool:
        """Whether it lies with a module of the graph, which has been weighed already."""
        files = [found.file for found in self.found.values() if found and found.file]
        return any(location.root and file.is_relative_to(location.root) for file in files)


def read_nearby(location: Location) -> FoundModule | None:
    if location.kind != "source" or location.file is None:
        return None
    try:
        return FoundModule.read(location.file, "sys.path")
    except (OSError, ValueError):
        return None
