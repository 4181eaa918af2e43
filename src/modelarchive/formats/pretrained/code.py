"""The classes of a folder that are not the library's: its remote code, or the user's own."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from modelarchive.contents import SourceModule, decode_source, module_path
from modelarchive.environment.installed import locate
from modelarchive.formats.pretrained.folder import Folder
from modelarchive.graph.nodes import Global, Name
from modelarchive.repos.folders import SourceFolders
from modelarchive.syntax.imports import imports_of
from modelarchive.syntax.parse import parse

#: A folder's modules import one another relatively, so they need a package.
PACKAGE = "remote_code"
#: `module.Class`, perhaps after the hub repository that holds it.
_REFERENCE = re.compile(r"(?:(.+)--)?([\w-]+(?:\.\w+)*)\.(\w+)")


def _text_of(folder: Folder, module: str) -> tuple[str, str, bool] | None:
    """Its text and encoding, and whether it is a package."""
    for is_package in (False, True):
        if (path := module_path(module, is_package)) in folder.names:
            return *decode_source(folder.data(path)), is_package
    given = folder.reading.source_texts(module) if folder.reading.hints.source else []
    return (given[0], "utf-8", False) if given else None


def _add(folder: Folder, first: str) -> bool:
    """Archive a module and those that it imports from the folder. False if it is not found."""
    modules, pending = folder.reading.codebase.modules, [first]
    while pending:
        module = pending.pop()
        name = f"{PACKAGE}.{module}"
        if name in modules or (found := _text_of(folder, module)) is None:
            continue
        text, encoding, is_package = found
        modules[name] = SourceModule(name, module_path(name, is_package), text, encoding=encoding)
        with suppress(SyntaxError):
            pending += [
                each.removeprefix(f"{PACKAGE}.")
                for entry in imports_of(parse(text), modules[name].package)
                for each in entry.candidates()
                if each.startswith(f"{PACKAGE}.")
            ]
    return f"{PACKAGE}.{first}" in modules


def references(settings: dict[str, Any], is_for: Callable[[str], bool]) -> list[str]:
    """What `auto_map` gives for some Auto classes. A tokenizer has a slow and a fast entry."""
    table = settings.get("auto_map")
    table = {"AutoTokenizer": table} if isinstance(table, list) else table
    found = [v for key, v in table.items() if is_for(key)] if isinstance(table, dict) else []
    each = (one for v in found for one in (reversed(v) if isinstance(v, list) else [v]))
    return [reference for reference in each if isinstance(reference, str)]


def is_remote(folder: Folder, subfolder: str, cls: str) -> bool:
    """Whether `module.Class` is remote code: of another repository, the top or the subfolder."""
    file = module_path(cls.rpartition(".")[0])
    return "--" in cls or file in folder.names or f"{subfolder}/{file}" in folder.names


def remote_class(folder: Folder, choices: list[str]) -> Global | None:
    """The class of the first reference, whose source joins the archive."""
    if not choices:
        return None
    match = _REFERENCE.fullmatch(choices[0])
    if match is None:
        raise folder.reading.damaged(f"its auto_map has {choices[0]!r}, which names no class")
    repository, module, name = match.groups()
    if not _add(folder, module):
        where = f" of the repository {repository}" if repository else ""
        folder.reading.missing.append(f"{name} is in {module}.py{where}, which the folder lacks.")
        return None
    return Global(Name(f"{PACKAGE}.{module}", name))


def own_class(folder: Folder, name: str, model_type: str) -> Global | None:
    """`save_pretrained` gives a user's subclass by its bare name. None for a stock class."""
    reading = folder.reading
    defines = re.compile(rf"(?im)^class {re.escape(name)}\b").search
    if not reading.finds_source or (is_stock := _is_stock(defines, model_type)):
        return None
    sources = SourceFolders(reading.hints.source, [])
    for module, _ in sources.mentioning(lambda text: bool(defines(text))):
        return Global(Name(module, name))
    if is_stock is not None:
        reading.report.warnings.append(
            f"The model is a {name}, which neither the folder nor the installed transformers "
            "defines, so it will not load here. If it is your own, pass source= with its code."
        )
    return None


def _is_stock(defines: Callable[[str], object], model_type: str) -> bool | None:
    """None if transformers is not installed. Its text is read, since importing it is slow."""
    location = locate("transformers")
    if location is None or location.file is None:
        return None
    files = (location.file.parent / "models").rglob("modeling_*.py")
    likeliest_first = sorted(files, key=lambda f: f.parent.name != model_type.replace("-", "_"))
    return any(defines(file.read_text("utf-8", "replace")) for file in likeliest_first)
