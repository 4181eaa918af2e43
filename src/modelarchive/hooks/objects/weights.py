"""Giving a hook live tensors, and putting what it makes of them back with their ties intact."""

from __future__ import annotations

import copy
import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from modelarchive.graph.nodes import Graph, Node, Object, Tensor, attributes_of, mapping_of
from modelarchive.graph.places import places
from modelarchive.graph.walk import rewrite, walk
from modelarchive.hooks.subjects.views import REGISTRIES, Tensors


def is_live_tensor(value: Any) -> bool:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    return bool(torch and isinstance(value, torch.Tensor)) or bool(
        numpy and type(value) is numpy.ndarray and value.dtype.kind in "biufc"
    )


def _digest(node: Tensor) -> bytes | None:
    return node.storage.digest() if node.storage else None


def _fingerprint(node: Tensor) -> tuple[object, ...]:
    parts = [_fingerprint(part) for part in (node.parts or {}).values()]
    return node.dtype, node.shape, node.strides, node.offset, parts, _digest(node)


@dataclass
class Ties:
    """The tensors that hooks have replaced in one graph."""

    replacements: dict[Tensor, list[Tensor]] = field(default_factory=lambda: defaultdict(list))

    def shared(self, old: Tensor, new: Tensor) -> Tensor:
        """`new`, or the same result for another holder of `old`."""
        for other in self.replacements.get(old, ()):
            if other.kind == new.kind and _fingerprint(other) == _fingerprint(new):
                return other
        return new

    def mend(self, graph: Graph) -> list[str]:
        """Point other holders, such as optimizers, at the replacements. Returns the doubts."""
        if not self.replacements:
            return []
        nodes = list(walk(graph))
        present = {node for node in nodes if type(node) is Tensor}
        registered = {tensor for node in nodes for tensor in _registered(node)}
        keys = {key for node in nodes for key in _entries(node) if type(key) is Tensor}
        final, doubts, names = {}, [], places(graph)
        for old in self.replacements:
            results = self._results(old, present)
            holders = [*results, *([old] if old in registered else [])]
            if len({id(holder.storage) for holder in holders}) > 1:
                tied = " and ".join(names[holder] for holder in holders)
                doubts.append(f"{tied} were one tensor, and a hook has made them separate.")
            elif results and old in present and old not in registered:
                final[old] = new = results[0]
                if old in keys and _fingerprint(old) != _fingerprint(new):
                    doubts.append(f"{names[new]} was changed, but its optimizer's state was not.")
        if final:
            rewrite(graph, lambda node: final.get(node, node) if type(node) is Tensor else node)
        return doubts

    def _results(self, old: Tensor, present: set[Tensor]) -> list[Tensor]:
        return [
            result
            for new in self.replacements.get(old, ())
            for result in self._results(new, present) or [new]
            if result in present
        ]


def _entries(node: Node) -> Iterable[Node]:
    """An optimizer's state is a `defaultdict`."""
    return (node.entries if type(node) is Object else mapping_of(node)) or ()


def _registered(node: Node) -> list[Tensor]:
    state = attributes_of(node)
    values = [v for key in REGISTRIES for v in (mapping_of(state.get(key)) or {}).values()]
    return [value for value in values if type(value) is Tensor]


@dataclass
class _Opened:
    node: Tensor
    live: Any
    fingerprint: tuple[object, ...]


