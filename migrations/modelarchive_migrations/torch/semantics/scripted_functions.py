"""TorchScript cannot compile adapters, and would give scripted code today's behaviour."""

import ast
from typing import Any

from ._sites import adapt


def run_eagerly(obj: Any, *args: Any, **kwargs: Any) -> Any:
    """Code that was scripted runs as Python, so that it can call adapters."""
    return obj


def is_scripted(tree: ast.Module | None, node: ast.AST | None) -> bool:
    """Whether `node` is under a decorator of TorchScript. Since 2.1, those stay in place."""
    line = getattr(node, "lineno", 0)
    return any(
        "script" in ast.unparse(decorator)
        for outer in (ast.walk(tree) if tree else ())
        if isinstance(outer, ast.FunctionDef | ast.ClassDef)
        if outer.lineno <= line <= (outer.end_lineno or 0)
        for decorator in outer.decorator_list
    )


adapt(
    run_eagerly,
    "torch.jit.script",
    "torch.jit.script_method",
    before="2.1",
    when=None,
    harmless=True,
)
