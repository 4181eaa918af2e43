"""Small questions about syntax nodes."""

from __future__ import annotations

import ast

NOT_LITERAL = object()


def literal_value(node: ast.expr) -> object:
    """The value of a literal, or `NOT_LITERAL`."""
    if isinstance(node, ast.Constant | ast.UnaryOp | ast.Tuple | ast.List):
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            pass
    return NOT_LITERAL
