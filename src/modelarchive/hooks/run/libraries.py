"""What is installed today: versions, which names exist, and which classes inherit from which.

A name in a file is no reason to run a module. Only torch, NumPy and the installed libraries that
hooks name are imported; any other is looked at as it already is in memory, or read as source.
"""

from __future__ import annotations

import builtins
import importlib
import inspect
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

from packaging.utils import canonicalize_name

from modelarchive.contents import decode_source
from modelarchive.environment.installed import (
    Distribution,
    distribution_of,
    distributions,
    is_platform,
    is_stray,
    locate,
    strays_refused,
)
from modelarchive.hooks.registry import USER, Hook
from modelarchive.hooks.targets import OPS, is_under, last_part, name_of, normalised, top_level
from modelarchive.quiet import without_warnings
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes

_UNREAD: Any = object()
_MAKES_MODULES = re.compile(
    r"meta_path|__path__|sys\.modules(\[(?!__name__\])|\.(update|setdefault))"
)


@dataclass(frozen=True)
class Lookup:
    """What a dotted name is today."""

    #: The longest part of the name that is a module. Empty if its library is absent.
    module: str
    #: None if that cannot be told without running something.
    exists: bool | None
    value: Any = _UNREAD

    @property
    def is_live(self) -> bool:
        return self.value is not _UNREAD


@dataclass(frozen=True)
class _Mentions:
    """What some hooks name. Most loads have the same hooks, so they share this."""

    names: set[str] = field(default_factory=set)
    importable: set[str] = field(default_factory=lambda: {"torch", "numpy"})
    #: What the user's own hooks lead to, which need not be installed.
    asked_for: set[str] = field(default_factory=set)
    #: The libraries that may have to be imported before an op of a namespace exists.
    op_owners: dict[str, set[str]] = field(default_factory=dict)


@lru_cache(maxsize=4)
def _mentions(hooks: tuple[Hook, ...]) -> _Mentions:
    found = _Mentions()
    for hook in hooks:
        found.names.update((hook.name, hook.destination))
        library = hook.boundary.library.replace("-", "_") if hook.boundary else ""
        found.importable.update((top_level(hook.name), top_level(hook.destination), library))
        if hook.pack == USER:
            found.asked_for.update((top_level(hook.destination), library))
        if hook.name.startswith(OPS):
            namespace = hook.name.split(".")[2]
            found.op_owners.setdefault(namespace, set()).update((namespace, library))
    return found


