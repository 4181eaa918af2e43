"""The MobileNets and MNASNet. Their building blocks have moved to `torchvision.ops`."""

from typing import Any

import torch

from modelarchive.hooks import Call, Expression, Module, register_module_loader

from ._saved import add_missing, add_missing_layers, attribute_of, is_saved, lacks

_MODELS = "torchvision.models"
_CHANNELS = {"in_planes": "in_channels", "out_planes": "out_channels"}
_DEFAULT_LAYERS = {"norm_layer": torch.nn.BatchNorm2d, "activation_layer": torch.nn.ReLU6}


def or_default(layer: Any, default: Any) -> Any:
    return default if layer is None else layer


def _to_conv_norm_activation(call: Call) -> None:
    # The two signatures part at the fifth argument.
    if len(call.args) > 4:
        is_first = call.predates("torchvision<0.11")
        names = [*["padding"] * (not is_first), "groups", *_DEFAULT_LAYERS, "dilation", "inplace"]
        call.kwargs = dict(zip([*names, "bias"], call.args[4:], strict=False)) | call.kwargs
        del call.args[4:]
    call.kwargs = {_CHANNELS.get(name, name): value for name, value in call.kwargs.items()}
    for name, default in _DEFAULT_LAYERS.items():
        given = call.kwargs.get(name)
        is_open = isinstance(given, Expression)
        call.kwargs[name] = call.nested(or_default, given, default) if is_open else default


@register_module_loader(
    f"{_MODELS}.mobilenet.ConvBNReLU",
    f"{_MODELS}.mobilenetv2.ConvBNReLU",
    f"{_MODELS}.mobilenetv2.ConvBNActivation",
    f"{_MODELS}.mobilenetv2._DeprecatedConvBNAct",
    saved_with="torchvision<0.14",
)
def move_convolution_block(module: Module) -> None:
    """Now `Conv2dNormActivation`, with batch norm and ReLU6 unless it names others."""
    module.target = "torchvision.ops.misc.Conv2dNormActivation"
    for call in module.constructions:
        _to_conv_norm_activation(call)
    if is_saved(module):
        add_missing(module, out_channels=attribute_of(module, "0", "out_channels"))


def squeezed_channels(channels: int, factor: int) -> int:
    """The nearest multiple of 8, or the next if that loses over a tenth."""
    wanted = channels // factor
    nearest = max(8, (wanted + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * wanted)


@register_module_loader(f"{_MODELS}.mobilenetv3.SqueezeExcitation", saved_with="torchvision<0.14")
def move_squeeze_excitation(module: Module) -> None:
    """Now the one in `torchvision.ops`, with a hard sigmoid."""
    module.target = "torchvision.ops.misc.SqueezeExcitation"
    for call in module.constructions:
        old = call.bind("input_channels", squeeze_factor=4)
        channels = old["input_channels"]
        call.args = [channels, call.nested(squeezed_channels, channels, old["squeeze_factor"])]
        call.kwargs = {"scale_activation": torch.nn.Hardsigmoid}
    if lacks(module, "activation"):
        module.submodules["activation"] = module.submodules.pop("relu")
    add_missing_layers(
        module, avgpool=torch.nn.AdaptiveAvgPool2d(1), scale_activation=torch.nn.Hardsigmoid()
    )


@register_module_loader(
    f"{_MODELS}.mobilenet.InvertedResidual",
    f"{_MODELS}.mobilenetv2.InvertedResidual",
    saved_with="torchvision<0.9",
    harmless=True,
)
def describe_block(module: Module) -> None:
    """It states its width and whether it strides, by which detectors choose their feature maps."""
    if lacks(module, "_is_cn") and "stride" in module.state and "conv" in module.submodules:
        projection = f"conv.{len(module.submodules['conv'].submodules) - 2}"
        width = attribute_of(module, projection, "out_channels")
        add_missing(module, out_channels=width, _is_cn=module.state["stride"] > 1)


@register_module_loader(f"{_MODELS}.mnasnet.MNASNet", saved_with="torchvision<0.5", harmless=True)
def recover_alpha(module: Module) -> None:
    """It states its `alpha`, which loading an old state dict needs, and `num_classes`."""
    if lacks(module, "alpha") and (width := attribute_of(module, "layers.14", "in_channels")):
        classes = attribute_of(module, "classifier.1", "out_features")
        add_missing(module, alpha=width / 320, num_classes=classes)
