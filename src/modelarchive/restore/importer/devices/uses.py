"""Finds where source may send something to a GPU, and compiles that to ask the load's `Devices`.

What names a device is left alone, and only its use is changed. So `self.device = "cuda"` still says
so when a model that was built here is saved, and one that is moved later takes its code along.

A function must compile alike wherever it stands, since saving recognises it by its bytecode.
"""

from __future__ import annotations

import ast
import re

from modelarchive.syntax.nodes import FunctionNode, dotted_name, parameters

#: The legacy types, as in `torch.cuda.FloatTensor`.
TENSOR_TYPE = re.compile(r"(Float|Double|Half|BFloat16|Long|Int|Short|Char|Byte|Bool)Tensor")
#: Functions and methods whose positional arguments may name a device.
TAKE_A_DEVICE = frozenset(
    {"to", "type", "Generator", "set_default_device", "set_default_tensor_type"}
)
LOADERS = frozenset({"load", "load_url", "load_state_dict_from_url"})
#: These need a GPU whatever they are given.
NEED_A_GPU = frozenset(
    {"cuda", "pin_memory", "synchronize", "set_device", "current_device", "data_parallel"}
)
_WATCHED = TAKE_A_DEVICE | LOADERS | NEED_A_GPU | {"cpu", "device"}
_KEYWORDS = frozenset({"device", "pin_memory"})

Function = FunctionNode | ast.Lambda


class DeviceUses:
    def __init__(self, handle: str) -> None:
        self._handle = handle

    def call(self, node: ast.Call, function: Function | None, is_entered: bool) -> ast.expr:
        """`a.f(x)` becomes `devices.method(caller, a, "f", x)()`: a traceback gains no frame."""
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if name == "getattr" and node.args and "cuda" in (dotted_name(node.args[0]) or ""):
            return self._ask("tensor_type", node, [node])
        if not _may_use_a_device(node, name):
            return node
        # Python respells a private name, so that is looked up where it stands.
        if isinstance(node.func, ast.Attribute) and not name.startswith("__"):
            method, called = "method", node.func.value
        else:
            method, called = "function", node.func
        arguments = [_caller(function, is_entered), called, ast.Constant(name), *node.args]
        prepared = self._ask(method, node, arguments, node.keywords)
        return ast.copy_location(ast.Call(prepared, [], []), node)

    def attribute(self, node: ast.Attribute) -> ast.expr:
        """Only its value can tell: `torch.cuda` is often held in a variable."""
        is_a_type = isinstance(node.ctx, ast.Load) and TENSOR_TYPE.fullmatch(node.attr)
        if is_a_type and dotted_name(node.value) != "torch":
            return self._ask("tensor_type", node, [node])
        return node

    def after_import(self, node: ast.ImportFrom) -> list[str]:
        if not (node.module or "").startswith("torch.cuda"):
            return []
        names = [
            each.asname or each.name for each in node.names if TENSOR_TYPE.fullmatch(each.name)
        ]
        return [f"{name} = {self._handle}.devices.tensor_type({name})" for name in names]

    def _ask(
        self,
        method: str,
        at: ast.AST,
        args: list[ast.expr],
        keywords: list[ast.keyword] | None = None,
    ) -> ast.expr:
        devices = ast.Attribute(ast.Name(self._handle, ast.Load()), "devices", ast.Load())
        function = ast.Attribute(devices, method, ast.Load())
        return ast.fix_missing_locations(
            ast.copy_location(ast.Call(function, args, keywords or []), at)
        )


def without_demand_for_a_gpu(test: ast.expr) -> ast.expr:
    """The test of an `assert`, less the parts that ask where a tensor is, or for a GPU."""
    if isinstance(test, ast.BoolOp):
        test.values = list(map(without_demand_for_a_gpu, test.values))
        return test
    binds = any(isinstance(node, ast.NamedExpr) for node in ast.walk(test))
    is_demand = not binds and re.search(r"\b(is_)?cuda\b", ast.unparse(test))
    return ast.copy_location(ast.Constant(True), test) if is_demand else test


def _may_use_a_device(call: ast.Call, name: str) -> bool:
    keywords = {keyword.arg for keyword in call.keywords}
    if keywords & _KEYWORDS:
        return True
    is_torchs = (dotted_name(call.func) or "").startswith(("torch.", "nn."))
    if None in keywords and (is_torchs or name.startswith("new_")):
        return True
    if name == "type":
        return isinstance(call.func, ast.Attribute) and bool(call.args or keywords)
    return name in _WATCHED


def _caller(function: Function | None, is_entered: bool) -> ast.expr:
    """The fields of a `Caller`, as a tuple."""
    names = [parameter.arg for parameter in parameters(function)] if function else []
    is_constructor = getattr(function, "name", "") == "__init__"
    layer = names.pop(0) if names[:1] == ["self"] else None
    nodes = list(ast.walk(function)) if function else []
    deleted = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Del)}
    deleted |= {str(node.name) for node in nodes if isinstance(node, ast.ExceptHandler)}
    variables = [
        ast.Name(name, ast.Load()) if name and name not in deleted else ast.Constant(None)
        for name in (layer, names[0] if names else None)
    ]
    return ast.Tuple(
        [*variables, ast.Constant(is_constructor), ast.Constant(is_entered)], ast.Load()
    )
