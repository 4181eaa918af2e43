"""Reads the pickles that `write_pickle` wrote, resolving their persistent ids."""

from __future__ import annotations

from collections.abc import Mapping

from modelarchive.graph.nodes import Global, Graph, Name, Node, Object, Tensor
from modelarchive.graph.reader import MalformedPickle, read_pickle
from modelarchive.limits import DEFAULT_LIMITS, Limits


def read_graph(
    data: bytes, tensors: Mapping[str, Tensor], what: str, limits: Limits = DEFAULT_LIMITS
) -> Graph:
    """`tensors` is the graph's tensor table. Its nodes become part of the graph."""

    def resolve(identifier: Node) -> Node:
        match identifier:
            case ("tensor", str() as name) if name in tensors:
                return tensors[name]
            case ("tensor", str() as name, Global() | Object() as subclass) if name in tensors:
                tensors[name].subclass = subclass
                return tensors[name]
            case ("tensor", str() as name, *_):
                raise MalformedPickle(f"the manifest has no tensor {name!r}")
            case ("source", str() as codebase, str() as module, str() as qualname):
                return Global(Name(module, qualname, codebase))
            case ("module", str() as module):
                return Global(Name(module, ""))
        raise MalformedPickle("it holds a reference of an unknown kind")

    parsed = read_pickle(data, what=what, persistent=resolve, limits=limits)
    return Graph(parsed.root, list(parsed.effects))
