"""`include=` and `exclude=`, sorted into modules and files."""

from __future__ import annotations

import fnmatch
import glob
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from modelarchive.environment.installed import locate
from modelarchive.syntax.paths import files_under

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

    def wants(self, file: Path) -> bool:
        return not any(
            fnmatch.fnmatch(str(path), spelled)
            for pattern in self.excluded_files
            for spelled in (os.path.abspath(pattern), os.path.join("*", os.path.normpath(pattern)))
            for path in (file, *file.parents)
        )


def files_matching(pattern: str, folders: list[Path]) -> list[Path]:
    """Those in the first of `folders` that has any."""
    for folder in folders:
        exact = folder / os.path.expanduser(pattern)
        wild = os.path.join(glob.escape(str(folder)), pattern)
        if matches := [exact] if exact.exists() else sorted(glob.glob(wild, recursive=True)):
            return [f for match in matches for f in files_under(Path(os.path.abspath(match)))]
    return []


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
