"""Has pandas' own `pickle_compat` find and make pandas' objects, as `read_pickle` would.

Its unpickler is written in Python and second-guesses failed calls, so it is not given the whole
graph, but one opcode at a time.
"""

from __future__ import annotations

import importlib
import io
import pickle
from datetime import datetime, tzinfo
from typing import Any

from modelarchive.environment.pandas_moves import COMPAT, is_pandas
from modelarchive.graph.nodes import Graph, Name, Object, installed
from modelarchive.graph.walk import copy_graph, walk


def find(name: Name) -> Any:
    return _run(pickle.STACK_GLOBAL, name.module, name.qualname)


def make(maker: Any, args: tuple[Any, ...], is_new: bool) -> Any:
    made = _run(pickle.NEWOBJ if is_new else pickle.REDUCE, maker, args)
    # pandas 2 reads an old `Timestamp(value, freq, tz)` without its zone, and says nothing.
    is_zoned = isinstance(made, datetime) and len(args) == 3 and isinstance(args[2], tzinfo)
    return maker(args[0], tz=args[2]) if is_zoned and made.tzinfo is None else made


def rerouted(graph: Graph) -> Graph:
    """A copy in which `make` makes pandas' objects. `graph` itself may yet be written."""
    graph, maker = copy_graph(graph), installed(__name__, make.__name__)
    for node in list(walk(graph)):
        if type(node) is Object and not node.kwargs and is_pandas(node.maker_name):
            node.maker, node.args, node.new = maker, (node.maker, node.args, node.new), False
    return graph


def _run(opcode: bytes, *operands: Any) -> Any:
    pushes = b"".join(b"%b%d\n" % (pickle.PERSID, index) for index in range(len(operands)))
    data = pickle.PROTO + b"\x04" + pushes + opcode + pickle.STOP
    unpickler = importlib.import_module(COMPAT).Unpickler(io.BytesIO(data))
    unpickler.persistent_load = lambda index: operands[int(index)]
    return unpickler.load()
