"""Lets a pack say how a library's objects are stored, where their pickles do not last."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from modelarchive.hooks import registry

Reduce = Callable[[Any], "tuple[Any, ...] | None"]
_R = TypeVar("_R", bound=Reduce)


def register_reducer(*classes: type | str) -> Callable[[_R], _R]:
    """Decorate a function that tells `save` how to store instances of these classes.

    The function is given an instance of one of them or of a subclass. It returns what
    `__reduce__` would: a function that rebuilds the instance, the arguments for it, and
    optionally a state. Or it returns None, and the instance is stored as pickle stores it.

    A class may be given by name, as "transformers.PreTrainedModel", so that a pack need not
    import its library. The name must lead to the class: it is where the class is defined, or
    where its library publishes it. A user's reducer overrides a pack's.
    """
    names = [c if isinstance(c, str) else f"{c.__module__}.{c.__qualname__}" for c in classes]
    if not names or not all("." in name for name in names):
        raise ValueError('Name each class with its package, as in "acme.Model".')

    def register(reducer: _R) -> _R:
        module = reducer.__module__
        pack = found.name if (found := registry.pack_of(module)) else registry.USER
        for name in names:
            entry = registry.Reducer(name=name, function=reducer, pack=pack, module=module)
            registry.add(entry, replace=True)
        return reducer

    return register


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
        return pkgutil.resolve_name(name) is cls
    except (ImportError, AttributeError, ValueError):
        return False
