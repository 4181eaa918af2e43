"""Python 2's `str`, which was both text and data."""

from __future__ import annotations

import re
from collections.abc import Iterable

from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Graph, Node, Object, Python2String, Set
from modelarchive.graph.walk import rewrite, walk
from modelarchive.util.text import counted

_BINARY = re.compile("[\x00-\x08\x0e-\x1a]")
#: Classes that pickle their fields packed into one string.
_PACKED = {("datetime", name, None) for name in ("date", "time", "datetime")}


def bytes_of(node: Node) -> bytes | bytearray | None:
    """The bytes of a node that is known to be data, from either Python; None if it has none."""
    if isinstance(node, str):
        try:
            return node.encode("latin-1")
        except UnicodeEncodeError:
            return None
    return node if isinstance(node, bytes | bytearray) else None


def text_of(string: str) -> str:
    """A string that is known to be text: UTF-8 if it can be, otherwise Latin-1."""
    if type(string) is not Python2String:
        return string
    data = string.encode("latin-1")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _settled(string: Python2String) -> str | bytes:
    return string.encode("latin-1") if _BINARY.search(string) else text_of(string)


def _merged(keys: Iterable[Node]) -> set[int]:
    """The ids of the keys that were distinct in Python 2 and would not be once they are text."""
    groups: dict[str | bytes, list[str]] = {}
    for key in keys:
        if isinstance(key, str):
            groups.setdefault(_settled(key) if type(key) is Python2String else key, []).append(key)
    return {id(key) for group in groups.values() if len(group) > 1 for key in group}


def normalise(graph: Graph, reading: Reading) -> None:
    if not reading.evidence.python2:
        return
    as_bytes: set[int] = set()
    for node in walk(graph):
        if type(node) is Object:
            if node.maker_name in _PACKED and node.args and isinstance(node.args[0], str):
                node.args = (bytes_of(node.args[0]), *node.args[1:])
            as_bytes |= _merged(node.entries or ())
        elif type(node) is dict:
            as_bytes |= _merged(node)
        elif type(node) is Set:
            as_bytes |= _merged(node.items)
    counts = dict.fromkeys(("UTF-8 text", "Latin-1 text", "bytes"), 0)

    def settle(node: Node) -> Node:
        if type(node) is not Python2String:
            return node
        value = node.encode("latin-1") if id(node) in as_bytes else _settled(node)
        text = "Latin-1 text" if value == node else "UTF-8 text"
        counts[text if type(value) is str else "bytes"] += 1
        return value

    rewrite(graph, settle)
    for kind, count in counts.items():
        if count:
            strings = counted(count, "Python 2 string")
            reading.report.notes.append(f"Read as {kind}: {strings} with bytes outside ASCII.")
