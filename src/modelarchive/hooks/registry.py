"""The hooks and reducers that are registered, by the user and by installed packs."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from modelarchive.environment.installed import Distribution, distributions
from modelarchive.errors import MigrationError
from modelarchive.hooks.targets import Condition, is_under, op_spelling
from modelarchive.releases import Stack, library_name, parse_stack, release_numbers
from modelarchive.util.signals import handlers_deferred

ENTRY_POINT_GROUP = "modelarchive.migrations"
#: The pack of every hook that no installed pack registered.
USER = "user"
#: The libraries that others build on, in the order in which their hooks run.
FOUNDATIONS = ("python", "torch", "numpy")
#: Other frameworks. Their hooks translate the files that they wrote, and see no others.
FRAMEWORKS = ("megengine",)

HookKind = Literal["op", "functional", "tensor-method", "module", "import", "rename", "adapter"]


@dataclass(frozen=True)
class Boundary:
    """The first release of a library that has a change."""

    library: str
    version: str = field(compare=False)
    numbers: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Boundary:
        match = re.fullmatch(r"\s*([A-Za-z0-9][\w.-]*)\s*<\s*(\d[\w.+!-]*)\s*", str(text))
        if match is None:
            raise ValueError(
                f"{text!r} is not a boundary. Name the first release that has the change, "
                'as in "acme<2".'
            )
        return cls(library_name(match[1]), match[2], release_numbers(match[2]))

    def __str__(self) -> str:
        return f"{self.library}<{self.version}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Hook:
    """One registration, for one target."""

    kind: HookKind
    #: The dotted name that it looks for. Empty for an import hook that sees everything.
    name: str
    #: The target as the hook's author wrote it.
    target: str
    boundary: Boundary | None
    id: str
    revision: int
    pack: str
    #: The module that registered it.
    module: str
    #: The hook's own function, or the adapter. None for a rename.
    function: Callable[..., Any] | None = None
    when: Condition = ()
    harmless: bool = False
    #: A rename's new name, and the new names of its keywords.
    destination: str = ""
    keywords: dict[str, str] = field(default_factory=dict)
    per_module: bool = False
    #: The modules of a library that it makes run without their binaries. Such a hook has no
    #: `name`, since a hook that names a library leads to its installed release.
    mends: str = ""

    @property
    def summary(self) -> str:
        if self.function is None:
            return f"Renamed to {op_spelling(self.destination)}."
        return (self.function.__doc__ or "").strip().partition("\n")[0]

    @cached_property
    def slot(self) -> tuple[object, ...]:
        """What two hooks of one pack may not have in common."""
        if self.kind == "import":
            return self.kind, self.id, self.name, self.mends
        return self.kind == "module", self.name, self.boundary, self.when

    @cached_property
    def order(self) -> tuple[object, ...]:
        """Oldest boundary first; within one, renames last and the most specific name first."""
        library, numbers = (b.library, b.numbers) if (b := self.boundary) else ("", ())
        ranks = ("", *FOUNDATIONS)
        rank = ranks.index(library) if library in ranks else len(ranks)
        stage = {"module": 0, "rename": 2}.get(self.kind, 1)
        depth = 0 if self.kind in ("module", "import") else -self.name.count(".")
        return rank, library, numbers, stage, self.pack != USER, depth


@dataclass(frozen=True, eq=False, kw_only=True)
class Reducer:
    """How `save` stores the instances of one class."""

    #: A dotted name of the class.
    name: str
    function: Callable[[Any], tuple[Any, ...] | None]
    pack: str
    #: The module that defines the function.
    module: str

    @property
    def slot(self) -> tuple[object, ...]:
        return "reducer", self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Review:
    """A pack's word on a definition whose text changed, and for which it has no edit."""

    name: str
    boundary: Boundary
    #: Whether someone has found that the outputs stay the same.
    is_checked: bool
    pack: str
    module: str
    #: The digests of the class's released texts, for files that quote it.
    quoted: frozenset[str] = frozenset()
    #: The first release that had the old behaviour. Earlier ones are not concerned.
    since: str = "0"

    @property
    def slot(self) -> tuple[object, ...]:
        return "review", self.name, self.boundary


Entry = Hook | Reducer | Review


@dataclass(frozen=True)
class Pack:
    name: str
    #: The module that its entry point names. It and everything under it make up the pack.
    root: str

    def stack(self, constant: str) -> Stack:
        return parse_stack(getattr(sys.modules.get(self.root), constant, None), constant)


#: One for the process, since a hook must also apply in a thread that saves or loads.
_entries: dict[tuple[object, ...], Entry] = {}
_packs_hidden = False


def installed_packs() -> list[Pack]:
    return [pack for found in distributions().values() for pack in _published_by(found)]


