"""The one way from text to a syntax tree."""

from __future__ import annotations

import ast
import re
from weakref import WeakValueDictionary

from modelarchive.quiet import without_warnings

#: Python 2 allowed bytes in comments that are not UTF-8. They are decoded as these surrogates.
_STRAY_BYTES = dict.fromkeys(range(0xD800, 0xE000), "?")
_TREES: WeakValueDictionary[tuple[str, str], ast.Module] = WeakValueDictionary()


def parse(text: str, name: str = "<unknown>") -> ast.Module:
    """A tree that the caller may edit. Raises `SyntaxError` for whatever cannot be parsed."""
    with without_warnings():
        try:
            return ast.parse(without_stray_bytes(text), name)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None


def shared_tree(text: str, name: str) -> ast.Module:
    """The tree of a module, parsed once for all who hold it. It must not be edited."""
    if (tree := _TREES.get((name, text))) is None:
        tree = _TREES[name, text] = parse(text, name)
    return tree


def parses(text: str) -> bool:
    try:
        parse(text)
    except SyntaxError:
        return False
    return True


def without_stray_bytes(text: str) -> str:
    return text if text.isascii() else text.translate(_STRAY_BYTES)


def split_lines(text: str) -> list[str]:
    """With their ends. `str.splitlines` also splits at form feeds, which Python does not."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
