"""Lets a pack say how a library's objects are stored, where their pickles do not last."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from modelarchive.hooks import registry

Reduce = Callable[[Any], "tuple[Any, ...] | None"]
_R = TypeVar("_R", bound=Reduce)


def register_reducer(*classes: type | str, replace: bool = False) -> Callable[[_R], _R]:
    """Decorate a function that tells `save` how to store instances of these classes.

    The function is given an instance of one of them or of a subclass. It returns what
    `__reduce__` would: a function that rebuilds the instance, the arguments for it, and
    optionally a state. Or it returns None, and the instance is stored as pickle stores it.

    A class may be given by name, as "transformers.PreTrainedModel", so that a pack need not
    import its library. The name must lead to the class: it is where the class is defined, or
    where its library publishes it. A user's reducer overrides a pack's.

    A second reducer for one class is a `ValueError`, unless it has `replace=True` or is the same
    definition run again, as in a notebook.
    """
    names = [c if isinstance(c, str) else f"{c.__module__}.{c.__qualname__}" for c in classes]
    if not names or not all("." in name for name in names):
        raise ValueError('Name each class with its package, as in "acme.Model".')

    def register(reducer: _R) -> _R:
        module = reducer.__module__
        pack = found.name if (found := registry.pack_of(module)) else registry.USER
        entries = [
            registry.Reducer(name=name, function=reducer, pack=pack, module=module)
            for name in names
        ]
        earlier = [each for each in registry.reducers_of(pack) if _is_for(each.name, names)]
        for first in [] if replace else earlier:
            if _label(first.function) != _label(reducer):
                raise ValueError(
                    f"{first.name} already has a reducer: {_label(first.function)}. "
                    "Pass replace=True to replace it."
                )
        for entry in entries:
            registry.add(entry, replace=True)
        return reducer

    return register


def _label(function: Reduce) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def _is_for(name: str, names: list[str]) -> bool:
    """Two names of one class are known as such only if they lead through imported modules."""
    cls = _imported(name)
    return name in names or (cls is not None and any(_imported(each) is cls for each in names))


def _imported(name: str) -> object:
    top, *rest = name.split(".")
    value = sys.modules.get(top)
    for part in rest:
        value = getattr(value, "__dict__", {}).get(part)
    return value


def reducer_for(cls: type, *, ask_packs: bool) -> Reduce | None:
    """The reducer of the nearest ancestor that has one."""
    reducers = registry.reducers(ask_packs=ask_packs)
    for ancestor in cls.__mro__:
        for reducer in reducers:
            if _leads_to(reducer.name, ancestor):
                return reducer.function
    return None


def _leads_to(name: str, cls: type) -> bool:
    """Whether `name` is where the class is defined, or where its library publishes it."""
    defined = f"{cls.__module__}.{cls.__qualname__}"
    if name == defined:
        return True
    # Following a name may import a module, so it is done only within the class's own library.
    given, own = name.split("."), defined.split(".")
    if (given[0], given[-1]) != (own[0], own[-1]):
        return False
    try:
        # Where a class is published under its module's name, `resolve_name` gives the module.
        return _imported(name) is cls or pkgutil.resolve_name(name) is cls
    except (ImportError, AttributeError, ValueError):
        return False
