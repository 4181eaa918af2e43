"""A dense layer used to join its input to its output. Since 0.4 its block does that."""

from typing import Any

import torch

from modelarchive.hooks import Module, register_module_loader

from ._saved import is_saved, lacks

_LAYER = "torchvision.models.densenet._DenseLayer"
_PARTS = ["norm1", "relu1", "conv1", "norm2", "relu2", "conv2"]


def join_input(layer: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
    return torch.cat([inputs[0], output], 1)


def _warn_of_other_parts(module: Module, layer: Module) -> None:
    if list(layer.submodules) != _PARTS:
        module.warn(
            f"A dense layer used to run {', '.join(layer.submodules)} in turn. "
            f"Now it runs {', '.join(_PARTS)}."
        )


@register_module_loader(
    "torchvision.models.densenet._DenseBlock", saved_with="torchvision<0.4", harmless=True
)
def leave_joining_to_block(module: Module) -> None:
    """Its layers are not `memory_efficient`."""
    for name, layer in module.submodules.items() if is_saved(module) else ():
        if not lacks(layer, "memory_efficient"):
            continue
        if layer.class_name != _LAYER:
            module.warn(
                f"It holds a {layer.class_name}. If torchvision before 0.4 wrote it, that got the "
                "last layer's output, and now it gets a list of all earlier ones."
            )
            continue
        layer.state["memory_efficient"] = False
        _warn_of_other_parts(module, layer)
        is_watched = layer.state["_forward_hooks"] or layer.state["_forward_pre_hooks"]
        if is_watched or name in module.attributes_in_use:
            module.warn(
                f"The model's own code reaches {name}, which no longer joins input and output."
            )


# A block comes before its layers, so these are the ones that no block holds.
@register_module_loader(_LAYER, saved_with="torchvision<0.4", harmless=True)
def join_outside_block(module: Module) -> None:
    """Outside a block, it still joins its input to its output."""
    if lacks(module, "memory_efficient"):
        module.state["memory_efficient"] = False
        _warn_of_other_parts(module, module)
        hooks = module.state["_forward_hooks"]
        later = {key: hooks.pop(key) for key in list(hooks)}
        hooks.update({"join_input": join_input} | later)
        if module.class_name != _LAYER:
            module.warn("If it calls its base's forward, that no longer joins input and output.")
