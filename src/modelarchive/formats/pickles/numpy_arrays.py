"""NumPy's pickled arrays, scalars and dtypes, as nodes that name nothing of NumPy's."""

from __future__ import annotations

import math
import re

from modelarchive.formats.pickles.long_bytes import unread
from modelarchive.formats.pickles.strings import bytes_of
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.formats.storages import from_big_endian
from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Global,
    Graph,
    MemoryStorage,
    Name,
    Node,
    Object,
    Storage,
    Tensor,
    construct,
    expect,
    expect_dict,
    expect_items,
    installed,
)
from modelarchive.graph.walk import rewrite
from modelarchive.tensors.dtypes import FROM_NUMPY
from modelarchive.tensors.layouts import contiguous_strides

_DTYPE = Name(FORMAT_MODULE, "numpy_dtype")
_NDARRAY = Name("numpy", "ndarray")
_LONGEST_DESCR = 1 << 18
_MOST_DIMENSIONS = 64
_PRIVATE = re.compile(r"numpy\.(_?core)\.(multiarray|numeric|_multiarray_umath)")


def descr_of(node: Node) -> Node:
    """The description of a dtype node, normalised or not, as `.npy` files spell it."""
    if type(node) is not Object:
        raise ValueError("an array has no dtype")
    if node.maker_name == _DTYPE:
        return node.args[0]
    if node.maker_name != ("numpy", "dtype", None):
        raise NotImplementedError(node.maker_name)
    code = node.args[0]
    _, order, subarray, names, fields, size, *rest = expect_items(node.state)
    if subarray is not None:
        base, shape = expect_items(subarray)
        return (descr_of(base), shape)
    if names is not None:
        return _record_descr(names, expect_dict(fields), expect(size, int))
    has_metadata = len(rest) > 2 and type(rest[2]) is dict and bool(rest[2])
    if type(code) is not str or has_metadata:
        raise NotImplementedError(code)
    if code[0] in "mM":
        unit, count = expect_items(expect_items(rest[2])[1])[:2]
        unit = unit.decode() if type(unit) is bytes else expect(unit, str)
        code += "" if unit == "generic" else f"[{expect(count, int) if count != 1 else ''}{unit}]"
    return "|O" if code[0] == "O" else expect(order, str).replace("=", "<") + code


def _record_descr(names: Node, fields: dict[Node, Node], size: int) -> list[Node]:
    descr: list[Node] = []
    end = length = 0
    for name in expect_items(names):
        dtype, offset, *title = expect_items(fields[name])
        offset = expect(offset, int)
        if offset < end:
            raise NotImplementedError("fields that overlap or are out of order")
        if offset > end:
            descr.append(("", f"|V{offset - end}"))
        field = descr_of(dtype)
        # Fields that share their own fields could describe more than memory holds.
        if (length := length + len(repr(field))) > _LONGEST_DESCR:
            raise ValueError("a dtype is impossibly large")
        label = (title[0], name) if title else name
        descr.append((label, *field) if type(field) is tuple else (label, field))
        end = offset + item_size(field)
    return [*descr, ("", f"|V{size - end}")] if size > end else descr


def item_size(descr: Node) -> int:
    if type(descr) is list:
        return sum(item_size(f[1:] if len(f) > 2 else f[1]) for f in map(expect_items, descr))
    if type(descr) is tuple:
        return item_size(descr[0]) * math.prod(_sizes(descr[1]))
    match = re.fullmatch(r"[<>|=]?([a-zA-Z])(\d*)(\[\w+\])?", expect(descr, str))
    if match is None:
        raise ValueError(f"{descr!r} is not a dtype")
    return 8 if match[1] == "O" else int(match[2]) * (4 if match[1] == "U" else 1)


def holds_objects(descr: Node) -> bool:
    if type(descr) is list:
        return any(holds_objects(expect_items(field)[1]) for field in descr)
    if type(descr) is tuple:
        return holds_objects(descr[0])
    return expect(descr, str).lstrip("|")[:1] == "O"


def _sizes(shape: Node) -> tuple[int, ...]:
    if type(shape) is not tuple or len(shape) > _MOST_DIMENSIONS:
        raise ValueError("an array has no shape")
    sizes = tuple(size for size in shape if type(size) is int and 0 <= size < 1 << 63)
    if len(sizes) != len(shape):
        raise ValueError("an array's shape is not made of sizes")
    return sizes


def byte_count(descr: Node, shape: Node) -> int:
    return item_size(descr) * math.prod(_sizes(shape))


