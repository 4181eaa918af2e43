"""Models and layers that only gained an attribute or a child."""

import torch

from modelarchive.hooks import Module, register_module_loader

from ._saved import add_missing, add_missing_layers


@register_module_loader(
    "torchvision.models.resnet.ResNet", saved_with="torchvision<0.3", harmless=True
)
def add_block_options(module: Module) -> None:
    """Further stages are made of plain convolutions and batch norm."""
    add_missing(module, _norm_layer=torch.nn.BatchNorm2d, dilation=1, groups=1, base_width=64)


@register_module_loader(
    "torchvision.models.shufflenetv2.InvertedResidual", saved_with="torchvision<0.5", harmless=True
)
def add_empty_branch(module: Module) -> None:
    """A block that does not stride has an empty first branch."""
    add_missing_layers(module, branch1=torch.nn.Sequential())
