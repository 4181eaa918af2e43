"""`FrozenBatchNorm2d` had no `eps` until 0.7, and its default was 0 until 0.9."""

from modelarchive.hooks import Module, register_module_loader

from ._saved import add_missing

_FROZEN = "torchvision.ops.misc.FrozenBatchNorm2d"


@register_module_loader(_FROZEN, saved_with="torchvision<0.9", harmless=True)
def keep_zero_eps(module: Module) -> None:
    """`eps` is 0 unless it is given."""
    add_missing(module, eps=0.0)
    # A saved ResNet holds the class too, but has made all its layers.
    for call in (each for each in module.constructions if each.node):
        if len(call.args) < 2 and "eps" not in call.kwargs and call.predates("torchvision<0.9"):
            call.kwargs["eps"] = 0.0


@register_module_loader(_FROZEN, saved_with="torchvision<0.12", harmless=True)
def name_features(module: Module) -> None:
    """`n=` is now `num_features=`."""
    for call in module.constructions:
        if call.is_explicit and "n" in call.kwargs and not call.args:
            call.kwargs["num_features"] = call.kwargs.pop("n")
