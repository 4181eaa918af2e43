"""joblib's arrays, whose bytes follow a wrapper in the pickle or, until 0.10, lie beside it."""

from __future__ import annotations

from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input, InputStorage
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.pickles.numpy_arrays import (
    array_node,
    as_subclass,
    byte_count,
    descr_of,
    holds_objects,
)
from modelarchive.formats.reading import Reading
from modelarchive.formats.wrappers.compressed import decompressed
from modelarchive.graph.nodes import Graph, Node, Object, expect, expect_items
from modelarchive.graph.reader import MalformedPickle, UnsupportedPickle
from modelarchive.graph.walk import rewrite


class JoblibArrays:
    """The arrays of one pickle. `read` is its `after_build`."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._arrays: dict[Node, Node] = {}

    def read(self, wrapper: Object, position: int) -> int:
        name, state = wrapper.maker_name, wrapper.state
        # scikit-learn shipped its own copy, as sklearn.externals.joblib.
        if name is None or "joblib.numpy_pickle" not in name.module or type(state) is not dict:
            return position
        try:
            if name.qualname == "NumpyArrayWrapper":
                self._arrays[wrapper], position = self._inline(state, position)
            elif name.qualname == "NDArrayWrapper":
                array = read_nested(self._reading, self._side_file(state["filename"]))
                self._arrays[wrapper] = as_subclass(array, state["subclass"])
            elif name.qualname == "ZNDArrayWrapper":
                *_, shape, dtype, fortran = expect_items(state["state"])
                side = decompressed(self._side_file(state["filename"]))
                data = InputStorage(side, 0, side.size)
                array = array_node(descr_of(dtype), shape, bool(fortran), data)
                self._arrays[wrapper] = as_subclass(array, expect_items(state["init_args"])[0])
        except NotImplementedError:
            raise UnsupportedPickle("one of joblib's arrays with an uncommon dtype") from None
        except AttributeError:
            raise MalformedPickle("one of joblib's arrays has no dtype") from None
        return position

    def _inline(self, state: dict[Node, Node], position: int) -> tuple[Node, int]:
        reading, descr = self._reading, descr_of(state["dtype"])
        if holds_objects(descr):
            parsed = reading.unpickle(reading.buffer, position)
            return parsed.root, parsed.end
        if state.get("numpy_array_alignment_bytes") is not None:
            position += 1 + reading.input.read(position, 1)[0]
        data = InputStorage(reading.input, position, byte_count(descr, state["shape"]))
        array = array_node(descr, state["shape"], state["order"] == "F", data)
        return as_subclass(array, state["subclass"]), position + data.nbytes

    def _side_file(self, name: Node) -> Input:
        try:
            return self._reading.beside(expect(name, str))
        except FileNotFoundError:
            raise CorruptArchiveError(
                f"{self._reading.input.name} keeps an array in {name!s}, which is not beside it.",
                remedy="joblib wrote a file for each array until 0.10. Copy them all together.",
            ) from None

    def placed_in(self, root: Node) -> Node:
        """`root`, with each wrapper replaced by its array."""
        if not self._arrays:
            return root
        graph = Graph(root)
        rewrite(graph, lambda node: self._arrays.get(node, node))
        return graph.root