def array_node(descr: Node, shape: Node, fortran: bool, data: Storage) -> Node:
    """The array whose elements are all of `data`. Raises ValueError if they are not."""
    if (needed := byte_count(descr, shape)) != data.nbytes:
        raise ValueError(f"an array of {needed:,} bytes is given {data.nbytes:,}")
    dtype = FROM_NUMPY.get(descr.replace(">", "<")) if type(descr) is str else None
    if dtype is None:
        raw = Tensor("uint8", (data.nbytes,), data, (1,), kind="array")
        return construct("numpy_array", descr, shape, fortran, raw)
    shape = _sizes(shape)
    data = from_big_endian(data, dtype) if str(descr).startswith(">") else data
    return Tensor(dtype, shape, data, contiguous_strides(shape, fortran), kind="array")


def _array(dtype: Node, shape: Node, fortran: bool, data: Node) -> Node:
    descr = descr_of(dtype)
    if holds_objects(descr):
        if type(data) is not list or len(data) != math.prod(_sizes(shape)):
            raise ValueError("an array of objects does not have as many items as its shape says")
        return construct("numpy_array", descr, shape, fortran, data)
    return array_node(descr, shape, fortran, _storage(data))


def _storage(node: Node) -> Storage:
    return unread(node) or MemoryStorage(_data(node))


def _data(node: Node) -> bytes | bytearray:
    if (storage := unread(node)) is not None:
        return storage.input.read(storage.offset, storage.nbytes)
    if (data := bytes_of(node)) is None:
        raise ValueError("an array's elements are not bytes")
    return data


def as_subclass(array: Node, cls: Node) -> Node:
    if type(cls) is Global and (cls.name == _NDARRAY or cls.name.qualname == "memmap"):
        return array
    return Object(installed("numpy", "ndarray.view"), (array, cls))


def _respelled(node: Object, function: str) -> Node:
    match function, node.args, node.state:
        case "_reconstruct", (cls, _, _), (
            (_, tuple() as shape, dtype, fortran, data) | (tuple() as shape, dtype, fortran, data)
        ):
            return as_subclass(_array(dtype, shape, bool(fortran), data), cls)
        case "_frombuffer", (data, dtype, shape, "C" | "F" as order, *_), None:
            return _array(dtype, shape, order == "F", data)
        case "_frombuffer", (data, dtype, shape, "K", axes), None:
            array = _array(dtype, shape, False, data)
            moved = [expect(axis, int) for axis in expect_items(axes)]
            if type(array) is Tensor and sorted(moved) == list(range(len(array.shape))):
                array.shape = tuple(array.shape[axis] for axis in moved)
                array.strides = tuple(array.strides[axis] for axis in moved)
                return array
        case "scalar", (dtype, data), None if not holds_objects(descr := descr_of(dtype)):
            if len(_data(data)) != item_size(descr):
                raise ValueError("a scalar does not have the size of its dtype")
            return construct("numpy_scalar", descr, bytes(_data(data)))
    return node


def _masked(node: Object) -> Node:
    _, shape, dtype, fortran, data, mask, fill_value = expect_items(node.state)
    if (
        expect(node.args[0], Global).name.qualname != "MaskedArray"
        or type(descr_of(dtype)) is not str
    ):
        raise NotImplementedError("a subclass, or a mask with fields")
    values = _array(dtype, shape, bool(fortran), data)
    mask = array_node("|b1", shape, bool(fortran), _storage(mask))
    arguments = (values, mask, None, False, True, 0, fill_value)
    return Object(installed("numpy.ma", "MaskedArray"), arguments)


def normalise(graph: Graph, reading: Reading) -> None:
    def replace(node: Node) -> Node:
        if type(node) is not Object or (name := node.maker_name) is None or name.codebase:
            return node
        try:
            if name == ("numpy", "dtype", None):
                return construct("numpy_dtype", descr_of(node))
            if name.qualname == "_mareconstruct" and name.module.startswith("numpy.ma"):
                return _masked(node)
            if private := _PRIVATE.fullmatch(name.module):
                side = "before" if private[1] == "core" else "earliest"
                reading.evidence.add("numpy", f"it names numpy.{private[1]}", **{side: "2"})
                return _respelled(node, name.qualname)
        except NotImplementedError:
            pass  # A dtype with no description, such as another library's: NumPy will rebuild it.
        except NODE_ERRORS as error:
            raise reading.damaged(f"NumPy's {name.qualname} is misdescribed ({error})") from None
        return node

    rewrite(graph, replace)
