"""The files that a module reads from beside itself, told from the paths that it spells."""

from __future__ import annotations

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from modelarchive.syntax.nodes import dotted_name

#: A larger file is taken for weights or a data set, which only constructors and training read.
LARGEST = 1 << 26
#: A pattern that matches more is taken for a data set.
_MOST_MATCHES = 200
_FINDS_ITSELF = re.compile(r"__file__|__path__|getfile|resources|pkgutil")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[\d.]*[sd]")
_CODE = (".py", ".pyc", ".ipynb")


def _pattern(node: ast.AST) -> str:
    """A glob for the path that an expression makes. What is computed becomes `*`."""
    match node:
        case ast.Constant(value=str() as text):
            return _PLACEHOLDER.sub("*", glob.escape(text.replace("\\", "/")))
        case ast.JoinedStr(values=parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(op=ast.Add() | ast.Div() as operator):
            return _pattern(node.left) + "/" * isinstance(operator, ast.Div) + _pattern(node.right)
        case ast.BinOp(op=ast.Mod(), left=template):
            return _pattern(template)
        case ast.Call(func=ast.Attribute(attr="format", value=template)):
            return _pattern(template)
        case ast.Call(args=[_, *_]) if (dotted_name(node.func) or "").endswith(("join", "Path")):
            return "/".join(map(_pattern, node.args))
    return "*"


def _patterns(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in chain.from_iterable(map(ast.walk, nodes)):
        # What precedes the first written part is the folder, which is searched for.
        pattern = re.sub(r"\*+", "*", _pattern(node))
        pattern = re.sub(r"^(\*?/|\./)+", "", pattern)
        if re.search(r"\w", pattern) and len(pattern) < 200 and not re.search("[\n\0]", pattern):
            yield pattern


def finds_itself(text: str) -> bool:
    return _FINDS_ITSELF.search(text) is not None


def files_named(nodes: Iterable[ast.AST], folder: Path, root: Path) -> list[Path]:
    """The files under `root` that the code may mean, from `folder` or a folder above it."""
    starts = [start for start in (folder, *folder.parents) if start.is_relative_to(root)]
    patterns = list(dict.fromkeys(_patterns(nodes)))
    # One statement may name a folder, and another a file in it.
    starts += [
        start / pattern
        for start in starts
        for pattern in patterns
        if os.path.isdir(start / pattern) and (start / pattern).resolve().is_relative_to(root)
    ]
    found = set()
    for start in starts:
        for pattern in patterns:
            matches = glob.glob(pattern, root_dir=start)
            for match in matches if len(matches) <= _MOST_MATCHES else ():
                file = Path(os.path.normpath(start / match))
                if file.is_relative_to(root) and file.suffix not in _CODE and file.is_file():
                    found.add(file)
    return sorted(found)
