"""Live objects -> nodes, as pickle would see them, at any depth.

A container's node is made empty and filled later, from a stack, so nothing recurses.
"""

from __future__ import annotations

import copyreg
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch

from modelarchive.capture.objects.stripping import REGISTRIES, Strip
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import REDUCTION, Global, Node, Object, Set, Tensor, installed
from modelarchive.graph.walk import children
from modelarchive.tensors.describe import Describer, is_describable
from modelarchive.util.collector import collector_paused

#: Where a value is: its holder's place, its label there, and its depth.
ObjectPath = tuple[Any, Any, int]

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_TENSORS = (torch.Tensor, np.ndarray, torch.UntypedStorage, torch.TypedStorage)
_NEW, _NEW_WITH_KEYWORDS = copyreg.__newobj__, copyreg.__newobj_ex__  # type: ignore[attr-defined]
#: Past this, `__reduce__` must be making new objects for ever.
_DEEPEST = 2_000_000
_UNLABELLED = object()


@dataclass
class Substitute:
    """A reduction that says to store another live value in the original's place."""

    value: object


@dataclass
class Both:
    """An object as pickle stores it, for a carried library, and as its reducer does."""

    plain: tuple[Any, ...]
    reduced: tuple[Any, ...]


@dataclass
class OfSubclass:
    """A plain tensor, to be stored as one of a subclass and with this state."""

    tensor: torch.Tensor
    subclass: object
    state: object


#: A `__reduce__` tuple of live values, in which a `Global` may stand for any of them.
Reduction = Global | Substitute | Both | OfSubclass | tuple[Any, ...]


class ReducerSet(Protocol):
    def reduce(self, value: Any) -> Reduction: ...


def start(label: str = "") -> ObjectPath:
    return (None, label or _UNLABELLED, 0)


def spell(place: ObjectPath | None) -> str:
    """A place as a dotted path. Inside a model, the names are those of its `state_dict`."""
    labels: list[str] = []
    while place is not None and len(labels) < 100:
        place, label, _ = place
        if label is not _UNLABELLED and not (type(label) is str and label in REGISTRIES):
            labels.append(str(label) if isinstance(label, str | int) else type(label).__name__)
    return "..." * (place is not None) + ".".join(reversed(labels)) or "the object"


