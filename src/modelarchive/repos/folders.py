"""Looks for modules in the folders and files that the user gave as `source=`."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import chain, takewhile
from pathlib import Path

from modelarchive.environment.installed import (
    ALWAYS_INSTALLED,
    Distribution,
    Location,
    is_installed,
    is_platform,
    is_standard,
    locate,
    owner_of,
)
from modelarchive.errors import MigrationError
from modelarchive.report import add_once
from modelarchive.repos.bundles import ReleaseBundle, is_bundle, open_bundle
from modelarchive.repos.comparison import differing
from modelarchive.repos.hints import ClassText
from modelarchive.repos.modules import FoundModule, RepoModule, TrainingScript
from modelarchive.repos.snapshots import Unpacked
from modelarchive.syntax.nodes import in_scope, names_bound
from modelarchive.syntax.slicing.slicer import Slicer

_NEVER_SOURCE = re.compile(r"\..*|site-packages|dist-packages|node_modules|__pycache__")


def defines(found: FoundModule, names: Collection[str], *, itself: bool = False) -> bool:
    """Whether a module binds all of `names`: by any means, or `itself`, by `class` and `def`."""
    if "import *" not in found.text and not all(name in found.text for name in names):
        return False
    try:
        nodes = list(in_scope(found.tree.body))
    except SyntaxError:
        return all(re.search(rf"(class|def)\s+{re.escape(name)}\b", found.text) for name in names)
    if itself:
        nodes = [node for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    bound = {name for node in nodes for name in names_bound(node)}
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    return has_star or bound.issuperset(names)


def comes_installed(module: str) -> bool:
    location = locate(module.partition(".")[0])
    return location is not None and is_installed(location)


def is_provided(module: str, names: Collection[str]) -> bool:
    """Whether Python or an installed library has these names, and is no mere namesake."""
    location = None if module == "__main__" else locate(module)
    if location is None or not is_installed(location):
        return module.partition(".")[0] in sys.stdlib_module_names and location is None
    found = _read(location.file) if location.kind == "source" else None
    return found is None or is_standard(location) or defines(found, names)


def library_of(name: str, found: FoundModule) -> Distribution | None:
    """The release that a module is a part of, if its metadata lies beside it."""
    if found.file is None or found.origin != "given" or name == "__main__":
        return None
    return owner_of(Location(name, found.file, (found.file.parent,) if found.is_package else ()))


class SourceFolders:
    def __init__(self, given: Sequence[Path], notes: list[str], model_file: str = "") -> None:
        self.unpacked = Unpacked()
        #: By top-level module, the folders of libraries, which hold nothing else that is wanted.
        self._libraries: dict[str, Path] = {}
        given = [Path(os.path.abspath(path)) for path in given]
        given = [self.unpacked.add(open_bundle(p), p.name) if is_bundle(p) else p for p in given]
        self._folders = [path for path in given if path.is_dir()]
        self._files = [path for path in given if not path.is_dir()]
        #: What stood on `sys.path` when the file was saved, as far as is known.
        self._roots = [path if path.is_dir() else _root_of(path) for path in given]
        self._notes, self._model_file = notes, os.path.basename(model_file)
        self._read, self._locate = cache(_read), cache(locate)

    def add_release(self, bundle: ReleaseBundle) -> None:
        self.add_library(self.unpacked.add(bundle, f"{bundle.name} {bundle.version}"), bundle.tops)

    def add_library(self, root: Path, tops: Iterable[str]) -> None:
        free = [top for top in tops if not is_platform(top) and self.locate(top) is None]
        self._libraries |= dict.fromkeys(free, root)

    def replace(self, folder: Path, other: Path) -> None:
        """Read `other` in place of one of the folders that were given. No search has begun."""
        self._folders, self._roots = (
            [other if each == folder else each for each in paths]
            for paths in (self._folders, self._roots)
        )

    @property
    def given(self) -> list[Path]:
        """The user's own folders."""
        return [folder for folder in self._folders if folder not in self.unpacked.labels]

    @property
    def roots(self) -> list[Path]:
        return list(dict.fromkeys(self._roots))

    def is_library(self, top: str) -> bool:
        """Whether a top-level module is from a release that the user did not give."""
        return top in self._libraries

    def locate(self, name: str) -> Location | None:
        """The module that `import name` would have found. It may be a namespace package."""
        top = name.partition(".")[0]
        if top in ALWAYS_INSTALLED or top in sys.builtin_module_names:
            return None
        if top in self._libraries:
            return self._locate(name, (self._libraries[top],))
        roots = self._roots
        if top in sys.stdlib_module_names:
            # A package's own logging.py never hid Python's.
            roots = [root for root in roots if not (root / "__init__.py").is_file()]
        first = self._locate(top, tuple(roots))
        if first is None:
            return None
        # A folder of logs may be named after the library that wrote them.
        has_code = first.file or any(any(folder.glob("*.py")) for folder in first.folders)
        if not has_code and comes_installed(top):
            return None
        return self._locate(name, tuple(roots))

    def discover(self, name: str, outside: Sequence[Path]) -> Location | None:
        """A module that is imported from a folder which the code put on `sys.path` itself.

        It is not looked for under the folders that it must be `outside`.
        """
        roots = {root for _, root in self._ending_in(name)}
        if not roots and "." not in name:
            folders = {folder for folder in self._code_folders if folder.name == name}
            roots = {folder.parent for folder in folders}
        roots = {root for root in roots if not any(map(root.is_relative_to, outside))}
        if len(roots) != 1:
            return None
        self._roots += roots
        self._notes.append(
            self.unpacked.labelled(f"Took {name} from the folder {self._roots[-1]}.")
        )
        return self.locate(name)

    def choose(
        self, name: str, wanted: set[str], quoted: dict[str, ClassText]
    ) -> FoundModule | None:
        """The module of the graph's classes `wanted`, where several files may have its name."""
        direct = None if name == "__main__" else self.locate(name)
        found = self._read(direct.file) if direct and direct.kind == "source" else None
        if found and defines(found, wanted, itself=True) and not differing(found, quoted):
            return found
        if name.partition(".")[0] in self._libraries:
            return found
        if direct is None and is_provided(name, wanted):
            return None
        roots: dict[Path, Path] = {file: file.parent for file in self._tree}
        if name != "__main__":
            roots = dict(self._ending_in(name))
        candidates = _defining(self._files, wanted) or _defining(roots, wanted)
        if not candidates and not quoted:
            loosely = partial(_defining, names=wanted, itself=False)
            candidates = loosely(self._files) or loosely(roots)
        if not candidates:
            return found
        best = self._best(name, wanted, candidates, quoted, found)
        assert best.file is not None
        self._roots.insert(0, roots.get(best.file) or _root_of(best.file))
        if direct is None or best.file != direct.file:
            add_once(
                self._notes, self.unpacked.labelled(f"Took the module {name} from {best.file}.")
            )
        return best

    def _best(
        self,
        name: str,
        wanted: set[str],
        candidates: list[FoundModule],
        quoted: dict[str, ClassText],
        direct: FoundModule | None,
    ) -> FoundModule:
        """The file that best matches the checkpoint's quotes. Raises if different files tie."""

        def rank(found: FoundModule) -> tuple[int, ...]:
            shared = max((_shared_ending(found, each.file) for each in quoted.values()), default=0)
            is_direct = direct is not None and direct.file == found.file
            saves = (
                re.findall(r"\b(?:torch\.save|dump)\(.*", found.text) if name == "__main__" else []
            )
            saves_it = bool(self._model_file) and any(self._model_file in line for line in saves)
            return -len(differing(found, quoted)), shared, is_direct, saves_it, bool(saves)

        top = max(map(rank, candidates))
        best = [found for found in candidates if rank(found) == top]
        if len({_slice(found, name, wanted) for found in best}) > 1:
            raise MigrationError(
                f"Several files could be the module {name}:",
                [self.unpacked.labelled(str(found.file)) for found in best],
                "Add the right one to source=, as source=[folder, file].",
            )
        return best[0]

    def candidates(self, name: str, recorded: str) -> list[FoundModule]:
        """Every file that may be the module, those most like its `recorded` path first."""
        direct = self.locate(name)
        files = [direct.file if direct else None, *(file for file, _ in self._ending_in(name))]
        files += self._tree if name == "__main__" else self._files
        found = filter(None, map(_read, dict.fromkeys(files)))
        return sorted(found, key=lambda each: -_shared_ending(each, recorded))

    @cached_property
    def _tree(self) -> list[Path]:
        return list(dict.fromkeys(chain(self._files, *map(code_files, self._folders))))

    @cached_property
    def _code_folders(self) -> set[Path]:
        return {file.parent for file in self._tree}

    def without_paths(self, message: str) -> str:
        """`message`, with its files named from the folders that they were given in."""
        for root in sorted(
            [*self._roots, *self._libraries.values()], key=lambda root: len(root.parts)
        ):
            message = message.replace(f"{root}{os.sep}", "")
        return message

    def mentioning(
        self, test: Callable[[str], bool], in_libraries: bool = False
    ) -> Iterable[tuple[str, FoundModule]]:
        """Each file whose text passes `test`, with the name that it would be imported by."""
        for file in self._tree:
            found = self._read(file)
            if found and test(found.text):
                name = self._name_of(file)
                if in_libraries or not library_of(name, found):
                    yield name, found
        for top, root in self._libraries.items() if in_libraries else ():
            for file in sorted((root / top).rglob("*.py")):
                if (found := self._read(file)) and test(found.text):
                    yield self._name_of(file, root), found

    def modules(self) -> set[str]:
        """The names that the files could be imported by."""
        names = {self._name_of(file) for file in self._tree if file.suffix == ".py"}
        for top, root in self._libraries.items():
            names.update(self._name_of(file, root) for file in (root / top).rglob("*.py"))
        return names - {"__main__"}

    def holds(self, file: Path) -> bool:
        return any(map(file.is_relative_to, [*self._folders, *self._roots]))

    def _name_of(self, file: Path, root: Path | None = None) -> str:
        root = root or next((r for r in self._roots if file.is_relative_to(r)), file.parent)
        path = file.parent if file.name == "__init__.py" else file.with_suffix("")
        return ".".join(path.parts[len(root.parts) :])

    def _ending_in(self, name: str) -> Iterable[tuple[Path, Path]]:
        """Each file whose path spells the module's name, with the folder that it starts from."""
        parts = tuple(name.split("."))
        for file, module in self._by_last_name.get(parts[-1], ()):
            if module.parts[-len(parts) :] == parts:
                yield file, module.parents[len(parts) - 1]

    @cached_property
    def _by_last_name(self) -> dict[str, list[tuple[Path, Path]]]:
        found: dict[str, list[tuple[Path, Path]]] = {}
        for file in (file for file in self._tree if file.suffix == ".py"):
            module = file.parent if file.name == "__init__.py" else file.with_suffix("")
            found.setdefault(module.name, []).append((file, module))
        return found


