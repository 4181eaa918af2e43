"""Gives back a `torch.fx.GraphModule` for the source that stands for one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch

#: For each rebuilt module, the archived function and the code that fx generated from it.
_ORIGINS: weakref.WeakKeyDictionary[Any, tuple[Callable[..., Any], str]] = (
    weakref.WeakKeyDictionary()
)


def traced_module(
    forward: Callable[..., Any], class_name: str, base: type = torch.fx.GraphModule
) -> torch.fx.GraphModule:
    """A module with the graph of `forward`. Its state then gives it submodules and tensors."""
    from modelarchive.restore.traced_graph import graph_of

    module: torch.fx.GraphModule = torch.fx.GraphModule.__new__(base)
    torch.fx.GraphModule.__init__(module, torch.nn.Module(), torch.fx.Graph(), class_name)
    module.graph = graph_of(forward)
    _ORIGINS[module] = (forward, module.code)
    return module


def archived_forward(module: torch.fx.GraphModule) -> Callable[..., Any] | None:
    """The function that `module` was rebuilt from, unless its code has changed since."""
    forward, code = _ORIGINS.get(module, (None, None))
    return forward if code == module.code else None
