"""Source files as the slicer needs them: of any age, and with their training left out."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from modelarchive.contents import decode_source
from modelarchive.repos.notebooks import script_of
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import DefinitionNode
from modelarchive.syntax.parse import parse
from modelarchive.syntax.python2 import Python3Copy, needs_python_3, python_3_copy
from modelarchive.syntax.slicing.modules import Script, SlicedModule, reads_outside, words
from modelarchive.syntax.slicing.statements import Statement

#: The user's `source=`, the file's whole modules, its quoted classes, or `sys.path`.
FoundIn = Literal["given", "carried", "quoted", "sys.path"]

_TRAINS = frozenset({"backward", "zero_grad", "fit", "save", "DataLoader", "load_state_dict"})
_CHEAP_CALLS = frozenset({"device", "is_available", *dir(builtins)}) - {"open", "input", "eval"}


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
        data = file.read_bytes()
        text, encoding = decode_source(data)
        # Python overlooked stray bytes in comments, but parses no text that stands for them.
        if re.search("[\udc80-\udcff]", text):
            text, encoding = data.decode("latin-1"), "latin-1"
        return cls(text, origin, file.name == "__init__.py", file, encoding)

    @cached_property
    def copy(self) -> Python3Copy:
        return python_3_copy(self.text)

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.copy.text)

    def needs_python_3(self, source: SlicedModule) -> bool:
        return not self.copy.python2 and needs_python_3(self.tree, source.futures)


def follow_implicit_imports(source: SlicedModule, exists: Callable[[str], bool]) -> None:
    """In a package, Python 2 looked for `import x` beside the importer first."""

    def resolved(entry: Import) -> Import:
        prefix = source.package + "."
        if entry.module == "__future__" or not exists(prefix + entry.top_level):
            return entry
        return replace(entry, module=prefix + entry.module, target=prefix + entry.target)

    if not source.package or "absolute_import" in source.futures:
        return
    for statement in source.statements:
        statement.imports = list(map(resolved, statement.imports))
        for code in statement.code():
            code.imports = list(map(resolved, code.imports))
            code.uses = {(path, via and resolved(via)): None for path, via in code.uses}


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


class TrainingScript(Script):
    """A script whose variables have no recorded values, so that keeping one means running it."""

    #: Whether constructors will run, and so need their variables too.
    builds = False

    def __init__(self, name: str, text: str) -> None:
        super().__init__(name, text)
        #: Variables that a `forward` reads, with the statement left out that also sets them.
        self.unsettled: dict[str, Statement] = {}

    def providers(self, path: tuple[str, ...], core: bool, deferred: bool) -> list[Statement]:
        found = super().providers(path, core, deferred)
        if not (core or self.builds):
            return [statement for statement in found if self._is_cheap(statement, set())]
        training = [statement for statement in found if trains(self, statement)]
        if training:
            self.unsettled[path[0]] = training[0]
        return [statement for statement in found if statement not in training]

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
