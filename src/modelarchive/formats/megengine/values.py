"""MegEngine's tensors, devices and wrapped layers, as the nodes that they stand for."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Name, Node, Object, Tensor, expect, expect_dict, installed
from modelarchive.report import add_once
from modelarchive.tensors.devices import torch_name

LIBRARY = "megengine"
_TENSORS = ("Tensor", "Parameter", "Buffer")


def is_megengines(name: Name | None) -> bool:
    return name is not None and name.module.partition(".")[0] == LIBRARY


def class_of(node: Node) -> str:
    """The bare name of a node's class, if that is one of MegEngine's."""
    name = node.maker_name if type(node) is Object else None
    return name.qualname if name and is_megengines(name) else ""


def state_of(node: Node) -> Any:
    """An object's state, unchecked. `normalise` reports an error from its use as damage."""
    return expect(node, Object).state


def converted(node: Node, reading: Reading) -> Node:
    if type(node) is not Object:
        return node
    match class_of(node):
        case kind if kind in _TENSORS:
            return _tensor(node, kind, reading)
        case "CompNode":
            return node.state if isinstance(node.state, str) else "xpux"
        case "_ModuleState":
            state = state_of(node)
            return Object(installed(*state["module"]), new=True, state=state["state"])
    return node


def _tensor(node: Object, kind: str, reading: Reading) -> Node:
    state = state_of(node) or {}
    # Until 1.2 all was in the state, and since then in the constructor's arguments.
    data, _, device = node.args[:3] or (state["data"], None, state["device"])
    if type(data) is not Tensor:
        add_once(
            reading.report.warnings,
            "Quantized tensors stay NumPy arrays, each with its scale in `dtype.metadata`.",
        )
        return data
    is_parameter = kind == "Parameter"
    return replace(
        data,
        kind="parameter" if is_parameter else "tensor",
        requires_grad=is_parameter and "float" in data.dtype,
        device=torch_name(device) if isinstance(device, str) else "cpu",
        state=_quantization(state.get("qparams") or state.get("qdict")),
    )


def _quantization(parameters: Node) -> Node:
    """What fake quantization had settled on, as attributes of the tensor."""
    fields = state_of(parameters)[1] if type(parameters) is Object else parameters or {}
    fields = expect_dict(fields)
    kept: Node = {
        name: fields[name] for name in ("scale", "zero_point") if fields.get(name) is not None
    }
    return {"qparams": kept} if kept else None
