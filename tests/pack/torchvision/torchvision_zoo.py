"""Saves small torchvision models and transforms, with their outputs, on any release since 0.2.2.

    python torchvision_zoo.py FOLDER [NAME ...]

It runs on Python 3.6, and needs only torch, torchvision and Pillow. It skips what a release lacks.
"""

import os
import sys
import warnings
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy
import torch
from torch import nn


def tolerate_missing_operators():
    """A torchvision that was built for another torch registers kernels for operators it lacks."""
    library = getattr(torch, "library", None)
    if hasattr(library, "register_fake") and not hasattr(torch.ops.torchvision, "nms"):
        register = library.register_fake

        def register_others(name, *args, **kwargs):
            is_lacking = str(name).startswith("torchvision::")
            return (lambda function: function) if is_lacking else register(name, *args, **kwargs)

        library.register_fake = register_others


def skip_slow_initialisation():
    """Early Inceptions draw their weights from SciPy, which takes minutes. They are replaced."""
    zeros = SimpleNamespace(rvs=lambda count: numpy.zeros(count, "f4"))
    stats = SimpleNamespace(truncnorm=lambda *args, **kwargs: zeros)
    sys.modules.update({"scipy": SimpleNamespace(stats=stats), "scipy.stats": stats})


def images(size):
    return torch.from_numpy(numpy.random.RandomState(size).rand(2, 3, size, size).astype("f4"))


def pixels(kind):
    """Odd margins around a crop show how a release rounds them."""
    from PIL import Image

    array = numpy.random.RandomState(0).randint(0, 256, (37, 45, 3)).astype("u1")
    if kind == "pil":
        return Image.fromarray(array)
    tensor = torch.from_numpy(array).permute(2, 0, 1).contiguous()
    return tensor if kind == "bytes" else tensor.float() / 255


def input_for(kind):
    return images(kind) if isinstance(kind, int) else pixels(kind)


def arrays_in(output):
    if isinstance(output, dict):
        output = list(output.values())
    if isinstance(output, (list, tuple)):
        return [array for each in output for array in arrays_in(each)]
    return [output.numpy() if torch.is_tensor(output) else numpy.asarray(output)]


def outputs_of(model, kind):
    torch.manual_seed(1)
    with torch.no_grad():
        arrays = arrays_in(model(input_for(kind)))
    return {f"{kind}-{index}": array for index, array in enumerate(arrays)}


def narrowed(model, width):
    """The full heads of AlexNet and VGG are hundreds of megabytes."""
    model.classifier = nn.Sequential(nn.Dropout(), nn.Linear(width, 5))
    return model


