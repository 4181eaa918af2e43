"""Reading an inert `torch.nn.Module`."""

from __future__ import annotations

from modelarchive.graph.nodes import Node, Object, Set, Tensor, attributes_of, expect, mapping_of
from modelarchive.graph.walk import walk

#: Shared submodules can make exponentially many names; no real model has this many.
_MOST_VISITS = 10_000_000


def _is_module(node: Node) -> bool:
    return "_modules" in attributes_of(node)


def holds_a_module(start: Node) -> bool:
    return any(map(_is_module, walk(start)))


def weights_argument(node: Node) -> dict[Node, Node] | None:
    """The state dict that a reducer gave as the last argument, as in `build(config, weights)`."""
    if type(node) is not Object or len(node.args) < 2:
        return None
    weights = mapping_of(node.args[-1])
    is_state_dict = all(type(k) is str and type(v) is Tensor for k, v in (weights or {}).items())
    return weights if weights and is_state_dict else None


def state_dict_of(root: Node) -> dict[str, Tensor] | None:
    """What `root.state_dict()` would name. None unless `root` is a tree of modules."""
    if not _is_module(root) and not weights_argument(root):
        return None
    tensors: dict[str, Tensor] = {}
    pending: list[tuple[str, Node, tuple[Node, ...]]] = [("", root, ())]
    for _ in range(_MOST_VISITS):
        if not pending:
            return tensors
        prefix, module, above = pending.pop()
        if module in above:
            return None
        state = attributes_of(module)
        if "_modules" not in state:
            weights = (weights_argument(module) or {}).items()
            tensors |= {prefix + str(name): expect(tensor, Tensor) for name, tensor in weights}
            continue
        transient = state.get("_non_persistent_buffers_set")
        skipped = transient.items if type(transient) is Set else []
        for registry in ("_parameters", "_buffers"):
            for name, tensor in (mapping_of(state.get(registry)) or {}).items():
                if type(tensor) is Tensor and name not in skipped:
                    tensors[prefix + str(name)] = tensor
        for name, child in reversed((mapping_of(state["_modules"]) or {}).items()):
            if _is_module(child) or weights_argument(child):
                pending.append((f"{prefix}{name!s}.", child, (*above, module)))
    return None