@lru_cache(maxsize=4096)
def _published_by(distribution: Distribution) -> list[Pack]:
    # Other libraries' entry points are not parsed, which is faster and cannot fail.
    if ENTRY_POINT_GROUP not in distribution.read_text("entry_points.txt"):
        return []
    points = distribution.entry_points.select(group=ENTRY_POINT_GROUP)
    return [Pack(point.name, point.module) for point in points]


def pack_of(module: str) -> Pack | None:
    return _pack_of(module, tuple(sys.path))


@lru_cache(maxsize=1024)
def _pack_of(module: str, _path: tuple[str, ...]) -> Pack | None:
    owners = [pack for pack in installed_packs() if is_under(module, pack.root)]
    return max(owners, key=lambda pack: len(pack.root), default=None)


def add(entry: Entry, replace: bool) -> None:
    key = (entry.pack, *entry.slot)
    if isinstance(first := _entries.get(key), Hook) and not replace:
        where = f" for {first.boundary}" if first.boundary else ""
        raise ValueError(
            f"{first.target or first.id} already has a hook{where}: {first.id}, from "
            f"{first.module}. Pass replace=True to replace it."
        )
    if isinstance(first, Reducer):
        del _entries[key]  # The latest must win, also over another name of its class.
    _entries[key] = entry


def is_taken(hook: Hook) -> bool:
    return (hook.pack, *hook.slot) in _entries


def load_packs() -> list[Pack]:
    """Import the installed packs, which registers their hooks."""
    packs = [] if _packs_hidden else installed_packs()
    for pack in packs:
        if pack.root not in sys.modules:
            what = f"The migration pack {pack.name!r} ({pack.root})"
            with handlers_deferred(), _all_or_nothing(what):
                importlib.import_module(pack.root)
        else:
            # This waits for another thread that has registered only some of its hooks so far.
            importlib.import_module(pack.root)
    return packs


def load_hook_file(path: str | os.PathLike[str]) -> None:
    """Run a file of the user's own hooks."""
    file = Path(path).resolve()
    name = re.sub(r"\W|^(?=\d)", "_", file.stem)
    if getattr(sys.modules.get(name), "__file__", None) != str(file) and name in sys.modules:
        name += "_" + hashlib.sha256(os.fsencode(file)).hexdigest()[:8]
    with _all_or_nothing(f"The hook file {path}"):
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None:
            raise ImportError("it is not a .py file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))


@contextmanager
def _all_or_nothing(what: str) -> Iterator[None]:
    before, imported = dict(_entries), set(sys.modules)
    try:
        yield
    except Exception as error:
        for key in _entries.keys() - before.keys():
            # Otherwise a second attempt would not run the module, and its hooks would be lost.
            if (module := _entries.pop(key).module) not in imported:
                sys.modules.pop(module, None)
        raise MigrationError(
            f"{what} cannot be loaded: {type(error).__name__}: {error}",
            remedy="Repair or remove it. Without its hooks, outputs could change unnoticed.",
        ) from error


def registered() -> list[Hook]:
    """Every hook that is in force, in the order in which they run."""
    return list(_in_force()[0])


def reviews() -> list[Review]:
    """Those in force. The user's word on a name replaces a pack's."""
    return list(_in_force()[1])


def _in_force() -> tuple[list[Hook], list[Review]]:
    packs = (*(pack.name for pack in load_packs()), USER)
    return _arranged(packs, tuple(_entries.copy().values()))


@lru_cache(maxsize=4)
def _arranged(
    packs: tuple[str, ...], entries: tuple[Entry, ...]
) -> tuple[list[Hook], list[Review]]:
    """Every load asks several times, and the entries seldom change."""
    hooks = [e for e in entries if isinstance(e, Hook) and e.pack in packs]
    marks = [e for e in entries if isinstance(e, Review)]
    by_slot = {e.slot: e for pack in packs for e in marks if e.pack == pack}
    return sorted(hooks, key=lambda hook: hook.order), list(by_slot.values())


def reducers(*, ask_packs: bool) -> list[Reducer]:
    """Every reducer that is in force: the user's first, and within a pack the latest first."""
    packs = [USER, *(pack.name for pack in load_packs())] if ask_packs else [USER]
    return [reducer for pack in packs for reducer in reducers_of(pack)]


def reducers_of(pack: str) -> list[Reducer]:
    entries = reversed(_entries.copy().values())
    return [entry for entry in entries if isinstance(entry, Reducer) and entry.pack == pack]


@contextmanager
def scoped_hooks(*, packs: bool = True) -> Iterator[None]:
    """Forget, on leaving, the user's hooks and reducers that were registered inside.

    With `packs=False`, those of installed packs do not apply inside.
    """
    global _packs_hidden
    own = {key: entry for key, entry in _entries.copy().items() if entry.pack == USER}
    hidden, _packs_hidden = _packs_hidden, not packs
    try:
        yield
    finally:
        _packs_hidden = hidden
        # What was there before is never taken out, since another thread may be using it.
        for key, entry in _entries.copy().items():
            if entry.pack == USER and key not in own:
                _entries.pop(key, None)
        _entries.update(own)
