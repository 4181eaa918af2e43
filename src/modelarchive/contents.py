"""`Contents`: everything in a file, inert. Every reader yields it and every writer takes it."""

from __future__ import annotations

import io
import tokenize
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3

from modelarchive.graph.nodes import Graph, Name, Storage
from modelarchive.releases import Stack

#: The first codebase. Those of other archives in the same graph are `src_2`, `src_3`, ...
MAIN_CODEBASE = "src"
#: The package of a codebase that holds the modules which hooks added.
ADAPTERS = "_adapters"

#: Manifest fields of a later minor version, which are carried through a migration unread.
Unknown = dict[str, Any]


@dataclass
class History:
    """What a graph or a module was written for, and what has been done to it since."""

    written_for: Stack = field(default_factory=dict)
    #: The revision of each hook that was applied, by id, in the order applied.
    applied: dict[str, int] = field(default_factory=dict)
    #: Warnings that still hold once the hooks have run, so every later load repeats them.
    doubts: list[str] = field(default_factory=list)
    unknown: Unknown = field(default_factory=dict)
    #: By library off the platform, the release that hooks brought the archive to. Only a graph's.
    brought_to: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LibraryPart:
    """What ties a carried module to its library, so that an installed release can be compared."""

    library: str
    #: The digest of the whole file, of which the module keeps only what the model needs.
    whole: str
    #: The names that the outputs rest on, and the methods among them, as "Block.forward".
    reached: tuple[str, ...] = ()
    #: A digest of the value of each such name, and of each class attribute that the model reads.
    values: dict[str, str] = field(default_factory=dict)


@dataclass
class Library:
    """A distribution of which a codebase carries what the model needs."""

    version: str
    #: Its top-level modules.
    modules: tuple[str, ...]
    license: str = ""
    #: Paths among the codebase's files.
    license_files: tuple[str, ...] = ()
    #: Why no index has this very code, as "installed from git".
    provenance: str = ""
    #: Its variables and methods to which the saving process had given other values.
    altered: tuple[str, ...] = ()
    #: The namespaces of the torch operators that it defines, which each load renames.
    operators: tuple[str, ...] = ()
    #: It was taken from a release's text alone, and no run has shown that the copy imports.
    untried: bool = False
    #: Set once the model has been moved to this installed release, and the copy put aside.
    replaced_by: str = ""
    unknown: Unknown = field(default_factory=dict)


@dataclass(eq=False)
class SourceModule:
    """One Python module. `text` keeps its line ends, and encodes back to the file's bytes."""

    name: str
    #: Relative to the codebase, with forward slashes. A package's ends in `__init__.py`.
    path: str
    text: str
    history: History = field(default_factory=History)
    #: An "adapter" was written by a hook. A "traced" module is a traced graph's `forward`.
    role: Literal["module", "adapter", "traced"] = "module"
    #: The text before any hook changed it; None if none has.
    original: str | None = None
    encoding: str = "utf-8"
    unknown: Unknown = field(default_factory=dict)
    #: Set if it is a part of a carried library.
    part: LibraryPart | None = None

    @property
    def is_package(self) -> bool:
        return self.path.rpartition("/")[2] == "__init__.py"

    @property
    def package(self) -> str:
        """What relative imports in this module start from."""
        return self.name if self.is_package else self.name.rpartition(".")[0]

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding, "surrogateescape")


def module_path(name: str, is_package: bool = False) -> str:
    return name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def text_digest(text: str) -> str:
    """Line ends do not count, since git and some installers change them."""
    data = text.replace("\r\n", "\n").encode("utf-8", "surrogateescape")
    return "blake3:" + blake3(data).hexdigest()


