"""The vision transformer and Swin."""

import importlib

import torch

from modelarchive.hooks import Module, register_module_loader

from ._saved import insert_missing_layers, is_saved, lacks

_SWIN = "torchvision.models.swin_transformer"
_MLP_LAYERS = ["linear_1", "act", "dropout_1", "linear_2", "dropout_2"]


@register_module_loader(
    "torchvision.models.vision_transformer.MLPBlock", saved_with="torchvision<0.13", harmless=True
)
def number_layers(module: Module) -> None:
    """Its layers are numbered, and so are the keys of their weights."""
    if is_saved(module) and list(module.submodules) == _MLP_LAYERS:
        layers = [module.submodules.pop(name) for name in _MLP_LAYERS]
        module.submodules.update({str(index): layer for index, layer in enumerate(layers)})


@register_module_loader(f"{_SWIN}.SwinTransformer", saved_with="torchvision<0.14", harmless=True)
def add_reshaping_layers(module: Module) -> None:
    """Its last permutation and its flattening become layers."""
    if lacks(module, "permute") or lacks(module, "flatten"):
        permute = importlib.import_module("torchvision.ops.misc").Permute([0, 3, 1, 2])
        insert_missing_layers(
            module, permute=("norm", permute), flatten=("avgpool", torch.nn.Flatten(1))
        )


@register_module_loader(f"{_SWIN}.ShiftedWindowAttention", saved_with="torchvision<0.15")
def warn_of_constant_dropout(module: Module) -> None:
    """Warn where it has dropout, which `eval()` did not turn off."""
    if is_saved(module) and (module.state["dropout"] or module.state["attention_dropout"]):
        module.warn("Before torchvision 0.15 its dropout also ran after eval(). Now it does not.")
