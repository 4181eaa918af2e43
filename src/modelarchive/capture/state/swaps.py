"""Parts of torch that this process has exchanged for other parts of it, as in `F.relu = F.silu`.

Nothing records what torch held before, so its names are compared with its source.
"""

from __future__ import annotations

import inspect
import linecache
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch

from modelarchive.capture.modules.naming import globals_of


@cache
def text_of(module: str) -> str:
    return "".join(linecache.getlines(globals_of(module).get("__file__") or ""))


def is_written_in(module: str, name: str) -> bool:
    """Whether a library's module spells `name`, so that a value of it is not a mere addition."""
    text = text_of(module)
    return not text or re.search(rf"\b{re.escape(name)}\b", text) is not None


def _is_swapped(module: str, owner: str, name: str, value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType and "__wrapped__" in vars(value):
        # The first line of a decorated function is its decorator's.
        code = getattr(inspect.unwrap(value), "__code__", None)
        line = linecache.getline(code.co_filename, code.co_firstlineno) if code else ""
        is_suspect = value.__name__ != name or line.lstrip().startswith("def ")
    elif kind in (FunctionType, BuiltinFunctionType) or issubclass(kind, type):
        is_suspect = value.__name__ != name or not value.__qualname__.startswith(owner)
    else:
        is_suspect = kind is partial
    if not is_suspect or name.startswith("_"):
        return False
    if module == "torch.nn":
        return hasattr(torch.nn.modules, name) and value is not getattr(torch.nn.modules, name)
    if module == "torch" and name in torch.functional.__all__:
        return value is not getattr(torch.functional, name)
    return _is_defined_plainly(module, name)


@cache
def _is_defined_plainly(module: str, name: str) -> bool:
    text = text_of(module)
    if re.search(rf"^\s*{name}\s*(:.*)?=|\bas {name}\b", text, re.M):
        return False
    if module == "torch":
        return hasattr(torch._C._VariableFunctions, name)
    return re.search(rf"^\s*def {name}\(", text, re.M) is not None


def swapped(classes: Iterable[type]) -> Iterator[tuple[str, str, Any]]:
    """The owner, name and value of what has been exchanged, in torch and in these classes."""
    ancestors = dict.fromkeys(ancestor for cls in classes for ancestor in cls.__mro__)
    if torch.nn.Module not in ancestors:
        return
    owners = [
        (name, name, "", globals_of(name)) for name in ("torch", "torch.nn", "torch.nn.functional")
    ]
    owners += [
        (f"torch.nn.{cls.__name__}", cls.__module__, f"{cls.__name__}.", dict(vars(cls)))
        for cls in ancestors
        if cls.__module__.startswith("torch.nn.modules")
    ]
    for label, module, owner, members in owners:
        for name, value in list(members.items()):
            if _is_swapped(module, owner, name, value):
                yield label, name, value


def has_global_hooks() -> bool:
    tables = vars(torch.nn.modules.module)
    return bool(tables["_global_forward_hooks"] or tables["_global_forward_pre_hooks"])
