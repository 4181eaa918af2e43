"""The modules that hold an exported program's weights under their dotted names."""

from __future__ import annotations

import ast
import keyword
import re
from dataclasses import dataclass, field

from modelarchive.formats.torch.exported.spelling import call, item, literal, variable
from modelarchive.formats.torch.fx.source import GRAPH_ATTRIBUTES
from modelarchive.graph.nodes import Node, Object, Set, installed

#: A GraphModule's own attributes, which come before its weights.
_HIDDEN = GRAPH_ATTRIBUTES | {
    *("graph", "recompile", "training", "forward", "print_readable", "to_folder"),
    *("add_submodule", "delete_submodule", "delete_all_unused_submodules"),
}


def _attribute(owner: ast.expr, table: str, name: str) -> ast.expr:
    # fx writes an attribute's name into its own code unescaped, and a key by its repr.
    is_safe = re.fullmatch(r"(?!__)\w+", name, re.ASCII) and not keyword.iskeyword(name)
    if not is_safe or name in _HIDDEN:
        return item(ast.Attribute(owner, table, ast.Load()), name)
    if name.isidentifier():
        return ast.Attribute(owner, name, ast.Load())
    return call("getattr", owner, literal(name))


@dataclass
class Layer:
    parameters: dict[Node, Node] = field(default_factory=dict)
    buffers: dict[Node, Node] = field(default_factory=dict)
    #: The buffers that stay out of the state dict.
    transient: list[Node] = field(default_factory=list)
    children: dict[str, Layer] = field(default_factory=dict)
    graphs: dict[Node, Node] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        tables = (self.parameters, self.buffers, self.graphs)
        return name in self.children or any(name in table for table in tables)

    def add(self, path: str, tensor: Node, is_parameter: bool, is_persistent: bool) -> ast.expr:
        """Put a weight in its place, and return the code that reads it."""
        *steps, name = path.split(".")
        layer = self
        owner: ast.expr = variable("self")
        for step in steps:
            if step not in layer.children and layer.has(step):
                raise ValueError(f"{path} lies inside another weight")
            layer, owner = (
                layer.children.setdefault(step, Layer()),
                _attribute(owner, "_modules", step),
            )
        if layer.has(name):
            raise ValueError(f"{path} is the name of two things")
        (layer.parameters if is_parameter else layer.buffers)[name] = tensor
        layer.transient += [name] * (not is_persistent)
        return _attribute(owner, "_parameters" if is_parameter else "_buffers", name)

    def add_graph(self, name: str, module: Node) -> ast.expr:
        while self.has(name):
            name += "_"
        self.graphs[name] = module
        return _attribute(variable("self"), "_modules", name)

    def state(self) -> dict[Node, Node]:
        module = installed("torch.nn.modules.module", "Module")
        children: dict[Node, Node] = {
            name: Object(module, new=True, state=child.state())
            for name, child in self.children.items()
        }
        return {
            "training": False,
            "_parameters": self.parameters,
            "_buffers": self.buffers,
            "_non_persistent_buffers_set": Set(self.transient),
            "_modules": children | self.graphs,
        }
