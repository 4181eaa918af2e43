"""Lets a pack say how a library's objects are stored, where their pickles do not last."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from modelarchive.hooks.registry import USER, load_packs, pack_of

Reducer = Callable[[Any], "tuple[Any, ...] | None"]
_R = TypeVar("_R", bound=Reducer)

#: By the class's top-level package and name, then by pack.
_reducers: dict[tuple[str, str], dict[str, Reducer]] = {}


def _key(dotted: str) -> tuple[str, str]:
    # A library moves its classes among its modules, and publishes them under shorter names.
    return dotted.partition(".")[0], dotted.rpartition(".")[2]


def register_reducer(*classes: type | str) -> Callable[[_R], _R]:
    """Decorate a function that tells `save` how to store instances of these classes.

    The function is given an instance of one of them or of a subclass. It returns what
    `__reduce__` would: a function that rebuilds the instance, the arguments for it, and
    optionally a state. Or it returns None, and the instance is stored as pickle stores it.

    A class may be given by name, as "transformers.PreTrainedModel", so that a pack need not
    import its library. A user's reducer overrides a pack's.
    """
    names = [c if isinstance(c, str) else f"{c.__module__}.{c.__qualname__}" for c in classes]
    if not names or not all("." in name for name in names):
        raise ValueError('Name each class with its package, as in "acme.Model".')

    def register(reducer: _R) -> _R:
        pack = pack_of(reducer.__module__)
        for name in names:
            _reducers.setdefault(_key(name), {})[pack.name if pack else USER] = reducer
        return reducer

    return register


def reducer_for(cls: type, *, ask_packs: bool) -> Reducer | None:
    """The reducer of the nearest ancestor that has one."""
    active = [USER, *(pack.name for pack in load_packs())] if ask_packs else [USER]
    for ancestor in cls.__mro__:
        by_pack = _reducers.get(_key(f"{ancestor.__module__}.{ancestor.__qualname__}"), {})
        for pack in active:
            if pack in by_pack:
                return by_pack[pack]
    return None
