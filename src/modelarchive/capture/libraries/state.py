"""Which of a carried library's variables are stored: its settings, and the registries in use.

Whatever a fresh copy makes by itself is left to it, which keeps sentinels and singletons the same.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from types import FunctionType, ModuleType

from modelarchive.capture.libraries.registries import Registry, code_in
from modelarchive.capture.libraries.trial import Trial
from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.literals import literal
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.naming import home_of
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.state.changes import ByValue, StateChange
from modelarchive.restore.likeness import is_credential
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.nodes import AssignmentNode, parameters
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.slicing.modules import DRAWS
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import CodeUses, Use

_CONTAINERS = (dict, list, set)
_READERS = frozenset({"environ", "getenv"})
_ENVIRONMENT = re.compile(r"(?i)(^|_)env(_|$)")
#: A path, an address, or what looks like a key.
_PRIVATE = re.compile(r"[/\\@]|\w{20}")
_AVAILABLE = re.compile(r"(?i)_available$")
_FLAGS = (bool, int, float, str, type(None))


class LibraryState:
    def __init__(self, program: LiveCodebase, strings: Callable[[], Collection[str]]) -> None:
        self._program, self._strings = program, strings
        #: The values that only importing the copy can tell about.
        self.doubtful: list[StateChange] = []
        #: The names that other modules have imported them by.
        self._borrowed: list[StateChange] = []
        #: Each value that is stored, and what of it is. Other modules may hold it too.
        self._stored: dict[int, tuple[object, object]] = {}
        self._labels: set[tuple[LiveSource, str]] = set()
        self._index = _NameIndex()

    def select(self, change: StateChange) -> Iterator[StateChange]:
        """What is stored at once of a value that the library's source may not give again."""
        source, name, value = change.source, change.name, change.value
        if not source.library:
            if self._is_imported_from_a_library(change) and type(value) not in _FLAGS:
                self._borrowed.append(change)
            else:
                yield change
            return
        if change.owner and not name.startswith("__") and not hasattr(type(value), "__get__"):
            reads = self._program.slicer.attributes.get(name, Ring.NONE)
            change = change._replace(ring=min(change.ring, reads))
        # A long text that only `push_to_hub` and its like read is most likely a token or a path.
        is_private = change.ring < Ring.FORWARD and type(value) is str and _may_be_private(value)
        if change.ring < Ring.PUBLIC or is_credential(name, value) or is_private:
            return
        if not change.owner and not self.is_read_by_the_model(source, name):
            return
        is_from_outside = _reads_the_environment(source, change.owner, name)
        if is_from_outside and (change.ring < Ring.FORWARD or _may_be_private(value)):
            # A table of settings may have been changed since, and an equal one is not stored.
            self.doubtful += [change] * (change.ring is Ring.FORWARD and type(value) is not str)
            return
        # The machine that loads it may have other variables, and other optional libraries.
        is_flag = not change.owner and type(value) in _FLAGS and _asks_for_a_library(source, name)
        if (is_from_outside or is_flag) and change.ring is Ring.FORWARD:
            yield self._narrowed(change._replace(is_certain=False))
        elif self._is_imported_from_a_library(change):
            self._borrowed.append(change)
        else:
            self.doubtful.append(change)

    def differing(self, trial: Trial) -> Iterator[StateChange]:
        """Those of the doubtful values that a fresh copy of the library turns out not to have."""
        doubtful, self.doubtful = self.doubtful, []
        for change in doubtful:
            source, value = change.source, change.value
            if trial.remakes(change):
                self._want_code_in(value, change.ring)
                continue
            is_own = self._is_an_instance_of_its_own(source, value) and not change.is_certain
            if not (is_own and trial.differs_only_in_attributes(change)):
                yield self._narrowed(change._replace(is_certain=True))
            elif not source.imports_binding(change.name):
                # It is set in place, since other code holds it too.
                owner = ".".join(filter(None, [change.owner, change.name]))
                for name, held in vars(value).items():
                    part = change._replace(owner=owner, name=name, value=held, is_certain=True)
                    if trial.remakes(part):
                        self._want_code_in(held, change.ring)
                    elif not is_credential(name, held):
                        yield self._narrowed(part)
        yield from (self._narrowed(c) for c in self._borrowed if id(c.value) in self._stored)
        self._borrowed = [c for c in self._borrowed if id(c.value) not in self._stored]

    def _want_code_in(self, value: object, ring: Ring) -> None:
        """What a value holds is as near to the outputs as it is, however the copy came by it."""
        for code in [*code_in(value), *([value] if isinstance(value, FunctionType) else [])]:
            source = self._program.known_source(home_of(code))
            name = code.__qualname__.partition(".")[0]
            # A wrapper's factory has run, and a method is reached through its class.
            if (
                source
                and source.library
                and name == code.__qualname__
                and source.is_definition(name)
            ):
                self._program.slicer.want(source, (name,), ring, deferred=True, use=Use.VALUE)

    def _is_imported_from_a_library(self, change: StateChange) -> bool:
        source = change.source
        return (
            not change.owner
            and any(
                source.imported(entry) is change.value
                and isinstance(self._program.find(entry.module), LibrarySource)
                for entry in source.imports_binding(change.name)
            )
            and len(source.binders(change.name)) == 1
        )

    def is_stored(self, source: LiveSource, label: str) -> bool:
        """Whether a variable is, or any part of it."""
        return (source, label) in self._labels

    def as_stored(self, value: object) -> object:
        return self._stored.get(id(value), (value, value))[1]

    def _narrowed(self, change: StateChange) -> StateChange:
        label = ".".join(filter(None, [change.owner, change.name]))
        self._labels.update((change.source, each) for each in lineage(label))
        if id(change.value) not in self._stored:
            table = Registry(self._program, change.source, change.name, change.ring, self._strings)
            self._stored[id(change.value)] = (change.value, table.narrowed(change.value))
        return change._replace(value=self._stored[id(change.value)][1])

    def _is_an_instance_of_its_own(self, source: LiveSource, value: object) -> bool:
        kind = type(value)
        return (
            not isinstance(value, type | FunctionType | ModuleType | ByValue)
            and isinstance(getattr(value, "__dict__", None), dict)
            and kind.__setattr__ is object.__setattr__
            and _is_in_the_package(source, kind.__module__)
        )

    def is_read_by_the_model(self, source: LiveSource, name: str) -> bool:
        """False if it serves only the import, or only the code that fills it, as a cache does."""
        users = self._users(source, name)
        if not users:
            return users is None
        # A flag that says a cache is full must not be stored without it.
        written = {changed.partition(".")[0] for code in users for changed in code.changes}
        variables = {
            n for n in written if any(isinstance(b.node, AssignmentNode) for b in source.binders(n))
        }
        return not all(
            (others := self._users(source, each)) and _is_cache(source, each, others)
            for each in {name, *variables}
        )

    def _users(self, source: LiveSource, name: str) -> list[CodeUses] | None:
        """The module's functions that read a variable after import. None if other code may."""
        slicer, index = self._program.slicer, self._index
        index.catch_up(slicer)
        readers = [c for c in index.readers.get(name, ()) if slicer.ring_of(c) >= Ring.PUBLIC]
        if not readers or name in index.renamed:
            return None
        at_import = self._program.rationing.run_only_at_import()
        users = [code for code in readers if code not in at_import and code not in index.eager]
        return users if all(slicer.code[code][0] is source for code in users) else None


