"""What a file shows of the code that wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from packaging.utils import canonicalize_name

from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Graph,
    Name,
    Node,
    Object,
    attributes_of,
    mapping_of,
    reductions_in,
)
from modelarchive.graph.walk import walk

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_VERSION_KEY = re.compile(r"_*(?:([A-Za-z][\w-]*?)[_-])?version_*")
_VERSION = re.compile(r"\d+\.\d+[\w.+]*")
_DATE = re.compile(r"(20\d\d)-(0[1-9]|1[0-2])-\d\d")


@dataclass
class Instances:
    """The objects of one class that have the same attributes."""

    cls: Name
    attributes: frozenset[str]
    #: Those of them that are parameters, buffers or children.
    members: frozenset[str]
    nodes: list[Object] = field(default_factory=list)

    @property
    def are_modules(self) -> bool:
        return "_modules" in self.attributes


def instances_in(graph: Graph) -> list[Instances]:
    """Those that are restored from their attributes, with no constructor."""
    found: dict[tuple[Name, frozenset[str]], Instances] = {}
    unused = set(reductions_in(graph))
    for node in walk(graph, stop=lambda node: type(node) is Object and node in unused):
        if type(node) is not Object or not node.new or node.state_setter is not None:
            continue
        cls, state = node.maker_name, attributes_of(node)
        if cls is None or cls.module == FORMAT_MODULE or (not state and node.state is not None):
            continue
        members = frozenset(str(k) for key in _REGISTRIES for k in mapping_of(state.get(key)) or ())
        attributes = members.union(map(str, state))
        alike = found.setdefault((cls, attributes), Instances(cls, attributes, members))
        alike.nodes.append(node)
    return list(found.values())


def stated_versions(graph: Graph) -> dict[str, str]:
    """By library, from keys such as `transformers_version`.

    A checkpoint's own `version` is under the empty name, since it may be anything's.
    """
    found: dict[str, str] = {}
    for node in walk(graph):
        for key, value in node.items() if type(node) is dict else ():
            match = _VERSION_KEY.fullmatch(key) if type(key) is str and "version" in key else None
            is_version = type(value) is str and _VERSION.fullmatch(value)
            if match and is_version and (match[1] or node is graph.root):
                found.setdefault(canonicalize_name(match[1] or ""), str(value))
    return found


def stated_date(graph: Graph) -> date | None:
    """The month in which a checkpoint says that it was written."""
    for key, value in _metadata(graph.root):
        if re.fullmatch(r"date|time(stamp)?|saved_at", key) and (match := _DATE.match(value)):
            return date(int(match[1]), int(match[2]), 15)
    return None


def stated_commits(graph: Graph) -> list[str]:
    """What may be the git commit that a checkpoint was trained at."""
    texts = (v for key, v in _metadata(graph.root) if re.search("commit|git|sha|revision", key))
    return [text for text in texts if re.fullmatch(r"[0-9a-f]{7,40}", text)]


def _metadata(root: Node) -> Iterator[tuple[str, str]]:
    """The texts in a checkpoint's top two levels."""
    top = mapping_of(root) or {}
    for mapping in [top, *filter(None, map(mapping_of, top.values()))]:
        yield from ((k, v) for k, v in mapping.items() if type(k) is str and type(v) is str)
