"""What archived code gets in place of the import system and `warnings`."""

from __future__ import annotations

import builtins
import importlib
import importlib.metadata
import importlib.resources
import importlib.util
import logging
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from packaging.utils import canonicalize_name

from modelarchive.restore.importer.warning_filters import REPLACEABLE, keeping_our_filters

if TYPE_CHECKING:
    from modelarchive.restore.importer import Namespace

#: The modules that take the names of other modules, and the one that could silence our warnings.
STOOD_IN_FOR = frozenset({"importlib", "logging", "pkgutil", "sys", "warnings"})

_RESOURCE_READERS = ("files", "path", "open_binary", "open_text", "read_binary", "read_text")
_FILTERING = ("filterwarnings", "simplefilter", "resetwarnings")


class _View(ModuleType):
    """A module with some of its attributes replaced."""

    def __init__(self, real: ModuleType, **replaced: object) -> None:
        super().__init__(real.__name__, real.__doc__)
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self._real, name, value)


class _Modules(MutableMapping[str, ModuleType]):
    """`sys.modules`, with the names of archived modules standing for them."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def __getitem__(self, name: str) -> ModuleType:
        if self._namespace.is_absent(name):
            raise KeyError(name)
        return sys.modules[self._namespace.redirect(name)]

    def __setitem__(self, name: str, module: ModuleType) -> None:
        sys.modules[self._namespace.redirect(name)] = module

    def __delitem__(self, name: str) -> None:
        del sys.modules[self._namespace.redirect(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(list(sys.modules))

    def __len__(self) -> int:
        return len(sys.modules)


def stand_ins(namespace: Namespace) -> dict[int, object]:
    """The stand-in for each of those modules and their parts, by the id of the real one."""

    def absolute(name: str, package: str | None = None) -> str:
        return importlib.util.resolve_name(name, package) if name.startswith(".") else name

    def import_module(name: str, package: str | None = None) -> ModuleType:
        if namespace.is_absent(name := absolute(name, package)):
            namespace.refuse(name)
        module = importlib.import_module(namespace.redirect(name))
        return cast(ModuleType, namespace.stand_in(module)) if module is warnings else module

    def find_spec(name: str, package: str | None = None) -> object:
        if namespace.is_absent(name := absolute(name, package)):
            return None
        # Code that asks whether an optional library is there must not find its stand-in.
        return importlib.util.find_spec(namespace.redirect(name, standing_in=False))

    def dunder_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        import_module(name)
        if fromlist:
            return builtins.__import__(namespace.redirect(name), fromlist=fromlist)
        return import_module(namespace.plain_name(name).partition(".")[0])

    def taking_package(real: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(package: Any, *args: Any, **kwargs: Any) -> Any:
            package = namespace.redirect(package) if isinstance(package, str) else package
            return real(package, *args, **kwargs)

        return stand_in

    def get_logger(name: str | None = None) -> logging.Logger:
        # A logger lasts for good, and so would the namespace that a module's `__name__` holds.
        plain = name and namespace.plain_name(name)
        # A library sets up its logger as it is imported, and the installed one keeps its own.
        tops = {top for each in namespace.codebase.libraries.values() for top in each.modules}
        return logging.getLogger(
            f"archived.{plain}" if str(plain).partition(".")[0] in tops else plain
        )

    def version(name: str) -> str:
        carried = namespace.codebase.libraries.get(canonicalize_name(name))
        return carried.version if carried else importlib.metadata.version(name)

    found: dict[int, object] = {id(builtins.__import__): dunder_import}

    def view(real: ModuleType, **replaced: object) -> object:
        found.update({id(getattr(real, name)): value for name, value in replaced.items()})
        return found.setdefault(id(real), _View(real, **replaced))

    readers = {
        name: taking_package(getattr(importlib.resources, name)) for name in _RESOURCE_READERS
    }
    view(
        importlib,
        import_module=import_module,
        metadata=view(importlib.metadata, version=version),
        util=view(importlib.util, find_spec=find_spec),
        resources=view(importlib.resources, **readers),
    )
    view(logging, getLogger=get_logger)
    view(pkgutil, get_data=taking_package(pkgutil.get_data))
    # A folder that archived code adds to its `sys.path` must not shadow the host's modules.
    view(sys, path=list(sys.path), modules=_Modules(namespace))
    filtering = {name: keeping_our_filters(getattr(warnings, name)) for name in _FILTERING}
    view(warnings, **filtering, **{name: getattr(warnings, name) for name in REPLACEABLE})
    return found
