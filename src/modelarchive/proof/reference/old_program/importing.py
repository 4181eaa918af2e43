"""Gives each of the model's modules its name, wherever its file is."""

from __future__ import absolute_import

import importlib
import sys
import types

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401


def provide(roots, modules, optional):
    # type: (list[str], dict[str, dict[str, Any]], list[str]) -> None
    """Each module has its `file`, the `folders` of its submodules, and whether it `is_spare`.

    An `optional` one that this stack lacks can be imported, and fails when it is used.
    """
    installed = {top for top in {name.partition(".")[0] for name in modules} if _is_installed(top)}
    needed = {
        name: module
        for name, module in modules.items()
        if not (module["is_spare"] and name.partition(".")[0] in installed)
    }
    sys.path[:0] = roots
    tops = {name.partition(".")[0] for name in optional} - set(needed)
    sys.meta_path.append(_LackingFinder({top for top in tops if not _is_installed(top)}))
    sys.meta_path.insert(0, _Finder(needed))
    if "__main__" in needed:
        script = sys.modules["__main__"] = types.ModuleType("__main__")
        _run(script, needed["__main__"])


def _is_installed(top):
    # type: (str) -> bool
    if top == "__main__":
        return False
    if sys.version_info[0] > 2:
        return importlib.import_module("importlib.util").find_spec(top) is not None
    return importlib.import_module("pkgutil").find_loader(top) is not None


def _run(module, entry):
    # type: (Any, dict[str, Any]) -> None
    if entry["folders"]:
        module.__path__ = entry["folders"]
    if entry["file"]:
        module.__file__ = entry["file"]
        with open(entry["file"], "rb") as file:
            source = file.read()
        # The last argument keeps this file's `__future__` imports from the model's code.
        eval(compile(source, entry["file"], "exec", 0, True), vars(module))


class _Lacking(types.ModuleType):
    def __getattr__(self, name):
        # type: (str) -> Any
        if name == "__path__":
            return []
        if name.startswith("__"):
            raise AttributeError(name)

        def fail(*args, **kwargs):
            # type: (Any, Any) -> None
            raise ImportError("No module named " + self.__name__)

        # A class can also be a base.
        return type(name, (object,), {"__new__": fail})


class _LackingFinder(object):
    def __init__(self, tops):
        # type: (set[str]) -> None
        self._tops = tops

    def find_module(self, name, path=None):
        # type: (str, Any) -> Any
        return self if name.partition(".")[0] in self._tops else None

    def load_module(self, name):
        # type: (str) -> Any
        return sys.modules.setdefault(name, _Lacking(name))

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        """Python 3 asks in this way."""
        machinery = importlib.import_module("importlib.machinery")
        return self.find_module(name) and machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        # type: (Any) -> Any
        return _Lacking(spec.name)

    def exec_module(self, module):
        # type: (Any) -> None
        pass


class _Finder(object):
    def __init__(self, modules):
        # type: (dict[str, dict[str, Any]]) -> None
        self._modules = modules

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        entry = self._modules.get(name)
        if entry is None:
            return None
        util, folders = importlib.import_module("importlib.util"), entry["folders"] or None
        if entry["file"]:
            return util.spec_from_file_location(
                name, entry["file"], submodule_search_locations=folders
            )
        spec = importlib.import_module("importlib.machinery").ModuleSpec(name, None)
        spec.submodule_search_locations = folders
        return spec

    def find_module(self, name, path=None):
        # type: (str, Any) -> Any
        """Python 2 asks in this way."""
        return self if name in self._modules else None

    def load_module(self, name):
        # type: (str) -> Any
        if name not in sys.modules:
            sys.modules[name] = types.ModuleType(name)
            try:
                _run(sys.modules[name], self._modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
