"""Long runs of bytes in a pickle, left in the file so that its arrays need not fit in memory."""

from __future__ import annotations

import pickle

from modelarchive.files.inputs import Input, InputStorage
from modelarchive.formats.reading import Reading
from modelarchive.graph.idioms import called
from modelarchive.graph.nodes import Graph, Node, Object, construct
from modelarchive.graph.reader import python2_string
from modelarchive.graph.walk import rewrite


def long_bytes(input: Input, opcode: int, offset: int, size: int) -> Node:
    """A stand-in, for `read_pickle`'s `large`. Those that no array takes are read in the end."""
    return construct("long_bytes", InputStorage(input, offset, size), opcode)


def unread(node: Node) -> InputStorage | None:
    """The bytes that `node` stands in for; None for any other node."""
    if type(node) is Object and node.args and type(node.args[0]) is InputStorage:
        return node.args[0]
    return None


def _read(node: Node) -> Node:
    if type(node) is not Object:
        return node
    if (storage := unread(node)) is not None:
        data = storage.input.read(storage.offset, storage.nbytes)
        if node.args[1] == pickle.BINSTRING[0]:
            return python2_string(data)
        return bytearray(data) if node.args[1] == pickle.BYTEARRAY8[0] else data
    if node.maker_name == ("builtins", "bytearray", None):
        return called(node.maker, node.args)
    return node


def normalise(graph: Graph, reading: Reading) -> None:
    rewrite(graph, _read)
