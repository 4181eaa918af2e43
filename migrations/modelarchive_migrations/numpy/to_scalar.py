"""`float` and `int` took any array of one item, and `round` kept NumPy's floats."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader
from modelarchive.hooks import Call
from modelarchive_migrations.numpy._origins import Holds, may_hold

if TYPE_CHECKING:
    import numpy as np


def array_to_float(array: Any) -> float:
    return float(array.item())


def array_to_int(array: Any) -> int:
    return int(array.item())


def round_to_float(number: Any) -> Any:
    return np.round(number)


def _converts(holds: Holds, call: Call) -> bool:
    return call.is_explicit and len(call.args) == 1 and may_hold(holds, call.args[0], call)


@register_functional_loader(
    "builtins.float", "builtins.int", when="numpy.ndarray", saved_with="numpy<2.4", harmless=True
)
def _(call: Call) -> None:
    """Takes an array of one item, of any shape."""
    if _converts(Holds.ARRAY, call):
        call.target = array_to_float if call.target == "builtins.float" else array_to_int


@register_functional_loader("builtins.round", when="numpy.floating", saved_with="numpy<1.19")
def _(call: Call) -> None:
    """Gives a NumPy float, not an int."""
    if _converts(Holds.ANY, call):
        call.target = round_to_float
        call.check_guess_at_run_time()
