"""`include=` and `exclude=`, sorted into modules and files."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from modelarchive.environment.installed import locate

Choice = str | os.PathLike[str] | ModuleType


@dataclass
class Choices:
    included_modules: list[str] = field(default_factory=list)
    excluded_modules: list[str] = field(default_factory=list)
    #: Files, folders and glob patterns.
    included_files: list[str] = field(default_factory=list)
    excluded_files: list[str] = field(default_factory=list)
    #: Installed packages of which what is needed is archived.
    adopted_packages: list[str] = field(default_factory=list)


def _split(given: Choice | Iterable[Choice]) -> tuple[list[str], list[str]]:
    modules, files = [], []
    choices: Any = [given] if isinstance(given, str | os.PathLike | ModuleType) else given
    for choice in choices:
        if isinstance(choice, ModuleType):
            modules.append(choice.__name__)
        elif isinstance(choice, str) and _is_module(choice.removesuffix(".*")):
            modules.append(choice.removesuffix(".*"))
        else:
            files.append(os.fspath(choice))
    return modules, files


def _is_module(name: str) -> bool:
    if name in sys.modules:
        return True
    location = locate(name)
    # Any folder on `sys.path` can be imported, but one without Python in it is meant as data.
    return location is not None and (
        location.kind != "namespace" or any(any(f.rglob("*.py")) for f in location.folders)
    )


def read_choices(include: Choice | Iterable[Choice], exclude: Choice | Iterable[Choice]) -> Choices:
    included_modules, included_files = _split(include)
    excluded_modules, excluded_files = _split(exclude)
    return Choices(included_modules, excluded_modules, included_files, excluded_files)