class LiveTensors:
    """The tensors that one run of one hook has read or made."""

    def __init__(self, ties: Ties) -> None:
        self._ties = ties
        self._opened: list[_Opened] = []
        self._made: dict[int, tuple[Any, Tensor]] = {}
        self._replaced: list[tuple[Tensor, Tensor]] = []
        self._sources: dict[int, Tensor] = {}

    def open(self, node: Tensor) -> Any:
        from modelarchive.tensors.materialize import materialize

        on_meta = node.device == "meta"
        live = materialize([node], map_location=None if on_meta else "cpu")[0]
        self._opened.append(_Opened(node, live, _fingerprint(_described(live))))
        return live

    def register_added(self, tensors: Tensors) -> None:
        """Make each new name a parameter or a buffer, in the place of what it was made from."""
        for name, value in tensors.added.items():
            registry, source_key = "_parameters" if _wants_gradient(value) else "_buffers", None
            for candidate in [key for key in REGISTRIES if key in tensors.state]:
                entries = tensors.state[candidate]
                removed = {k: v for k, v in entries.saved.items() if k not in entries}
                if (source := self._source(value, None, removed.values())) is not None:
                    registry, self._sources[id(value)] = candidate, source
                    source_key = next(key for key, old in removed.items() if old is source)
                    break
            if registry not in tensors.state:
                raise TypeError(f"{name!r} cannot be added: this is not a torch.nn.Module")
            entries = tensors.state[registry]
            entries[name] = value
            if source_key is not None:
                # An optimizer's saved state knows parameters only by their order.
                rank = {key: index for index, key in enumerate(entries.saved)}
                ranks = entries.ranks = {**rank, **entries.ranks, name: rank[source_key]}
                order = sorted(entries.current, key=lambda key: ranks.get(key, math.inf))
                entries.current = {key: entries.current[key] for key in order}

    def _source(self, live: Any, previous: Node, removed: Iterable[Node]) -> Tensor | None:
        """The tensor that `live` takes the place of."""
        if id(live) in self._sources:
            return self._sources[id(live)]
        if type(previous) is Tensor:
            return previous
        gone = {id(node) for node in removed}
        candidates = [o for o in self._opened if id(o.node) in gone and is_live_tensor(live)]
        size = math.prod(live.shape) if candidates else 0
        same_size = [o for o in candidates if math.prod(o.node.shape) == size]
        viewed = [o for o in same_size if _shares_memory(o.live, live)]
        claimed = [*self._sources.values(), *(old for old, _ in self._replaced)]
        return next((o.node for o in viewed or same_size if o.node not in claimed), None)

    def node_of(
        self,
        live: Any,
        previous: Node = None,
        removed: Iterable[Node] = (),
        is_parameter: bool = False,
    ) -> Tensor:
        if id(live) not in self._made:
            self._made[id(live)] = (live, self._node_of(live, previous, removed, is_parameter))
        return self._made[id(live)][1]

    def make_like(self, live: Any, like: Tensor) -> None:
        """Store a new layer's tensor on the device of `like`, and in its dtype."""
        import torch

        is_saved = any(_shares_memory(opened.live, live) for opened in self._opened)
        if is_saved or id(live) in self._made:
            return
        dtype = getattr(torch, like.dtype) if live.is_floating_point() else live.dtype
        cast = live.detach().to("meta" if like.device == "meta" else "cpu", dtype)
        if isinstance(live, torch.nn.Parameter):
            cast = torch.nn.Parameter(cast, live.requires_grad)
        node = _described(cast)
        node.device = like.device
        self._made[id(live)] = (live, node)

    def _node_of(
        self, live: Any, previous: Node, removed: Iterable[Node], is_parameter: bool
    ) -> Tensor:
        node = _described(live)
        itself = next((opened for opened in self._opened if opened.live is live), None)
        if itself and itself.fingerprint == _fingerprint(node):
            is_as_it_was = itself.node.requires_grad == node.requires_grad
            if is_as_it_was and (itself.node.kind == "parameter" or not is_parameter):
                return itself.node
        for opened in self._opened:
            if _shares_memory(opened.live, live):
                is_intact = _digest(node) == opened.fingerprint[-1]
                node.storage = opened.node.storage if is_intact else node.storage
        source = itself.node if itself else self._source(live, previous, removed)
        if node.kind == "tensor":
            node.requires_grad = is_parameter and (source or node).requires_grad
            node.kind = "parameter" if is_parameter else "tensor"
        if node.kind != "array" and (near := source or next((o.node for o in self._opened), None)):
            node.device = near.device
        if source is None:
            return node
        node.subclass, node.state = source.subclass, copy.copy(source.state)
        node = self._ties.shared(source, node)
        self._replaced.append((source, node))
        return node

    def commit(self) -> None:
        for old, new in self._replaced:
            if new not in self._ties.replacements[old]:
                self._ties.replacements[old].append(new)


def _described(live: Any) -> Tensor:
    from modelarchive.tensors.describe import Describer

    return Describer().describe(live)


def _wants_gradient(value: Any) -> bool:
    return getattr(value, "requires_grad", False) or type(value).__name__ == "Parameter"


def _shares_memory(first: Any, second: Any) -> bool:
    try:
        return bool(first.untyped_storage()._cdata == second.untyped_storage()._cdata)
    except (AttributeError, RuntimeError):
        return False
