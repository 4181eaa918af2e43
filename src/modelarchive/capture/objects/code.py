"""Classes, functions and modules -> names in a graph, and the source that those names need."""

from __future__ import annotations

import ast
import collections
import re
import sys
from types import FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules import texts
from modelarchive.capture.modules.closures import Factory, class_factory, function_factory
from modelarchive.capture.modules.definitions import members_of
from modelarchive.capture.modules.live import LiveSource, Origin
from modelarchive.capture.modules.naming import find_name, globals_of, home_of
from modelarchive.capture.modules.ownership import Ownership
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.objects.walker import Reduction
from modelarchive.capture.state.changes import Changes
from modelarchive.contents import MAIN_CODEBASE, SourceModule
from modelarchive.environment.installed import location_of
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import FORMAT_MODULE, SET_ATTRIBUTES, Global, Name, installed
from modelarchive.restore.importer import Namespace, namespace_of
from modelarchive.restore.persistence import is_marked
from modelarchive.syntax.slicing.rings import Ring


class CapturedCode:
    """The codebases of one capture."""

    def __init__(self, ownership: Ownership, host: Namespace | None = None) -> None:
        """The carried libraries join the code of `host`, or by default the live code."""
        self.ownership, self.host = ownership, host
        self.programs: dict[Namespace | None, LiveCodebase] = {}
        self.changes: dict[LiveCodebase, Changes] = {}
        #: The installed modules that the graph names.
        self.installed: dict[str, None] = {}
        #: The modules that the graph holds as values.
        self.modules: set[str] = set()
        #: The classes that the graph holds, each with its name if it has one.
        self.classes: dict[type, Name | None] = {}
        #: The namespaces of the operators that the graph holds.
        self.operators: set[str] = set()
        #: The ring of the code that is named from now on.
        self.ring = Ring.FORWARD
        self._installed_sources: dict[int, LiveSource] = {}

    def program(self, namespace: Namespace | None = None) -> LiveCodebase:
        if namespace not in self.programs:
            key = f"{MAIN_CODEBASE}_{len(self.programs) + 1}" if self.programs else MAIN_CODEBASE
            program = LiveCodebase(key, self.ownership, namespace, namespace is self.host)
            self.programs[namespace], self.changes[program] = program, Changes(program)
        return self.programs[namespace]

    def _holder_of(self, home: dict[str, Any]) -> Namespace | None:
        is_carried = self.ownership.library_of(home) is not None
        return self.host if is_carried else namespace_of(str(home.get("__name__")))

    def program_of(self, home: dict[str, Any]) -> LiveCodebase | None:
        """The codebase of the module with these globals. None if it is not archived."""
        return self.program(self._holder_of(home)) if self.ownership.archives(home) else None

    def name(self, home: dict[str, Any], qualname: str) -> Global:
        program = self.program_of(home)
        if program is None:
            self.installed[home["__name__"]] = None
            return installed(home["__name__"], qualname)
        return self._want(program, program.source_of(home), qualname)

    def of_operator(self, operator: object) -> Reduction:
        self.operators.add(str(operator).partition(".")[0])
        return installed("torch", f"ops.{operator}")

    def of_module(self, module: ModuleType) -> Reduction:
        real = vars(module).get("_real", module)
        self.modules.add(real.__name__)
        return self.name(vars(real), "")

    def by_name(self, value: Any, claimed: str | None = None) -> Global | None:
        """The name that will lead to the like of `value` when the archive is loaded."""
        found = find_name(value, claimed)
        if found is None:
            return None
        home, qualname = found
        program = self.program_of(home)
        if program is not None and not program.source_of(home).recreates(qualname, value):
            return None
        return self.name(home, qualname)

    def of_sentinel(self, value: object) -> Global | None:
        """A carried library's marker, as `UNSET = object()`, which its code tells by identity."""
        kind, ownership = type(value), self.ownership
        is_bare = kind.__new__ is object.__new__ and not hasattr(kind, "__slots__")
        if not (ownership.carried and is_bare) or getattr(value, "__dict__", None):
            return None
        modules = list(sys.modules) if kind is object else [kind.__module__]
        for home in map(globals_of, filter(ownership.may_be_carried, modules)):
            for name in [name for name, held in list(home.items()) if held is value]:
                program = self.program_of(home)
                binders = program.source_of(home).binders(name) if program else []
                if any(kind.__name__ in binder.eager.calls for binder in binders):
                    return self.name(home, name)
        return None

    def of_class(self, cls: type) -> Reduction:
        named = self.by_name(cls) or self._by_another_name(cls)
        self.classes[cls] = named.name if named else None
        if named is not None:
            return named
        if cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and not _is_written(cls):
            return _named_tuple(cls)
        if _was_made_by_type(cls):
            return type, (cls.__name__, cls.__bases__, {})
        home = self._home(cls)
        program, source = self._source(home)
        factory, statement = class_factory(source, cls)
        found = self.changes[program].of_class(source, "", cls, statement)
        attributes = {change.name: change.value for change in found if not change.owner}
        attributes["__qualname__"] = cls.__qualname__
        maker = self._add(factory, program, source)
        return maker, factory.arguments, attributes, None, None, Global(SET_ATTRIBUTES)

    def _by_another_name(self, cls: type) -> Global | None:
        """A class that a function made for an imported module: `Conv3x3 = with_kernel(3)`."""
        home = self._home(cls)
        program = self.program_of(home)
        if program is not None and not texts.is_script(home):
            source = program.source_of(home)
            for name, value in list(home.items()):
                if value is cls and any(
                    isinstance(b.node, ast.Assign) for b in source.binders(name)
                ):
                    return self.name(home, name)
        return None

    def _home(self, cls: type) -> dict[str, Any]:
        home = home_of(cls)
        if not home:
            raise CaptureError(
                f"the source of the class {cls.__module__}.{cls.__qualname__} cannot be found",
                remedy="Put its code in a file and import that.",
            )
        return home

    def of_function(self, function: FunctionType) -> Reduction:
        return self.by_name(function) or self.by_value(function)

    def by_value(self, function: FunctionType) -> Reduction:
        program, source = self._source(function.__globals__)
        factory = self._add(function_factory(source, function), program, source)
        cells = tuple(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        attributes = {
            name: value
            for name in ("__name__", "__qualname__", "__defaults__", "__kwdefaults__")
            if (value := getattr(function, name)) is not None
        }
        maker = installed(FORMAT_MODULE, "function")
        state = attributes | vars(function)
        return maker, (factory, cells), state, None, None, Global(SET_ATTRIBUTES)

    def _source(self, home: dict[str, Any]) -> tuple[LiveCodebase, LiveSource]:
        """The source to take a definition from, and the codebase to put it in."""
        if program := self.program_of(home):
            source = program.source_of(home)
            if source.text.strip():
                return program, source
        elif id(home) in self._installed_sources:
            return self.program(), self._installed_sources[id(home)]
        elif globals_of(home.get("__name__")) is home and (found := texts.text_of(home)):
            location = location_of(home)
            source = LiveSource(location.name, found[0], bool(location.folders), Origin(home))
            return self.program(), self._installed_sources.setdefault(id(home), source)
        raise CaptureError(
            f"Python has not kept the source of {home.get('__name__')}, where it was defined",
            remedy="Define it in a file, in a notebook or in `python -c`: code that is typed at "
            "a plain prompt, piped in or given to exec() leaves none.",
        )

    def _add(self, factory: Factory, program: LiveCodebase, source: LiveSource) -> Global:
        stored = source.origin.stored
        if not source.binders(factory.name):
            is_installed = id(source.globals) in self._installed_sources or source.library
            if is_installed or (stored and stored.original):
                names = ast.walk(ast.parse(factory.text))
                used = {node.id for node in names if isinstance(node, ast.Name)}
                source = program.detach(factory.text, used, source)
            else:
                source.append(factory.text)
        return self._want(program, source, factory.name)

    def _want(self, program: LiveCodebase, source: LiveSource, qualname: str) -> Global:
        program.slicer.want(source, tuple(filter(None, qualname.split("."))), self.ring)
        return Global(Name(source.name, str.__str__(qualname), program.key))

    def add_source(self, stem: str, text: str, namespace: Namespace | None = None) -> Name:
        """Add a traced module to the live code, or to that of a loaded archive."""
        program = self.program(namespace)
        source = program.generate(SourceModule(stem, "", text, role="traced"))
        return Name(source.name, "", program.key)

    def marked(self) -> list[tuple[type, Name]]:
        return [(cls, name) for cls, name in self.classes.items() if name and is_marked(cls)]

    def ancestry(self) -> dict[Name, tuple[Name, ...]]:
        """The direct bases of the graph's classes and of their ancestors."""

        def name_of(cls: type) -> Name:
            home, qualname = find_name(cls) or (home_of(cls), cls.__qualname__)
            program = self.programs.get(self._holder_of(home))
            source = program.known_source(home) if program else None
            if program is None or source is None:
                return Name(str.__str__(home.get("__name__", cls.__module__)), qualname)
            return Name(source.name, qualname, program.key)

        ancestors = dict.fromkeys(c for cls in self.classes for c in cls.__mro__[:-1])
        return {name_of(cls): tuple(map(name_of, cls.__bases__)) for cls in ancestors}


def _was_made_by_type(cls: type) -> bool:
    """Whether it only joins other classes, as `type(name, (Mixin, type(module)), {})` does."""
    usual = {"__module__", "__doc__", "__dict__", "__weakref__", "__slotnames__"}
    if type(cls) is not type or members_of(cls).keys() - usual:
        return False
    found = texts.text_of(home_of(cls))
    return found is not None and not re.search(rf"\bclass {re.escape(cls.__name__)}\b", found[0])


def _is_written(cls: type) -> bool:
    """Whether a named tuple has methods of its own, so that it came from a class statement."""
    plain = vars(collections.namedtuple("Plain", vars(cls)["_fields"], rename=True))
    own = (value for name, value in members_of(cls).items() if name not in plain)
    return any(callable(value) or isinstance(value, property) for value in own)


def _named_tuple(cls: Any) -> Reduction:
    arguments = (cls.__name__, cls._fields, tuple(cls._field_defaults.values()))
    return installed(FORMAT_MODULE, "named_tuple"), arguments
