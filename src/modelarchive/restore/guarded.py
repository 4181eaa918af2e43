"""Names that need no trust in one use, and would be unsafe in any other.

A graph can have any name in `allowed` called on anything, by making it a layer's hook. These it
may never hold: it may only make an object with them, in the form that is checked here.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from modelarchive.graph.nodes import FORMAT_MODULE, Global, Graph, Name, Node, Object
from modelarchive.graph.walk import children, walk
from modelarchive.restore import allowed, configs

SET_PARAMETRIZED_STATE = Name(FORMAT_MODULE, "set_parametrized_state")


def _is_only_called(node: Object) -> bool:
    return not (node.new or node.items or node.entries) and node.state is None


def _is_a_lazy_layers_hook(node: Object) -> bool:
    match node.args:
        case (Object(maker_name=Name() as cls), "_infer_parameters" | "_lazy_load_hook"):
            return _is_only_called(node) and cls in allowed.LAYERS and "Lazy" in cls.qualname
    return False


def _is_a_hooks_handle(node: Object) -> bool:
    """Its id raises the counter from which the whole process numbers its hooks."""
    match node.state:
        case (_, int() as number, *_) if 0 <= number < 1 << 62:
            return node.new and not (node.args or node.items or node.entries)
    return False


def _is_uninitialized(node: Object) -> bool:
    match node.args:
        case (bool(),) | (bool(), None, Global()):
            return _is_only_called(node)
    return False


def _is_any_tuples_type(node: Object) -> bool:
    match node.args:
        case (
            Global(Name("typing", "Tuple", None)),
            (Global(Name("typing", "Any", None)), Global(Name("builtins", "Ellipsis", None))),
        ):
            return _is_only_called(node)
    return False


_MAKERS: dict[Name, Callable[[Object], bool]] = {
    Name("builtins", "getattr"): _is_a_lazy_layers_hook,
    Name("torch.nn.parameter", "UninitializedBuffer"): _is_uninitialized,
    Name("torch.nn.parameter", "UninitializedParameter"): _is_uninitialized,
    Name("torch.utils.hooks", "RemovableHandle"): _is_a_hooks_handle,
    configs.SUBSCRIPT: _is_any_tuples_type,
    **dict.fromkeys(configs.CLASSES, configs.is_as_pickled),
}
NAMES = frozenset({*_MAKERS, SET_PARAMETRIZED_STATE})


def rightly_used(graph: Graph) -> frozenset[Name]:
    """Those of `NAMES` that `graph` uses in no other way."""
    misused: set[Name] = set()
    spared = configs.held_for_lightning(graph)
    for node in walk(graph):
        held = list(children(_less_right_uses(node) if type(node) is Object else node))
        for cls in spared if node is graph.root else ():
            held.remove(cls)
        misused.update(part.name for part in held if type(part) is Global)
    return NAMES - misused


def _less_right_uses(node: Object) -> Node:
    maker, setter = node.maker_name, node.state_setter
    if type(setter) is Global and setter.name == SET_PARAMETRIZED_STATE:
        is_right = maker in allowed.LAYERS and type(node.state) is dict
        return replace(node, state_setter=None) if is_right else node
    if maker is not None and maker in _MAKERS and setter is None and not node.kwargs:
        return replace(node, maker=None) if _MAKERS[maker](node) else node
    return node
