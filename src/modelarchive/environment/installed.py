"""Finding modules without importing them, and telling installed ones from the user's own."""

from __future__ import annotations

import json
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.metadata import PathDistribution
from inspect import getmodulename
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

#: Libraries that are never the user's code, even in an editable install.
ALWAYS_INSTALLED = frozenset({"torch", "numpy", "modelarchive", "modelarchive_migrations"})

_WITH_TORCH = frozenset({"functorch", "torchgen", "typing_extensions"})
_SUFFIXES = (*EXTENSION_SUFFIXES, ".py", ".pyc")
_SITE_FOLDERS = ("site-packages", "dist-packages")
#: An old `.egg-info` is one file, which the empty name reads.
_HEADER_FILES = ("METADATA", "PKG-INFO", "")
#: This finder of setuptools imports a package when it is only asked about it, and ours raises.
_NOT_TO_BE_ASKED = ("_ArchiveFinder", "DistutilsMetaFinder", "_StrayRefuser")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


@dataclass(frozen=True)
class Location:
    """Where a module is."""

    name: str
    #: None for a built-in module and for a namespace package.
    file: Path | None
    #: Where its submodules are; empty unless it is a package.
    folders: tuple[Path, ...] = ()

    @property
    def kind(self) -> Literal["source", "compiled", "namespace", "builtin"]:
        if self.file is None:
            return "namespace" if self.folders else "builtin"
        return "compiled" if self.file.name.endswith((*EXTENSION_SUFFIXES, ".pyc")) else "source"

    @property
    def root(self) -> Path | None:
        """The folder from which `name` leads to it, as an entry of `sys.path` does."""
        start = self.folders[0] if self.folders else self.file
        depth = self.name.count(".")
        return start.parents[depth] if start and depth < len(start.parents) else None


class Distribution(PathDistribution):
    """A `.dist-info` or `.egg-info`. Every load and save lists them all, so each is parsed late."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def read_text(self, filename: str | os.PathLike[str]) -> str:
        """One library's unreadable file must not stop every load."""
        try:
            text = (self.path / filename).read_text("utf-8", "replace")
        except OSError:
            return ""
        # The description after the headers is a whole README, and slow to parse.
        return text.partition("\n\n")[0] if filename in _HEADER_FILES else text

    @cached_property
    def name(self) -> str:
        """Canonical, as "pytorch-lightning"."""
        name, *rest = self.path.stem.split("-")
        return canonicalize_name(name if len(rest) == 1 else super().name or name)

    @cached_property
    def version(self) -> str:
        return next(iter(self.metadata.get_all("Version") or ()), "0")

    @cached_property
    def needs(self) -> list[str]:
        """The canonical names of the distributions that it requires, extras aside."""
        lines = [line for line in self.requires or () if "extra" not in line.partition(";")[2]]
        # `packaging` refuses requirements that old releases have, such as "torch>=1.8.*".
        return [canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines]

    @cached_property
    def editable(self) -> bool:
        if self.path.suffix == ".egg-info":
            return self.path.parent.name not in _SITE_FOLDERS
        with suppress(ValueError, LookupError, TypeError):
            return json.loads(self.read_text("direct_url.json"))["dir_info"]["editable"]
        return False

    @cached_property
    def modules(self) -> set[str]:
        """The top-level ones. `files` is too slow: it makes an object of each of torch's files."""
        if declared := self.read_text("top_level.txt").split():
            return set(declared)
        tops = {row.partition("/")[0] for row in self.read_text("RECORD").splitlines()}
        names = {getmodulename(top.partition(",")[0]) or top for top in tops}
        return set(filter(str.isidentifier, names)) or {self.name.replace("-", "_")}


def _in_folders(name: str, folders: Iterable[Path]) -> Location | None:
    stem = name.rpartition(".")[2]
    portions = []
    for folder in folders:
        is_folder = os.path.isdir(package := folder / stem) and _is_spelled_so(package)
        for suffix in _SUFFIXES if is_folder else ():
            if os.path.isfile(file := package / f"__init__{suffix}"):
                return Location(name, file, (package,))
        for suffix in _SUFFIXES:
            if os.path.isfile(file := folder / f"{stem}{suffix}") and _is_spelled_so(file):
                return Location(name, file)
        if is_folder:
            portions.append(package)
    return Location(name, None, tuple(portions)) if portions else None


def _is_spelled_so(path: Path) -> bool:
    """A disk may find resnet.py when asked for ResNet.py. Python's imports do not."""
    try:
        return path.name in os.listdir(path.parent)
    except OSError:
        return False


def _location(name: str, file: object, folders: Iterable[str] | None) -> Location:
    return Location(
        name,
        Path(os.path.abspath(file)) if isinstance(file, str) else None,
        tuple(Path(os.path.abspath(folder)) for folder in folders or ()),
    )


def location_of(namespace: dict[str, object]) -> Location:
    """Where the live module whose globals are `namespace` came from."""
    folders = namespace.get("__path__")
    return _location(
        str(namespace.get("__name__")),
        namespace.get("__file__"),
        folders if isinstance(folders, Iterable) else None,
    )


