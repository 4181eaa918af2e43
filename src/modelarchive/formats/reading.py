"""What a format module is given, and what it can declare."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from modelarchive.contents import Codebase
from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import mapped
from modelarchive.files.zips import Zip, open_zip
from modelarchive.formats.evidence import Evidence
from modelarchive.graph.nodes import Graph, Name, Node, Object
from modelarchive.graph.reader import Pickle, read_pickle
from modelarchive.report import Report
from modelarchive.repos import source_texts
from modelarchive.repos.hints import ClassText, Hints

#: What code that takes a file's nodes apart raises when they are not as the format has them.
NODE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(eq=False)
class Reading:
    """One file being read, and what has been learned from it besides its graph."""

    input: Input
    hints: Hints
    report: Report
    catalogue: Catalogue
    evidence: Evidence = field(default_factory=Evidence)
    #: Whole modules and data files that the file carries. Names in the graph are bound to them.
    codebase: Codebase = field(default_factory=Codebase)
    class_texts: dict[Name, ClassText] = field(default_factory=dict)
    #: Calls that the file's pickles make for their effect. They become `Graph.setup`.
    effects: list[Object] = field(default_factory=list)
    #: Modules whose source is needed although no name in the graph says so.
    wanted: set[str] = field(default_factory=set)
    #: What the file says of itself, as JSON values.
    metadata: dict[str, Any] = field(default_factory=dict)
    #: Whether source is looked for. Only then is anything in `missing` an error.
    finds_source: bool = True
    #: What a normaliser needed from the source and did not find, a sentence each.
    missing: list[str] = field(default_factory=list)
    #: A normaliser's name for the format, where it says more than the container's.
    origin: str | None = None
    depth: int = 0
    #: Set by a mere wrapper, such as gzip, to the name of the format that it found inside.
    inner_format: str | None = field(default=None, init=False)

    @cached_property
    def head(self) -> bytes:
        """The first bytes, enough to tell formats apart."""
        return self.input.head(4096)

    @cached_property
    def buffer(self) -> bytes | mmap.mmap:
        """All the bytes, for a parser."""
        return mapped(self.input)

    @cached_property
    def zip(self) -> Zip | None:
        """The members, if the file is a zip."""
        return open_zip(self.input)

    def inside(self, input: Input) -> Reading:
        """The reading of a file within this one. What it learns is learned here too."""
        self.input.limits.require("nesting", self.depth + 1, "The depth of files inside files")
        return replace(self, input=input, depth=self.depth + 1)

    def beside(self, name: str) -> Input:
        """A file that this one names, which must be in its own folder or under it."""
        path = PureWindowsPath(name)
        if not path.parts or path.anchor or ".." in path.parts or re.search("\0|::", name):
            raise self.damaged(f"it names {name!r}, which is not a file in its own folder")
        return self.input.open_beside(name)

    def unpickle(
        self,
        data: bytes | mmap.mmap,
        start: int = 0,
        *,
        persistent: Callable[[Node], Node] | None = None,
        after_build: Callable[[Object, int], int] | None = None,
        large: Callable[[int, int, int], Node] | None = None,
    ) -> Pickle:
        """`read_pickle`, keeping the pickle's effects and what it shows of its Python."""
        parsed = read_pickle(
            data,
            start,
            what=self.input.name,
            persistent=persistent,
            after_build=after_build,
            large=large,
            limits=self.input.limits,
        )
        self.effects += parsed.effects
        self.evidence.add_pickle(parsed)
        return parsed

    def source_texts(self, module: str, filename: str = "") -> list[str]:
        return source_texts(self.hints, module, filename) if self.finds_source else []

    def damaged(self, fault: str) -> CorruptArchiveError:
        return self.input.corrupt(f"is damaged: {fault}")


@dataclass(frozen=True)
class Format:
    """A container format."""

    #: Becomes `Contents.origin`.
    name: str
    recognises: Callable[[Reading], bool]
    #: Returns the root of the graph, as the file spells it: normalisers run afterwards.
    read: Callable[[Reading], Node]


#: Respells what a library pickles, in any container. It edits the graph in place.
Normaliser = Callable[[Graph, Reading], None]
#: Given an object's offset, returns its root, or the `Input` that holds it, and its end.
ReadAt = Callable[[Reading, int], tuple[Node | Input, int]]


@dataclass(frozen=True)
class Serial:
    """A format that shows where it ends, so that another object may follow it in one file."""

    #: Whether an object begins with these bytes.
    starts: Callable[[bytes], bool]
    read_at: ReadAt


class Catalogue(NamedTuple):
    """What a file, or one inside it, may be. The first that fits is taken."""

    formats: tuple[Format, ...]
    serials: tuple[Serial, ...]
