"""Resizing a tensor. Pillow's images were always antialiased, and still are."""

from typing import Any

import torch

from modelarchive.hooks import Call, Module, register_functional_loader, register_module_loader

from ._saved import add_missing, is_saved

_FUNCTIONAL = "torchvision.transforms.functional"
_RESIZE = "torchvision.transforms.transforms.Resize"
#: By class, the position of `antialias` in its constructor. The preset takes only keywords.
_POSITIONS = {
    _RESIZE: 3,
    "torchvision.transforms.transforms.RandomResizedCrop": 4,
    "torchvision.transforms._presets.ImageClassification": 0,
}
_EARLY_OPTIONS = (
    "Before torchvision 0.13, max_size was ignored if the short side already had its size, and "
    "antialias=True ran another kernel. Replay examples to check the outputs."
)


def resize_0_8(img: Any, size: Any, interpolation: Any = 2) -> Any:
    from torchvision.transforms.functional import resize

    if not torch.is_tensor(img) or img.dtype in (torch.float32, torch.float64):
        return resize(img, size, interpolation, antialias=None)
    resized = resize(img.float(), size, interpolation, antialias=None)
    return (resized.clamp(0, 255) if interpolation == 3 else resized).to(img.dtype)


def resize_0_16(
    img: Any, size: Any, interpolation: Any = 2, max_size: Any = None, antialias: Any = None
) -> Any:
    from torchvision.transforms.functional import resize

    return resize(img, size, interpolation, max_size, None if antialias == "warn" else antialias)


@register_functional_loader(f"{_FUNCTIONAL}.resize", saved_with="torchvision<0.9")
def truncate_integers(call: Call) -> None:
    """An integer tensor is truncated, and not rounded."""
    # Code that names a later option was not written for these releases.
    if call.is_explicit and (len(call.args) > 3 or {"max_size", "antialias"} & set(call.kwargs)):
        return
    call.target = resize_0_8
    call.check_guess_at_run_time()


@register_functional_loader(f"{_FUNCTIONAL}.resize", saved_with="torchvision<0.13")
def warn_of_early_arguments(call: Call) -> None:
    """Warn of `max_size` and `antialias=True`, which worked in another way."""
    if call.is_explicit:
        old = call.bind("img", "size", interpolation=2, max_size=None, antialias=None)
        if old["max_size"] is not None or old["antialias"] not in (None, False):
            call.warn(_EARLY_OPTIONS)


@register_module_loader(_RESIZE, saved_with="torchvision<0.13")
def warn_of_early_options(module: Module) -> None:
    """Warn of `max_size` and `antialias=True`, which worked in another way."""
    given = [call.kwargs for call in module.constructions if call.is_explicit]
    for options in [module.state] if is_saved(module) else given:
        if options.get("max_size") is not None or options.get("antialias") is True:
            module.warn(_EARLY_OPTIONS)


def _leave_aliased(call: Call, position: int) -> None:
    """False would do the same, but Pillow's images get a warning for it."""
    if len(call.args) > position:
        if call.args[position] == "warn":
            call.args[position] = None
    elif call.kwargs.get("antialias", "warn") == "warn":
        call.kwargs["antialias"] = None


@register_functional_loader(f"{_FUNCTIONAL}.resize", saved_with="torchvision<0.17")
def resize_aliased(call: Call) -> None:
    """A tensor is not antialiased unless that is asked for."""
    if call.is_explicit:
        _leave_aliased(call, 4)
    else:
        call.target = resize_0_16


@register_functional_loader(f"{_FUNCTIONAL}.resized_crop", saved_with="torchvision<0.17")
def crop_aliased(call: Call) -> None:
    """A tensor is not antialiased unless that is asked for."""
    _leave_aliased(call, 7)


@register_module_loader(*_POSITIONS, saved_with="torchvision<0.17", harmless=True)
def keep_aliased(module: Module) -> None:
    """A tensor is not antialiased unless that is asked for."""
    # The default of 0.15 and 0.16 was the text "warn", which now counts as true.
    if is_saved(module) and module.state.get("antialias", "warn") == "warn":
        module.state["antialias"] = None
    if module.target == _RESIZE:
        add_missing(module, max_size=None)
    position = _POSITIONS[module.target]
    for call in module.constructions:
        is_given = len(call.args) > position or "antialias" in call.kwargs
        if is_given or call.predates("torchvision<0.17"):
            _leave_aliased(call, position)
