"""Frees the namespaces that nothing uses any more, so that a process can load without end.

`sys.modules` and `copyreg` keep every module and class alive. So a namespace's entries are taken
out of them, the collector runs, and the entries of each namespace that survives are put back.
"""

from __future__ import annotations

import copyreg
import gc
import linecache
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any

from modelarchive.util.signals import handlers_deferred

if TYPE_CHECKING:
    from modelarchive.restore.importer import Namespace

#: What the name of every namespace starts with.
PREFIX = "archived_"
#: A collection is slow, so one is made for this many new namespaces, or for two with data files.
_BATCH = 10

_kept: dict[str, Namespace] = {}
#: Also has those that are being tried, in case another thread imports from one meanwhile.
_known: weakref.WeakValueDictionary[str, Namespace] = weakref.WeakValueDictionary()
_new: list[int] = []
_unloading = threading.Lock()


def namespace_of(module: str) -> Namespace | None:
    """The namespace that a live module's name belongs to, if it came from an archive."""
    return _known.get(module.partition(".")[0])


def register(namespace: Namespace) -> None:
    # The batch grows with the number in use, so that keeping many models stays cheap.
    if sum(_new) >= max(_BATCH, len(_kept) // 2) and _unloading.acquire(blocking=False):
        try:
            _new.clear()
            _unload_unused()
        finally:
            _unloading.release()
    _kept[namespace.prefix] = _known[namespace.prefix] = namespace
    _new.append(_BATCH // 2 if namespace.codebase.data_files() else 1)


@handlers_deferred()
def _unload_unused() -> None:
    folders = {prefix: str(_kept[prefix].folder) for prefix in _kept.keys() - _surely_in_use()}
    if not folders:
        return
    try:
        _withdraw(set(folders))
        gc.collect()
    finally:
        for prefix in folders:
            if (namespace := _known.get(prefix)) is not None:
                _kept[prefix] = namespace
                sys.modules.update(namespace.withdrawn_modules)
                copyreg.dispatch_table.update(namespace.withdrawn_reducers)
                namespace.withdrawn_modules, namespace.withdrawn_reducers = {}, {}
    gone = tuple(folder for prefix, folder in folders.items() if prefix not in _known)
    for cache in (linecache.cache, sys.path_importer_cache):
        for path in [path for path in list(cache) if str(path).startswith(gone)]:
            cache.pop(path, None)


def _surely_in_use() -> set[str]:
    """Those that are being loaded or have a live layer, which other threads may be using."""
    in_use = {prefix for prefix, namespace in list(_kept.items()) if namespace.is_being_loaded()}
    if (torch := sys.modules.get("torch")) is not None:
        layers = [t for t in set(map(type, gc.get_objects())) if issubclass(t, torch.nn.Module)]
        in_use |= {_prefix_of(base) for layer in layers for base in layer.__mro__}
    return in_use


def _prefix_of(cls: Any) -> str:
    return str(cls.__module__).partition(".")[0]


def _withdraw(prefixes: set[str]) -> None:
    """Afterwards only the namespace holds its entries, and they it."""
    for name, module in sys.modules.copy().items():
        if (prefix := name.partition(".")[0]) in prefixes:
            _kept[prefix].withdrawn_modules[name] = module
            sys.modules.pop(name, None)
    for cls in list(copyreg.dispatch_table):
        if (prefix := _prefix_of(cls)) in prefixes:
            _kept[prefix].withdrawn_reducers[cls] = copyreg.dispatch_table.pop(cls)
    for prefix in prefixes:
        del _kept[prefix]