class Libraries:
    def __init__(self, hooks: Iterable[Hook], absent: str | None = None) -> None:
        """`absent` is a library that does not count, even if it is installed."""
        self._absent = ("__main__", absent)
        #: The top-level modules of the libraries whose archived copies are in use.
        self.carried: set[str] = set()
        self._mentions = _mentions(tuple(hooks))
        self._importable = self._mentions.importable - {"", *self._absent}
        self._found: dict[str, Lookup] = {}
        self._versions: dict[str, str | None] = {"python": platform.python_version()}
        self._versions |= {absent: None} if absent else {}
        self._sources: dict[str, Scopes | None] = {}
        self._static = NameResolver(self._source, self)

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        return distributions()

    def version(self, library: str) -> str | None:
        """The installed release; None if the library is absent or does not say."""
        if library not in self._versions:
            distribution = self.distributions.get(library)
            if distribution is not None:
                self._versions[library] = distribution.version
            else:
                stated = self.find(f"{library.replace('-', '_')}.__version__").value
                self._versions[library] = stated if isinstance(stated, str) else None
        return self._versions[library]

    def library_of(self, top: str) -> str | None:
        """The name by which boundaries know the library of a top-level module."""
        if top in sys.stdlib_module_names:
            return "python"
        distribution = distribution_of(top)
        name = distribution.name if distribution else canonicalize_name(top)
        return name if self.version(name) else None

    def find(self, name: str) -> Lookup:
        if name not in self._found:
            self._found[name] = Lookup("", None)
            is_asked_for = top_level(name) in self._mentions.asked_for
            with without_warnings(), nullcontext() if is_asked_for else strays_refused():
                self._found[name] = self._find(name)
        return self._found[name]

    def can_import(self, top: str) -> bool:
        """Imports a library that a pack names. One that was built for another torch fails."""
        self._importable.add(top)
        with without_warnings(), strays_refused():
            return self._module(top) is not None

    def is_gone(self, name: str) -> bool:
        return self.find(name).exists is False

    def lacks_module(self, name: str) -> bool:
        """A pickle imports the module that it names, whatever the packages above it hold."""
        found = self.find(name)
        if found.module in (name, "") or is_platform(name):
            return False
        above = filter(None, map(installed_source, lineage(found.module)))
        return not any(_MAKES_MODULES.search(package.text) for package in above)

    def normalised(self, name: str) -> str:
        return normalised(name)

    def is_module(self, name: str) -> bool:
        found = self.find(name)
        return found.module == name or isinstance(found.value, ModuleType)

    def _find(self, name: str) -> Lookup:
        if top_level(name) in self._absent:
            return Lookup("", False)
        if name.startswith(OPS):
            return self._find_op(name)
        path, module = "", None
        for prefix in lineage(name):
            if sys.modules.get(prefix) is None and locate(prefix) is None:
                break
            path, module = prefix, self._module(prefix)
        if not path:
            return Lookup("", False)
        attributes = name.split(".")[path.count(".") + 1 :]
        if module is None:
            return Lookup(path, self._declares(path, attributes[0]) if attributes else True)
        return self._attributes(path, module, attributes)

    def _find_op(self, name: str) -> Lookup:
        namespace = name.split(".")[2]
        for owner in self._mentions.op_owners.get(namespace, set()) - {""}:
            self._module(owner)
        found = self._attributes("torch", self._module("torch"), name.split(".")[1:])
        # Any import in the file may register a custom op.
        settled = namespace in ("aten", "prim") or namespace in self._mentions.op_owners
        return (
            found if found.exists or settled or namespace in sys.modules else Lookup("torch", None)
        )

    def _module(self, name: str) -> ModuleType | None:
        top = top_level(name)
        allowed = top in self._importable and "__main__" not in name
        if allowed and top in sys.stdlib_module_names:
            allowed = any(is_under(named, name) for named in self._mentions.names)
        if sys.modules.get(name) is None and allowed:
            if top not in self._mentions.asked_for and is_stray(top):
                return None
            try:
                return importlib.import_module(name)
            except Exception:
                return None
        return sys.modules.get(name)

    def _attributes(self, path: str, value: Any, attributes: list[str]) -> Lookup:
        may_run = top_level(path) in self._importable
        for attribute in attributes:
            try:
                value = (getattr if may_run else inspect.getattr_static)(value, attribute)
            except Exception:
                lazy = type(value) is not ModuleType or "__getattr__" in vars(value)
                is_namespace = isinstance(value, ModuleType | type) or "ops" in attributes[:1]
                return Lookup(path, False if is_namespace and (may_run or not lazy) else None)
        return Lookup(path, True, value)

    def _source(self, name: str) -> Scopes | None:
        if name not in self._sources:
            self._sources[name] = None if name in sys.modules else installed_source(name)
        return self._sources[name]

    def _declares(self, path: str, attribute: str) -> bool | None:
        module = self._source(path)
        if module is None:
            location = locate(path)
            return False if location and location.kind == "namespace" else None
        if attribute in module.table[module.tree]:
            return True
        is_open = "*" in module.table[module.tree] or attribute.startswith("__")
        return None if is_open or module.has_hidden_names else False

    def star_exports(self, module: str, name: str) -> bool:
        """Whether `from module import *` binds `name`, or did before a change that a hook names."""
        if top_level(module) in self.carried:
            return False  # The copy lacks that module, and the installed release is not its source.
        dotted, found = f"{module}.{name}", self.find(module)
        if name.startswith("_"):
            return False
        if dotted in self._mentions.names and self.is_gone(dotted):
            return not hasattr(builtins, name)
        if found.is_live:
            return name in getattr(found.value, "__dict__", {}).get("__all__", dir(found.value))
        return bool(self.find(dotted).exists)

    def are_same(self, first: str, second: str) -> bool:
        """Whether two names are one thing, which a library offers in two places."""
        if first == second:
            return True
        if last_part(first) != last_part(second):
            return False
        if top_level(first) != top_level(second):
            return "." in first and "." in second and self._is_re_export(first, second)
        one, other = self.find(first), self.find(second)
        if one.is_live and other.is_live:
            return one.value is other.value and (callable(one.value) or self.is_module(first))
        if one.exists is not False or other.exists is not False or "." not in first:
            return False
        homes = [name.rpartition(".")[0] for name in (first, second)]
        if first.startswith(OPS) or second.startswith(OPS):
            return False
        if any(self.find(home).is_live and not self.is_module(home) for home in homes):
            return self.are_same(*homes)
        return is_under(*homes) or is_under(*reversed(homes))

    def _is_re_export(self, first: str, second: str) -> bool:
        if not {top_level(first), top_level(second)} <= sys.modules.keys():
            return False
        one, other = self.find(first), self.find(second)
        # `np.float` was `float`, and a hook for the one is not meant for the other.
        shared = "builtins" in (top_level(first), top_level(second))
        return one.is_live and one.value is other.value and callable(one.value) and not shared

    def bases(self, name: str) -> list[str]:
        """The direct bases of an installed class."""
        found = self.find(name)
        if isinstance(found.value, type):
            return [name_of(base) for base in found.value.__bases__ if "<" not in base.__qualname__]
        definition = None if found.is_live or not found.module else self._static.class_named(name)
        return self._static.bases(*definition) if definition else []


def installed_source(name: str) -> Scopes | None:
    location = locate(name)
    if location is None or location.file is None or location.kind != "source":
        return None
    try:
        text = decode_source(location.file.read_bytes())[0]
        return Scopes(name, text, name if location.folders else name.rpartition(".")[0])
    except (OSError, SyntaxError):
        return None
