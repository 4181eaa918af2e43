"""`pretrained=True` became `weights=`, where the default has since moved on to other weights."""

from typing import Any

from modelarchive.hooks import Call, Expression, register_functional_loader

_IMAGENET, _COCO = "IMAGENET1K_V1", "COCO_WITH_VOC_LABELS_V1"
_CLASSIFIERS = """
    alexnet convnext_base convnext_large convnext_small convnext_tiny densenet121 densenet161
    densenet169 densenet201 efficientnet_b0 efficientnet_b1 efficientnet_b2 efficientnet_b3
    efficientnet_b4 efficientnet_b5 efficientnet_b6 efficientnet_b7 googlenet inception_v3
    mnasnet0_5 mnasnet0_75 mnasnet1_0 mnasnet1_3 mobilenet_v2 mobilenet_v3_large mobilenet_v3_small
    regnet_x_16gf regnet_x_1_6gf regnet_x_32gf regnet_x_3_2gf regnet_x_400mf regnet_x_800mf
    regnet_x_8gf regnet_y_16gf regnet_y_1_6gf regnet_y_32gf regnet_y_3_2gf regnet_y_400mf
    regnet_y_800mf regnet_y_8gf resnet101 resnet152 resnet18 resnet34 resnet50 resnext101_32x8d
    resnext50_32x4d shufflenet_v2_x0_5 shufflenet_v2_x1_0 shufflenet_v2_x1_5 shufflenet_v2_x2_0
    squeezenet1_0 squeezenet1_1 vgg11 vgg11_bn vgg13 vgg13_bn vgg16 vgg16_bn vgg19 vgg19_bn
    vit_b_16 vit_b_32 vit_l_16 vit_l_32 wide_resnet101_2 wide_resnet50_2
"""
_SEGMENTERS = """
    deeplabv3_mobilenet_v3_large deeplabv3_resnet101 deeplabv3_resnet50 fcn_resnet101 fcn_resnet50
    lraspp_mobilenet_v3_large
"""


def weights_if(pretrained: Any, name: str) -> str | None:
    return name if pretrained else None


def _name_weights(call: Call, old: str, new: str, name: str) -> None:
    if old in call.kwargs and new not in call.kwargs:
        flag = call.kwargs.pop(old)
        is_open = isinstance(flag, Expression)
        call.kwargs[new] = (
            call.nested(weights_if, flag, name) if is_open else weights_if(flag, name)
        )


def _to_keywords(call: Call, *names: str) -> None:
    if len(call.args) <= len(names):
        call.kwargs, call.args = dict(zip(names, call.args, strict=False)) | call.kwargs, []


# torchvision still takes the old arguments, so a call that is not spelled out can stay.
@register_functional_loader(
    *(f"torchvision.models.{name}" for name in _CLASSIFIERS.split()), saved_with="torchvision<0.13"
)
def name_imagenet_weights(call: Call) -> None:
    """`pretrained=True` means the first ImageNet weights."""
    if call.is_explicit:
        _to_keywords(call, "pretrained", "progress")
        _name_weights(call, "pretrained", "weights", _IMAGENET)


@register_functional_loader(
    *(f"torchvision.models.segmentation.{name}" for name in _SEGMENTERS.split()),
    saved_with="torchvision<0.13",
)
def name_coco_weights(call: Call) -> None:
    """`pretrained=True` means the first COCO weights, and `pretrained_backbone` ImageNet's."""
    if call.is_explicit:
        aux = [] if "lraspp" in call.target else ["aux_loss"]
        _to_keywords(call, "pretrained", "progress", "num_classes", *aux, "pretrained_backbone")
        _name_weights(call, "pretrained", "weights", _COCO)
        _name_weights(call, "pretrained_backbone", "weights_backbone", _IMAGENET)
