"""Before 0.2 nothing was broadcast: tensors with as many elements were paired in order."""

import ast

from modelarchive import import_hook
from modelarchive.hooks import Meta


@import_hook(saved_with="torch<0.2", per="module")
def warn_of_broadcasting(meta: Meta) -> None:
    """Warns that a column and a row were paired element by element, and now make a matrix."""
    source = meta.parse() if "def forward" in meta.module_src else None
    if source is None:
        return
    for node in source.parents:
        is_arithmetic = isinstance(node, ast.BinOp | ast.AugAssign)
        if is_arithmetic and getattr(source.scope(node), "name", None) == "forward":
            meta.warn(
                "This was written before torch 0.2 brought broadcasting. Wherever it combines "
                "tensors of shapes such as (n, 1) and (n,), the result is now (n, n)."
            )
            return
