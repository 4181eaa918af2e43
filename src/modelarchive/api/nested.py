"""The tensors of whole files that lie in a graph as bytes, which is how skorch keeps its module.

They are only shown. The graph keeps its bytes, for the class that will unpack them.
"""

from __future__ import annotations

import re
from typing import Any

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.contents import Contents
from modelarchive.errors import ArchiveError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import MemoryInput
from modelarchive.graph.nodes import Graph, Tensor
from modelarchive.graph.places import UniqueNames, tensor_names, tensors_by_name
from modelarchive.graph.walk import children, copy_graph, substitute, walk
from modelarchive.report import Report
from modelarchive.util.collector import collector_paused

#: A zip, a pickle or torch's legacy format, `.npy`, or safetensors.
_START = rb'(?:PK\x03\x04|\x80[\x02-\x05]|\x93NUMPY|.{4}\0{4}\{")'
_FILE = re.compile(_START, re.DOTALL)
#: The same, after the opcode and the length that a pickle gives bytes.
_PICKLED_FILE = re.compile(rb"(?:C.|B.{4}|\x8e.{8}|\x96.{8})" + _START, re.DOTALL)
#: No file with a tensor is shorter, and a tokenizer has thousands of bytes that start as one.
_SHORTEST = 64
_BYTES = (bytes, bytearray)
#: An attribute that `__getstate__` made up to hold others, as `__cuda_dependent_attributes__`.
_PACKAGING = re.compile(r"(^|\.)__\w+__$")


def may_hold_files(pickled: bytes) -> bool:
    """A quick test of an archive's graph, which spares parsing it."""
    return _PICKLED_FILE.search(pickled) is not None


@collector_paused()
def nested_tensors(graph: Graph, input: Input) -> dict[str, Tensor]:
    """By names that none of the graph's own tensors has."""
    found = _Search(input).under(graph, 1)
    if not found:
        return {}
    unique = UniqueNames()
    for name in tensors_by_name(graph):
        unique.claim(name)
    return {unique.claim(name): tensor for name, tensor in found}


def with_nested(manifest: dict[str, Any], nested: dict[str, Tensor]) -> dict[str, Any]:
    """A manifest that lists these tensors too."""
    if not nested:
        return manifest
    added = container.describe(Contents(Graph(dict(nested.items()))))
    blobs = {
        name: {"size": member["nbytes"]} | member if "seal" in manifest else member
        for name, member in added["members"].items()
        if "codec" in member
    }
    tensors = manifest["tensors"] | added["tensors"]
    return manifest | {"tensors": tensors, "members": blobs | manifest["members"]}


class _Search:
    def __init__(self, input: Input) -> None:
        self._input = input
        #: Files may be compressed inside one another, so their sizes share the outer one's limit.
        self._bytes_seen = 0

    def under(self, graph: Graph, depth: int) -> list[tuple[str, Tensor]]:
        if depth > self._input.limits.nesting:
            return []
        if not _files_in(graph):
            return []
        # Only tensors have names, so in a copy of the graph one takes the place of each file.
        graph = copy_graph(graph)
        files = {Tensor("uint8", ()): data for data in _files_in(graph)}
        substitute(graph, {id(data): marker for marker, data in files.items()})
        return [
            (".".join(filter(None, [prefix, name])) or "tensor", tensor)
            for marker, (place, *_) in tensor_names(graph).items()
            if marker in files
            for prefix in ["" if marker is graph.root else _PACKAGING.sub("", place)]
            for name, tensor in self._inside(files[marker], place, depth)
        ]

    def _inside(self, data: bytes | bytearray, place: str, depth: int) -> list[tuple[str, Tensor]]:
        outer = self._input
        try:
            self._bytes_seen += len(data)
            outer.limit_expansion(self._bytes_seen)
            input = MemoryInput(bytes(data), f"{place} in {outer.name}", outer)
            graph = pipeline.read(input, pipeline.Knowledge(), Report(), find_source=False).graph
            own = tensors_by_name(graph)
            storages = {tensor.storage for tensor in own.values()}
            self._bytes_seen += sum(storage.nbytes for storage in storages if storage)
            outer.limit_expansion(self._bytes_seen)
        except (ArchiveError, ImportError):
            return []  # They are just bytes, then.
        named = [("" if tensor is graph.root else name, tensor) for name, tensor in own.items()]
        return named + self.under(graph, depth + 1)


def _files_in(graph: Graph) -> list[bytes | bytearray]:
    found: dict[int, bytes | bytearray] = {}
    for node in walk(graph):
        for child in children(node):
            if isinstance(child, _BYTES) and len(child) >= _SHORTEST and _FILE.match(child):
                found[id(child)] = child
    return list(found.values())
