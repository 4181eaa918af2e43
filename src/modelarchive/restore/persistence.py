"""The mark of a persistent class, which an archive puts back on the classes that had it."""

from __future__ import annotations

import copy
import copyreg
import functools
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

from modelarchive.restore.importer.pickling import reduce_instance

_MARKED: weakref.WeakKeyDictionary[type, None] = weakref.WeakKeyDictionary()


class Keywords(dict[str, Any]):
    """Keyword arguments, which can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """Stored as a plain dictionary, which any reader takes without trust."""
        return dict, (), None, None, iter(self.items())

    def __copy__(self) -> Keywords:
        return Keywords(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Keywords:
        return Keywords(copy.deepcopy(dict(self), memo))


def marked_classes() -> list[type]:
    return list(_MARKED)


def is_marked(cls: type) -> bool:
    return cls in _MARKED


def mark(cls: Any) -> Any:
    if cls not in _MARKED:
        if "__init__" not in vars(cls):
            cls.__init__ = _recording(cls)
        cls.__init_subclass__ = _marking_subclasses(cls)
        for name, reader in (("init_args", _init_args), ("init_kwargs", _init_kwargs)):
            if not hasattr(cls, name):
                setattr(cls, name, _Recorded(reader))
    _enrol(cls)
    return cls


def _enrol(cls: Any) -> None:
    _MARKED[cls] = None
    copyreg.pickle(cls, reduce_instance)
    # A subclass with none of its own is left so, since `dataclass` may be about to add one.
    own = vars(cls).get("__init__")
    if own is not None and unmarked(own) is own:
        cls.__init__ = _recording(cls)
    for subclass in type.__subclasses__(cls):
        _enrol(subclass)


def _marking_subclasses(cls: Any) -> Any:
    own = vars(cls).get("__init_subclass__")

    def __init_subclass__(subclass: Any, /, **kwargs: Any) -> None:
        inherited = super(cls, subclass).__init_subclass__
        (inherited if own is None else own.__get__(None, subclass))(**kwargs)
        _enrol(subclass)

    __init_subclass__.replaced = own  # type: ignore[attr-defined]
    return classmethod(__init_subclass__)


def unmarked(member: Any) -> Any:
    """A class's attribute as it was before `mark`; None if `mark` added it."""
    if isinstance(member, _Recorded):
        return None
    function = member.__func__ if isinstance(member, classmethod) else member
    is_ours = type(function) is FunctionType and function.__globals__ is globals()
    return vars(function)["replaced"] if is_ours else member


def _recording(cls: Any) -> Callable[..., None]:
    own = vars(cls).get("__init__")

    @functools.wraps(cls.__init__)
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        # Called through `super()`, it is not given the arguments that make the instance.
        outermost = type(self).__init__ is __init__
        records = outermost and getattr(self, "_record_init_args", True)
        recorded = _snapshot((args, kwargs)) if records else None
        if own is None:
            super(cls, self).__init__(*args, **kwargs)
        else:
            own(self, *args, **kwargs)
        if recorded and getattr(self, "_record_init_args", True) and hasattr(self, "__dict__"):
            vars(self)["_init_args"], vars(self)["_init_kwargs"] = recorded

    __init__.replaced = own  # type: ignore[attr-defined]
    return __init__


def _snapshot(value: Any) -> Any:
    """A copy that later changes do not reach. Modules and tensors are shared, not doubled."""
    import torch

    if type(value) in (list, tuple):
        return type(value)(map(_snapshot, value))
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, torch.Tensor | torch.nn.Module):
        return value
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def _init_args(state: dict[str, Any]) -> tuple[Any, ...]:
    return _snapshot(tuple(state["_init_args"]))


def _init_kwargs(state: dict[str, Any]) -> Keywords:
    return Keywords(_snapshot(dict(state["_init_kwargs"])))


class _Recorded:
    """Like a property, but it gives way to an attribute that the class sets for itself."""

    def __init__(self, reader: Callable[[dict[str, Any]], Any]) -> None:
        self._reader = reader

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        if getattr(instance, "__dict__", {}).get("_init_args") is None:
            raise AttributeError(f"This {owner.__name__} did not record its arguments.")
        return self._reader(vars(instance))
