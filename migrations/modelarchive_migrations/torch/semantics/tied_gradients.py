"""Gradients at ties. They reach a model's outputs only where its own code differentiates."""

import ast
import re
from collections.abc import Iterator

from modelarchive import import_hook
from modelarchive.hooks import Meta

#: Each function, and the first release that shares its gradient as today's does.
_BOUNDARIES = {"median": "1.7", "std": "1.7", "max": "1.10", "min": "1.10"}
_CHANGED_IN_2_14 = ("clamp", "clamp_min", "clamp_max", "clip", "fmax", "fmin", "ldexp")


@import_hook(saved_with="torch<1.10", per="module")
def warn_of_tied_gradients(meta: Meta) -> None:
    """Warns of the gradients of `max`, `min`, `median` and `std` in a function that takes any."""
    for call, name in _differentiated(meta):
        if name in _BOUNDARIES and meta.predates(f"torch<{_BOUNDARIES[name]}"):
            message = f"Where values are equal, the gradient of {name} is not what it was."
            meta.warn(message, line=call.lineno)


@import_hook(saved_with="torch<2.14", per="module")
def warn_of_gradients_at_bounds(meta: Meta) -> None:
    """Warns of the gradients of `clamp`, `fmax`, `fmin` and `ldexp` in code that takes any."""
    for call, name in _differentiated(meta):
        if name.removesuffix("_") in _CHANGED_IN_2_14:
            where = "For a negative integer exponent" if "ldexp" in name else "Exactly at its bound"
            meta.warn(f"{where}, the gradient of {name} is not what it was.", line=call.lineno)


def _differentiated(meta: Meta) -> Iterator[tuple[ast.Call, str]]:
    """The calls of attributes in the functions that call `grad`, each with the attribute."""
    source = meta.parse() if re.search(r"\bgrad\s*\(", meta.module_src) else None
    if source is None:
        return
    calls = list(source.nodes(ast.Call))
    functions = {source.scope(call) for call in calls if _name(call) == "grad"}
    for call in calls:
        if isinstance(call.func, ast.Attribute) and functions & {*source.ancestors(call)}:
            yield call, call.func.attr


def _name(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)