class Walker:
    """Makes the nodes of one graph. What cannot be stored is listed in `problems`."""

    def __init__(self, reducer: ReducerSet, strip: Strip | None = None) -> None:
        self.problems: list[str] = []
        self.describer = Describer()
        #: For the graph's setup: each object that is stored in both ways.
        self.reductions: list[Node] = []
        self._reducer = reducer
        self._strip = strip or None
        self._nodes: dict[int, Node] = {}
        #: Reductions make temporary objects, whose ids must not be used again.
        self._alive: list[object] = []
        self._unfilled: list[tuple[Callable[..., None], Any, Node, ObjectPath]] = []
        self._unfilled_sets: list[tuple[Any, Set, ObjectPath]] = []
        self._ranks: dict[int, int] = {}
        self._ordered_dict = installed("collections", "OrderedDict")

    @collector_paused()
    def walk(self, value: object, place: ObjectPath) -> Node:
        root = self._node(value, place, _UNLABELLED)
        unfilled = self._unfilled
        while unfilled or self._unfilled_sets:
            if not unfilled:
                self._fill_set(*self._unfilled_sets.pop())
                continue
            fill, source, node, at = unfilled.pop()
            below = len(unfilled)
            fill(source, node, at)
            if len(unfilled) > below + 1:
                unfilled[below:] = reversed(unfilled[below:])
        return root

    def holds(self, value: object) -> bool:
        return id(value) in self._nodes

    def strings(self) -> Iterator[str]:
        """The strings in the nodes made so far."""
        for node in self._nodes.values():
            yield from (part for part in children(node) if type(part) is str)

    def _node(self, value: Any, holder: ObjectPath, label: object) -> Node:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if id(value) in self._nodes:
            return self._nodes[id(value)]
        node: Node
        place = (holder, label, holder[2] + 1)
        if kind is OrderedDict and not value and not value.__dict__:
            # Every module has a dozen of these, for hooks.
            node = Object(self._ordered_dict)
        elif kind is dict or kind is list:
            node = kind()
            if value:
                fill = self._fill_dict if kind is dict else self._fill_list
                self._unfilled.append((fill, value, node, place))
        elif kind is tuple:
            node = self._tuple(value, place)
        elif kind is set or kind is frozenset:
            node = Set([], kind is frozenset)
            if value:
                self._unfilled_sets.append((value, node, place))
        elif kind is bytearray:
            node = value.copy()
        elif kind is Global:
            node = value
        else:
            node = self._instance(value, place)
        self._nodes[id(value)] = node
        self._alive.append(value)
        return node

    def _tuple(self, value: tuple[Any, ...], place: ObjectPath) -> Node:
        if _ATOMS.issuperset(map(type, value)):
            return value
        # A tuple cannot be filled later, so those inside it are made first.
        pending = [(value, place)]
        while pending:
            current, at = pending[-1]
            inner = [
                (item, (at, index, at[2] + 1))
                for index, item in enumerate(current)
                if type(item) is tuple and id(item) not in self._nodes
            ]
            if inner:
                pending += inner
                continue
            pending.pop()
            if id(current) not in self._nodes:
                items = [self._node(item, at, index) for index, item in enumerate(current)]
                self._nodes[id(current)] = tuple(items)
                self._alive.append(current)
        return self._nodes[id(value)]

    def _instance(self, value: Any, place: ObjectPath) -> Node:
        try:
            if place[2] > _DEEPEST:
                raise CaptureError("it holds new objects without end", remedy="Mend __reduce__.")
            if issubclass(type(value), _TENSORS) and is_describable(value):
                return self._tensor(value, place)
            reduction = self._reducer.reduce(value)
            if isinstance(reduction, Global):
                return reduction
            if isinstance(reduction, Substitute):
                return self._node(reduction.value, place, _UNLABELLED)
            if isinstance(reduction, OfSubclass):
                node = self.describer.describe(reduction.tensor)
                parts = (value, reduction.subclass, reduction.state)
                self._unfilled.append((self._fill_tensor, parts, node, place))
                return node
            if isinstance(reduction, Both):
                pair = [self._object(value, r, place) for r in (reduction.plain, reduction.reduced)]
                self.reductions.append(Object(Global(REDUCTION), tuple(pair)))
                return pair[0]
            return self._object(value, reduction, place)
        except CaptureError as error:
            found = " ".join([error.summary.rstrip(".") + ".", *error.problems, error.remedy])
        except Exception as error:
            attribute = place
            while attribute[0] is not None and not isinstance(attribute[1], str):
                attribute = attribute[0]
            found = (
                f"a {type(value).__module__}.{type(value).__qualname__} cannot be stored "
                f"({type(error).__name__}: {error}). Leave it out with "
                f"strip=[{spell(attribute)!r}], or give the object that holds it a __getstate__ "
                "and a __setstate__ that recreates it."
            )
        self.problems.append(f"{spell(place)}: {found.strip()}")
        return None

    def _object(self, value: Any, reduction: tuple[Any, ...], place: ObjectPath) -> Object:
        node = Object(None)
        self._unfilled.append((self._fill_object, (value, *_parts(reduction)), node, place))
        return node

    def _tensor(self, value: Any, place: ObjectPath) -> Tensor:
        node = self.describer.describe(value)
        if node.kind in ("tensor", "parameter"):
            cls = type(value)
            if cls is not torch.Tensor and cls is not torch.nn.Parameter:
                parts = (value, cls, torch._utils._get_obj_state(value))
                self._unfilled.append((self._fill_tensor, parts, node, place))
            elif value.__dict__:
                self._unfilled.append((self._fill_tensor, (value, None, vars(value)), node, place))
        return node

    def _fill_tensor(self, parts: tuple[Any, ...], node: Tensor, place: ObjectPath) -> None:
        value, subclass, state = parts
        node.subclass = self._node(subclass, place, _UNLABELLED)
        node.state = self._state(value, None if state == {} else state, place)

    def _fill_list(self, items: Any, node: list[Node], place: ObjectPath) -> None:
        node += [self._node(item, place, index) for index, item in enumerate(items)]

    def _fill_dict(
        self, entries: dict[Any, Any], node: dict[Node, Node], place: ObjectPath
    ) -> None:
        if self._strip is not None:
            entries = self._strip.entries(entries, entries)
        node_of = self._node
        for key, value in list(entries.items()):
            if type(value) not in _ATOMS:
                value = node_of(value, place, key)
            node[key if type(key) is str else node_of(key, place, "key")] = value

    def _fill_object(self, parts: tuple[Any, ...], node: Object, place: ObjectPath) -> None:
        value, maker, args, state, items, entries, state_setter = parts
        if maker is _NEW:
            node.new, maker, args = True, args[0], args[1:]
        elif maker is _NEW_WITH_KEYWORDS:
            node.new, (maker, args, kwargs) = True, args
            node.kwargs = {key: self._node(item, place, key) for key, item in kwargs.items()}
        node.maker = self._node(maker, place, _UNLABELLED)
        if args:
            node.args = tuple(self._node(arg, place, _UNLABELLED) for arg in args)
        if items:
            node.items = []
            self._fill_list(items, node.items, place)
        if entries:
            node.entries = {}
            kept = entries if self._strip is None else self._strip.entries(value, entries)
            self._fill_dict(kept, node.entries, place)
        node.state = self._state(value, state, place)
        node.state_setter = self._node(state_setter, place, _UNLABELLED)

    def _state(self, owner: object, state: object, place: ObjectPath) -> Node:
        if self._strip is not None:
            state = self._strip.state(owner, state)
        if type(state) is tuple:
            return tuple(self._node(part, place, _UNLABELLED) for part in state)
        return self._node(state, place, _UNLABELLED)

    def _fill_set(self, items: Any, node: Set, place: ObjectPath) -> None:
        """Sets come last, so that items which the graph holds elsewhere sort by where."""
        if not _ATOMS.issuperset(map(type, items)):
            ranked = len(self._ranks)
            newest = list(islice(reversed(self._nodes), len(self._nodes) - ranked))
            self._ranks.update((key, ranked + n) for n, key in enumerate(reversed(newest)))
        self._fill_list(sorted(items, key=self._order), node.items, place)

    def _order(self, value: Any, depth: int = 4) -> str:
        """A sort key that depends on neither addresses nor the hash seed."""
        kind = type(value)
        if kind in _ATOMS or kind is complex:
            return repr(value)
        if id(value) in self._ranks:
            return f"#{self._ranks[id(value)]:012}"
        parts: Any = ()
        if isinstance(value, torch.Tensor):
            readable = value.layout is torch.strided and not value.is_meta
            return f"{value.shape}{value.detach().flatten()[:64].tolist() if readable else ''}"
        if hasattr(value, "__qualname__"):
            return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
        if isinstance(value, tuple | list | set | frozenset | dict):
            parts = value.items() if isinstance(value, dict) else value
        elif depth:
            try:
                parts = value.__reduce_ex__(4)[1:3]
            except Exception:
                parts = ()
        keys = [self._order(part, depth - 1) for part in parts] if depth else []
        return f"{kind.__qualname__}{sorted(keys) if isinstance(value, set | frozenset) else keys}"


def _parts(reduction: tuple[Any, ...]) -> tuple[Any, ...]:
    """A `__reduce__` tuple's six parts, with its iterators read."""
    if not (
        isinstance(reduction, tuple)
        and 2 <= len(reduction) <= 6
        and (callable(reduction[0]) or isinstance(reduction[0], Global))
        and isinstance(reduction[1], tuple)
    ):
        raise TypeError("__reduce__ must give a callable, a tuple and up to four more values")
    maker, args, state, items, entries, setter = reduction + (None,) * (6 - len(reduction))
    items = None if items is None else list(items)
    return maker, args, state, items, None if entries is None else dict(entries), setter
