"""Parses a pickle of any protocol into inert nodes. It imports nothing and calls nothing."""

from __future__ import annotations

import _compat_pickle
import codecs
import mmap
import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.graph.idioms import called, is_same_call
from modelarchive.graph.nodes import (
    Global,
    Name,
    Node,
    Object,
    Python2String,
    Set,
    Tensor,
    expect_items,
)
from modelarchive.limits import DEFAULT_LIMITS, Limits
from modelarchive.util.text import FETCH_AGAIN


@dataclass
class Pickle:
    root: Node
    #: The offset just past its STOP.
    end: int
    protocol: int
    #: Whether it holds Python 2's byte strings, which Python 3 never writes.
    python2: bool
    #: Calls that it makes for their effect alone. A reader must keep, interpret or refuse them.
    effects: list[Object]


class MalformedPickle(ValueError):
    """Raised by the parser and its callbacks; `read_pickle` adds where it happened."""


class UnsupportedPickle(Exception):
    """Likewise, for what a sound pickle may hold. The message names it."""


class _Truncated(Exception):
    pass


def read_pickle(
    data: bytes | mmap.mmap,
    start: int = 0,
    *,
    what: str = "the pickle",
    persistent: Callable[[Node], Node] | None = None,
    after_build: Callable[[Object, int], int] | None = None,
    large: Callable[[int, int, int], Node] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Pickle:
    """Parse the pickle at `data[start:]`.

    `persistent` turns a persistent id into a node. `after_build` is given each object that has
    just got its state, with the offset reached, and returns the offset to go on from: some
    writers put raw bytes there. `large` is given the opcode, offset and length of each long run
    of bytes, and returns a node to stand for it, so that it need not be copied.
    """
    parser = _Parser(data, start, persistent, after_build, large, limits)
    try:
        return parser.run()
    except UnsupportedPickle as error:
        raise UnsupportedFormatError(
            f"{what} has, near byte {parser.position:,}, {error}, which modelarchive cannot read.",
            remedy="If the program that wrote it can load it, save it again there in a plainer "
            "way. Otherwise fetch or copy the file again.",
        ) from None
    except _Truncated:
        fault = f"is truncated: it ends unfinished after {len(data):,} bytes"
    except (ValueError, TypeError, IndexError, KeyError, OverflowError, RecursionError) as error:
        reason = error if isinstance(error, MalformedPickle) else "an opcode has bad operands"
        fault = f"is damaged near byte {parser.position:,}: {reason}"
    raise CorruptArchiveError(f"{what} {fault}.", remedy=FETCH_AGAIN)


def python2_string(data: bytes) -> str:
    return data.decode("ascii") if data.isascii() else Python2String(data.decode("latin-1"))


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


#: Opcodes whose operand is a length and that many bytes: the length's width, and the decoder.
_SIZED: dict[int, tuple[int, Callable[[bytes], Node]]] = {
    pickle.SHORT_BINUNICODE[0]: (1, _text),
    pickle.BINUNICODE[0]: (4, _text),
    pickle.BINUNICODE8[0]: (8, _text),
    pickle.SHORT_BINBYTES[0]: (1, bytes),
    pickle.BINBYTES[0]: (4, bytes),
    pickle.BINBYTES8[0]: (8, bytes),
    pickle.BYTEARRAY8[0]: (8, bytearray),
    pickle.LONG1[0]: (1, _integer),
    pickle.LONG4[0]: (4, _integer),
    pickle.SHORT_BINSTRING[0]: (1, python2_string),
    pickle.BINSTRING[0]: (4, python2_string),
}
_CONSTANTS: dict[int, Node] = {
    pickle.NONE[0]: None,
    pickle.NEWTRUE[0]: True,
    pickle.NEWFALSE[0]: False,
    pickle.EMPTY_TUPLE[0]: (),
}
_BINGET, _MEMOIZE = pickle.BINGET[0], pickle.MEMOIZE[0]
_GETS = (_BINGET, pickle.LONG_BINGET[0], pickle.GET[0])
_STOP = pickle.STOP[0]
_LARGE_BYTES = 1 << 16


@dataclass
class _Parser:
    """The pickle machine. Each `op_NAME` method handles the opcode `pickle.NAME`."""

    data: bytes | mmap.mmap
    position: int
    persistent: Callable[[Node], Node] | None
    after_build: Callable[[Object, int], int] | None
    large: Callable[[int, int, int], Node] | None
    limits: Limits

    def __post_init__(self) -> None:
        self.size = len(self.data)
        self.stack: list[Node] = []
        self.marks: list[int] = []
        self.memo: dict[int, Node] = {}
        self.effects: list[Object] = []
        self.protocol, self.python2 = 0, False
        # Tuples that share tuples take exponential time to hash, so hashing is rationed.
        self.hashing_left = 1_000_000 + 16 * self.size

    def run(self) -> Pickle:
        data, size, stack, memo = self.data, self.size, self.stack, self.memo
        while True:
            position = self.position
            if position >= size:
                raise _Truncated
            code = data[position]
            self.position = position + 1
            # The two commonest opcodes are inline, since a call costs more than they do.
            if code == _MEMOIZE:
                memo[len(memo)] = stack[-1]
            elif code == _BINGET and position + 1 < size:
                stack.append(memo[data[position + 1]])
                self.position = position + 2
            elif handler := _HANDLERS.get(code):
                handler(self)
            elif code in _CONSTANTS:
                stack.append(_CONSTANTS[code])
            elif code in _SIZED:
                stack.append(self.sized(code))
            elif code == _STOP:
                root = stack.pop()
                self.effects += [node for node in stack if type(node) is Object]
                return Pickle(root, self.position, self.protocol, self.python2, self.effects)
            else:
                raise MalformedPickle(f"{code:#04x} is not an opcode that a file can use")

    def take(self, count: int) -> bytes:
        start, end = self.position, self.position + count
        if end > self.size:
            raise _Truncated
        self.position = end
        return self.data[start:end]

    def unsigned(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def sized(self, code: int) -> Node:
        width, decode = _SIZED[code]
        length = self.unsigned(width)
        self.python2 |= decode is python2_string
        if length < _LARGE_BYTES or self.large is None or decode in (_text, _integer):
            return decode(self.take(length))
        start, self.position = self.position, self.position + length
        if self.position > self.size:
            raise _Truncated
        return self.large(code, start, length)

    def raw_line(self) -> bytes:
        end = self.data.find(b"\n", self.position)
        if end < 0:
            raise _Truncated
        return self.take(end + 1 - self.position)[:-1]

    def line(self) -> bytes:
        # Python 2 on Windows wrote text pickles with CRLF; a real CR is always escaped.
        line = self.raw_line()
        return line[:-1] if self.protocol < 2 and line.endswith(b"\r") else line

    def marked(self) -> list[Node]:
        mark = self.marks.pop()
        items = self.stack[mark:]
        del self.stack[mark:]
        return items

    def check_hashable(self, key: Node) -> None:
        level, depth = [key], 0
        while level := [item for node in level if type(node) is tuple for item in node]:
            depth += 1
            self.limits.require("nesting", depth, "The depth of a dictionary key")
            self.hashing_left -= sum(len(n) if type(n) is tuple else 1 for n in level)
            if self.hashing_left < 0:
                raise MalformedPickle("its dictionary keys expand without bound")

    def set_entries(self, flat: list[Node]) -> None:
        target = self.stack[-1]
        if type(target) is Object:
            target.entries = target.entries or {}
            target = target.entries
        if type(target) is not dict or len(flat) % 2:
            raise MalformedPickle("entries are set on something that has none")
        keys = flat[::2]
        for key in keys:
            if type(key) is tuple:
                self.check_hashable(key)
        target.update(zip(keys, flat[1::2], strict=True))

    def append_items(self, items: list[Node]) -> None:
        target = self.stack[-1]
        if type(target) is Object:
            target.items = target.items or []
            target = target.items
        if type(target) is not list:
            raise MalformedPickle("items are appended to something that is not a list")
        target += items

    def push_global(self, module: Node, qualname: Node) -> None:
        if not (isinstance(module, str) and isinstance(qualname, str) and module and qualname):
            raise MalformedPickle("a class or function has no name")
        if self.protocol < 3:
            module, qualname = _compat_pickle.NAME_MAPPING.get(
                (module, qualname), (_compat_pickle.IMPORT_MAPPING.get(module, module), qualname)
            )
        self.stack.append(Global(Name(module, qualname)))

    def push_object(
        self, maker: Node, args: Node, new: bool, kwargs: dict[Node, Node] | None = None
    ) -> None:
        if type(maker) not in (Global, Object) or type(args) is not tuple:
            raise MalformedPickle("something that is not a class or function is called")
        node = Object(maker, args, True, kwargs or None) if new else called(maker, args)
        if type(node) is Set:
            self.check_hashable(tuple(node.items))
        elif type(node) is Object and node.entries is None and args:
            self.lift_ordered_entries(node)
        self.stack.append(node)

    def lift_ordered_entries(self, node: Object) -> None:
        """Python 2 gave an OrderedDict its entries as a list of pairs."""
        if node.maker_name == ("collections", "OrderedDict", None) and not node.new:
            pairs, *others = node.args
            if type(pairs) is list and not others:
                node.args = ()
                self.stack.append(node)
                self.set_entries(
                    [x for key, value in map(expect_items, pairs) for x in (key, value)]
                )
                self.stack.pop()

    def push_persistent(self, identifier: Node) -> None:
        if self.persistent is None:
            raise MalformedPickle("it refers to data outside itself")
        self.stack.append(self.persistent(identifier))

    def discard(self, node: Node) -> None:
        """Account for a popped call: it sets a state, repeats an object, or has an effect."""
        if type(node) is not Object:
            return
        below: Node = self.stack[-1] if self.stack else None
        if self.repeats_next_get(node):
            return
        is_setter = len(node.args) == 2 and node.args[0] is below and not node.new
        if is_setter and isinstance(below, Object | Tensor) and below.state is None:
            self.set_state(below, node.args[1], node.maker)
        else:
            self.effects.append(node)

    def repeats_next_get(self, node: Object) -> bool:
        """An object that its own arguments lead to is made twice, and the second is dropped."""
        start = self.position
        if start >= self.size or self.data[start] not in _GETS:
            return False
        _HANDLERS[self.take(1)[0]](self)
        self.position = start
        return is_same_call(self.stack.pop(), node)

    def set_state(self, target: Node, state: Node, setter: Node) -> None:
        if type(target) is Object:
            target.state_setter = setter
        elif type(target) is not Tensor:
            raise MalformedPickle("a state is given to something that takes none")
        if type(target.state) is dict and type(state) is dict:
            state = target.state | state
        target.state = state

    def op_PROTO(self) -> None:
        self.protocol = self.unsigned(1)
        if self.protocol > 5:
            raise UnsupportedPickle(f"pickle protocol {self.protocol}")

    def op_NEXT_BUFFER(self) -> None:
        if self.protocol < 5:
            raise MalformedPickle("it refers to data outside itself")
        raise UnsupportedPickle("buffers that were kept outside the pickle")

    def op_EXT1(self) -> None:
        if self.protocol < 2:
            raise MalformedPickle("a class is given by a number")
        raise UnsupportedPickle("a number from copyreg.add_extension in place of a class's name")

    op_EXT2 = op_EXT4 = op_EXT1

    def op_FRAME(self) -> None:
        self.take(8)

    def op_MARK(self) -> None:
        self.marks.append(len(self.stack))

    def op_POP(self) -> None:
        if self.marks and self.marks[-1] == len(self.stack):
            self.marks.pop()
        else:
            self.discard(self.stack.pop())

    def op_POP_MARK(self) -> None:
        self.marked()

    def op_DUP(self) -> None:
        self.stack.append(self.stack[-1])

    def op_GET(self) -> None:
        self.stack.append(self.memo[int(self.line())])

    def op_BINGET(self) -> None:
        self.stack.append(self.memo[self.unsigned(1)])

    def op_LONG_BINGET(self) -> None:
        self.stack.append(self.memo[self.unsigned(4)])

    def op_PUT(self) -> None:
        self.memo[int(self.line())] = self.stack[-1]

    def op_BINPUT(self) -> None:
        self.memo[self.unsigned(1)] = self.stack[-1]

    def op_LONG_BINPUT(self) -> None:
        self.memo[self.unsigned(4)] = self.stack[-1]

    def op_INT(self) -> None:
        line = self.line()
        self.stack.append(line == b"01" if line in (b"00", b"01") else int(line, 0))

    def op_LONG(self) -> None:
        self.stack.append(int(self.line().removesuffix(b"L"), 0))

    def op_BININT(self) -> None:
        self.stack.append(_integer(self.take(4)))

    def op_BININT1(self) -> None:
        self.stack.append(self.take(1)[0])

    def op_BININT2(self) -> None:
        self.stack.append(self.unsigned(2))

    def op_FLOAT(self) -> None:
        self.stack.append(float(self.line()))

    def op_BINFLOAT(self) -> None:
        self.stack.append(struct.unpack(">d", self.take(8))[0])

    def op_STRING(self) -> None:
        line = self.line()
        if len(line) < 2 or line[0] != line[-1] or line[0] not in b"'\"":
            raise MalformedPickle("a string has no quotes")
        self.python2 = True
        unescaped: Any = codecs.escape_decode(line[1:-1])[0]
        self.stack.append(python2_string(unescaped))

    def op_UNICODE(self) -> None:
        self.stack.append(self.raw_line().decode("raw-unicode-escape"))

    def op_READONLY_BUFFER(self) -> None:
        if type(self.stack[-1]) is bytearray:
            self.stack[-1] = bytes(self.stack[-1])

    def op_EMPTY_LIST(self) -> None:
        self.stack.append([])

    def op_LIST(self) -> None:
        self.stack.append(self.marked())

    def op_APPEND(self) -> None:
        self.append_items([self.stack.pop()])

    def op_APPENDS(self) -> None:
        self.append_items(self.marked())

    def op_TUPLE(self) -> None:
        self.stack.append(tuple(self.marked()))

    def op_TUPLE1(self) -> None:
        self.stack[-1] = (self.stack[-1],)

    def op_TUPLE2(self) -> None:
        self.stack[-2:] = [(self.stack[-2], self.stack[-1])]

    def op_TUPLE3(self) -> None:
        self.stack[-3:] = [(self.stack[-3], self.stack[-2], self.stack[-1])]

    def op_EMPTY_DICT(self) -> None:
        self.stack.append({})

    def op_DICT(self) -> None:
        flat = self.marked()
        self.stack.append({})
        self.set_entries(flat)

    def op_SETITEM(self) -> None:
        value = self.stack.pop()
        self.set_entries([self.stack.pop(), value])

    def op_SETITEMS(self) -> None:
        self.set_entries(self.marked())

    def op_EMPTY_SET(self) -> None:
        self.stack.append(Set())

    def op_ADDITEMS(self) -> None:
        items = self.marked()
        self.check_hashable(tuple(items))
        if type(self.stack[-1]) is not Set or self.stack[-1].frozen:
            raise MalformedPickle("items are added to something that is not a set")
        self.stack[-1].items += items

    def op_FROZENSET(self) -> None:
        items = self.marked()
        self.check_hashable(tuple(items))
        self.stack.append(Set(items, frozen=True))

    def op_GLOBAL(self) -> None:
        self.push_global(self.line().decode(), self.line().decode())

    def op_STACK_GLOBAL(self) -> None:
        qualname = self.stack.pop()
        self.push_global(self.stack.pop(), qualname)

    def op_REDUCE(self) -> None:
        args, maker = self.stack.pop(), self.stack.pop()
        is_bare = type(args) in (int, float, str)
        if is_bare and type(maker) is Global and maker.name.module.partition(".")[0] == "__torch__":
            # That is how TorchScript calls an enum.
            args = (args,)
        self.push_object(maker, args, False)

    def op_NEWOBJ(self) -> None:
        args = self.stack.pop()
        self.push_object(self.stack.pop(), args, True)

    def op_NEWOBJ_EX(self) -> None:
        kwargs, args = self.stack.pop(), self.stack.pop()
        if type(kwargs) is not dict or not all(isinstance(key, str) for key in kwargs):
            raise MalformedPickle("keyword arguments are not named")
        self.push_object(self.stack.pop(), args, True, dict(kwargs))

    def op_INST(self) -> None:
        args = tuple(self.marked())
        self.op_GLOBAL()
        self.push_object(self.stack.pop(), args, not args)

    def op_OBJ(self) -> None:
        maker, *args = self.marked()
        self.push_object(maker, tuple(args), not args)

    def op_BUILD(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        self.set_state(target, state, None)
        if self.after_build is not None and type(target) is Object:
            self.position = self.after_build(target, self.position)

    def op_PERSID(self) -> None:
        self.push_persistent(self.line().decode("latin-1"))

    def op_BINPERSID(self) -> None:
        self.push_persistent(self.stack.pop())


_HANDLERS: dict[int, Callable[[_Parser], None]] = {
    getattr(pickle, name.removeprefix("op_"))[0]: handler
    for name, handler in vars(_Parser).items()
    if name.startswith("op_")
}
