"""Lets plain `pickle` send a loaded model to a process that has never seen its archive.

Pickle stores a class or function as the name of its module. Here the pickle first carries the
namespace, whose source makes that name importable. `spec/persistent.md` defines the form.
"""

from __future__ import annotations

import copyreg
from enum import Enum
from types import ModuleType
from typing import TYPE_CHECKING, Any

from modelarchive import restore

if TYPE_CHECKING:
    from modelarchive.restore.importer import Namespace


class ModuleName(str):
    """An archived module's `__name__`. Protocols 4 and up pickle it before each of its names."""

    namespace: Namespace

    def __new__(cls, namespace: Namespace, name: str) -> ModuleName:
        self = super().__new__(cls, f"{namespace.prefix}.{name}")
        self.namespace = namespace
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return restore.pickler().persistent.after, (self.namespace, str, (str.__str__(self),))

    def __deepcopy__(self, memo: object) -> ModuleName:
        return self


def reduce_instance(instance: object) -> str | tuple[Any, ...]:
    """The `copyreg` entry of every archived or persistent class."""
    return restore.pickler().reduce_instance(instance)


def carry_source_with_instances(module: ModuleType) -> None:
    """`torch.save` uses protocol 2, where only an instance can bring the namespace along."""
    pending = list(vars(module).values())
    while pending:
        value = pending.pop()
        if (
            issubclass(type(value), type)
            and value.__module__ == module.__name__
            and not issubclass(value, type | Enum)
            and value not in copyreg.dispatch_table
        ):
            copyreg.pickle(value, reduce_instance)
            pending += vars(value).values()


def reduce_namespace(namespace: Namespace) -> tuple[Any, ...]:
    return restore.pickler().reduce_namespace(namespace)
