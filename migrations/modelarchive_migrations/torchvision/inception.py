"""Inception v3 and GoogLeNet."""

import torch

from modelarchive.hooks import Module, register_module_loader

from ._saved import add_missing, add_missing_layers, insert_missing_layers, is_saved

_INCEPTION = "torchvision.models.inception.Inception3"
_GOOGLENET = "torchvision.models.googlenet.GoogLeNet"


@register_module_loader(_INCEPTION, saved_with="torchvision<0.7", harmless=True)
def add_pools(module: Module) -> None:
    """Its pools and its dropout become layers."""
    insert_missing_layers(
        module,
        maxpool1=("Conv2d_2b_3x3", torch.nn.MaxPool2d(kernel_size=3, stride=2)),
        maxpool2=("Conv2d_4a_3x3", torch.nn.MaxPool2d(kernel_size=3, stride=2)),
        avgpool=("Mixed_7c", torch.nn.AdaptiveAvgPool2d((1, 1))),
        dropout=("avgpool", torch.nn.Dropout()),
    )


@register_module_loader(_INCEPTION, saved_with="torchvision<0.9", harmless=True)
def mark_absent_head(module: Module) -> None:
    """An auxiliary head that it lacks is None."""
    add_missing(module, AuxLogits=None)


@register_module_loader(_GOOGLENET, saved_with="torchvision<0.6", harmless=True)
def mark_absent_heads(module: Module) -> None:
    """Auxiliary heads that it lacks are None."""
    add_missing(module, aux1=None, aux2=None)


@register_module_loader(
    "torchvision.models.googlenet.InceptionAux", saved_with="torchvision<0.12", harmless=True
)
def add_dropout(module: Module) -> None:
    """Its dropout becomes a layer."""
    add_missing_layers(module, dropout=torch.nn.Dropout(0.7))


@register_module_loader(_GOOGLENET, saved_with="torchvision<0.21")
def warn_of_swapped_heads(module: Module) -> None:
    """Warn in training mode, where releases since 0.5 swapped the two auxiliary outputs."""
    is_felt = is_saved(module) and module.state["training"] and module.state["aux_logits"]
    if is_felt and not module.predates("torchvision<0.5"):
        module.warn(
            "In training mode, torchvision 0.5 to 0.20 gave aux_logits1 and aux_logits2 in each "
            "other's place. Now each has its own head's output."
        )
