"""An archive holds torchvision's source without its compiled extension."""

import ast
import re
from collections.abc import Callable
from typing import Any

from modelarchive.hooks import Meta, Source, import_hook

from .deform_conv import deform_conv2d, deform_conv2d_0_8
from .empty import new_empty_tensor
from .nms import nms, nms_0_4, nms_0_6, nms_0_9, qnms
from .roi_align import qroi_align, roi_align, roi_align_0_6, roi_align_backward
from .roi_pool import roi_pool, roi_pool_backward

_OPS = "torch.ops.torchvision."
_IS_LOADED = re.compile(r"(torchvision\.extension\._has_ops|_load_library)\(.*\)")
#: Until 0.5 the operators were the functions of a module, `_C`.
_ADAPTERS: dict[str, Callable[..., Any]] = {
    "_C.nms": nms_0_4,
    "_C.roi_align_backward": roi_align_backward,
    "_C.roi_align_forward": roi_align,
    "_C.roi_pool_backward": roi_pool_backward,
    "_C.roi_pool_forward": roi_pool,
    f"{_OPS}_new_empty_tensor_op": new_empty_tensor,
    f"{_OPS}deform_conv2d": deform_conv2d,
    f"{_OPS}nms": nms,
    f"{_OPS}qnms": qnms,
    f"{_OPS}qroi_align": qroi_align,
    f"{_OPS}roi_align": roi_align,
    f"{_OPS}roi_pool": roi_pool,
}


def _adapter_for(call: ast.Call, meta: Meta) -> Callable[..., Any] | None:
    found = _ADAPTERS.get(ast.unparse(call.func)) if isinstance(call.func, ast.Attribute) else None
    if found is nms and meta.predates("torchvision<0.10"):
        return nms_0_6 if meta.predates("torchvision<0.7") else nms_0_9
    if found is roi_align and len(call.args) == 7 and meta.predates("torchvision<0.7"):
        return roi_align_0_6
    return deform_conv2d_0_8 if found is deform_conv2d and len(call.args) == 12 else found


def _skip_checks(source: Source, function: ast.AST) -> None:
    """Other functions keep theirs, and so say that the extension is not there."""
    for call in source.nodes(ast.Call, within=function):
        statement, text = source.parents[call], ast.unparse(call)
        if text == "_has_ops()":
            source.replace(call, "True")
        elif ast.unparse(statement) in ("_assert_has_ops()", "_C = _lazy_import()"):
            source.replace(statement, "pass")


@import_hook("torchvision.ops", per="module")
def replace_torchvision_operators(meta: Meta) -> None:
    """In an archived torchvision, NMS, RoIAlign, RoIPool and deformable convolution need no C++."""
    if not (source := meta.parse()):
        return
    functions: dict[ast.AST, None] = {}
    for call in source.nodes(ast.Call):
        if adapter := _adapter_for(call, meta):
            source.replace(call.func, meta.use(adapter))
            functions[source.scope(call)] = None
    for function in functions:
        if isinstance(function, ast.FunctionDef):
            _skip_checks(source, function)
    source.commit()


@import_hook("torchvision.extension", "torchvision._autograd_registrations", per="module")
def skip_torchvision_extension(meta: Meta) -> None:
    """An archived torchvision does not look for its extension, or register its operators."""
    if not (source := meta.parse()):
        return
    # These would not run anyway, but all that they lead to would be warned of.
    for statement in source.tree.body:
        is_guard = isinstance(statement, ast.If) and not statement.orelse
        if is_guard and _IS_LOADED.fullmatch(ast.unparse(vars(statement)["test"])):
            source.replace(statement, "pass")
    source.commit()