def _top_level(name: str) -> Location | None:
    if hasattr(module := sys.modules.get(name), "__dict__"):
        held = {key: vars(module).get(key) for key in ("__file__", "__path__")}
        return location_of({**held, "__name__": name})
    for finder in sys.meta_path:
        if getattr(finder, "__name__", type(finder).__name__) not in _NOT_TO_BE_ASKED and hasattr(
            finder, "find_spec"
        ):
            spec: ModuleSpec | None = finder.find_spec(name, None)
            if spec is not None:
                file = spec.origin if spec.has_location else None
                return _location(name, file, spec.submodule_search_locations)
    return None


def locate(name: str, roots: Sequence[Path] | None = None) -> Location | None:
    """Find a module under `roots`, or as `import` would. Nothing is imported."""
    top, *rest = parts = name.split(".")
    if not all(re.fullmatch(r"[\w-]+", part) for part in parts):
        return None
    found = _top_level(top) if roots is None else _in_folders(top, roots)
    for part in rest:
        found = found and _in_folders(f"{found.name}.{part}", found.folders)
    return found


@lru_cache(maxsize=256)
def _scan(path: str, _modified: int) -> list[Distribution]:
    folder = Path(path)
    found = map(Distribution, sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]))
    # An upgrade that was cut short leaves a folder that names no release.
    return [d for d in found if any("\nVersion:" in "\n" + d.read_text(f) for f in _HEADER_FILES)]


def _distributions_in(folder: str | Path) -> list[Distribution]:
    try:
        return _scan(os.fspath(folder), os.stat(folder).st_mtime_ns)
    except OSError:
        return []


def distributions(path: list[str] | None = None) -> dict[str, Distribution]:
    """Every distribution on `sys.path` or another `path`, editable ones too, by canonical name."""
    found: dict[str, Distribution] = {}
    for entry in sys.path if path is None else path:
        for distribution in _distributions_in(os.path.abspath(entry)):
            found.setdefault(distribution.name, distribution)
    return found


def owner_of(location: Location) -> Distribution | None:
    """The distribution that installed a module. None for an editable install."""
    top = location.name.partition(".")[0]
    if top in ALWAYS_INSTALLED:
        return distributions().get(top.partition("_")[0])
    if (root := location.root) is None:
        return None
    owners = [d for d in _distributions_in(root) if top in d.modules and not d.editable]
    if len(owners) > 1 and location.file and location.file.is_relative_to(root):
        row = location.file.relative_to(root).as_posix() + ","
        owners = [d for d in owners if row in d.read_text("RECORD")] or owners
    return owners[0] if owners else None


def distribution_of(module: str) -> Distribution | None:
    """The distribution that provides the module of this name, if one does."""
    location = locate(module) or locate(module.partition(".")[0])
    return owner_of(location) if location else None


def is_standard(location: Location) -> bool:
    """Whether a module is Python's own, and not a user's of the same name."""
    if location.name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    if location.kind != "source":
        return location.kind != "namespace"
    return location.root == _STANDARD_LIBRARY or location.root == Path(os.__file__).parent


def is_platform(module: str) -> bool:
    """Whether a module is there wherever models are loaded, and so is never carried.

    torch requires `typing_extensions`, which is written against the internals of each Python.
    """
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top in ALWAYS_INSTALLED | _WITH_TORCH


def is_installed(location: Location) -> bool:
    """Whether a module comes with Python or a distribution. If not, it is the user's code."""
    top = location.name.partition(".")[0]
    if top in ALWAYS_INSTALLED or is_standard(location) or owner_of(location):
        return True
    # Conda and system packages may put a binary library here with no metadata.
    root = location.root
    return (
        root is not None
        and root.name in _SITE_FOLDERS
        and (location.kind == "compiled" or _holds_binaries(root / top))
    )


def is_stray(module: str) -> bool:
    """Whether importing `module` would run a file that merely lies on `sys.path`.

    Anyone who supplies a model can put such a file beside it, under a library's name.
    """
    top = module.partition(".")[0]
    if top in sys.modules or (location := locate(top)) is None or is_installed(location):
        return False
    folders = {Path(os.path.abspath(entry)) for entry in sys.path} - {Path.cwd()}
    return not any(d.editable and top in d.modules for f in folders for d in _distributions_in(f))


class _StrayRefuser:
    """A finder for one thread. It finds nothing, and stops the search for a stray module."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is None and self._thread == threading.get_ident() and is_stray(name):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def strays_refused() -> Iterator[None]:
    """For importing a library, which may try others: `torch._dynamo` would run any `triton.py`."""
    finder = _StrayRefuser()
    # A new list, since another thread may be going through this one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]


@lru_cache(maxsize=256)
def _holds_binaries(folder: Path) -> bool:
    return any(file.suffix in (".so", ".pyd") for file in folder.rglob("*"))
