"""Classes whose instances carry their source through plain `pickle` and `torch.save`.

Pickles name `code`, `new`, `shell` and `after` in this module, so these stay for good.
`spec/persistent.md` defines them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from modelarchive.contents import Codebase, SourceModule, module_path
from modelarchive.environment.installed import ALWAYS_INSTALLED
from modelarchive.persistent.carriers import Carried, Carrier, Shell, class_in, set_state
from modelarchive.persistent.upgrading import upgrade
from modelarchive.restore.importer import Namespace
from modelarchive.restore.persistence import is_marked, mark

__all__ = ["is_persistent", "persistent_class", "upgrade"]

_Class = TypeVar("_Class", bound=type)
_subclasses: dict[type, Any] = {}


def persistent_class(cls: _Class) -> _Class:
    """Mark a class to be stored as source, even by `pickle` and `torch.save`, and return it.

    Instances record what they were made with, as `init_args` and `init_kwargs`, unless the
    class sets `_record_init_args = False`. Subclasses are persistent too. A class of torch,
    NumPy or Python itself is left as it is, and a persistent subclass is returned.
    """
    if not isinstance(cls, type):
        raise TypeError(f"persistent_class takes a class, not a {type(cls).__name__}.")
    library = cls.__module__.partition(".")[0]
    is_standard = library in sys.stdlib_module_names and library != "__main__"
    if library not in ALWAYS_INSTALLED and not is_standard:
        return mark(cls)
    if cls not in _subclasses:
        name = f"persistent_{cls.__name__.lower()}"
        base = f"{cls.__module__}.{cls.__qualname__}"
        text = f"import {cls.__module__}\n\n\nclass {cls.__name__}({base}):\n    pass\n"
        namespace = Namespace(Codebase({name: SourceModule(name, module_path(name), text)}))
        _subclasses[cls] = mark(namespace.resolve(name, cls.__name__))
    return _subclasses[cls]


def is_persistent(obj: object) -> bool:
    """Whether `obj` is a class that `persistent_class` marked, or an instance of one."""
    return is_marked(obj if isinstance(obj, type) else type(obj))


def code(archive: bytes, prefix: str | None) -> Carried:
    """The classes in an archive. With a `prefix`, its modules become importable under that."""
    return Carried(archive, prefix)


def new(carrier: Carrier, key: str, args: tuple[Any, ...], state: Any = None) -> Any:
    """An instance that has not been initialised. A `state` goes through the import hooks."""
    if isinstance(carrier, Carried):
        return carrier.make(key, args, state)
    cls = class_in(carrier, key)
    instance = cls.__new__(cls, *args)
    set_state(instance, state)
    return instance


def shell(carrier: Carrier, key: str) -> Any:
    """What becomes an instance once its state, which may lead back to it, has been read."""
    return Shell(carrier, key) if isinstance(carrier, Carried) else new(carrier, key, ())


def after(carrier: Carrier, function: Callable[..., Any] | str, args: tuple[Any, ...]) -> Any:
    """Call a function that the carrier made importable, or the class that has this key."""
    return (class_in(carrier, function) if isinstance(function, str) else function)(*args)
