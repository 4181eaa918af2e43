"""Source files as the slicer needs them: of any age, and with their training left out."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from modelarchive.contents import decode_source
from modelarchive.environment.installed import Distribution, is_platform
from modelarchive.releases import Release
from modelarchive.repos.notebooks import script_of
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import DefinitionNode
from modelarchive.syntax.parse import parse, parses
from modelarchive.syntax.python2 import Python3Copy, needs_python_3, python_3_copy
from modelarchive.syntax.slicing.library import LibraryModule
from modelarchive.syntax.slicing.modules import SlicedModule, reads_outside, words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.scripts import Script
from modelarchive.syntax.slicing.statements import AccessPath, Statement

#: The user's `source=`, the file's whole modules, its quoted classes, or `sys.path`.
FoundIn = Literal["given", "carried", "quoted", "sys.path"]

_TRAINS = frozenset({"backward", "zero_grad", "fit", "save", "DataLoader", "load_state_dict"})
_CHEAP_CALLS = frozenset({"device", "is_available", *dir(builtins)}) - {"open", "input", "eval"}
PYTHON_3 = Release("3", "inferred", "3")


@dataclass(eq=False)
class FoundModule:
    """A module's whole text, and where it came from."""

    text: str
    origin: FoundIn
    is_package: bool = False
    file: Path | None = None
    encoding: str = "utf-8"

    @classmethod
    def read(cls, file: Path, origin: FoundIn) -> FoundModule:
        if file.suffix == ".ipynb":
            return cls(script_of(file.read_bytes()), origin, file=file)
        return cls.of(file.read_bytes(), origin, file.name == "__init__.py", file)

    @classmethod
    def of(
        cls, data: bytes, origin: FoundIn, is_package: bool, file: Path | None = None
    ) -> FoundModule:
        text, encoding = decode_source(data)
        # Python overlooked stray bytes in comments, but parses no text that stands for them.
        if re.search("[\udc80-\udcff]", text):
            text, encoding = data.decode("latin-1"), "latin-1"
        return cls(text, origin, is_package, file, encoding)

    @cached_property
    def copy(self) -> Python3Copy:
        return python_3_copy(self.text)

    @property
    def tree(self) -> ast.Module:
        return self.copy.tree