class _NameIndex:
    """Who reads each name. A large library has too much code to search for every variable."""

    def __init__(self) -> None:
        self.readers: dict[str, list[CodeUses]] = {}
        #: The names that some module imports under another name.
        self.renamed: set[str | None] = set()
        self.eager: set[CodeUses] = set()
        self._codes = self._statements = 0

    def catch_up(self, slicer: Slicer) -> None:
        """A slicer only ever adds to what it keeps."""
        for code in islice(reversed(slicer.code), len(slicer.code) - self._codes):
            names = {name for path, _ in code.uses for name in path}
            for name in names | {via.name for _, via in code.uses if via and via.name}:
                self.readers.setdefault(name, []).append(code)
        for statement in islice(reversed(slicer.kept), len(slicer.kept) - self._statements):
            self.eager.add(statement.eager)
            self.renamed.update(each.name for each in statement.imports if each.name != each.binds)
        self._codes, self._statements = len(slicer.code), len(slicer.kept)


def _is_in_the_package(source: LiveSource, module: str) -> bool:
    return source.plain_name(module).partition(".")[0] == source.name.partition(".")[0]


def _reads_the_environment(source: LiveSource, owner: str, name: str) -> bool:
    """By itself, or through a helper such as `env_flag`."""
    helpers = {
        each
        for statement in source.statements
        for each in statement.binds
        if (statement.imports and _ENVIRONMENT.search(each))
        or any(_READERS & code.attributes for code in statement.bodies.values())
        if not isinstance(statement.node, ast.ClassDef)
    }
    if not owner:
        return source.depends_on(name, _READERS | helpers)
    members = (m for binder in source.binders(owner) for m in getattr(binder.node, "body", ()))
    return any(
        words_of(ast.unparse(member)) >= {name}
        and words_of(ast.unparse(member)) & (_READERS | helpers)
        for member in members
        if isinstance(member, AssignmentNode)
    )


