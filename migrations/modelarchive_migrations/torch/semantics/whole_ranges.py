"""Before 2.14, `arange` of int64 truncated its bounds and step before it counted its elements."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader, register_op_loader
from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from .scripted_functions import is_scripted

if TYPE_CHECKING:
    import torch

_BOUNDS = ("start", "end", "step")
_LONG = ("torch.long", "torch.int64", "builtins.int")


def truncated(value: Any) -> Any:
    """Towards zero. A tensor stays one, so that a trace still follows it."""
    return (
        value.long() if isinstance(value, torch.Tensor | torch.fx.Proxy) else torch.sym_int(value)
    )


def truncating_arange(*args: Any, **options: Any) -> torch.Tensor:
    dtype = options.get("dtype") or getattr(options.get("out"), "dtype", None)
    if dtype is torch.int64 or dtype is int:
        args = tuple(map(truncated, args))
        options |= {name: truncated(options[name]) for name in _BOUNDS if name in options}
    return torch.arange(*args, **options)


def _is_fractional(value: object, depth: int = 5) -> bool:
    kind = kind_of(value)
    if not kind & (Kind.FLOAT | Kind.FLOATING):
        return False
    if not kind & Kind.INT or not isinstance(value, Expression):
        return not kind & Kind.INT
    match value.node:
        case ast.BinOp(op=ast.Div()):
            return True
        case ast.BinOp(left, _, right):
            parts = [value.part(left), value.part(right)]
        case _:
            parts = value.definitions or []
    return depth > 0 and any(_is_fractional(part, depth - 1) for part in parts)


def _is_given_a_fraction(call: Call) -> bool:
    """Nearly every model has an `arange` of some size, so what may be an int is taken for one."""
    bounds = [*call.args, *(call.kwargs[name] for name in _BOUNDS if name in call.kwargs)]
    return any(map(_is_fractional, bounds))


@register_op_loader("aten::arange", saved_with="torch<2.14")
@register_functional_loader("torch.arange", saved_with="torch<2.14")
def _(call: Call) -> None:
    """`arange(2.5, dtype=torch.long)` has two elements."""
    if not call.is_explicit:
        return
    typed = call.kwargs.get("dtype", call.kwargs.get("out"))
    name = getattr(typed, "name", None) or ""
    is_open = typed is not None and not name.startswith(("torch.", "builtins."))
    if not (name in _LONG or is_open) or not _is_given_a_fraction(call):
        return
    if not is_scripted(call.tree, call.node):
        call.target = truncating_arange
        call.check_guess_at_run_time()
    elif name in _LONG:
        call.warn("This arange truncated its fractions before it counted, and now does not.")