def code_files(top: Path) -> Iterable[Path]:
    """The scripts and notebooks that are searched below a folder."""
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not _NEVER_SOURCE.fullmatch(name))
        yield from (Path(folder, n) for n in sorted(names) if n.endswith((".py", ".ipynb")))


def _root_of(file: Path) -> Path:
    return file.parent.parent if file.name == "__init__.py" else file.parent


def _read(file: Path | None) -> FoundModule | None:
    try:
        return FoundModule.read(file, "given") if file else None
    except (OSError, ValueError):
        return None


def _defining(files: Iterable[Path], names: set[str], *, itself: bool = True) -> list[FoundModule]:
    return [found for found in map(_read, files) if found and defines(found, names, itself=itself)]


def _shared_ending(found: FoundModule, recorded: str) -> int:
    """How many last parts its path has in common with one from another machine."""
    pairs = zip(
        found.file.parts[::-1] if found.file else (),
        re.split(r"[/\\]", recorded)[::-1],
        strict=False,
    )
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _slice(found: FoundModule, name: str, wanted: set[str]) -> str:
    """What would be kept of a candidate, less its comments and spacing."""
    source = (TrainingScript if name == "__main__" else RepoModule)(name, found)
    if source.error:
        return found.text
    slicer = Slicer({name: source}.get)
    for each in wanted:
        slicer.want(source, (each,))
    slicer.solve()
    return "".join(ast.dump(each.node) for each in source.statements if each in slicer.kept)
