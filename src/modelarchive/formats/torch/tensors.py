"""The ways in which every release of torch has pickled a tensor, as `Tensor` nodes."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import replace

from modelarchive.files.streams import MemoryInput, part_of
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.pickles.long_bytes import unread
from modelarchive.formats.pickles.strings import bytes_of
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.formats.storages import DTYPE_OF_PREFIX, from_big_endian
from modelarchive.formats.unrecognised import newer_than_this
from modelarchive.graph.nodes import (
    Global,
    Graph,
    MalformedNode,
    MemoryStorage,
    Node,
    Object,
    Tensor,
    construct,
    expect,
    expect_dict,
    expect_items,
    installed,
    mapping_of,
)
from modelarchive.graph.walk import rewrite
from modelarchive.report import add_once
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import LAYOUT_PARTS

_MODULES = frozenset(
    {
        "torch",
        "torch._C",
        "torch._tensor",
        "torch._utils",
        "torch.autograd.variable",
        "torch.cuda",
        "torch.nn.parameter",
        "torch.serialization",
        "torch.storage",
        "torch.tensor",
    }
)
#: The first release to write each function. torch goes on reading those it no longer writes.
_INTRODUCED = {
    "_rebuild_tensor_v2": "0.4",
    "_rebuild_parameter": "1.0",
    "_rebuild_qtensor": "1.2",
    "_rebuild_sparse_tensor": "1.4",
    "_rebuild_from_type": "1.8",
    "_rebuild_meta_tensor_no_storage": "1.10",
    "_rebuild_from_type_v2": "1.10",
    "_rebuild_parameter_with_state": "2.0",
    "_rebuild_tensor_v3": "2.2",
    "_rebuild_nested_tensor": "2.2",
}
_PLAIN_CLASSES = {"Tensor": "tensor", "Variable": "tensor", "Parameter": "parameter"}


def _torch_name(node: Node) -> str:
    """`float32` for torch.float32, and likewise for a layout or a quantization scheme."""
    return expect(node, Global).name.qualname


def _sizes(node: Node) -> tuple[int, ...]:
    if type(node) is Object and node.maker_name == ("torch", "Size", None):
        (node,) = node.args
    return tuple(expect(size, int) for size in expect_items(node))


def _tensor(node: Node) -> Tensor:
    """A copy to build on, since the file may use `node` elsewhere too."""
    return replace(expect(node, Tensor))


def _view(storage: Node, offset: Node, shape: Node, strides: Node, dtype: Node = None) -> Tensor:
    base = _tensor(storage)
    dtype = base.dtype if dtype is None else _torch_name(dtype)
    data = base.storage
    if base.options and data is not None:  # Untyped bytes whose order only the dtype can settle.
        data = from_big_endian(data, dtype)
    offset = base.offset + expect(offset, int)
    return Tensor(dtype, _sizes(shape), data, _sizes(strides), offset, base.device)


def _flagged(tensor: Tensor, requires_grad: Node, metadata: Node = None) -> Tensor:
    tensor.requires_grad = bool(requires_grad)
    if flags := {flag: True for flag in ("conj", "neg") if expect_dict(metadata or {}).get(flag)}:
        tensor.options = (tensor.options or {}) | flags
    return tensor


def _vector(values: Node, dtype: str) -> Tensor:
    if type(values) is not list:
        return _tensor(values)
    code = {"float64": "d", "int64": "q"}[dtype]
    data = MemoryStorage(struct.pack(f"<{len(values)}{code}", *values))
    return Tensor(dtype, (len(values),), data, (1,))


def _quantized(tensor: Tensor, quantizer: Node) -> Tensor:
    match quantizer:
        case (Global() as scheme, scale, zero_point):
            tensor.options = {"scale": scale, "zero_point": zero_point}
        case (Global() as scheme, scales, zero_points, axis):
            tensor.options = {"axis": axis}
            tensor.parts = {
                "scales": _vector(scales, "float64"),
                "zero_points": _vector(zero_points, "int64"),
            }
        case _:
            raise MalformedNode
    tensor.options["qscheme"] = _torch_name(scheme)
    return tensor


def _composite(layout: str, parts: Sequence[Node], shape: Node) -> Tensor:
    named = dict(zip(LAYOUT_PARTS[layout], map(_tensor, parts), strict=True))
    values = named["values"]
    whole = Tensor(values.dtype, _sizes(shape), device=values.device, layout=layout, parts=named)
    whole.requires_grad, values.requires_grad = values.requires_grad, False
    return whole


def _sparse(layout: str, data: Sequence[Node]) -> Tensor:
    count = len(LAYOUT_PARTS[layout])
    tensor = _composite(layout, data[:count], data[count])
    if layout == "sparse_coo" and data[count + 1 :] == (True,):
        tensor.options = {"coalesced": True}
    return tensor


def _typed(tensor: Node, cls: Node, state: Node) -> Tensor:
    tensor = _tensor(tensor)
    name = cls.name if type(cls) is Global else None
    if name is not None and name.module in _MODULES and name.qualname in _PLAIN_CLASSES:
        tensor.kind = "parameter" if name.qualname == "Parameter" else "tensor"
    else:
        tensor.subclass = cls
    tensor.state = state or None
    return tensor


class _Rebuilder:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._hookless = False

    def __call__(self, node: Node) -> Node:
        if type(node) is not Object or (name := node.maker_name) is None:
            return node
        if name.codebase is not None or name.module not in _MODULES:
            if self._hookless and type(node.state) is dict:
                _restore_parameters(node.state)
            return node
        function = name.qualname
        if function in _INTRODUCED:
            self._reading.evidence.add("torch", f"it names {function}", _INTRODUCED[function])
        try:
            return self._rebuilt(node, function)
        except (*NODE_ERRORS, struct.error):
            raise self._reading.damaged(
                f"it calls {name} with arguments that torch never writes"
            ) from None

    def _rebuilt(self, node: Object, function: str) -> Node:
        match function, node.args:
            case "_rebuild_tensor", (storage, offset, shape, strides):
                self._reading.evidence.add("torch", "its tensors are not Variables", before="0.4")
                return _before_scalars(_view(storage, offset, shape, strides))
            case "_rebuild_tensor_v2", (storage, offset, shape, strides, grad, hooks, *metadata):
                self._note_hooks(hooks)
                return _flagged(_view(storage, offset, shape, strides), grad, *metadata)
            case "_rebuild_tensor_v3", (storage, offset, shape, strides, grad, _, dtype, *metadata):
                return _flagged(_view(storage, offset, shape, strides, dtype), grad, *metadata)
            case "_rebuild_parameter" | "_rebuild_parameter_with_state", (data, grad, _, *state):
                if type(data) is not Tensor:
                    return Object(installed("torch.nn.parameter", "Parameter"), (data, grad))
                parameter = replace(data, kind="parameter", state=state[0] if state else None)
                return _flagged(parameter, grad)
            case "_rebuild_from_type" | "_rebuild_from_type_v2", (inner, cls, args, state):
                tensor = self(Object(inner, tuple(expect_items(args))))
                return _typed(tensor, cls, state) if type(tensor) is Tensor else node
            case "_rebuild_qtensor", (storage, offset, shape, strides, quantizer, _, _):
                return _quantized(_view(storage, offset, shape, strides), quantizer)
            case "_rebuild_qtensor", (storage, offset, shape, strides, scale, zero_point, _, _):
                quantizer = (installed("torch", "per_tensor_affine"), scale, zero_point)
                return _quantized(_view(storage, offset, shape, strides), quantizer)
            case "_rebuild_sparse_tensor" | "_rebuild_sparse_csr_tensor", (layout, data):
                if _torch_name(layout) not in LAYOUT_PARTS:
                    raise newer_than_this(self._reading, f"the layout {_torch_name(layout)}")
                return _sparse(_torch_name(layout), expect_items(data))
            case "_rebuild_nested_tensor", parts:
                # The offsets have an element for each of its tensors.
                return _composite("nested", parts, _tensor(parts[-1]).shape[:1])
            case "_rebuild_meta_tensor_no_storage", (dtype, shape, strides, grad):
                meta = Tensor(_torch_name(dtype), _sizes(shape), None, _sizes(strides), 0, "meta")
                return _flagged(meta, grad)
            case _, (data, dtype, str() as device, grad) if function.startswith("_rebuild_"):
                # XLA and other devices without storages went through an array or a CPU tensor.
                if _tensor(data).dtype == _torch_name(dtype):
                    return _flagged(replace(_tensor(data), kind="tensor", device=device), grad)
            case "_load_from_bytes", (data,):
                return self._nested_storage(data)
            case "_get_layout", (str() as layout,):
                return installed("torch", layout.removeprefix("torch."))
            case "Generator", (*device,) if node.state is not None:
                where = device[0].args if device and type(device[0]) is Object else device
                state = expect_items(node.state)[2]
                return construct("generator", ":".join(map(str, where)) or "cpu", state)
            case "Parameter" | "Variable" | "Tensor", _:
                return self._variable(node)
            case _ if function.removesuffix("Tensor") in DTYPE_OF_PREFIX:
                return self._typed_tensor(node, DTYPE_OF_PREFIX[function.removesuffix("Tensor")])
            case _, (list() as values,) if function.removesuffix("Storage") in DTYPE_OF_PREFIX:
                dtype = DTYPE_OF_PREFIX[function.removesuffix("Storage")]
                return replace(_listed(values, dtype), kind="storage")
        return node

    def _note_hooks(self, hooks: Node) -> None:
        if hooks is None:
            self._hookless = True
            self._reading.evidence.add("torch", "a tensor's hooks are None", before="1.0")
        elif mapping_of(hooks):
            add_once(
                self._reading.report.warnings,
                "The file has backward hooks on tensors, which are left out. Outputs do not "
                "depend on them, but gradients may: register them again before training.",
            )
        else:
            self._reading.evidence.add("torch", "a tensor's hooks are an empty mapping", "1.0")

    def _nested_storage(self, node: Node) -> Node:
        """`pickle` gets a storage from torch as the bytes of a whole `torch.save` file."""
        outer = self._reading.input
        name = f"a tensor in {outer.name}"
        if (run := unread(node)) is not None:
            inner = part_of(run.input, run.offset, run.nbytes, name)
        elif (data := bytes_of(node)) is not None:
            inner = MemoryInput(bytes(data), name, outer)
        else:
            raise MalformedNode
        graph = Graph(read_nested(self._reading, inner))
        if type(graph.root) is not Tensor:
            rewrite(graph, _Rebuilder(self._reading.inside(inner)))
        return graph.root

    def _variable(self, node: Object) -> Node:
        """Until 0.4 a Variable or Parameter wrapped a tensor; in 0.4 a Parameter still did."""
        match node.args, node.state:
            case (Tensor() as data, *flag), None:
                grad = flag[0] if flag else _torch_name(node.maker) == "Parameter"
            case ((Tensor() as data,), (grad, _, hooks)) | (
                _,
                (Tensor() as data, _, hooks, grad, _),
            ):
                self._reading.evidence.add("torch", "a Variable wraps a tensor", before="0.4")
                self._note_hooks(hooks)
            case _:
                return node
        # Integer Variables could require gradients then, though none ever reached them.
        grad = grad and data.dtype.startswith(("float", "bfloat", "complex", "bcomplex"))
        return _flagged(_typed(data, node.maker, None), grad)

    def _typed_tensor(self, node: Object, dtype: str) -> Node:
        """Before 0.4, `torch.FloatTensor` and its kin were pickled as classes."""
        match node.args, node.state:
            case (), (storage, offset, shape, strides):
                tensor = _before_scalars(_view(storage, offset, shape, strides))
            case (list() as values,), None:
                tensor = _listed(values, dtype)
            case _:
                return node
        self._reading.evidence.add("torch", "its tensors are not Variables", before="0.4")
        return tensor


def _restore_parameters(state: dict[Node, Node]) -> None:
    """0.4.0 pickled a Parameter as a plain tensor, which today's modules do not take for one."""
    for tensor in (mapping_of(state.get("_parameters")) or {}).values():
        if type(tensor) is Tensor and tensor.kind == "tensor":
            tensor.kind = "parameter"


def _before_scalars(tensor: Tensor) -> Tensor:
    """Until 0.4 a tensor with no dimensions was empty, not a scalar."""
    return tensor if tensor.shape else replace(tensor, shape=(0,), strides=(1,), offset=0)


def _listed(values: list[Node], dtype: str) -> Tensor:
    """A tensor that was pickled as nested lists of numbers."""
    import numpy

    if not _is_rectangular_tree(values):
        raise MalformedNode
    array = numpy.array(values, DTYPES[dtype].numpy)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Tensor(dtype, array.shape, MemoryStorage(array.tobytes()), strides)


def _is_rectangular_tree(values: list[Node]) -> bool:
    """Lists that share lists could stand for more numbers than memory holds."""
    level, seen = [values], {id(values)}
    while level := [item for row in level for item in row if type(item) is list]:
        if len(seen) + len(level) != len(seen := seen | set(map(id, level))):
            return False
    return True


def normalise(graph: Graph, reading: Reading) -> None:
    rewrite(graph, _Rebuilder(reading))
