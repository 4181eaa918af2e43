"""Results were contiguous. They now keep their input's strides, on which `view` may raise.

`clone` and the `*_like` factories changed in 1.5, and other operations one by one up to 1.12.
"""

import ast
from dataclasses import dataclass
from functools import lru_cache

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Expression, Kind, Reference
from modelarchive_migrations.operands import Codebase, kind_of, uses_of

from ._sites import spellings

_TRANSPOSING = {"t", "t_", "transpose", "transpose_", "permute", "movedim", "swapaxes"}
#: Uses whose result does not have the strides of their operand.
_FORGETTING = {
    *("contiguous", "size", "shape", "MatMult", "einsum:1", "einsum:2", "linear", "linear:1"),
    *(name + position for name in ("matmul", "mm", "bmm") for position in ("", ":1")),
}
_SHOWING_STRIDES = {"stride", "is_contiguous", "as_strided", "storage", "resize_", "resize_as_"}
_VIEWS = ("view", "view_as", "element", "element:0", "data", "squeeze", "unsqueeze", "narrow")


@dataclass(frozen=True)
class _Habits:
    """What a codebase does anywhere, since a tensor may come from any of its modules."""

    #: It makes a transposed tensor that may live on.
    transposes: bool
    #: It reads strides or writes through a view, where a copy will not do.
    depends_on_strides: bool
    defines_view: bool


def _habits(call: Call) -> _Habits:
    return _habits_of(Codebase.of(call))


@lru_cache(maxsize=1)
def _habits_of(codebase: Codebase) -> _Habits:
    transposed, viewed, names = set(), set(), set()
    for tree in codebase.trees:
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(attr="T"):
                    transposed |= codebase.expression(node).uses()
                case ast.Call(ast.Attribute(attr=name)) if name in _TRANSPOSING:
                    transposed |= codebase.expression(node).uses()
                case ast.Call(ast.Attribute(attr="view" | "view_as")):
                    viewed |= codebase.expression(node).uses(_VIEWS)
                case ast.Call(ast.Attribute(attr=name)):
                    names.add(name)
                case ast.FunctionDef("view"):
                    names.add("view")
    return _Habits(
        transposes=not transposed <= _FORGETTING,
        depends_on_strides="write" in viewed or not names.isdisjoint(_SHOWING_STRIDES),
        defines_view="view" in names,
    )


def _is_contiguous(tensor: Expression) -> bool:
    return all(
        isinstance(value.node, ast.Call) and getattr(value.node.func, "attr", None) == "contiguous"
        for value in tensor.definitions or [tensor]
    )


def _takes_a_shape(call: Call) -> bool:
    """Tells a tensor's `view` from that of an array or of the user's own class."""
    receiver, *sizes = (kind_of(argument) for argument in call.args)
    if call.kwargs or str(getattr(call.args[-1], "name", "")).startswith(("torch.", "numpy.")):
        return False
    if isinstance(getattr(call.args[-1], "node", call.args[-1]), ast.List | list):
        return True  # As TorchScript spells a shape.
    is_literal = any(isinstance(size, int) and size == -1 for size in call.args[1:])
    is_shaped = len(sizes) > 1 or sizes in ([Kind.INT], [Kind.SHAPE])
    return is_shaped and (
        receiver in Kind.TENSOR or is_literal or Kind.INT in sizes or Kind.SHAPE in sizes
    )


@register_functional_loader(
    "torch.Tensor.view", "torch.Tensor.view_as", saved_with="torch<1.12", when=object, harmless=True
)
def _(call: Call) -> None:
    """`view` becomes `reshape` where its tensor may no longer be contiguous."""
    is_in_source = call.is_explicit and call.node and isinstance(call.args[0], Expression)
    if not (is_in_source and _habits(call).transposes):
        return
    if _is_contiguous(call.args[0]) or "write" in uses_of(call, _VIEWS):
        return
    if call.target == "torch.Tensor.view_as":
        call.target = "reshape_as"
    elif _takes_a_shape(call) and not _habits(call).defines_view:
        call.target = "reshape"


@register_functional_loader(
    *spellings("clone"),
    *(f"torch.{name}_like" for name in ("zeros", "ones", "empty", "full", "rand", "randn")),
    saved_with="torch<1.5",
)
def _(call: Call) -> None:
    """A copy is contiguous, in code that can tell."""
    habits = _habits(call)
    if call.is_explicit and habits.transposes and habits.depends_on_strides:
        call.kwargs.setdefault("memory_format", Reference("torch.contiguous_format"))
