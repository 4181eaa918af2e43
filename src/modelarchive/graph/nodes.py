"""The nodes of an inert graph, in which a class is a name and an instance is a name with a state.

None, bool, int, float, str, bytes, bytearray, list, tuple and dict stand for themselves. The
nodes below stand for everything else. They compare by identity, so sharing and cycles survive.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar, final

from blake3 import blake3

_T = TypeVar("_T")

#: Where the constructors that the format itself defines live. It is not an importable module.
FORMAT_MODULE = "modelarchive.format"


class Name(NamedTuple):
    module: str
    #: Dotted for a nested class; empty for the module itself.
    qualname: str
    #: The archived codebase that holds the module; None for an installed one.
    codebase: str | None = None

    def __str__(self) -> str:
        return f"{self.module}.{self.qualname}" if self.qualname else self.module


@final
@dataclass(eq=False, slots=True)
class Global:
    """A class, function or module, by name. Setting `name` repoints every use of this node."""

    name: Name


@final
@dataclass(eq=False, slots=True, repr=False)
class Object:
    """An instance, as `__reduce__` describes it."""

    #: The class or function that makes it: a `Global`, or an `Object` that evaluates to one.
    maker: Node
    args: tuple[Node, ...] = ()
    #: True for `maker.__new__(maker, *args, **kwargs)`, False for `maker(*args)`.
    new: bool = False
    kwargs: dict[Node, Node] | None = None
    #: Appended to it, and set on it by key, before its state is.
    items: list[Node] | None = None
    entries: dict[Node, Node] | None = None
    state: Node = None
    #: Called as `state_setter(instance, state)` instead of `__setstate__`.
    state_setter: Node = None

    @property
    def maker_name(self) -> Name | None:
        return self.maker.name if type(self.maker) is Global else None

    def __repr__(self) -> str:
        return f"<Object {self.maker_name or '...'}>"


@final
@dataclass(eq=False, slots=True, repr=False)
class Set:
    """A set or frozenset. A list holds its items, so that their order is kept."""

    items: list[Node] = field(default_factory=list)
    frozen: bool = False


class Python2String(str):
    """A Python 2 `str` that is not ASCII, one character a byte: it may be text or data."""

    __slots__ = ()


class Storage(ABC):
    """Little-endian bytes that tensors view. They are read on demand, from any thread."""

    __slots__ = ("nbytes",)
    nbytes: int
    #: Whether a range is checked as well, and costs as little, as it would in a read of the whole.
    reads_in_parts: ClassVar[bool] = False

    @abstractmethod
    def read_into(self, target: memoryview, start: int = 0) -> None:
        """Fill the byte view `target` from offset `start`, checking what can be checked."""

    def chunks(self, size: int) -> Iterator[memoryview]:
        """All the bytes in order, `size` at a time. Each view stays valid."""
        for start in range(0, self.nbytes, size):
            chunk = memoryview(bytearray(min(size, self.nbytes - start)))
            self.read_into(chunk, start)
            yield chunk

    def digest(self) -> bytes:
        hasher = blake3()
        for chunk in self.chunks(1 << 20):
            hasher.update(chunk)
        return hasher.digest()

    def require(self) -> object:
        """Open any other file that holds the bytes, and raise unless `nbytes` is true."""
        return None

    def expect(self) -> None:
        """Say that all the bytes will be read soon, in case they have to be fetched."""
        return None

    def identity(self) -> Hashable | None:
        """Equal only for equal bytes, where that can be told without reading them."""
        return None

    def mapped(self) -> memoryview | None:
        """The bytes as a writable, copy-on-write mapping of their file; None if they cannot be."""
        return None


class MemoryStorage(Storage):
    __slots__ = ("data",)

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self.data = memoryview(data)
        self.nbytes = self.data.nbytes

    def read_into(self, target: memoryview, start: int = 0) -> None:
        target[:] = self.data[start : start + len(target)]

    def chunks(self, size: int) -> Iterator[memoryview]:
        return (self.data[start : start + size] for start in range(0, self.nbytes, size))


#: "array" is a NumPy array; "storage" and "untyped_storage" are torch's bare storages.
TensorKind = Literal["tensor", "parameter", "array", "storage", "untyped_storage"]


@final
@dataclass(eq=False, slots=True, repr=False)
class Tensor:
    """A torch tensor or a NumPy array. `tensors/layouts.py` lists the parts and options."""

    #: torch's name for it, as "bfloat16".
    dtype: str
    shape: tuple[int, ...]
    #: None on the meta device, and for a layout that is made of `parts`.
    storage: Storage | None = None
    #: `strides` and `offset` count elements.
    strides: tuple[int, ...] = ()
    offset: int = 0
    device: str = "cpu"
    kind: TensorKind = "tensor"
    requires_grad: bool = False
    layout: str = "strided"
    #: The strided tensors that this one is made of or quantized by. They are not graph nodes.
    parts: dict[str, Tensor] | None = None
    #: JSON values.
    options: dict[str, Any] | None = None
    #: Its class, if that is a subclass of what `kind` gives.
    subclass: Node = None
    #: Its Python attributes.
    state: Node = None
    #: Fields of its manifest entry that are from a later minor version.
    unknown: dict[str, Any] | None = None
    #: The name that another framework gave it.
    label: str | None = None

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype}{list(self.shape)}>"


@final
@dataclass(eq=False, repr=False)
class Graph:
    root: Node
    #: Calls made for their effect, in order, before `root` is built: setting a module's global.
    setup: list[Node] = field(default_factory=list)


#: A `Graph` stands only at the top. A bare `Storage` stands only for bytes not yet read.
Node: TypeAlias = (
    (bool | int | float | str | bytes | bytearray)
    | (list["Node"] | tuple["Node", ...] | dict["Node", "Node"])
    | (Global | Object | Set | Tensor | Graph | Storage | None)
)


class MalformedNode(ValueError):
    """A file has another kind of node than its format puts there. Readers report it as damage."""


def expect(node: Node, kind: type[_T]) -> _T:
    """Return `node` if it is of this kind, and raise `MalformedNode` otherwise."""
    if not isinstance(node, kind):
        raise MalformedNode(f"{type(node).__name__} stands in place of {kind.__name__}")
    return node


def expect_dict(node: Node) -> dict[Node, Node]:
    return expect(node, dict)


def expect_items(node: Node) -> list[Node] | tuple[Node, ...]:
    return node if type(node) is list else expect(node, tuple)


def attributes_of(node: Node) -> dict[Node, Node]:
    """An object's state if that is a dict. For any other node, an empty dict."""
    return node.state if type(node) is Object and type(node.state) is dict else {}


def installed(module: str, qualname: str) -> Global:
    return Global(Name(module, qualname))


def construct(constructor: str, *args: Node) -> Object:
    """A call of one of the format's own constructors."""
    return Object(installed(FORMAT_MODULE, constructor), args)


SET_ATTRIBUTES = Name(FORMAT_MODULE, "set_attributes")
#: In a graph's setup, pairs an object with what its library's reducer makes of it. It never runs.
REDUCTION = Name(FORMAT_MODULE, "reduction")


def reductions_in(graph: Graph) -> list[Object]:
    return [call for call in graph.setup if type(call) is Object and call.maker_name == REDUCTION]


ORDERED_DICT = Name("collections", "OrderedDict")


def mapping_of(node: Node) -> dict[Node, Node] | None:
    """The live entries of a dict or an OrderedDict; None for any other node."""
    if type(node) is dict:
        return node
    if type(node) is Object and node.maker_name == ORDERED_DICT and not node.args:
        if node.entries is None:
            node.entries = {}
        return node.entries
    return None
