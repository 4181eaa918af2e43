"""Transforms became modules, took an enum for their interpolation, and gained options."""

import importlib
from collections import OrderedDict
from typing import Any

from modelarchive.hooks import Module, register_module_loader

from ._saved import add_missing, is_saved, lacks

_BECAME_MODULES = """
    CenterCrop ColorJitter ConvertImageDtype FiveCrop Grayscale LinearTransformation Normalize Pad
    RandomAffine RandomApply RandomCrop RandomErasing RandomGrayscale RandomHorizontalFlip
    RandomPerspective RandomResizedCrop RandomRotation RandomSizedCrop RandomVerticalFlip Resize
    Scale TenCrop
"""
#: torch makes the other tables of a module as it unpickles one.
_TABLES = "_parameters _buffers _modules _backward_hooks _forward_hooks _forward_pre_hooks"
#: In the order of Pillow's numbers.
_MODES = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]


def _transforms(names: str) -> list[str]:
    return [f"torchvision.transforms.transforms.{name}" for name in names.split()]


@register_module_loader(*_transforms(_BECAME_MODULES), saved_with="torchvision<0.8", harmless=True)
def make_module(module: Module) -> None:
    """It becomes an `nn.Module`."""
    if is_saved(module) and "_modules" not in module.state:
        module.state.update({name: OrderedDict() for name in _TABLES.split()}, training=True)


def _mode(number: int) -> Any:
    functional = importlib.import_module("torchvision.transforms.functional")
    return functional.InterpolationMode(_MODES[number])


@register_module_loader(
    *_transforms("RandomAffine RandomPerspective RandomResizedCrop RandomRotation Resize"),
    *_transforms("RandomSizedCrop Scale"),
    saved_with="torchvision<0.9",
    harmless=True,
)
def name_interpolation(module: Module) -> None:
    """`resample` or Pillow's number becomes an `InterpolationMode`, and `fillcolor` is `fill`."""
    for old, new in {"resample": "interpolation", "fillcolor": "fill"}.items():
        if lacks(module, new) and old in module.state:
            module.state[new] = module.state.pop(old)
    if is_saved(module) and isinstance(number := module.state.get("interpolation"), int):
        module.state["interpolation"] = _mode(number)
    can_fill = module.target.endswith(("RandomPerspective", "RandomRotation"))
    if can_fill and is_saved(module) and module.state.get("fill") is None:
        module.state["fill"] = 0


@register_module_loader(*_transforms("RandomChoice"), saved_with="torchvision<0.11", harmless=True)
def choose_evenly(module: Module) -> None:
    """Each transform is as likely as the others."""
    add_missing(module, p=None)


@register_module_loader(*_transforms("RandomAffine"), saved_with="torchvision<0.12", harmless=True)
def turn_about_centre(module: Module) -> None:
    """It turns about the image's centre."""
    add_missing(module, center=None)
