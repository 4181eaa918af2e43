"""Gives MegEngine's modules the state of torch's, and the traced ones classes of their own."""

from __future__ import annotations

import re
import textwrap

from modelarchive.formats.generated import unused_name
from modelarchive.formats.megengine.forward import Forward
from modelarchive.formats.megengine.trees import UnknownExpression
from modelarchive.formats.megengine.values import class_of, state_of
from modelarchive.graph.nodes import (
    ORDERED_DICT,
    Global,
    Node,
    Object,
    Set,
    Tensor,
    attributes_of,
    installed,
    mapping_of,
)

_BOOKKEEPING = frozenset(
    [
        "_modules",
        "_name",
        "_short_name",
        "name",
        "quantize_disabled",
        "_forward_hooks",
        "_forward_pre_hooks",
        "_NodeMixin__node",
        "_m_dump_modulestate",
    ]
)
_TRACING = frozenset(
    [
        "argdef_graph_map",
        "argdef_outdef_map",
        "argspec",
        "dump_info",
        "end_points",
        "is_qat",
        "watch_node_value",
        "watch_points",
        "_is_top",
    ]
)
_HEAD = '"""A MegEngine traced module."""\n\nimport torch\nimport megengine\n'


def is_module(node: Node) -> bool:
    return attributes_of(node).keys() >= {"quantize_disabled", "training"}


class Modules:
    def __init__(self, nesting: int) -> None:
        self.problems: list[str] = []
        #: The class for each distinct body.
        self.classes: dict[str, Global] = {}
        self._nesting = nesting

    def convert(self, nodes: list[Object]) -> None:
        """`nodes` has each module before those that it holds."""
        modules = set(nodes)
        names: dict[Object, str] = {}
        for node in nodes:
            state = state_of(node)
            kind = class_of(node)
            if not kind:
                self.problems.append(
                    f"{node.maker_name} was not traced, and needs MegEngine to run"
                )
            if any(mapping_of(state.get(k)) for k in ("_forward_hooks", "_forward_pre_hooks")):
                self.problems.append(f"a {node.maker_name} has forward hooks")
            names |= {v: k for k, v in state.items() if type(v) is Object and v in modules}
            constants = self._give_class(node, names.get(node)) if kind == "TracedModule" else {}
            modules.update(value for value in constants.values() if type(value) is Object)
            dropped = _BOOKKEEPING | _TRACING if kind == "TracedModule" else _BOOKKEEPING
            kept = {k: v for k, v in state.items() if k not in dropped or _is_member(v, modules)}
            node.state = _torch_state(kept, constants, modules)
        for node in reversed(nodes):
            # Tracing leaves the flag set, whatever mode the layers were traced in.
            if node.maker in self.classes.values():
                children = state_of(node)["_modules"].values()
                state_of(node)["training"] = any(state_of(child)["training"] for child in children)

    def _give_class(self, node: Object, attribute: str | None) -> dict[str, Node]:
        """Returns the constants that its `forward` reads."""
        state = state_of(node)
        graphs, body, constants, stem = state["argdef_graph_map"], "pass", {}, attribute
        try:
            if len(graphs) > 1:
                raise UnknownExpression("it was traced for several ways of calling it")
            for arguments, graph in graphs.items():
                forward = Forward(state, self._nesting)
                body = forward.write(
                    state_of(graph), arguments, *state["argdef_outdef_map"].values()
                )
                constants, stem = forward.constants, attribute or state_of(graph).get("_name")
        except UnknownExpression as reason:
            self.problems.append(f"{attribute or 'the root'}: {reason}")
        if body not in self.classes:
            words = re.findall(r"[A-Za-z][A-Za-z0-9]*", stem or "") if graphs else ["Modules"]
            name = "".join(word[0].upper() + word[1:] for word in words) or "Block"
            taken = {"None", "True", "False", *(c.name.qualname for c in self.classes.values())}
            self.classes[body] = installed("", unused_name(name, taken))
        node.maker = self.classes[body]
        return constants

    def text(self) -> str:
        definitions = [
            f"class {cls.name.qualname}(torch.nn.Module):\n{textwrap.indent(body, '    ')}\n"
            for body, cls in self.classes.items()
        ]
        return "\n\n".join([_HEAD, *definitions])

    def bind(self, module: str) -> None:
        for cls in self.classes.values():
            cls.name = cls.name._replace(module=module)


def _is_member(value: Node, modules: set[Object]) -> bool:
    return type(value) is Tensor or (type(value) is Object and value in modules)


def _torch_state(
    attributes: dict[str, Node], constants: dict[str, Node], modules: set[Object]
) -> Node:
    tables: dict[str, dict[Node, Node]] = {"_parameters": {}, "_buffers": {}, "_modules": {}}
    state: dict[Node, Node] = dict(tables.items())
    for name, value in (attributes | constants).items():
        if type(value) is Tensor and value.kind != "array":
            is_trained = value.kind == "parameter" and name not in constants
            tables["_parameters" if is_trained else "_buffers"][name] = value
        elif type(value) is Object and value in modules:
            tables["_modules"][name] = value
        else:
            state[name] = value
    for table in ("_backward_hooks", "_forward_hooks"):
        state[table] = Object(Global(ORDERED_DICT))
    state["_non_persistent_buffers_set"] = Set([n for n in constants if n in tables["_buffers"]])
    return state