def _may_be_private(value: object) -> bool:
    """Whether it may be a credential or a path, and so is no switch, number or choice of code."""
    if isinstance(value, str):
        return _PRIVATE.search(value) is not None
    return not (type(value) in _FLAGS or callable(value) or isinstance(value, ByValue))


def _asks_for_a_library(source: LiveSource, name: str) -> bool:
    is_by_trying = any(
        binder.imports for binder in source.binders(name)
    ) and not source.imports_binding(name)
    return is_by_trying or source.depends_on(name, {"find_spec"}) or bool(_AVAILABLE.search(name))


def _is_cache(source: LiveSource, name: str, users: Collection[CodeUses]) -> bool:
    """Whether it starts empty, and each function that reads it also fills it."""
    is_container = isinstance(source.globals.get(name), _CONTAINERS)
    live, starts = (
        source.globals.get(name),
        [getattr(b.node, "value", None) for b in source.binders(name)],
    )
    is_plain = isinstance(live, dict) and literal(live) is not None
    if is_plain and any(isinstance(start, ast.Constant) for start in starts):
        return False  # They are settings that are made on first use.
    if not (is_container or name.startswith("_")) or not all(_writes(u, name) for u in users):
        return False
    for statement in source.statements:
        if writers := [body for body in statement.bodies.values() if _writes(body, name)]:
            has_a_setter = any(body not in users for body in writers)
            if (
                not is_container
                if has_a_setter
                else not _only_remembers(statement.node, name, is_plain)
            ):
                return False
    return all(map(_is_empty, starts))


def _writes(code: CodeUses, name: str) -> bool:
    return any(changed.partition(".")[0] == name for changed in code.changes)


def _only_remembers(function: ast.AST, name: str, is_plain: bool) -> bool:
    """False if it counts, draws at random, or sets `name` to what it is given."""
    given: set[str] = set()
    for node in ast.walk(function):
        match node:
            case ast.FunctionDef():
                given.update(each.arg for each in parameters(node))
            case ast.AugAssign(target=target) if re.match(rf"{name}\b", ast.unparse(target)):
                return False
            case ast.Assign(targets=[ast.Name(id=target)], value=new):
                if target == name and given & {getattr(each, "id", "") for each in ast.walk(new)}:
                    return False
            case ast.Assign(
                targets=[ast.Subscript(value=ast.Name(id=target))], value=ast.Name(id=new)
            ):
                if is_plain and target == name and new in given:
                    return False
            case ast.Attribute(attr=word) if DRAWS.fullmatch(word):
                return False
    return True


def _is_empty(value: ast.expr | None) -> bool:
    match value:
        case ast.Constant(value=None | False) | ast.Dict(keys=[]) | ast.List(elts=[]):
            return True
        case ast.Call(args=[] | [ast.Name(id="dict" | "list" | "set")], keywords=[]):
            return True
    return False
