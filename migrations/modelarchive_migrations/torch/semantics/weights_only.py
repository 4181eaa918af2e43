"""`torch.load` took any object before 2.6, and now takes only weights unless it is told otherwise.

The calls are edited, so they need trust as they did before. An adapter would load without trust,
and would let any archive unpickle anything.
"""

from __future__ import annotations

import ast

from modelarchive.hooks import Call, Meta, import_hook, register_functional_loader

_NAMES = ("torch.load", "torch.serialization.load")


def _is_spread(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and (
        any(isinstance(argument, ast.Starred) for argument in node.args)
        or any(keyword.arg is None for keyword in node.keywords)
    )


@register_functional_loader("torch.load", saved_with="torch<2.6")
def load_any_object(call: Call) -> None:
    """Takes any object, unless the call asks for `weights_only`."""
    if not _is_spread(call.node) and call.kwargs.get("weights_only") is None:
        call.kwargs["weights_only"] = False


@import_hook(saved_with="torch<2.6", per="module")
def load_any_object_under_stars(meta: Meta) -> None:
    """`torch.load` takes any object under `*args` and `**kwargs` too."""
    source = meta.parse() if "load" in meta.module_src else None
    if source is None:
        return
    for call in source.nodes(ast.Call):
        is_told = any(keyword.arg == "weights_only" for keyword in call.keywords)
        if _is_spread(call) and not is_told and source.resolve(call.func) in _NAMES:
            # The caller's own `weights_only` comes later in the dict, and so wins.
            arguments = '(*args, **{"weights_only": False, **kwargs})'
            source.wrap(call.func, "(lambda *args, **kwargs: ", f"{arguments})")
    source.commit()
