"""What this process has changed in the user's code since importing it: globals, and patches."""

from __future__ import annotations

import abc
import ast
import functools
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch

from modelarchive.capture.modules.closures import EDITED
from modelarchive.capture.modules.definitions import (
    definitions_in,
    functions_in,
    mangled,
    members_of,
    undecorated,
)
from modelarchive.capture.modules.expectations import UNKNOWN, is_as_expected
from modelarchive.capture.modules.literals import literal
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.restore.importer.devices.gpu_types import real_value
from modelarchive.restore.persistence import unmarked
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import (
    DefinitionNode,
    FunctionNode,
    dotted_name,
    in_scope,
    names_bound,
)
from modelarchive.syntax.slicing.modules import reads_outside
from modelarchive.syntax.slicing.rings import Ring

#: Libraries whose objects are plumbing, which the source makes again as well as we could.
_PLUMBING = frozenset(
    {"logging", "typing", "typing_extensions", "threading", "_thread", "_contextvars", "weakref"}
    | {"_abc", "__future__", "dataclasses", "_io", "rich", "loguru", "structlog"}
)
_CONTAINERS = (dict, list, set, Namespace, SimpleNamespace)


class ByValue(NamedTuple):
    """A function to store by its own source, although a name leads to it."""

    function: FunctionType


class StateChange(NamedTuple):
    """Setting `owner.name = value` once `source` is imported. An empty `owner` is the module."""

    source: LiveSource
    owner: str
    name: str
    value: Any
    #: Whether the source is known to give something else, rather than not known to give this.
    is_certain: bool = True
    ring: Ring = Ring.FORWARD

    def __str__(self) -> str:
        return ".".join(filter(None, [self.source.name, self.owner, self.name]))


