"""A hook's working copy of part of the graph: nodes -> what hooks see -> nodes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from modelarchive.graph.nodes import (
    ORDERED_DICT,
    Global,
    Name,
    Node,
    Object,
    Python2String,
    Set,
    Tensor,
    attributes_of,
    mapping_of,
)
from modelarchive.hooks.objects.new_layers import added_layers, tensors_of, typical_tensor
from modelarchive.hooks.objects.weights import LiveTensors, Ties, is_live_tensor
from modelarchive.hooks.subjects.calls import Call, Context
from modelarchive.hooks.subjects.terms import PLAIN, Reference
from modelarchive.hooks.subjects.views import Entries, Module, Tensors

_SCALARS = (*PLAIN[:4], str, bytes, bytearray, Python2String)
_NODES = (Object, Tensor, Global, Set)


class Draft:
    def __init__(
        self,
        context: Context,
        name_of: Callable[[Any, Name | None], Name],
        ties: Ties,
        calls_of: Callable[[Object], list[Call]] = lambda node: [],
        root: Node = None,
        in_use: Callable[[], frozenset[str]] = frozenset,
    ) -> None:
        """`name_of` names a function or class that a hook gave, in place of an old name."""
        self._context, self._name_of, self._calls_of = context, name_of, calls_of
        self._tensors, self._root = LiveTensors(ties), root
        self._in_use = in_use
        #: What each node was opened as, by the node's id, and the other way round.
        self._opened: dict[int, tuple[Node, Any]] = {}
        self._nodes: dict[int, tuple[Any, Node]] = {}
        self._writes: list[Callable[[], None]] = []
        self.summary: list[str] = []
        #: Whether the hook did more than fill in what was missing.
        self.overwrites = False

    def open(self, node: Node) -> Any:
        """What a hook sees of `node`."""
        if type(node) in _SCALARS:
            return node
        if id(node) not in self._opened:
            if type(node) is list:
                view: list[Any] = []
                self._remember(node, view)
                view.extend(map(self.open, node))
            else:
                self._remember(node, self._view(node))
        return self._opened[id(node)][1]

    def _remember(self, node: Node, view: Any) -> None:
        self._opened[id(node)] = self._nodes[id(view)] = (node, view)

    def _view(self, node: Node) -> Any:
        if (entries := mapping_of(node)) is not None:
            return Entries(self, node, entries)
        if type(node) is Object:
            return self.module(node, str(node.maker_name or ""))
        if type(node) is Tensor:
            return self._tensors.open(node)
        if type(node) is Global:
            return Reference(str(node.name))
        if type(node) is Set:
            return (frozenset if node.frozen else set)(map(self.open, node.items))
        return tuple(map(self.open, node)) if type(node) is tuple else node

    def module(self, node: Object | dict[Node, Node], target: str) -> Module:
        name = str(node.maker_name or "") if isinstance(node, Object) else "builtins.dict"

        def read(part: str) -> Any:
            if part == "tensors":
                return Tensors(module.state)
            if not isinstance(node, Object):
                return self.open(node) if part == "state" else []
            if part == "state":
                return self.open({} if node.state is None else node.state)
            return list(self.open(node.args)) if part == "args" else self._calls_of(node)

        module = Module(self._context, target, name, read, in_use=self._in_use)
        if isinstance(node, Object):
            self._remember(node, module)
        return module

    def close(self, main: Module | None = None) -> bool:
        """Work out what the hook changed, short of `main.target`. True if there is anything."""
        for _, view in list(self._opened.values()):
            if isinstance(view, Module) and isinstance(view._parts.get("tensors"), Tensors):
                self._tensors.register_added(view._parts["tensors"])
        for node, view in list(self._opened.values()):
            if isinstance(view, Module) and (layers := added_layers(view._parts.get("state"))):
                self._adopt(layers, node, view)
        for node, view in list(self._opened.values()):
            if isinstance(view, Entries):
                self._close_entries(view)
            elif isinstance(view, Module) and type(node) is Object:
                self._close_module(node, view, retarget=view is not main)
            elif type(node) is list:
                items = list(map(self.node_of, view))
                if not _are_same(items, node):
                    self._overwrite(partial(node.__setitem__, slice(None), items), "edited a list")
        return bool(self._writes)

    def _adopt(self, layers: list[Any], node: Node, parent: Module) -> None:
        """Give new layers their parent's device, dtype and mode, leaving the hook's own as is."""
        if like := typical_tensor(node) or typical_tensor(self._root):
            for tensor in tensors_of(layers):
                self._tensors.make_like(tensor, like)
        for layer in layers:
            state = attributes_of(self.node_of(layer))
            if state.get("training") and not parent.state.get("training", True):
                state["training"] = False

    def commit(self) -> None:
        for write in self._writes:
            write()
        self._tensors.commit()

    def _overwrite(self, write: Callable[[], None], summary: str) -> None:
        self._writes.append(write)
        self.summary.append(summary)
        self.overwrites = True

    def _close_entries(self, view: Entries) -> None:
        saved = view.saved
        entries = {
            key if key in saved else self.node_of(key): (
                self._value(view, key, value) if key in view.opened else value
            )
            for key, value in view.current.items()
        }
        verbs = {
            "set": [key for key in entries if key not in saved],
            "changed": [k for k in saved if k in entries and not _is_same(saved[k], entries[k])],
            "removed": [key for key in saved if key not in entries],
        }
        if any(verbs.values()) or list(entries) != list(saved):
            self._writes.append(partial(_refill, saved, entries))
            self.summary += [
                f"{v} {', '.join(map(str, keys))}" for v, keys in verbs.items() if keys
            ]
            self.overwrites = self.overwrites or bool(verbs["changed"] or verbs["removed"])

    def _value(self, view: Entries, key: Any, value: Any) -> Node:
        if not is_live_tensor(value):
            return self.node_of(value)
        removed = [old for name, old in view.saved.items() if name not in view.current]
        is_parameter = any(
            isinstance(holder, Entries) and holder.saved.get("_parameters") is view.node
            for _, holder in self._opened.values()
        )
        return self._tensors.node_of(value, view.saved.get(key), removed, is_parameter)

    def _close_module(self, node: Object, module: Module, retarget: bool) -> None:
        if "state" in module._parts:
            state = self.node_of(module.state)
            if node.state is None and isinstance(module.state, Entries):
                if module.state:
                    self._writes.append(partial(setattr, node, "state", state))
            elif not _is_same(state, node.state):
                self._overwrite(partial(setattr, node, "state", state), "replaced its state")
        if "args" in module._parts:
            args = tuple(map(self.node_of, module.args))
            if not _are_same(args, node.args):
                self._overwrite(partial(setattr, node, "args", args), "changed its arguments")
        if retarget and not (isinstance(module.target, str) and module.target == module.class_name):
            maker = Global(self._name_of(module.target, node.maker_name))
            self._overwrite(partial(setattr, node, "maker", maker), f"made one a {maker.name}")

    def node_of(self, value: Any) -> Node:
        """The node for a value that a hook has put in the graph, or left there."""
        if type(value) in _SCALARS or type(value) in _NODES:
            return value
        if is_live_tensor(value):
            return self._tensors.node_of(value)
        if id(value) in self._nodes and not isinstance(value, tuple | set):
            return self._nodes[id(value)][0]
        node = self._built(value)
        old = self._nodes.get(id(value), (None,))[0]
        if type(node) is type(old) is Set and set(map(id, node.items)) == set(map(id, old.items)):
            return old
        if type(node) is tuple and _is_same(node, old):
            return old
        self._nodes[id(value)] = (node, value)
        return node

    def _built(self, value: Any) -> Node:
        kind = type(value)
        if kind is list or kind is tuple:
            return kind(map(self.node_of, value))
        if kind is dict:
            return self._mapping(value)
        if kind is OrderedDict:
            return Object(Global(ORDERED_DICT), entries=self._mapping(value))
        if kind is set or kind is frozenset:
            return Set([self.node_of(item) for item in sorted(value, key=repr)], kind is frozenset)
        is_named = isinstance(value, Reference | type) or hasattr(value, "__qualname__")
        reduced = "" if is_named else value.__reduce_ex__(2)
        if isinstance(reduced, str):
            return Global(self._name_of(value, None))
        maker, args, *rest = reduced
        state, items, entries = (*rest, None, None, None)[:3]
        is_new = maker.__name__ == "__newobj__"
        maker, args = (args[0], args[1:]) if is_new else (maker, args)
        node = Object(Global(self._name_of(maker, None)), tuple(map(self.node_of, args)), is_new)
        self._nodes[id(value)] = (node, value)
        node.state = self.node_of(state)
        node.items = None if items is None else list(map(self.node_of, items))
        node.entries = None if entries is None else self._mapping(dict(entries))
        return node

    def _mapping(self, mapping: Mapping[Any, Any]) -> dict[Node, Node]:
        return {self.node_of(key): self.node_of(value) for key, value in mapping.items()}


def _refill(mapping: dict[Node, Node], entries: dict[Node, Node]) -> None:
    mapping.clear()
    mapping.update(entries)


def _is_same(new: Node, old: Node) -> bool:
    if new is old:
        return True
    if type(new) is not type(old):
        return False
    if type(new) is Global and type(old) is Global:
        return new.name == old.name
    return _are_same(new, old) if type(new) is tuple else type(new) in _SCALARS and new == old


def _are_same(new: Any, old: Any) -> bool:
    return len(new) == len(old) and all(map(_is_same, new, old))
