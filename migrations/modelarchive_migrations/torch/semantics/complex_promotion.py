"""Before 2.14, bfloat16 and a complex number gave complex64. Few operators take today's dtype."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any

from modelarchive import import_hook
from modelarchive.hooks import Meta

from .scripted_functions import is_scripted

if TYPE_CHECKING:
    import torch

_IMAGINARY = re.compile(r"(?<![\w.])[\d.][\d._e]*j\b", re.IGNORECASE)


def widened(value: Any) -> Any:
    """float32 holds every bfloat16, and meets a complex number as that used to."""
    is_narrow = isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16
    return value.float() if is_narrow else value


def _is_complex(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return _is_complex(left) or _is_complex(right)
        case ast.UnaryOp(_, operand):
            return _is_complex(operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, complex)


@import_hook(saved_with="torch<2.14", per="module")
def keep_complex64(meta: Meta) -> None:
    """Arithmetic of a bfloat16 tensor and an imaginary literal, as `1j * x`, gives complex64."""
    may_concern = "torch" in meta.module_src and _IMAGINARY.search(meta.module_src)
    # An edit under a guess is a warning, and few such models run in bfloat16.
    source = meta.parse() if may_concern and not meta.is_guessed else None
    if source is None:
        return
    for node in source.nodes(ast.BinOp):
        real = [side for side in (node.left, node.right) if not _is_complex(side)]
        if len(real) != 1 or is_scripted(source.tree, node):
            continue
        is_number = (source.resolve(real[0]) or "").startswith(("math.", "numpy."))
        if not (is_number or isinstance(real[0], ast.Constant)):
            source.wrap(real[0], f"{meta.use(widened)}(", ")")
    source.commit()