def is_plumbing(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in _PLUMBING


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Changes:
    def __init__(self, program: LiveCodebase) -> None:
        self._program = program
        self._examined: set[ast.AST] = set()
        self._settled: set[tuple[LiveSource, str, bool]] = set()
        self._stored: set[tuple[LiveSource, str]] = set()
        self._pinned_reads: dict[tuple[LiveSource, str], int] = {}
        self.doubts: list[str] = []

    def find(self, is_in_graph: Callable[[object], bool]) -> Iterator[StateChange]:
        """The changes to what is needed so far, less those given before."""
        reads: dict[tuple[LiveSource, str], tuple[Ring, bool]] = {}
        for source, path, ring, deferred, _ in list(self._program.slicer.needs):
            if isinstance(source, LiveSource) and path and path[0] in source.globals:
                before, was_deferred = reads.get((source, path[0]), (Ring.NONE, False))
                reads[source, path[0]] = (max(before, ring), was_deferred or deferred)
        for (source, name), (ring, deferred) in reads.items():
            if (source, name) in self._stored or _is_dunder(name):
                continue
            is_lazy = source.lazy_loaders and not source.binders(name)
            if source.library and (ring < Ring.PUBLIC or is_lazy):
                continue
            live = source.globals[name]
            if deferred and isinstance(live, _CONTAINERS) and is_in_graph(live):
                # Made anew by its source, it would no longer be the one that the model holds.
                self._stored.add((source, name))
                yield StateChange(source, "", name, live, is_certain=False, ring=ring)
                continue
            if source.is_pinned(name):
                yield from self._pinned(source, name, ring, deferred)
                continue
            if (source, name, deferred) not in self._settled or not source.binders(name):
                for change in self._global(source, name, ring, deferred):
                    if not change.owner:
                        self._stored.add((source, name))
                    yield change._replace(ring=ring)
            # What an import gives can still turn out to be changed where it comes from.
            if not source.imports_binding(name):
                self._settled.add((source, name, deferred))

    def _pinned(
        self, source: LiveSource, name: str, ring: Ring, deferred: bool
    ) -> Iterator[StateChange]:
        pins = source.pins
        if deferred and name in pins.paths and not pins.is_written(name):
            count = len(pins.paths[name]) + ring
            if self._pinned_reads.get((source, name)) != count:
                self._pinned_reads[source, name] = count
                yield StateChange(source, "", name, pins.value(name), ring=ring)

    def _global(
        self, source: LiveSource, name: str, ring: Ring, deferred: bool
    ) -> Iterator[StateChange]:
        live = source.globals[name]
        block = [binder.node for binder in source.providers((name,), Ring.FORWARD, deferred)]
        imports = source.imports_binding(name) or [
            Import(star.module, name, name, f"{star.module}.{name}", star.line)
            for _, star in source.stars()
            if not block and hasattr(sys.modules.get(source.full_name(star.module)), name)
        ]
        for entry in imports:
            if source.imported(entry) is real_value(live):
                is_chosen = ring >= Ring.PUBLIC and _is_chosen_at_import(source, block)
                if deferred and (is_chosen or self._is_stored(entry)):
                    yield StateChange(source, "", name, live)
                return
        if definitions := definitions_in(block, name):
            yield from self._definition(source, "", name, live, definitions, block)
        elif imports and all(source.imported(i) is UNKNOWN for i in imports):
            if any(isinstance(node, ast.Try) for node in block) or not deferred:
                return
            if not callable(live) and not isinstance(live, ModuleType):
                yield StateChange(source, "", name, live, is_certain=False)
        elif deferred and not self._is_submodule(source, name, live):
            expected = UNKNOWN if imports else source.expectations.of_name(name)
            is_path = isinstance(live, str | os.PathLike) and source.depends_on(name, {"__file__"})
            if expected is not UNKNOWN or not (is_path or _was_made_by(block, live)):
                yield from _value(source, "", name, live, expected, bool(imports) or not block)
            elif not is_path and self._keeps_values(live):
                yield StateChange(source, "", name, ByValue(live), is_certain=False)

    def _keeps_values(self, live: Any) -> bool:
        """Whether it is a closure of the user's, which a second call may fill differently."""
        is_closure = type(live) is FunctionType and bool(live.__closure__)
        return is_closure and self._program.owns(live)

    def _is_stored(self, entry: Import) -> bool:
        origin = self._program.find(entry.module)
        key = (origin, entry.name)
        return key in self._stored or key in self._pinned_reads

    def _is_submodule(self, source: LiveSource, name: str, live: object) -> bool:
        return sys.modules.get(f"{source.globals.get('__name__')}.{name}") is live

    def _definition(
        self,
        source: LiveSource,
        owner: str,
        name: str,
        live: Any,
        definitions: list[DefinitionNode],
        block: list[ast.stmt],
    ) -> Iterator[StateChange]:
        qualname = f"{owner}.{name}".lstrip(".")
        node = next((n for n in reversed(definitions) if source.defines(n, live)), None)
        if node is None:
            if not _was_made_by(block, live):
                yield from self._replaced(source, owner, name, live, definitions[-1])
            return
        if node in self._examined:
            return
        self._examined.add(node)
        if len(definitions) > 1 and _is_chosen_at_import(source, block):
            if type(live) is FunctionType and not node.decorator_list:
                yield StateChange(source, owner, name, ByValue(live))
                return
            if any(map(reads_outside, source.binders(name))):
                self.doubts.append(
                    f"Which {qualname} {source.name} defines depends on the environment in which "
                    "it is imported. Load the model in the same one."
                )
        if isinstance(node, ast.ClassDef):
            if not source.has_bases(node, live) and source.is_imported:
                self._refuse(source, f"gives {qualname} other bases than it has")
            if _may_get_other_bases(source, node, live):
                yield StateChange(source, qualname, "__bases__", live.__bases__, is_certain=False)
            if undecorated(live, source.globals) is live:
                yield from self.of_class(source, qualname, live, node)
        else:
            yield from _defaults(source, qualname, live, node)

    def _replaced(
        self, source: LiveSource, owner: str, name: str, live: Any, node: DefinitionNode
    ) -> Iterator[StateChange]:
        """`live` is not what `node` defines: it is a patch, or the file has been edited."""
        is_class = isinstance(node, ast.ClassDef)
        is_own = getattr(live, "__module__", None) == source.globals.get("__name__")
        qualname = f"{owner}.{name}".lstrip(".")
        if is_class and is_own and getattr(live, "__qualname__", None) == qualname:
            # A library's decorator may have made the class anew, as attrs does to give it slots.
            if not (source.library and node.decorator_list):
                self._refuse(source, f"does not match the running class {qualname}")
        elif source.library and self._is_outdated(source, live, node):
            self._refuse(source, f"does not match the running function {qualname}")
        else:
            yield StateChange(source, owner, name, live)

    def _is_outdated(self, source: LiveSource, live: Any, node: DefinitionNode) -> bool:
        """Whether the module made it from another text, as when it is upgraded while in use."""
        namesakes = [
            each
            for each in ast.walk(source.tree)
            if isinstance(each, FunctionNode) and each.name == node.name
        ]
        own = source.own_functions(live, node.name)
        return bool(own) and not any(
            source.compiles_to(n, f.__code__) for n in namesakes for f in own
        )

    def _refuse(self, source: LiveSource, fault: str) -> None:
        problem = f"The source of {source.name} {fault}. {EDITED}"
        if problem not in self._program.problems:
            self._program.problems.append(problem)

    def of_class(
        self, source: LiveSource, qualname: str, cls: type, node: ast.ClassDef
    ) -> Iterator[StateChange]:
        """How `cls` differs from what `node` makes."""
        members = {name: unmarked(value) for name, value in members_of(cls).items()}
        members = {n: v for n, v in members.items() if v is not None or vars(cls)[n] is None}
        written = {
            mangled(n, node.name): n for part in in_scope(node.body) for n in names_bound(part)
        }
        # What a metaclass or a decorator does to attributes, it will do again.
        is_plain = type(cls) in (type, abc.ABCMeta) and not issubclass(cls, tuple | Enum)
        is_plain = is_plain and not hasattr(cls, "__dataclass_fields__")
        has_changed_data = False
        methods = [m for m in node.body if isinstance(m, FunctionNode) and not m.decorator_list]
        for method in methods if is_plain and not node.decorator_list else ():
            if mangled(method.name, node.name) not in members:
                self._refuse(source, f"defines {qualname}.{method.name}, which the class lacks")
        for name, live in members.items():
            if isinstance(live, MemberDescriptorType):
                continue
            if definitions := definitions_in(node.body, written.get(name, name)):
                if is_plain or self._is_users(live):
                    live = _as_written(name, live)
                    yield from self._definition(
                        source, qualname, name, live, definitions, node.body
                    )
            elif self._is_patch(name, live, name in written, is_plain and not node.decorator_list):
                if not _is_aliased(source, node, written.get(name), live, members):
                    yield StateChange(source, qualname, name, live)
            elif _is_data(name, live) and (is_plain or _is_setting(cls, name, live, written)):
                scope = dict.fromkeys(written.values(), UNKNOWN)
                expected = source.expectations.assigned(written.get(name, ""), node.body, scope)
                if expected is not UNKNOWN or not _was_made_by(node.body, live):
                    for change in _value(source, qualname, name, live, expected, False):
                        has_changed_data = True
                        yield change._replace(value=_portable(live))
        if has_changed_data and qualname and "__dataclass_fields__" in members:
            # The generated `__init__` has its own copy of each default.
            for attribute in ("__defaults__", "__kwdefaults__"):
                defaults = getattr(members.get("__init__"), attribute, None)
                if defaults and literal(defaults) is not None:
                    yield StateChange(source, f"{qualname}.__init__", attribute, defaults, False)

    def _is_users(self, member: object) -> bool:
        return any(self._program.owns(function) for function in functions_in(member))

    def _is_patch(self, name: str, live: object, is_written: bool, is_plain: bool) -> bool:
        """Whether a function that no `def` in the class made was put there afterwards."""
        function = next(functions_in(live), None)
        if function is None or _is_partial(live) or not hasattr(type(live), "__get__"):
            return False
        if function.__code__.co_filename == "<string>" and _is_dunder(name):
            return False
        if self._program.owns(function):
            return True
        return is_plain and not is_written and not _is_dunder(name)


def _is_data(name: str, live: object) -> bool:
    """Whether a class attribute is the user's data, not the bookkeeping of Python or Dynamo."""
    is_bookkeeping = _is_dunder(name) or name.startswith("___") or name == "_is_protocol"
    return not is_bookkeeping and (_is_partial(live) or not hasattr(type(live), "__get__"))


def _is_partial(live: object) -> bool:
    """It holds values, and so is data, although Python 3.13 gave it a `__get__`."""
    return type(live.__func__ if type(live) is staticmethod else live) is functools.partial


def _is_setting(cls: type, name: str, live: object, written: Collection[str]) -> bool:
    """Whether an attribute is plain data, in a class that a metaclass or `dataclass` has built."""
    is_users = name in written or (type(cls) is type and not name.startswith("_"))
    return is_users and not issubclass(cls, tuple | Enum) and literal(live) is not None


def _may_get_other_bases(source: LiveSource, node: ast.ClassDef, cls: type) -> bool:
    """Whether a condition chose a base, or `__bases__` has been assigned since."""
    if node.decorator_list or any("<locals>" in base.__qualname__ for base in cls.__bases__):
        return False
    named = [source.expectations.of(base) for base in node.bases]
    for base, value in zip(node.bases, named, strict=True):
        first = (dotted_name(base) or "").partition(".")[0]
        block = [binder.node for binder in source.binders(first) if source.is_imported]
        parts = in_scope([base, *block])
        if _is_chosen_at_import(source, block) or (
            value is UNKNOWN and any(isinstance(part, ast.IfExp) for part in parts)
        ):
            return cls.__bases__ != (object,)
    is_known = (
        all(type(base) is type for base in [cls, *named]) and bool(named) and cls not in named
    )
    return is_known and "__orig_bases__" not in vars(cls) and tuple(named) != cls.__bases__


def _portable(member: Any) -> Any:
    """A `partial` in a class is passed the instance only since Python 3.14."""
    binds = type(member) is functools.partial and sys.version_info >= (3, 14)
    return functools.partialmethod(member) if binds else member


def _as_written(name: str, live: Any) -> Any:
    """Python itself wraps these few methods."""
    is_wrapped = name in ("__new__", "__init_subclass__", "__class_getitem__")
    return getattr(live, "__func__", live) if is_wrapped else live


def _is_aliased(
    source: LiveSource, node: ast.ClassDef, name: str | None, live: Any, members: dict[str, Any]
) -> bool:
    """Whether the class body assigns this function: `__call__ = forward`, `f = property(g)`."""
    if name is None:
        return False
    expected = source.expectations.assigned(name, node.body, members)
    return expected is UNKNOWN or is_as_expected(expected, live)


def _was_made_by(block: list[ast.stmt], live: Any) -> bool:
    """Whether `live` is a function or class that an assignment's call plausibly returned."""
    if not callable(live) or isinstance(live, torch.nn.Module):
        return False
    calls = [
        node.value
        for node in in_scope(block)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
    ]
    mentioned = {
        getattr(part, "id", None) or getattr(part, "attr", None) or getattr(part, "value", None)
        for call in calls
        for part in ast.walk(call)
        if isinstance(part, ast.Name | ast.Attribute | ast.Constant)
    }
    try:
        qualname = getattr(live, "__qualname__", None) or live.name
    except Exception:
        return False
    return isinstance(qualname, str) and qualname.partition(".")[0] in mentioned


def _is_chosen_at_import(source: LiveSource, block: list[ast.stmt]) -> bool:
    return any(
        source.expectations.of(node.test) is UNKNOWN
        for node in in_scope(block)
        if isinstance(node, ast.If)
    )


def _value(
    source: LiveSource, owner: str, name: str, live: Any, expected: Any, is_certain: bool
) -> Iterator[StateChange]:
    if not is_plumbing(live) and not is_as_expected(expected, live):
        yield StateChange(source, owner, name, live, is_certain or expected is not UNKNOWN)


def _defaults(
    source: LiveSource, qualname: str, live: Any, node: FunctionNode
) -> Iterator[StateChange]:
    """Defaults are evaluated at import, from globals that may have been different then."""
    if isinstance(live, classmethod | staticmethod):
        qualname, live = qualname + ".__func__" * isinstance(live, classmethod), live.__func__
    while type(live) is FunctionType and hasattr(live, "__wrapped__"):
        qualname, live = qualname + ".__wrapped__", live.__wrapped__
    if source.own_functions(live, node.name)[:1] != [live]:
        return
    evaluate = source.expectations.of
    positional = tuple(map(evaluate, node.args.defaults)) or None
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    named = {parameter.arg: evaluate(default) for parameter, default in keywords if default}
    is_known = not any(value is UNKNOWN for value in [*(positional or ()), *named.values()])
    for attribute, expected in (("__defaults__", positional), ("__kwdefaults__", named or None)):
        if not is_as_expected(expected, getattr(live, attribute)):
            yield StateChange(source, qualname, attribute, getattr(live, attribute), is_known)
    for attribute, value in vars(live).items():
        if not node.decorator_list and not attribute.startswith("_"):
            yield StateChange(source, qualname, attribute, value, is_certain=False)
