"""Until torch 1.3 every module held `_backend`, a table of autograd functions."""

import ast
from collections.abc import Callable
from typing import Any

import torch

from modelarchive.hooks import Meta, Module, import_hook, register_module_loader


@register_module_loader("torch.nn.Module", saved_with="torch<1.3")
def drop_backend(module: Module) -> None:
    """Drop the reference to the THNN backend."""
    if module.is_instance and "_backend" in module.state:
        del module.state["_backend"]


def backend_embedding(input: Any, weight: Any, padding_idx: int, *options: Any) -> Any:
    """`_backend.Embedding.apply`, to which -1 meant that no row is padding."""
    padding = None if padding_idx == -1 else padding_idx
    return torch.nn.functional.embedding(input, weight, padding, *options)


def backend_linear(input: Any, weight: Any, bias: Any = None) -> Any:
    """`_backend.Linear`."""
    return torch.nn.functional.linear(input, weight, bias)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Embedding.apply": backend_embedding,
    "Linear.apply": backend_linear,
    "Linear()": backend_linear,
}


@import_hook(saved_with="torch<1.3", per="module")
def backend_calls(meta: Meta) -> None:
    """Call today's functions in place of the THNN backend's."""
    if "._backend." not in meta.module_src or not (source := meta.parse()):
        return
    for call in source.nodes(ast.Call):
        function = _FUNCTIONS.get(ast.unparse(call.func).partition("._backend.")[2])
        if function is not None:
            source.replace(call.func, source.meta.use(function))
    source.commit()
    if "._backend." in meta.module_src:
        meta.warn("The code uses `_backend`, which torch's modules no longer have.")