def decode_source(data: bytes) -> tuple[str, str]:
    """A source file's text and encoding, as Python would read it; stray bytes are kept."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return data.decode(encoding, "surrogateescape"), encoding
    except (SyntaxError, UnicodeError, LookupError):
        return data.decode("utf-8", "surrogateescape"), "utf-8"


@dataclass(eq=False)
class Codebase:
    """Modules that import one another by name. Each codebase loads into its own namespace.

    A dotted name's parents that are not in `modules` are empty packages.
    """

    modules: dict[str, SourceModule] = field(default_factory=dict)
    #: Data files that the code reads, by path relative to the codebase.
    files: dict[str, bytes] = field(default_factory=dict)
    #: Optional imports that failed when the model was saved, and so must fail when it is loaded.
    absent: set[str] = field(default_factory=set)
    #: Installed modules that only code off the forward path uses. Where one is missing, importing
    #: it succeeds and its first use raises.
    optional: set[str] = field(default_factory=set)
    unknown: Unknown = field(default_factory=dict)
    #: By the canonical name of the distribution.
    libraries: dict[str, Library] = field(default_factory=dict)
    #: By top-level module, the warning for an optional library that is now at another release.
    #: It is true only of this machine, and so is not stored.
    moved: dict[str, str] = field(default_factory=dict)
    #: The model came from a GPU, which its tensors no longer show.
    ran_on_a_gpu: bool = False

    def modules_of(self, library: str) -> list[SourceModule]:
        return [m for m in self.modules.values() if m.part and m.part.library == library]

    def add_library(
        self, name: str, version: str, license: str, notices: dict[str, bytes]
    ) -> Library:
        """List a library whose modules have been added, and store its licence files."""
        files = {f"licenses/{name}/{path}": data for path, data in notices.items()}
        tops = {module.name.partition(".")[0] for module in self.modules_of(name)}
        self.files |= files
        self.libraries[name] = Library(version, tuple(sorted(tops)), license, tuple(files))
        return self.libraries[name]

    def data_files(self) -> dict[str, bytes]:
        """The files that code may read, which the licences are not."""
        licenses = {path for each in self.libraries.values() for path in each.license_files}
        return {path: data for path, data in self.files.items() if path not in licenses}


@dataclass
class ReferenceStack:
    """The old stack that gave the examples their outputs."""

    releases: dict[str, str]
    #: How many of the examples, counted from the first.
    examples: int
    #: What its run does not cover.
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        pins = ", ".join(f"{name} {version}" for name, version in self.releases.items())
        which = "example has" if self.examples == 1 else f"{self.examples} examples have"
        return [f"The first {which} the outputs that the old file gave on {pins}.", *self.notes]


@dataclass
class SourceFiles:
    """Where on this machine an older file's source was found."""

    #: What stood on `sys.path`.
    roots: list[Path] = field(default_factory=list)
    #: Each module's file. None if no file can be imported as it, as for a script or a quote.
    modules: dict[str, Path | None] = field(default_factory=dict)
    #: The top-level modules that were fetched or only quoted, which an installed one may replace.
    spare: set[str] = field(default_factory=set)
    #: Keeps the temporary folders among them from being removed.
    holder: object = None


@dataclass(eq=False)
class Contents:
    graph: Graph
    #: The history of `graph` and `examples`. Each source module has its own.
    history: History = field(default_factory=History)
    codebases: dict[str, Codebase] = field(default_factory=dict)
    #: The direct bases of the graph's classes and of their ancestors, where they are known.
    classes: dict[Name, tuple[Name, ...]] = field(default_factory=dict)
    #: The distributions that loading needs, each with the top-level modules that it provides.
    requirements: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: Recorded inputs and outputs. The root is a list with one dictionary for each example.
    examples: Graph | None = None
    #: `graph` before any hook changed it; None if none has. The two share unchanged storages.
    original_graph: Graph | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    #: The format that the model was first read from, as "torch-legacy"; None if it was saved live.
    origin: str | None = None
    unknown: Unknown = field(default_factory=dict)
    #: Members of a later minor version, by name.
    unknown_members: dict[str, Storage] = field(default_factory=dict)
    #: By fetched library, its other releases that fit as well and have other code. Not stored.
    rivals: dict[str, list[str]] = field(default_factory=dict)
    reference: ReferenceStack | None = None
    #: Not stored.
    source_files: SourceFiles | None = None
    #: Under `build=`, the keys and indices that led to each state dict, by its name. Not stored.
    checkpoint_places: dict[str, tuple[str | int, ...]] = field(default_factory=dict)

    def graphs(self) -> list[Graph]:
        """The graphs that can be restored."""
        return [self.graph] if self.examples is None else [self.graph, self.examples]

    def modules(self) -> list[SourceModule]:
        return [module for code in self.codebases.values() for module in code.modules.values()]

    def modules_by_name(self) -> dict[str, SourceModule]:
        """By the names that users see: `net` in the first codebase, `src_2:net` in another."""
        return {
            name if folder == MAIN_CODEBASE else f"{folder}:{name}": module
            for folder, code in self.codebases.items()
            for name, module in code.modules.items()
        }
