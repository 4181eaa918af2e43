"""Whether a library's variable has the same value in two copies of that library."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch
from blake3 import blake3

from modelarchive.environment.installed import is_platform
from modelarchive.restore.importer import namespace_of

_SECRET = re.compile(r"(?i)token$|secret|passw|credential|(api|access|private)_?key|auth$")
_OF_A_VOCABULARY = re.compile(r"(?i)(bos|cls|end|eos|mask|pad|sep|start|stop|unk)_?token")
_FLAGS = (bool, int, float, str, bytes, complex, type(None))
#: A value with more parts than this is no setting, and is taken to differ.
_MOST_PARTS = 200_000


def value_at(module: ModuleType, owner: str, name: str) -> Any:
    """As `setattr` would have to be given it: a method is not bound. Raises `AttributeError`."""
    holder = reduce(getattr, filter(None, owner.split(".")), module)
    own = getattr(holder, "__dict__", {})
    if name == "__subclasses__":
        return sorted(each.__qualname__ for each in type.__subclasses__(holder))  # type: ignore[arg-type, var-annotated]
    return own[name] if name in own else getattr(holder, name)


def are_alike(first: object, second: object) -> bool:
    """Classes and functions are alike if they were defined at the same place."""
    pending, seen = [(first, second)], {}
    while pending:
        one, other = pair = pending.pop()
        if one is not other and (id(one), id(other)) not in seen:
            seen[id(one), id(other)] = pair
            (mark, parts), (other_mark, other_parts) = _outline(one), _outline(other)
            if mark != other_mark or len(parts) != len(other_parts) or len(seen) > _MOST_PARTS:
                return False
            pending += zip(parts, other_parts, strict=True)
    return True


def is_credential(name: object, value: object) -> bool:
    if type(value) is not str or type(name) is not str or _OF_A_VOCABULARY.search(name):
        return False
    return bool(_SECRET.search(name)) and re.fullmatch(r"[^\s<\[]\S{4,}", value) is not None


def digest_of(value: object) -> str:
    """The same for alike values, in any process and any release that has left them as they were."""
    hasher, pending, seen = blake3(), [value], dict[int, object]()
    while pending and len(seen) <= _MOST_PARTS:
        each = pending.pop()
        mark, parts = _outline(each)
        if type(each) is FunctionType:
            mark, parts = _outline_anywhere(each)
        if parts and id(each) in seen:
            parts = []
        elif parts:
            seen[id(each)] = each
        hasher.update(repr((mark, len(parts))).encode(errors="surrogateescape"))
        pending += parts
    return hasher.hexdigest(8)


def _outline_anywhere(function: FunctionType) -> tuple[object, list[Any]]:
    """Without its line. Its closure counts only where that is all that tells it from another."""
    code, home = function.__code__, _plain(function.__globals__.get("__name__"))
    if is_platform(home):
        return function.__name__, []
    parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
    if "__wrapped__" in vars(function):
        parts.append(vars(function)["__wrapped__"])
    elif "<" in function.__qualname__:
        constants = [each for each in code.co_consts if type(each) in (int, float)]
        parts += [code.co_names, constants, function.__closure__]
    return (home, code.co_name), [
        *parts,
        {k: v for k, v in vars(function).items() if k[0] != "_" and type(v) in _FLAGS},
    ]


def _plain(module: object) -> str:
    namespace = namespace_of(name := str(module))
    return namespace.plain_name(name) if namespace else name


def _name(cls: Any) -> tuple[str, str]:
    module = _plain(cls.__module__)
    # torch and Python move their classes between private modules.
    return module.partition(".")[0] if is_platform(module) else module, cls.__qualname__


def _outline(value: Any) -> tuple[object, list[Any]]:
    """What must be equal, and the parts that must be alike."""
    kind = type(value)
    if issubclass(kind, str):
        return _plain(value), []
    if kind in _FLAGS:
        return (kind, repr(value)), []
    if issubclass(kind, ModuleType):
        return _plain(value.__name__), []
    if issubclass(kind, type):
        return _name(value), []
    if kind in (MethodType, BuiltinMethodType) and isinstance(value.__self__, random.Random):
        return value.__name__, []  # As `random.choice`, whose generator moves on.
    if kind is FunctionType:
        code, home = value.__code__, _plain(value.__globals__.get("__name__"))
        place = (home, code.co_name, code.co_firstlineno)
        return place, [value.__defaults__, value.__kwdefaults__, value.__closure__]
    if issubclass(kind, torch.Tensor | np.ndarray):
        return (str(value.dtype), tuple(value.shape), _digest_of_elements(value)), []
    return _name(kind), list(_parts(value))


def _digest_of_elements(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return (
            repr(value.tolist()) if value.dtype.hasobject else blake3(value.tobytes()).hexdigest()
        )
    if value.is_meta:
        return ""
    dense = value.detach().cpu().to_dense()
    dense = dense.dequantize() if dense.is_quantized else dense.resolve_conj()
    return blake3(dense.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()).hexdigest()


def _order(item: object) -> str:
    return repr([_outline(each)[0] for each in (item if type(item) is tuple else [item])])


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | MappingProxyType):
        # A subclass's own `items` may import all that it offers.
        items = dict.items(value) if isinstance(value, dict) else value.items()
        return [getattr(value, "__dict__", None), *(part for item in items for part in item)]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=_order)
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
