"""Traversing, rewriting and copying graphs. Nothing here recurses, so any depth works."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from modelarchive.graph.nodes import Global, Graph, Node, Object, Python2String, Set, Tensor, expect

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})


def children(node: Node) -> Sequence[Node]:
    """What `node` holds directly, in the order that a pickle writes it."""
    if type(node) is Object:
        found = [node.maker, *node.args]
        if node.kwargs:
            found += node.kwargs.values()
        if node.items:
            found += node.items
        if node.entries:
            found += children(node.entries)
        found += (node.state_setter, node.state)
        return found
    if type(node) is dict:
        return list(chain.from_iterable(node.items())) if node else ()
    if type(node) is list or type(node) is tuple:
        return node
    if type(node) is Tensor:
        return (node.subclass, node.state)
    if type(node) is Set:
        return node.items
    if type(node) is Graph:
        return [*node.setup, node.root]
    return ()


def walk(start: Node, stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node under `start` once, parents first. Numbers, strings and None are left out.

    A node may be edited when it is yielded: its children are looked at afterwards, unless `stop`
    is true of it.
    """
    seen: dict[int, Node] = {}
    pending = [start]
    while pending:
        node = pending.pop()
        if type(node) not in _PLAIN and id(node) not in seen:
            seen[id(node)] = node
            yield node
            if stop is None or not stop(node):
                pending += reversed(children(node))


def tensors_in(start: Node) -> list[Tensor]:
    return [node for node in walk(start) if type(node) is Tensor]


def globals_in(start: Node) -> list[Global]:
    return [node for node in walk(start) if type(node) is Global]


def with_parts(tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    """Each tensor, followed by its parts."""
    for tensor in tensors:
        yield tensor
        if tensor.parts:
            yield from tensor.parts.values()


def _children_first(start: Node) -> tuple[list[Node], bool]:
    """The nodes under `start`, each after what it holds, and whether there is a cycle."""
    order, cyclic = [], False
    finished = {id(start): False}
    pending = [(start, iter(children(start)))]
    while pending:
        node, rest = pending[-1]
        for child in rest:
            if type(child) in _PLAIN:
                continue
            if id(child) not in finished:
                finished[id(child)] = False
                pending.append((child, iter(children(child))))
                break
            cyclic = cyclic or not finished[id(child)]
        else:
            pending.pop()
            finished[id(node)] = True
            order.append(node)
    return order, cyclic


class _Substitution:
    """Points nodes at the replacements of what they hold."""

    def __init__(self, replacements: dict[int, Node]) -> None:
        self._replacements = replacements
        self._tuples: dict[int, tuple[Node, tuple[Node, ...]]] = {}

    def __call__(self, node: Node) -> Node:
        return self._tuple(node) if type(node) is tuple else self._replacements.get(id(node), node)

    def _tuple(self, node: tuple[Node, ...]) -> tuple[Node, ...]:
        # A tuple cannot be edited, so it is rebuilt, after the tuples that it holds.
        pending = [node]
        while pending:
            current = pending[-1]
            if id(current) not in self._tuples:
                inner = [i for i in current if type(i) is tuple and id(i) not in self._tuples]
                if inner:
                    pending += inner
                    continue
                self._tuples[id(current)] = (current, tuple(map(self, current)))
            pending.pop()
        return self._tuples[id(node)][1]

    def _mapping(self, mapping: dict[Node, Node]) -> dict[Node, Node]:
        return {self(key): self(value) for key, value in mapping.items()}

    def apply_to(self, node: Node) -> None:
        if type(node) is Object:
            node.maker, node.args = self(node.maker), self._tuple(node.args)
            node.state, node.state_setter = self(node.state), self(node.state_setter)
            node.kwargs = None if node.kwargs is None else self._mapping(node.kwargs)
            node.entries = None if node.entries is None else self._mapping(node.entries)
            node.items = None if node.items is None else list(map(self, node.items))
        elif type(node) is dict:
            entries = self._mapping(node)
            node.clear()
            node.update(entries)
        elif type(node) is list:
            node[:] = map(self, node)
        elif type(node) is Tensor:
            node.subclass, node.state = self(node.subclass), self(node.state)
        elif type(node) is Set:
            node.items = list(map(self, node.items))
        elif type(node) is Graph:
            node.root, node.setup = self(node.root), list(map(self, node.setup))


def rewrite(graph: Graph, replace: Callable[[Node], Node]) -> None:
    """Put `replace(node)` wherever a `Global`, `Object`, `Tensor` or `Python2String` stands.

    `replace` sees each node once, with its children already replaced, except those that lead
    back to it. To keep a node, return it.
    """
    order, cyclic = _children_first(graph)
    replacements: dict[int, Node] = {}
    substitution = _Substitution(replacements)
    for node in order:
        if replacements:
            substitution.apply_to(node)
        if type(node) in (Global, Object, Tensor, Python2String):
            replacement = replace(node)
            if replacement is not node:
                replacements[id(node)] = replacement
    if cyclic and replacements:
        substitute(graph, replacements)


def substitute(graph: Graph, replacements: dict[int, Node]) -> None:
    """Put a replacement wherever the node with that id stands, even if it is a plain value."""
    substitution = _Substitution(replacements)
    for node in list(walk(graph)):
        substitution.apply_to(node)


def copy_graph(graph: Graph) -> Graph:
    """A copy that no edit of `graph` reaches. Storages are shared, since nothing edits them."""
    nodes = [node for node in walk(graph) if type(node) not in (tuple, Python2String)]
    copies = {id(node): copy.copy(node) for node in nodes}
    substitution = _Substitution(copies)
    for node in copies.values():
        substitution.apply_to(node)
        if type(node) is Tensor:
            node.options = copy.deepcopy(node.options)
            node.parts = node.parts and {k: copy.copy(part) for k, part in node.parts.items()}
    return expect(copies[id(graph)], Graph)


def strings_in(graph: Graph) -> set[str]:
    return {part for node in walk(graph) for part in children(node) if type(part) is str}
