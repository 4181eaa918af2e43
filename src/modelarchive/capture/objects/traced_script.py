"""Stores a live TorchScript module as the eager module that its file would be read as."""

from __future__ import annotations

import copyreg
import io
from collections.abc import Callable
from typing import Any

import torch

from modelarchive.errors import ArchiveError, CaptureError
from modelarchive.files.inputs import open_input
from modelarchive.formats.reading import Reading
from modelarchive.formats.registry import CATALOGUE
from modelarchive.formats.torch.torchscript.archive import MODULE_STEM, read_file
from modelarchive.formats.torch.torchscript.objects import eager_module
from modelarchive.graph.nodes import Name, Node, Object, Set, Tensor, attributes_of, expect_dict
from modelarchive.graph.walk import tensors_in
from modelarchive.releases import Release
from modelarchive.report import Report
from modelarchive.repos.hints import Hints
from modelarchive.tensors.materialize import materialize


class _Reduced:
    """A live value that reduces to what a node describes."""

    reduction: tuple[Any, ...]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.reduction


def reduce_script(script: Any, add_source: Callable[[str, str], Name]) -> tuple[Any, ...]:
    """`script` is a ScriptModule or a ScriptFunction."""
    with open_input(_written(script)) as input:
        reading = Reading(
            input, Hints(saved_with={"torch": Release(torch.__version__)}), Report(), CATALOGUE
        )
        assert reading.zip is not None
        try:
            program, root = read_file(reading, reading.zip)
            program.constants = _with_numbers(program.constants, script)
            eager_module(program, root, lambda text: add_source(MODULE_STEM, text), "it")
        except ArchiveError as error:
            raise CaptureError(error.summary, error.problems, error.remedy) from None
        # The module's own tensors stay tied to the rest of the object, and are not copied.
        live: dict[int, Any] = {}
        _find_live_tensors(root, script, live)
        others = [node for node in tensors_in(root) if id(node) not in live]
        live.update(zip(map(id, others), materialize(others), strict=True))
    reduction: tuple[Any, ...] = _live(root, live).reduction
    # Python calls the hooks of the outermost module, so they are in no graph.
    for table, hooks in getattr(script, "__dict__", {}).items():
        if table.startswith("_forward_") and "hooks" in table and hooks:
            reduction[2][table] = hooks
    return reduction


def _written(script: Any) -> io.BytesIO:
    """In memory, since TorchScript's writer aborts the process if a disk is full."""
    try:
        return io.BytesIO(script.save_to_buffer())
    except RuntimeError as error:
        raise CaptureError(
            f"TorchScript cannot write it: {str(error).strip().splitlines()[0]}",
            remedy="Save the module that it was made from.",
        ) from None


def _method_graphs(script: Any) -> list[Any]:
    return [m._c._get_method(name).graph for m in script.modules() for name in m._c._method_names()]


def _with_numbers(constants: list[Node], script: Any) -> list[Node]:
    """Put numbers back for the tensors that a trace wrapped them in.

    A wrapped number does not widen the tensor it meets, but the file forgets that it was one.
    """
    graphs: Any = (
        [script.graph] if isinstance(script, torch._C.ScriptFunction) else _method_graphs(script)
    )
    wrapped: dict[str, bool] = {}
    for node in (node for graph in graphs for node in graph.findAllNodes("prim::Constant")):
        if node.hasAttribute("value") and node.kindOf("value") == "t":
            tensor = node.t("value")
            if tensor.dim() == 0 and tensor.dtype in (torch.int64, torch.float64):
                small = torch.zeros((), dtype=torch.uint8)
                is_wrapped = torch.result_type(small, tensor) != tensor.dtype
                key = repr(tensor.item())
                wrapped[key] = wrapped.get(key, True) and is_wrapped

    def unwrapped(node: Node) -> Node:
        if type(node) is not Tensor or node.shape or node.dtype not in ("int64", "float64"):
            return node
        number = materialize([node])[0].item()
        return number if wrapped.get(repr(number)) else node

    return list(map(unwrapped, constants))


def _find_live_tensors(node: Node, script: Any, live: dict[int, Any]) -> None:
    state = attributes_of(node)
    if not isinstance(script, torch.nn.Module) or "_scripted_state" in state:
        return
    for table in (state["_parameters"], state["_buffers"]):
        for name, held in expect_dict(table).items():
            tensor = getattr(script, str(name), None)
            if type(held) is Tensor and isinstance(tensor, torch.Tensor):
                # TorchScript's parameters need not be of that class.
                if held.kind == "parameter" and not isinstance(tensor, torch.nn.Parameter):
                    tensor = torch.nn.Parameter(tensor.detach(), tensor.requires_grad)
                live.setdefault(id(held), tensor)
    for name, child in expect_dict(state["_modules"]).items():
        _find_live_tensors(child, script._modules[str(name)], live)


def _live(node: Node, live: dict[int, Any]) -> Any:
    if id(node) in live:
        return live[id(node)]
    value: Any = node
    if type(node) is Object:
        value = live[id(node)] = _Reduced()
        args = _live(node.args, live)
        call = (copyreg.__newobj__, (node.maker, *args)) if node.new else (node.maker, args)  # type: ignore[attr-defined]
        value.reduction = (*call, _live(node.state, live))
    elif type(node) is Set:
        value = set(node.items)
    elif type(node) is dict:
        value = live[id(node)] = {_live(k, live): _live(v, live) for k, v in node.items()}
    elif isinstance(node, list | tuple):
        value = live[id(node)] = type(node)(_live(item, live) for item in node)
    return value
