"""Writes inert nodes as a protocol 5 pickle, at any depth.

The bytes depend on the graph's values and on which containers it shares, never on which
strings happen to be one object, so equal graphs give equal bytes.
"""

from __future__ import annotations

import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Global,
    Graph,
    Name,
    Node,
    Object,
    Python2String,
    Set,
    Tensor,
    installed,
)
from modelarchive.util.collector import collector_paused


class ImpossibleCycle(ValueError):
    """An object is needed to make itself, so no order of construction works."""

    def __init__(self, node: Node) -> None:
        super().__init__("an object is among the arguments that make it")
        self.node = node


@collector_paused()
def write_pickle(graph: Graph, tensor_key: Callable[[Tensor], int | str]) -> bytes:
    """Tensors and archived names become the persistent ids that `spec/graph.md` defines."""
    writer = _Writer(tensor_key)
    writer.out += pickle.PROTO + b"\x05"
    for call in graph.setup:
        writer.write(call)
        writer.out += pickle.POP
    writer.write(graph.root)
    writer.out += pickle.STOP
    return bytes(writer.out)


def _sized(data: bytes | bytearray, short: bytes, normal: bytes, long: bytes) -> bytes:
    if len(data) < 1 << 8:
        return short + bytes([len(data)]) + data
    if len(data) < 1 << 32:
        return normal + struct.pack("<I", len(data)) + data
    return long + struct.pack("<Q", len(data)) + data


def _integer(value: int) -> bytes:
    if 0 <= value < 1 << 8:
        return pickle.BININT1 + bytes([value])
    if -(1 << 31) <= value < 1 << 31:
        return pickle.BININT + struct.pack("<i", value)
    data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    return _sized(data, pickle.LONG1, pickle.LONG4, pickle.LONG4)


