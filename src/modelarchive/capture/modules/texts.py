"""The source text of a live module: a file, a notebook's cells, or the argument of `-c`."""

from __future__ import annotations

import linecache
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

from modelarchive.contents import decode_source
from modelarchive.syntax.parse import parses


def is_script(namespace: dict[str, Any]) -> bool:
    name = namespace.get("__name__")
    return name in ("__main__", "__mp_main__", "<run_path>") or "__file__" not in namespace


def text_of(namespace: dict[str, Any]) -> tuple[str, str] | None:
    """The text and its encoding; None if Python has not kept it."""
    file = namespace.get("__file__")
    if isinstance(file, str) and "_ih" not in namespace:
        try:
            return decode_source(Path(file).read_bytes())
        except OSError:
            pass
        # The module may be in a zip file, or its file may have been deleted since it was read.
        if lines := linecache.getlines(file, namespace):
            return "".join(lines), "utf-8"
    cells = [cell.rstrip() + "\n" for cell in _cells(namespace) if cell.strip() and parses(cell)]
    return ("\n".join(cells), "utf-8") if cells else None


def _cells(namespace: dict[str, Any]) -> list[str]:
    cells = list(namespace.get("_ih", ()))
    arguments = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    if sys.argv[:1] == ["-c"] and namespace is vars(sys.modules["__main__"]):
        # Python also takes the command in one word with its option.
        cells.append(arguments[-1].removeprefix("-c"))
    # Interactive shells lend their cells to `linecache`, for tracebacks.
    files = _files_of_functions(namespace)
    families = {_family(file) for file in files}
    for file, entry in list(linecache.cache.items()):
        if len(entry) == 4 and (file in files or (entry[1] is None and _family(file) in families)):
            cells.append("".join(entry[2]))
    for file in sorted(files):
        cells.append("".join(linecache.getlines(file)))
    return list(dict.fromkeys(cell.strip("\n") for cell in reversed(cells)))[::-1]


def _family(file: str) -> str:
    """What the names of one shell's cells have in common."""
    return file[:4] if file.startswith("<") else str(Path(file).parent)


def _files_of_functions(namespace: dict[str, Any]) -> set[str]:
    values = list(namespace.values())
    for value in list(values):
        if issubclass(type(value), type) and value.__module__ == namespace.get("__name__"):
            values += [getattr(member, "__func__", member) for member in vars(value).values()]
    return {
        value.__code__.co_filename
        for value in values
        if type(value) is FunctionType and value.__globals__ is namespace
    }
