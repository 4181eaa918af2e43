"""The names under which classes, functions and other singletons can be found again."""

from __future__ import annotations

import pickle
import sys
import types
from functools import cache
from typing import Any

import torch

from modelarchive.capture.modules.definitions import functions_in

#: Modules that publish objects which claim to be from a private one, or from none.
_PUBLISHERS = (
    "torch",
    "torch.nn.functional",
    "torch.linalg",
    "torch.special",
    "torch.fft",
    "numpy",
)
_MISSING = object()


def look_up(namespace: dict[str, Any], qualname: str) -> Any:
    """What `qualname` leads to among a module's globals; a unique object if nothing."""
    first, *rest = qualname.split(".")
    found = namespace.get(first, _MISSING)
    for part in rest:
        found = getattr(found, part, _MISSING)
    return found


def is_same(found: object, value: object) -> bool:
    """Identity, allowing that a bound method is made anew each time that it is looked up."""
    bound = isinstance(value, types.MethodType | types.BuiltinMethodType)
    return found is value or (bound and type(found) is type(value) and found == value)


def globals_of(module: object) -> dict[str, Any]:
    return getattr(sys.modules.get(module) if isinstance(module, str) else None, "__dict__", {})


def home_of(value: Any) -> dict[str, Any]:
    """The globals of the module that defined a class or function, imported or not."""
    if isinstance(value, types.FunctionType):
        return value.__globals__
    if look_up(globals_of(value.__module__), value.__qualname__) is value:
        return globals_of(value.__module__)
    for member in vars(value).values():
        for function in functions_in(member):
            is_own = function.__qualname__.startswith(value.__qualname__ + ".")
            if is_own and function.__globals__.get("__name__") == value.__module__:
                return function.__globals__
    return globals_of(value.__module__)


@cache
def _published() -> dict[int, tuple[str, str]]:
    found: dict[int, tuple[str, str]] = {}
    for module in (*_PUBLISHERS, "types"):
        for name, value in sorted(globals_of(module).items()):
            if not name.startswith("_") and callable(value):
                own_name = getattr(value, "__name__", "").endswith(name)
                is_its_own = module == "types" or (own_name and not _is_borrowed(value, module))
                if id(value) not in found and is_its_own:
                    found[id(value)] = (module, name)
    return found


def _is_borrowed(value: object, publisher: str) -> bool:
    """Whether a module only imported `value` from another library, and may stop doing so."""
    home = getattr(value, "__module__", None)
    return isinstance(home, str) and home.partition(".")[0] != publisher.partition(".")[0]


def find_name(value: Any, claimed: str | None = None) -> tuple[dict[str, Any], str] | None:
    """The globals and qualified name that lead to `value`. `claimed` is from `__reduce__`."""
    if not isinstance(value, type | types.FunctionType):
        if published := _published_name(value):
            return published
        if getattr(torch.Tensor, method := getattr(value, "__name__", ""), None) is value:
            return vars(torch), f"Tensor.{method}"
    module = getattr(value, "__module__", None)
    if module is None and claimed is not None:
        module = pickle.whichmodule(value, claimed)  # type: ignore[attr-defined]
    homes = [globals_of(module)]
    if isinstance(value, type | types.FunctionType):
        homes.append(home_of(value))
    if isinstance(value, type):
        # A decorator may have put a subclass of its own in the place of the class it was given.
        homes += [home_of(base) for base in value.__bases__]
    names = [claimed, getattr(value, "__qualname__", None), getattr(value, "__name__", None)]
    for home in homes:
        for name in names:
            if isinstance(name, str) and is_same(look_up(home, name), value):
                return home, name
    return _published_name(value)


def _published_name(value: object) -> tuple[dict[str, Any], str] | None:
    module, name = _published().get(id(value), ("", ""))
    return (globals_of(module), name) if globals_of(module).get(name, _MISSING) is value else None
