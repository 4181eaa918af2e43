"""What later releases of Python 3 removed from the standard library."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from modelarchive.hooks import adapter, rename

_ABSTRACT_CLASSES = [
    "Awaitable",
    "Callable",
    "Collection",
    "Container",
    "Generator",
    "Hashable",
    "ItemsView",
    "Iterable",
    "Iterator",
    "KeysView",
    "Mapping",
    "MappingView",
    "MutableMapping",
    "MutableSequence",
    "MutableSet",
    "Reversible",
    "Sequence",
    "Set",
    "Sized",
    "ValuesView",
]
for _name in _ABSTRACT_CLASSES:
    rename(f"collections.{_name}", f"collections.abc.{_name}", saved_with="python<3.10")

rename("time.clock", "time.process_time", saved_with="python<3.8")
rename("base64.decodestring", "base64.decodebytes", saved_with="python<3.9")
rename("base64.encodestring", "base64.encodebytes", saved_with="python<3.9")
rename("configparser.SafeConfigParser", "configparser.ConfigParser", saved_with="python<3.12")
rename("imp.reload", "importlib.reload", saved_with="python<3.12")
rename("imp.new_module", "types.ModuleType", saved_with="python<3.12")
rename("pipes.quote", "shlex.quote", saved_with="python<3.13")
rename(["typing.io", "typing.re"], "typing", saved_with="python<3.13")


@adapter("fractions.gcd", saved_with="python<3.9")
def gcd(a: Any, b: Any) -> Any:
    """`fractions.gcd`, which took floats too and gave its result the sign of `b`."""
    while b:
        a, b = b, a % b
    return a


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


@adapter("inspect.getargspec", saved_with="python<3.11")
def getargspec(func: Callable[..., Any]) -> ArgSpec:
    """`inspect.getargspec`."""
    return ArgSpec(*inspect.getfullargspec(func)[:4])


@adapter("imp.load_source", saved_with="python<3.12")
def load_source(name: str, pathname: str) -> ModuleType:
    """`imp.load_source`."""
    spec = importlib.util.spec_from_file_location(name, pathname)
    if spec is None or spec.loader is None:
        raise ImportError(f"{pathname} is not a Python module.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@adapter("importlib.find_loader", saved_with="python<3.12")
@adapter("pkgutil.find_loader", saved_with="python<3.14")
def find_loader(name: str) -> Any:
    """A module's loader, or None if it is not installed."""
    spec = importlib.util.find_spec(name)
    return spec and spec.loader