class _Writer:
    """Each container is written by a generator that yields its children, in place of recursion."""

    def __init__(self, tensor_key: Callable[[Tensor], int | str]) -> None:
        self.out = bytearray()
        self._tensor_key = tensor_key
        self._memo_size = 0
        #: The opcode that fetches what has been written: by value, by name, and by identity.
        self._strings: dict[str, bytes] = {}
        self._bytes: dict[bytes, bytes] = {}
        self._names: dict[Name, bytes] = {}
        self._written: dict[int, bytes] = {}
        self._alive: list[Node] = []
        self._entered_at: dict[int, int] = {}
        self._steps: dict[type, Callable[..., Iterator[Node]]] = {
            Object: self._object,
            Tensor: self._tensor,
            Global: self._global,
            Set: self._set,
            dict: self._dict,
            list: self._list,
            tuple: self._tuple,
        }

    def write(self, root: Node) -> None:
        out, strings, written, steps = self.out, self._strings, self._written, self._steps
        pending: list[Iterator[Node]] = [iter((root,))]
        while pending:
            for node in pending[-1]:
                if type(node) is str and node in strings:
                    out += strings[node]
                elif (kind := type(node)) not in steps:
                    self._atom(node)
                elif id(node) in written:
                    out += written[id(node)]
                elif not self._leaf(node):
                    pending.append(steps[kind](node))
                    break
            else:
                pending.pop()

    def _leaf(self, node: Node) -> bool:
        """Write `node` if it is a leaf. Most nodes are, and a generator would double the cost."""
        out = self.out
        if type(node) is Object:
            maker = self._written.get(id(node.maker))
            if not maker or node.state is not None:
                return False
            if node.args or node.kwargs or node.items or node.entries:
                return False
            out += maker + pickle.EMPTY_TUPLE + (pickle.NEWOBJ if node.new else pickle.REDUCE)
        elif type(node) is Tensor and node.subclass is None and node.state is None:
            out += pickle.MARK
            self._atom("tensor")
            self._atom(self._tensor_key(node))
            out += pickle.TUPLE + pickle.BINPERSID
        elif type(node) is dict and not node:
            out += pickle.EMPTY_DICT
        else:
            return False
        self._remember(node)
        return True

    def _memoize(self) -> bytes:
        index = self._memo_size
        self._memo_size += 1
        self.out += pickle.MEMOIZE
        if index < 256:
            return pickle.BINGET + bytes([index])
        return pickle.LONG_BINGET + struct.pack("<I", index)

    def _remember(self, node: Node) -> None:
        self._written[id(node)] = self._memoize()
        self._alive.append(node)

    def _enter(self, node: Node) -> None:
        """Start on what must exist before `node` can. That may lead back to `node`."""
        if self._entered_at.get(id(node)) == self._memo_size:
            raise ImpossibleCycle(node)
        self._entered_at[id(node)] = self._memo_size

    def _leave(self, node: Node) -> bool:
        """Remember the `node` just made, or swap it for the one that its own parts made."""
        self._entered_at.pop(id(node), None)
        if id(node) in self._written:
            self.out += pickle.POP + self._written[id(node)]
            return False
        self._remember(node)
        return True

    def _atom(self, node: Node) -> None:
        if node is None:
            self.out += pickle.NONE
        elif type(node) is bool:
            self.out += pickle.NEWTRUE if node else pickle.NEWFALSE
        elif type(node) is int:
            self.out += _integer(node)
        elif type(node) is float:
            self.out += pickle.BINFLOAT + struct.pack(">d", node)
        elif isinstance(node, str) and type(node) in (str, Python2String):
            if node in self._strings:
                self.out += self._strings[node]
                return
            data = node.encode("utf-8", "surrogatepass")
            self.out += _sized(data, pickle.SHORT_BINUNICODE, pickle.BINUNICODE, pickle.BINUNICODE8)
            self._strings[node] = self._memoize()
        elif type(node) is bytes:
            if node in self._bytes:
                self.out += self._bytes[node]
                return
            self.out += _sized(node, pickle.SHORT_BINBYTES, pickle.BINBYTES, pickle.BINBYTES8)
            self._bytes[node] = self._memoize()
        elif type(node) is not bytearray:
            raise TypeError(f"A live {type(node).__qualname__} cannot be part of an inert graph.")
        elif id(node) in self._written:
            self.out += self._written[id(node)]
        else:
            self.out += pickle.BYTEARRAY8 + struct.pack("<Q", len(node)) + node
            self._remember(node)

    def _marked(self, items: Iterable[Node], opcode: bytes) -> Iterator[Node]:
        self.out += pickle.MARK
        yield from items
        self.out += opcode

    def _entries(self, entries: dict[Node, Node]) -> Iterator[Node]:
        return self._marked(chain.from_iterable(entries.items()), pickle.SETITEMS)

    def _arguments(self, args: tuple[Node, ...]) -> Iterator[Node]:
        if args:
            yield from self._marked(args, pickle.TUPLE)
        else:
            self.out += pickle.EMPTY_TUPLE

    def _list(self, node: list[Node]) -> Iterator[Node]:
        self.out += pickle.EMPTY_LIST
        self._remember(node)
        if node:
            yield from self._marked(node, pickle.APPENDS)

    def _dict(self, node: dict[Node, Node]) -> Iterator[Node]:
        self.out += pickle.EMPTY_DICT
        self._remember(node)
        if node:
            yield from self._entries(node)

    def _tuple(self, node: tuple[Node, ...]) -> Iterator[Node]:
        yield from self._arguments(node)
        if node:
            self._leave(node)

    def _set(self, node: Set) -> Iterator[Node]:
        if node.frozen:
            self._enter(node)
            yield from self._marked(node.items, pickle.FROZENSET)
            self._leave(node)
            return
        self.out += pickle.EMPTY_SET
        self._remember(node)
        if node.items:
            yield from self._marked(node.items, pickle.ADDITEMS)

    def _global(self, node: Global) -> Iterator[Node]:
        name = node.name
        if name not in self._names:
            if name.codebase is not None:
                yield from self._arguments(("source", name.codebase, name.module, name.qualname))
                self.out += pickle.BINPERSID
            elif not name.qualname:
                yield from self._arguments(("module", name.module))
                self.out += pickle.BINPERSID
            else:
                yield from (name.module, name.qualname)
                self.out += pickle.STACK_GLOBAL
            self._names[name] = self._memoize()
        else:
            self.out += self._names[name]
        self._written[id(node)] = self._names[name]
        self._alive.append(node)

    def _set_state(self, node: Object | Tensor, setter: Node) -> Iterator[Node]:
        yield from (setter, node, node.state)
        self.out += pickle.TUPLE2 + pickle.REDUCE + pickle.POP

    def _tensor(self, node: Tensor) -> Iterator[Node]:
        identifier = ("tensor", self._tensor_key(node))
        self._enter(node)
        yield from self._arguments(
            identifier if node.subclass is None else (*identifier, node.subclass)
        )
        self.out += pickle.BINPERSID
        if self._leave(node) and node.state is not None:
            yield from self._set_state(node, installed(FORMAT_MODULE, "set_tensor_state"))

    def _object(self, node: Object) -> Iterator[Node]:
        self._enter(node)
        yield node.maker
        yield from self._arguments(node.args)
        if node.kwargs:
            self.out += pickle.EMPTY_DICT
            yield from self._entries(node.kwargs)
            self.out += pickle.NEWOBJ_EX
        else:
            self.out += pickle.NEWOBJ if node.new else pickle.REDUCE
        if not self._leave(node):
            return
        if node.items:
            yield from self._marked(node.items, pickle.APPENDS)
        if node.entries:
            yield from self._entries(node.entries)
        if node.state is None:
            return
        if node.state_setter is None:
            yield node.state
            self.out += pickle.BUILD
        else:
            yield from self._set_state(node, node.state_setter)
