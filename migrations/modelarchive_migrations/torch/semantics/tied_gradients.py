"""Gradients at ties. They reach a model's outputs only where its own code differentiates."""

import ast

from modelarchive import import_hook
from modelarchive.hooks import Meta

#: Each function, and the first release that shares its gradient as today's does.
_BOUNDARIES = {"median": "1.7", "std": "1.7", "max": "1.10", "min": "1.10"}


@import_hook(saved_with="torch<1.10", per="module")
def warn_of_tied_gradients(meta: Meta) -> None:
    """Warns of the gradients of `max`, `min`, `median` and `std` in a function that takes any."""
    source = meta.parse() if "grad" in meta.module_src else None
    if source is None:
        return
    calls = list(source.nodes(ast.Call))
    functions = {source.scope(call) for call in calls if _name(call) == "grad"}
    for call in calls:
        boundary = isinstance(call.func, ast.Attribute) and _BOUNDARIES.get(call.func.attr)
        is_inside = boundary and not functions.isdisjoint(source.ancestors(call))
        if is_inside and meta.predates(f"torch<{boundary}"):
            message = f"Where values are equal, the gradient of {_name(call)} is not what it was."
            meta.warn(message, line=call.lineno)


def _name(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)