class RepoModule(SlicedModule):
    """A module that was found. It is parsed only once something in it is needed."""

    def __init__(
        self,
        name: str,
        found: FoundModule,
        assumed: Release = PYTHON_3,
        exists: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`assumed` is the Python that it was written for, unless its syntax says otherwise."""
        super().__init__(name, found.text, found.is_package)
        self.found, self._assumed, self._exists = found, assumed, exists
        self.file, self.folder = found.file, found.file and found.file.parent

    @cached_property
    def _copy(self) -> Python3Copy | SyntaxError:
        try:
            return self.found.copy
        except SyntaxError as error:
            return error

    @property
    def error(self) -> SyntaxError | None:
        """Why no Python accepts it. Then only its imports are followed."""
        return self._copy if isinstance(self._copy, SyntaxError) else None

    @cached_property
    def text(self) -> str:
        return _imports_in(self.raw_text) if self.error else self.found.copy.text

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text) if self.error else self.found.tree

    @cached_property
    def python(self) -> Release:
        if self.error:
            return self._assumed
        is_python_2, is_assumed = self.found.copy.python2, self._assumed.precedes("3")
        if is_python_2 and not is_assumed:
            return Release("2.7", "inferred", None, "3", ("only Python 2 accepts its syntax",))
        if is_assumed and not is_python_2 and needs_python_3(self.tree, self.futures):
            return Release("3.6", "inferred", "3", None, ("only Python 3 accepts its syntax",))
        return self._assumed

    def respell(self, entry: Import) -> Import:
        """In a package, Python 2 looked for `import x` beside the importer first."""
        prefix = self.package + "."
        if (
            self.package
            and self.python.precedes("3")
            and "absolute_import" not in self.futures
            and entry.module != "__future__"
            and self._exists(prefix + entry.top_level)
        ):
            return replace(entry, module=prefix + entry.module, target=prefix + entry.target)
        return entry


class ReleaseModule(LibraryModule, RepoModule):
    """A module of a library's release, which has never been imported here."""

    distribution: Distribution
    reaches_out: Callable[[Statement], bool]

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        """Off the forward path, a variable is not worth writing files or using the network for."""
        found = super().providers(path, ring, deferred)
        is_spared = ring < Ring.FORWARD and any(map(self.reaches_out, found))
        return [] if is_spared and not self._defines_with(path[0]) else found

    def _defines_with(self, name: str) -> bool:
        definitions = (each for each in self.statements if isinstance(each.node, DefinitionNode))
        return any(path[0] == name for each in definitions for path, _ in each.eager.uses)

    def nearest_ring(self, entry: Import) -> Ring:
        """A library puts off importing the libraries that most models never come to."""
        is_own = entry.top_level in self.distribution.modules or is_platform(entry.module)
        return Ring.PUBLIC if entry.deferred and not is_own else Ring.FORWARD

    def render(self, kept: Collection[Statement]) -> str:
        """`__all__` may list made-up names, or those of a star import, which are left out."""
        text, listed = super().render(kept), [s for s in self.binders("__all__") if s in kept]
        modules = (f"{self.name}.{name}" for each in listed for name in each.strings)
        is_open = listed and (self.stars() or self.scopes.has_hidden_names)
        if is_open and not (self.is_package and any(map(self._exists, modules))):
            return f"{text}\n__all__ = [name for name in __all__ if name in globals()]\n"
        return text


def _imports_in(text: str) -> str:
    """The imports of a text that does not parse, as a module in which all of them are needed."""
    pattern = r"(?m)^[ \t]*((?:from +[\w.]+ +)?import +(?:[\w.]+(?: +as +\w+)?(?: *, *\w+)*|\*))"
    statements = [line for line in re.findall(pattern, text) if parses(line)]
    return "\n".join([*statements, "globals()"])


def trains(source: SlicedModule, statement: Statement) -> bool:
    """Whether running a statement, with the functions that it calls, looks like training."""
    if isinstance(statement.node, DefinitionNode):
        return False
    running = [statement.eager, *source.called_by(statement.eager)]
    return any(not _TRAINS.isdisjoint(code.attributes | code.calls) for code in running)


def is_script(source: SlicedModule) -> bool:
    """Whether importing a module would train, as a script with no main guard does."""
    return any(
        trains(source, statement) and "load_state_dict" not in words(statement)
        for statement in source.statements
    )


class TrainingScript(RepoModule, Script):
    """A script whose variables have no recorded values, so that keeping one means running it."""

    @cached_property
    def unsettled(self) -> dict[str, Statement]:
        """Variables that the model reads, each with a statement left out that also sets it."""
        return {}

    def providers(self, path: tuple[str, ...], ring: Ring, deferred: bool) -> list[Statement]:
        found = super().providers(path, ring, deferred)
        if ring is Ring.FORWARD or not deferred:
            kept = [statement for statement in found if not trains(self, statement)]
        else:
            kept = [statement for statement in found if self._is_cheap(statement, set())]
        # Off the forward path, a variable that is left out whole raises when it is read.
        if kept != found and (ring is Ring.FORWARD or (ring is Ring.PUBLIC and kept)):
            self.unsettled[path[0]] = next(each for each in found if each not in kept)
        return kept

    def _is_cheap(self, statement: Statement, seen: set[Statement]) -> bool:
        """Whether it, and all that it needs, only defines things."""
        if statement in seen or statement.imports:
            return True
        seen.add(statement)
        if not isinstance(statement.node, DefinitionNode):
            calls = {call.rpartition(".")[2] for call in statement.eager.calls}
            if reads_outside(statement) or not calls <= _CHEAP_CALLS:
                return False
        return isinstance(statement.node, DefinitionNode) or all(
            self._is_cheap(provider, seen)
            for path, _ in statement.eager.uses
            for provider in [*self.binders(path[0]), *self.changers(path[0])]
        )
