"""Whether a library's variable has the same value in two copies of that library."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch

from modelarchive.contents import DETACHED
from modelarchive.restore.importer import namespace_of

_PLAIN = (str, bytes, int, complex, type(None))
#: A value with more parts than this is no setting, and is taken to differ.
_MOST_PARTS = 200_000


def value_at(module: ModuleType, owner: str, name: str) -> Any:
    """As `setattr` would have to be given it: a method is not bound. Raises `AttributeError`."""
    holder = reduce(getattr, filter(None, owner.split(".")), module)
    own = getattr(holder, "__dict__", {})
    return own[name] if name in own else getattr(holder, name)


def are_alike(first: object, second: object) -> bool:
    """Classes and functions are alike if they were defined at the same place."""
    pending, seen = [(first, second)], {}
    while pending:
        one, other = pair = pending.pop()
        if one is not other and (id(one), id(other)) not in seen:
            seen[id(one), id(other)] = pair
            outline = (
                _by_its_code if _is_detached(one) and type(other) is FunctionType else _outline
            )
            (mark, parts), (other_mark, other_parts) = outline(one), outline(other)
            if mark != other_mark or len(parts) != len(other_parts) or len(seen) > _MOST_PARTS:
                return False
            pending += zip(parts, other_parts, strict=True)
    return True


def _is_detached(value: Any) -> bool:
    home = value.__globals__.get("__name__") if type(value) is FunctionType else ""
    return _plain(home).startswith(DETACHED)


def _by_its_code(function: Any) -> tuple[object, list[Any]]:
    """For a function that was stored by its own source, and so has left its place."""
    home, code = _plain(function.__globals__.get("__name__")), function.__code__
    mark = (home.removeprefix(DETACHED).replace(".", "_"), code.co_code, code.co_names)
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return mark, [constants, *_outline(function)[1]]


def _plain(module: object) -> str:
    namespace = namespace_of(name := str(module))
    return namespace.plain_name(name) if namespace else name


def _name(cls: Any) -> tuple[str, str]:
    return _plain(cls.__module__), cls.__qualname__


def _outline(value: Any) -> tuple[object, list[Any]]:
    """What must be equal, and the parts that must be alike."""
    kind = type(value)
    if issubclass(kind, str):
        return _plain(value), []
    if kind in (*_PLAIN, bool, float):
        return (kind, repr(value)), []
    if issubclass(kind, ModuleType):
        return _plain(value.__name__), []
    if issubclass(kind, type):
        return _name(value), []
    if kind is FunctionType:
        code, home = value.__code__, _plain(value.__globals__.get("__name__"))
        place = (home, code.co_name, code.co_firstlineno)
        return place, [value.__defaults__, value.__kwdefaults__, value.__closure__]
    if issubclass(kind, torch.Tensor | np.ndarray):
        return (str(value.dtype), tuple(value.shape), repr(value.tolist())), []
    return _name(kind), list(_parts(value))


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | MappingProxyType):
        # A subclass's own `items` may import all that it offers.
        items = dict.items(value) if isinstance(value, dict) else value.items()
        return [getattr(value, "__dict__", None), *(part for item in items for part in item)]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: repr(_outline(item)[0]))
    if isinstance(value, classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, CellType):
        with suppress(ValueError):
            return [value.cell_contents]
    # A lock or a stream has nothing to compare.
    with suppress(Exception):
        reduction = value.__reduce_ex__(4)
        return [reduction] if isinstance(reduction, str) else reduction[:3]
    return [getattr(value, "__dict__", None)]
