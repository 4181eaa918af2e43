"""The distributions that an archive needs, and the versions that it was saved with."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable

from modelarchive.environment.incidental import imported_by_the_program
from modelarchive.environment.installed import distribution_of, distributions
from modelarchive.releases import Release, Stack


def with_dependencies(names: Iterable[str]) -> set[str]:
    """These distributions, and all that the installed ones among them require."""
    installed, found = distributions(), list(names)
    for name in found:
        if name in installed:
            found += [needed for needed in installed[name].needs if needed not in found]
    return set(found)


def running_stack(named: Iterable[str]) -> Stack:
    """Python, and the distributions that the program has imported or whose modules are `named`."""
    imported = imported_by_the_program() - sys.stdlib_module_names
    own = with_dependencies(["modelarchive", "torch"])
    found = [d for d in map(distribution_of, sorted(imported)) if d and d.name not in own]
    found += filter(None, map(distribution_of, named))
    versions = {distribution.name: distribution.version for distribution in found}
    versions.pop("modelarchive", None)
    versions["python"] = platform.python_version()
    for library in ("torch", "numpy"):
        versions[library] = str(sys.modules[library].__version__)
    return {name: Release(versions[name]) for name in sorted(versions)}


def requirements_for(modules: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Each distribution with its top-level modules. A module with none stands for itself."""
    found: dict[str, set[str]] = {}
    for module in modules:
        top = module.partition(".")[0]
        if top not in sys.stdlib_module_names and not top.startswith("modelarchive"):
            distribution = distribution_of(module)
            found.setdefault(distribution.name if distribution else top, set()).add(top)
    return {name: tuple(sorted(found[name])) for name in sorted(found)}