def models():
    """By name: how to make it, and the sizes of its inputs."""
    import torchvision
    from torchvision import models as m

    def inside(name):
        return sys.modules["torchvision.models." + name]

    def resnet(block, **options):
        return m.ResNet(getattr(inside("resnet"), block), [1, 1, 1, 1], 5, **options)

    def small(name, **options):
        return lambda: getattr(m, name)(num_classes=5, **options)

    def without_init(name, **options):
        try:
            return getattr(m, name)(num_classes=5, init_weights=False, **options)
        except TypeError:
            return getattr(m, name)(num_classes=5, **options)

    def segmenter(family, name, head):
        taps = {"layer3": "aux", "layer4": "out"}
        body = inside("_utils").IntermediateLayerGetter(resnet("BasicBlock"), taps)
        home, aux = inside("segmentation." + family), inside("segmentation.fcn").FCNHead(256, 3)
        return getattr(home, name)(body, getattr(home, head)(512, 3), aux)

    def lraspp():
        is_new = hasattr(m, "ResNet18_Weights")
        option = {"weights_backbone": None} if is_new else {"pretrained_backbone": False}
        return m.segmentation.lraspp_mobilenet_v3_large(num_classes=3, **option)

    def frozen():
        norm = torchvision.ops.misc.FrozenBatchNorm2d
        assert not issubclass(norm, torch.jit.ScriptModule)
        return resnet("BasicBlock", norm_layer=norm)

    def efficientnet_v2():
        home = inside("efficientnet")
        blocks = [home.FusedMBConvConfig(2, 3, 2, 8, 16, 2), home.MBConvConfig(2, 3, 2, 16, 16, 2)]
        return m.EfficientNet(blocks, 0.2, num_classes=5, last_channel=32)

    def convnext():
        config = inside("convnext").CNBlockConfig
        return m.ConvNeXt([config(8, 16, 1), config(16, None, 2)], 0.1, num_classes=5)

    def swin(second):
        home = inside("swin_transformer")
        v2 = {"block": "SwinTransformerBlockV2", "downsample_layer": "PatchMergingV2"}
        options = {key: getattr(home, name) for key, name in v2.items() if second}
        return m.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [4, 4], num_classes=5, **options)

    def maxvit():
        return m.MaxVit((64, 64), 8, 2, [16, 32], [1, 1], 8, 0.1, num_classes=5)

    def vgg():
        return narrowed(m.VGG(inside("vgg").make_layers([8, "M", 512], True), 5, False), 25088)

    def loose_dense_layers():
        layer = inside("densenet")._DenseLayer
        return nn.Sequential(layer(3, 3, 2, 0), layer(3 if layer_is_bare(layer) else 6, 3, 2, 0))

    def layer_is_bare(layer):
        return layer(3, 3, 2, 0)(images(8)).shape[1] == 3

    def edited_densenet():
        assert not layer_is_bare(inside("densenet")._DenseLayer)
        model = m.DenseNet(4, (2,), 8, 2, 0, 5)
        model.features.denseblock1.denselayer1.add_module("squash", nn.Tanh())
        return model

    def edited_inception():
        model = without_init("Inception3", aux_logits=False)
        model.avgpool = nn.AdaptiveMaxPool2d(1)
        return model

    def own(name, *args):
        return getattr(import_module("torchvision_intruders"), name)(*args)

    usual, fixed = (64, 75), (64,)
    return {
        "dense-layers": (loose_dense_layers, (8,)),
        "own-blocks": (lambda: import_module("torchvision_blocks").Net(), (16,)),
        "blocks": (lambda: torchvision.ops.misc.ConvNormActivation(3, 8), (8,)),
        "own-dense-tap": (lambda: own("DenseTap", m.DenseNet(4, (2,), 8, 2, 0, 5)), (16,)),
        "own-walk": (lambda: own("Walk", without_init("Inception3", aux_logits=False)), (75,)),
        "edited-densenet": (edited_densenet, (16,)),
        "edited-inception": (edited_inception, (107,)),
        "alexnet": (lambda: narrowed(m.alexnet(), 9216), (96, 127)),
        "vgg": (vgg, (32, 45)),
        "resnet": (partial(resnet, "BasicBlock"), usual),
        "bottleneck": (partial(resnet, "Bottleneck"), usual),
        "resnext": (partial(resnet, "Bottleneck", groups=2, width_per_group=8), usual),
        "frozen": (frozen, usual),
        "squeezenet": (small("squeezenet1_1"), usual),
        "densenet": (lambda: m.DenseNet(4, (2, 3), 8, 2, 0.1, 5), usual),
        "inception": (partial(without_init, "Inception3", transform_input=True), (299, 107)),
        "inception-bare": (partial(without_init, "Inception3", aux_logits=False), (107,)),
        "googlenet": (partial(without_init, "GoogLeNet", transform_input=True), usual),
        "googlenet-bare": (partial(without_init, "GoogLeNet", aux_logits=False), usual),
        "shufflenet": (lambda: m.ShuffleNetV2([2, 2, 2], [8, 16, 16, 32, 32], 5), usual),
        "mnasnet": (small("mnasnet0_5"), usual),
        "mobilenet2": (small("MobileNetV2", width_mult=0.25), usual),
        "mobilenet3": (small("mobilenet_v3_small"), usual),
        "efficientnet": (small("efficientnet_b0"), usual),
        "efficientnet2": (efficientnet_v2, usual),
        "regnet": (small("regnet_y_400mf"), usual),
        "convnext": (convnext, usual),
        "vit": (lambda: m.VisionTransformer(64, 16, 2, 2, 16, 32, 0.1, 0.1, 5), fixed),
        "swin": (partial(swin, False), (75, 64)),
        "swin2": (partial(swin, True), usual),
        "maxvit": (maxvit, fixed),
        "fcn": (partial(segmenter, "fcn", "FCN", "FCNHead"), usual),
        "deeplab": (partial(segmenter, "deeplabv3", "DeepLabV3", "DeepLabHead"), usual),
        "lraspp": (lraspp, usual),
    }


