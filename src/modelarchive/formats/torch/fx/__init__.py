"""Pickled `torch.fx` GraphModules. Their pickle holds code, which torch runs and traces again."""

from __future__ import annotations

from contextlib import suppress

from modelarchive.formats.generated import add_traced_module
from modelarchive.formats.reading import Reading
from modelarchive.formats.torch.fx.source import (
    GRAPH_ATTRIBUTES,
    SPECS,
    Tree,
    module_stem,
    traced_source,
)
from modelarchive.graph.nodes import Global, Graph, Node, Object, construct, expect_dict, installed
from modelarchive.graph.walk import rewrite

#: The functions that rebuild a GraphModule, and the releases whose pickles name each.
_REBUILDERS = {
    "deserialize_graphmodule": ("1.8", "1.9"),
    "reduce_graph_module": ("1.9", None),
    "reduce_deploy_graph_module": ("1.9", None),
}
#: torch 1.8 gave its code these names without writing their imports.
_IMPLICIT_IMPORTS = "from math import inf, nan"
_CONTAINERS: dict[str, type] = {
    "builtins.tuple": tuple,
    "builtins.list": list,
    "builtins.dict": dict,
    "torch.fx.immutable_collections.immutable_list": list,
    "torch.fx.immutable_collections.immutable_dict": dict,
}


def graph_module(reading: Reading, body: dict[Node, Node], code: str) -> Object:
    """The node for a GraphModule whose `__dict__` is `body`. `code` has its imports."""
    reading.evidence.add_trait("a GraphModule", "meta", "meta" in body, "1.13")
    trees = {}
    for spec in SPECS:
        with suppress(KeyError, ValueError):
            trees[spec] = _tree(body[spec], reading.input.limits.nesting, set())
    class_name = body.get("_graphmodule_cls_name")
    class_name = class_name if type(class_name) is str else "GraphModule"
    try:
        text = traced_source(f"{_IMPLICIT_IMPORTS}\n{code}", trees)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise reading.damaged(f"the code of a GraphModule is not torch.fx's: {error}") from None
    name = add_traced_module(reading.codebase, module_stem(class_name), text)
    node = construct("traced_module", installed(name, "forward"), class_name)
    replaced = {spec for spec in trees if spec not in text}
    node.state = {k: v for k, v in body.items() if k not in GRAPH_ATTRIBUTES and k not in replaced}
    return node


def _tree(spec: Node, depth: int, branches_seen: set[int]) -> Tree:
    """The shape of a pickled TreeSpec. Raises ValueError unless it holds only plain containers."""
    match spec.state if type(spec) is Object and depth else None:
        case (
            {"type": kind, "context": keys, "children_specs": children}
            | {"type": kind, "_context": keys, "_children": children}
            | [kind, keys, children, *_]
        ):
            pass
        case _:
            raise ValueError
    if kind is None:
        return None
    container = _CONTAINERS.get(str(kind.name)) if type(kind) is Global else None
    if container is None or type(children) is not list or id(spec) in branches_seen:
        raise ValueError
    branches_seen.add(id(spec))
    branches = [_tree(child, depth - 1, branches_seen) for child in children]
    if container is not dict:
        return container(branches)
    if type(keys) is not list or not all(type(key) in (str, int) for key in keys):
        raise ValueError
    return dict(zip(keys, branches, strict=True))


def normalise(graph: Graph, reading: Reading) -> None:
    def replace(node: Node) -> Node:
        if type(node) is not Object or (name := node.maker_name) is None:
            return node
        if name.module != "torch.fx.graph_module" or name.qualname not in _REBUILDERS:
            return node
        reading.evidence.add("torch", f"it names {name.qualname}", *_REBUILDERS[name.qualname])
        match node.args:
            case ({"_code": str(code)} | {"code": str(code)}) as body, *imports:
                blocks = [block for block in imports if type(block) is str]
                if len(blocks) == len(imports):
                    return graph_module(reading, expect_dict(body), "\n".join([*blocks, code]))
        raise reading.damaged("a GraphModule has no code")

    rewrite(graph, replace)
