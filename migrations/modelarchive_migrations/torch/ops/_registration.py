"""Registration of the commonest op hook, which only changes what is called."""

from collections.abc import Callable
from typing import Any

from modelarchive import register_op_loader
from modelarchive.hooks import Call


def aten(names: str) -> list[str]:
    return [f"aten::{name}" for name in names.split()]


def replace(
    names: str,
    new: Callable[..., Any] | str,
    *,
    before: str,
    where: Callable[[Call], object] | None = None,
    harmless: bool = False,
    revision: int = 1,
) -> None:
    """Call `new` in place of the aten operators in `names`, unless `where` rules a use out."""

    def hook(call: Call) -> None:
        if where is None or not call.is_explicit or where(call):
            call.target = new

    # Reports and listings describe a hook by its docstring.
    hook.__doc__ = f"Now {new}." if isinstance(new, str) else new.__doc__
    boundary = f"torch<{before}"
    register_op_loader(*aten(names), saved_with=boundary, harmless=harmless, revision=revision)(
        hook
    )


def name_of(call: Call) -> str:
    """`div` for a call of `aten::div.Tensor`."""
    return str(call.target).partition("::")[2].partition(".")[0]