def transforms():
    import torchvision.transforms as t
    import torchvision.transforms.functional as f

    def preset():
        from torchvision.transforms._presets import ImageClassification

        return ImageClassification(crop_size=16, resize_size=20)

    def several(*steps):
        return t.Compose(list(steps) * 4)

    def augmented():
        """Each range is one value, so that it does not matter who draws from it."""
        steps = [t.RandomRotation((20, 20), 2), t.RandomChoice([t.Pad(2)]), t.RandomGrayscale(0)]
        steps += [t.RandomApply([t.RandomCrop((41, 49))], 1), t.ColorJitter((0.5, 0.5))]
        return t.Compose([*steps, t.RandomHorizontalFlip(1), t.RandomVerticalFlip(1)])

    normalize = t.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])
    makers = {
        "pipeline": lambda: t.Compose([t.Resize(24), t.CenterCrop(20), t.ToTensor(), normalize]),
        "resize": lambda: t.Resize((17, 13)),
        "resize-nearest": lambda: t.Resize(16, 0),
        "resize-bicubic": lambda: t.Resize(16, 3),
        "resize-smooth": lambda: t.Resize(16, antialias=True, max_size=18),
        "scale": lambda: t.Scale(16),
        "centercrop": lambda: t.CenterCrop(20),
        "fivecrop": lambda: t.FiveCrop(20),
        "tencrop": lambda: t.TenCrop(20),
        "grayscale": lambda: t.Grayscale(3),
        "normalize": lambda: normalize,
        "convert": lambda: t.Compose([t.PILToTensor(), t.ConvertImageDtype(torch.float32)]),
        "flips": lambda: t.Compose([t.Lambda(f.hflip), t.Lambda(f.vflip), t.Lambda(f.to_tensor)]),
        "functions": lambda: t.Compose(
            [
                partial(f.center_crop, output_size=20),
                partial(f.normalize, mean=[1] * 3, std=[2] * 3),
            ]
        ),
        "preset": preset,
        "random-flips": lambda: several(t.RandomHorizontalFlip(), t.RandomVerticalFlip()),
        "random-crop": lambda: t.RandomResizedCrop(9),
        "own": lambda: import_module("torchvision_user").Net(),
        "own-layer": lambda: import_module("torchvision_resizer").Net(),
        "held-resize": lambda: t.Lambda(partial(f.resize, size=[12, 14])),
        "unclaimed-augmented": augmented,
        "unclaimed-affine": lambda: t.RandomAffine((0, 0), (0, 0), None, None, 2, 7),
    }
    # Until torch 1.5, normalizing integers can divide by zero, which ends the process.
    kinds = dict.fromkeys(["normalize", "functions"], ("float",))
    return {name: (makers[name], kinds.get(name, ("pil", "float", "bytes"))) for name in makers}


def make_telling(model):
    """Fresh weights often give zeros or a constant, which any code would reproduce."""
    for name, value in model.state_dict().items():
        if not value.dtype.is_floating_point or "relative_coords" in name:
            continue
        if value.dim() > 1 and "weight" in name:
            value.normal_(0, (1.5 / value[0].numel()) ** 0.5)
        elif name.endswith(("weight", "running_var", "layer_scale")):
            value.uniform_(0.8, 1.2)
        else:
            value.normal_(0, 0.1)
    return model.eval()


def main(folder, *names):
    warnings.simplefilter("ignore")
    tolerate_missing_operators()
    stock = models()
    skip_slow_initialisation()
    os.makedirs(folder, exist_ok=True)
    if not names:
        with open(os.path.join(folder, "site.txt"), "w") as file:
            file.write(os.path.abspath(os.path.join(sys.modules["torchvision"].__file__, "../..")))
    for name, (make, kinds) in {**stock, **transforms()}.items():
        if names and name not in names:
            continue
        torch.manual_seed(0)
        try:
            model = make_telling(make()) if name in stock else make()
        except (AttributeError, KeyError, ImportError, TypeError, AssertionError):
            continue  # This release does not have it.
        outputs = {}
        for kind in kinds:
            try:
                outputs.update(outputs_of(model, kind))
            except (AssertionError, AttributeError, TypeError, ValueError, RuntimeError):
                continue  # This release does not take such an input.
        if outputs:
            torch.save(model, os.path.join(folder, name + ".pt"))
            numpy.savez(os.path.join(folder, name + ".npz"), **outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
