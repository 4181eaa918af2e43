"""The writing side of a pickle that carries source."""

from __future__ import annotations

import copyreg
import io
import sys
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

from modelarchive import persistent
from modelarchive.capture import capture
from modelarchive.capture.modules.naming import home_of, look_up
from modelarchive.capture.modules.ownership import Ownership
from modelarchive.container import write_archive
from modelarchive.persistent.carriers import Shell
from modelarchive.report import Report
from modelarchive.restore.importer import Namespace, namespace_of
from modelarchive.restore.persistence import is_marked, marked_classes


def _archive(root: dict[str, Any]) -> bytes:
    stream = io.BytesIO()
    write_archive(capture(root, report=Report()), stream, compression="zstd")
    return stream.getvalue()


def _key(cls: type) -> str:
    namespace = namespace_of(cls.__module__)
    module = namespace.plain_name(cls.__module__) if namespace else cls.__module__
    return f"{module}:{cls.__qualname__}"


def _has_name(cls: type) -> bool:
    return look_up(home_of(cls), cls.__qualname__) is cls


def reduce_namespace(namespace: Namespace) -> tuple[Any, ...]:
    """The root has every imported module, so that the state of their globals comes along."""
    root: dict[str, Any] = {}
    for name in namespace.codebase.modules:
        if module := sys.modules.get(f"{namespace.prefix}.{name}"):
            root[name] = module
    for cls in list(copyreg.dispatch_table):
        if namespace_of(cls.__module__) is namespace and _has_name(cls):
            root[_key(cls)] = cls
    return persistent.code, (_archive(root), namespace.prefix)


class Group:
    """Live classes that travel in one archive, so that they still know each other's instances."""

    def __init__(self, classes: tuple[type, ...]) -> None:
        self._classes = {_key(cls): cls for cls in classes}

    def class_for(self, key: str) -> type:
        return self._classes[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return persistent.code, (_archive(self._classes), None)

    def __deepcopy__(self, memo: object) -> Group:
        return self


_group = lru_cache(maxsize=256)(Group)


def _modules_behind(cls: type) -> set[int]:
    """The user's modules that a class's module refers to, directly or not."""
    ownership, homes = Ownership(), [home_of(cls)]
    found = {id(homes[0])}
    for home in homes:
        for value in list(home.values()):
            if issubclass(type(value), ModuleType | type | FunctionType):
                other = vars(value) if isinstance(value, ModuleType) else home_of(value)
                if id(other) not in found and other and ownership.owns(other):
                    found.add(id(other))
                    homes.append(other)
    return found


@lru_cache(maxsize=256)
def _group_of(cls: type, marked: tuple[type, ...]) -> Group:
    if not _has_name(cls):
        scope = _key(cls).rpartition(".")[0]
        newest = {_key(other): other for other in marked if _key(other).rpartition(".")[0] == scope}
        return _group(tuple(newest.values()) if newest.get(_key(cls)) is cls else (cls,))
    others = {
        other: _modules_behind(other)
        for other in marked
        if _has_name(other) and namespace_of(other.__module__) is None
    }
    members, modules = {cls}, _modules_behind(cls)
    while joining := [c for c in others if c not in members and modules & others[c]]:
        members.update(joining)
        modules.update(*(others[other] for other in joining))
    return _group(tuple(sorted(members, key=_key)))


def _fits_shell(cls: type) -> bool:
    probe = object.__new__(Shell)
    try:
        probe.__class__ = cls
    except TypeError:
        return False
    object.__setattr__(probe, "__class__", Shell)
    return cls.__hash__ is vars(object)["__hash__"]


def reduce_instance(instance: object) -> str | tuple[Any, ...]:
    """What pickle and `copy` get for an instance of a persistent or an archived class."""
    cls: type = type(instance)
    reduction = instance.__reduce_ex__(4)
    namespace = namespace_of(cls.__module__) if _has_name(cls) else None
    if isinstance(reduction, str) or not (namespace or is_marked(cls)):
        return reduction
    carrier, key = namespace or _group_of(cls, tuple(marked_classes())), _key(cls)
    maker, args, *rest = reduction
    if maker is not copyreg.__newobj__ or args[0] is not cls:  # type: ignore[attr-defined]
        return persistent.after, (carrier, key if maker is cls else maker, args), *rest
    if not is_marked(cls):
        return persistent.new, (carrier, key, args[1:]), *rest
    state, *contents = rest or [None]
    if state is not None and len(args) == 1 and not any(contents) and _fits_shell(cls):
        return persistent.shell, (carrier, key), state
    return persistent.new, (carrier, key, args[1:], state), None, *contents
