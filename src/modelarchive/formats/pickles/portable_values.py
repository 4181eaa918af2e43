"""Values whose pickles lean on the system that wrote them, or on a library's private names."""

from __future__ import annotations

from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Global, Graph, Name, Node, Object, construct, installed
from modelarchive.graph.walk import rewrite

_CONCRETE_PATHS = ("PosixPath", "WindowsPath")

#: The compiled functions that `torch.nn.functional` exports as they are, with its names for them.
_FUNCTIONAL = {"log_sigmoid": "logsigmoid"} | {
    name: name
    for name in ("avg_pool2d", "avg_pool3d", "gelu", "linear", "one_hot", "softplus", "softshrink")
}


def _public(node: Global) -> Global:
    module, function, _ = node.name
    if module == "pathlib._local":  # Python 3.13 alone.
        return installed("pathlib", function)
    if module == "torch._C._nn" and function in _FUNCTIONAL:
        return installed("torch.nn.functional", _FUNCTIONAL[function])
    if module in ("torch._C._fft", "torch._C._linalg", "torch._C._special"):
        public = module.removeprefix("torch._C._")
        return installed(f"torch.{public}", function.removeprefix(f"{public}_"))
    if module in ("torch", "torch._C") and function.startswith("_VariableFunctions"):
        return installed("torch", function.partition(".")[2]) if "." in function else node
    return node


def _path(node: Object, name: Name) -> Node:
    """A path class cannot be made on the other system, but `Path` is the one that can."""
    parts = node.args
    if name.qualname == "WindowsPath":
        parts = tuple(p.replace("\\", "/") if isinstance(p, str) else p for p in parts)
    return Object(installed("pathlib", "Path"), parts)


def _seeds(sequence: Node) -> Node:
    match sequence:
        case Object(state=(entropy, spawned, _, pool_size, spawn_key, *_)):
            return {
                "entropy": entropy,
                "spawn_key": spawn_key,
                "pool_size": pool_size,
                "n_children_spawned": spawned,
            }
    return None


def _random(node: Object, function: str) -> Node:
    match function.lower().strip("_"), node.args, node.state:
        case "randomstate_ctor", _, dict() as state:
            return construct("numpy_random_state", state)
        case "randomstate_ctor", _, (name, key, position, has_gauss, gauss):
            state = {"bit_generator": name, "state": {"key": key, "pos": position}}
            return construct("numpy_random_state", state | {"has_gauss": has_gauss, "gauss": gauss})
        case "bit_generator_ctor", _, dict() as state:
            return construct("numpy_bit_generator", state, None)
        case "bit_generator_ctor", _, (dict() as state, sequence):
            return construct("numpy_bit_generator", state, _seeds(sequence))
        case "generator_ctor", _, dict() as state:
            return construct("numpy_generator", construct("numpy_bit_generator", state, None))
        case "generator_ctor", (Object() as bit_generator,), None:
            return construct("numpy_generator", bit_generator)
    return node


def _respelled(node: Node) -> Node:
    if type(node) is Global:
        return _public(node)
    if type(node) is Object and (name := node.maker_name) is not None:
        match name[:2], node.args:
            case ("builtins", "getattr"), (Global(name=owner), str() as function):
                if owner.qualname.startswith("_VariableFunctions"):
                    return installed("torch", function)
        if name.module == "pathlib" and name.qualname in _CONCRETE_PATHS:
            return _path(node, name)
        if name.module in ("numpy.random", "numpy.random._pickle"):
            return _random(node, name.qualname)
    return node


def normalise(graph: Graph, reading: Reading) -> None:
    rewrite(graph, _respelled)
