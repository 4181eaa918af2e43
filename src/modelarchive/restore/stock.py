"""Without trust no archived source runs, so installed code stands in where it is known to do."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any

from modelarchive.carried import switching
from modelarchive.contents import Contents
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Name, Object
from modelarchive.graph.walk import globals_in, walk
from modelarchive.restore import allowed, configs

_FUNCTION = Name(FORMAT_MODULE, "function")
#: The source that `save` stores of the closure which torch's `weight_norm` registers.
_WEIGHT_NORM_FACTORY = re.compile(
    r"_from_torch_nn_utils_parametrizations\._make_weight_norm_compat_hook_[0-9a-f]{8}"
)


def use_stock_code(contents: Contents, unchanged: Collection[str]) -> None:
    """Edit the graph before its audit. `unchanged` are the carried libraries that are installed."""
    if not contents.codebases:
        return
    for node in walk(contents.graph):
        if type(node) is Object and (name := _normalised_weight(node)):
            node.maker, node.args = Global(allowed.WEIGHT_NORM_HOOK), (name,)
            node.state = node.state_setter = None
    if unchanged and _needs_only_listed_classes(contents, unchanged):
        for library in unchanged:
            switching.use_installed(contents, library)


def _needs_only_listed_classes(contents: Contents, libraries: Collection[str]) -> bool:
    """These hold data, and depend on none of the state that `save` stores of a library."""
    tops = {
        top
        for codebase in contents.codebases.values()
        for name, library in codebase.libraries.items()
        if name in libraries
        for top in library.modules
    }
    return all(
        node.name._replace(codebase=None) in allowed.ATTRIBUTE_DICTS | configs.CLASSES
        for node in globals_in(contents.graph.root)
        if node.name.codebase is not None and node.name.module.partition(".")[0] in tops
    )


def _normalised_weight(node: Object) -> str | None:
    """The name of the weight, if `node` is the hook that `weight_norm` registers for it."""
    match node.args:
        case (Global(factory), (("name", Object(state={"cell_contents": str() as name})),)):
            if node.maker_name == _FUNCTION and _WEIGHT_NORM_FACTORY.fullmatch(str(factory)):
                return name
    return None


def weight_norm_hook(name: str) -> Callable[..., Any]:
    """torch's own hook, which lets a layer load the keys that the older `weight_norm` wrote."""
    import torch

    layer = torch.nn.Module()
    layer.register_parameter(name, torch.nn.Parameter(torch.ones(1, 1, device="cpu")))
    torch.nn.utils.parametrizations.weight_norm(layer, name)
    [wrapped] = layer._load_state_dict_pre_hooks.values()
    return vars(wrapped)["hook"]
