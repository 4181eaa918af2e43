"""The format's constructors for functions, and for what a process changed in its code.

`spec/source.md` defines them. All need trust, but for the use that `guarded` allows.
"""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from modelarchive.errors import MigrationError
from modelarchive.restore.importer.redirects import HANDLE
from modelarchive.restore.persistence import mark


def constructors() -> dict[str, Callable[..., Any]]:
    return {
        "archived_path": _archived_path,
        "cell": CellType,
        "function": _function,
        "named_tuple": _named_tuple,
        "persistent_class": mark,
        "set_attributes": _set_attributes,
        "set_parametrized_state": _set_parametrized_state,
    }


def _archived_path(module: ModuleType, path: str) -> str:
    return str(vars(module)[HANDLE].folder / path)


def defined_by(factory: CodeType) -> CodeType:
    """The code of the function that a factory defines, directly or in a class."""
    code = [constant for constant in factory.co_consts if isinstance(constant, CodeType)][-1]
    return code if code.co_flags & inspect.CO_OPTIMIZED else defined_by(code)


def _function(factory: FunctionType, variables: Iterable[tuple[str, CellType]]) -> FunctionType:
    cells = dict(variables)
    code = defined_by(factory.__code__)
    if missing := sorted(set(code.co_freevars) - set(cells)):
        raise MigrationError(
            f"{factory.__name__} uses {', '.join(missing)}, which the saved function did not.",
            remedy="Repair the hook that rewrote it.",
        )
    closure = tuple(cells[name] for name in code.co_freevars)
    return FunctionType(code, factory.__globals__, closure=closure or None)


def _named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults, rename=True)


def _set_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        # Python 3.14 would pass it the instance. One that was passed it is a `partialmethod`.
        is_unbound = isinstance(target, type) and type(value) is functools.partial
        binds = hasattr(functools.partial, "__get__")
        setattr(target, name, staticmethod(value) if is_unbound and binds else value)


def _set_parametrized_state(module: Any, state: dict[str, Any]) -> None:
    from torch.nn.utils import parametrize

    module.__setstate__(state)
    # `register_parametrization` would run each right inverse, which changes the weights.
    parametrize._inject_new_class(module)
    for name in module.parametrizations:
        if name.startswith("__"):
            raise ValueError(f"{name!r} is not the name of a tensor that can be parametrized")
        parametrize._inject_property(module, name)
