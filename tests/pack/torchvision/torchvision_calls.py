"""Checks old calls and the hooks' warnings on the installed torchvision. It fails by raising."""

import io
import warnings
from unittest import mock

import torch
import torchvision_zoo as zoo

import modelarchive
from modelarchive.testing import migrate_source
from modelarchive_migrations.torchvision import pretrained


def migrated(text, release):
    result = migrate_source(text, saved_with=f"torchvision=={release}")
    assert result.report.warnings == []
    return result


class Chosen(Exception):
    pass


def chosen_weights(build):
    """Stops a builder at the first weights that it would download."""
    from torchvision.models import WeightsEnum

    def verify(cls, weights):
        if weights is not None:
            raise Chosen(cls[weights] if isinstance(weights, str) else weights)

    with mock.patch.object(WeightsEnum, "verify", classmethod(verify)):
        try:
            build()
        except Chosen as stop:
            return stop.args[0]


def check_pretrained():
    """torchvision's own reading of the old arguments is the reference."""
    calls = [f"models.{name}(pretrained=True)" for name in pretrained._CLASSIFIERS.split()]
    for name in pretrained._SEGMENTERS.split():
        calls += [f"models.segmentation.{name}({each})" for each in ("True", "pretrained=False")]
    calls += ["models.resnet50(len('on'), False)", "models.resnet.resnet50(True, num_classes=1000)"]
    text = f"from torchvision import models\nCALLS = [lambda: {', lambda: '.join(calls)}]\n"
    result, old = migrated(text, "0.12"), {}
    exec(text, old)
    assert "pretrained=" not in result.source
    assert result.source.count("weights=") == len(calls)
    for call, before, after in zip(calls, old["CALLS"], result.load().CALLS, strict=True):
        assert chosen_weights(after) is chosen_weights(before) is not None, call
    text = "from torchvision import models\ndef f(flag): return models.squeezenet1_1(flag)\n"
    build = migrated(text, "0.3").load().f
    assert chosen_weights(lambda: build(False)) is None


def check_frozen_norm():
    text = """
        from torchvision.ops.misc import FrozenBatchNorm2d
        def f(): return FrozenBatchNorm2d(n=3), FrozenBatchNorm2d(4), FrozenBatchNorm2d(5, 0.5)
    """
    for release, default in {"0.8": 0, "0.9": 1e-5}.items():
        made = [(len(layer.weight), layer.eps) for layer in migrated(text, release).load().f()]
        assert made == [(3, default), (4, default), (5, 0.5)]
    text = "from torchvision.ops import misc\ndef f(make): return make(misc.FrozenBatchNorm2d)\n"
    [warning] = migrate_source(text, saved_with="torchvision==0.8").report.warnings
    assert "held as a value" in warning


def check_mobilenet_blocks():
    text = """
        from torch import nn
        from torchvision.models.mobilenetv2 import ConvBNActivation
        from torchvision.models.mobilenetv3 import SqueezeExcitation
        def f(activation=None):
            block = ConvBNActivation(4, 4, 3, 1, 2, nn.InstanceNorm2d, activation, 3)
            return block, SqueezeExcitation(72)
    """
    make = migrated(text, "0.10").load().f
    (conv, norm, activation), squeeze = make()
    assert (conv.groups, conv.dilation, conv.padding) == (2, (3, 3), (3, 3))
    assert conv.bias is None
    assert (type(norm), type(activation)) == (torch.nn.InstanceNorm2d, torch.nn.ReLU6)
    assert type(make(torch.nn.SiLU)[0][2]) is torch.nn.SiLU
    assert squeeze.fc1.out_channels == 24
    assert type(squeeze.scale_activation) is torch.nn.Hardsigmoid


def check_moved_names():
    from torchvision import models, transforms

    text = """
        from torchvision.models.segmentation.segmentation import fcn_resnet50
        from torchvision.transforms import RandomSizedCrop, functional_pil, functional_tensor
        def f(): return fcn_resnet50, RandomSizedCrop(4), functional_pil, functional_tensor
    """
    build, crop, for_images, for_tensors = migrated(text, "0.10").load().f()
    assert (type(crop), crop.antialias) == (transforms.RandomResizedCrop, None)
    assert chosen_weights(build) is models.ResNet50_Weights.IMAGENET1K_V1
    assert (for_images, for_tensors) == (transforms._functional_pil, transforms._functional_tensor)


def warnings_on(model, release):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", modelarchive.ArchiveWarning)
        modelarchive.load(file, trust=True, saved_with=f"torchvision=={release}")
    return [str(each.message) for each in caught if each.category is modelarchive.ArchiveWarning]


def check_warnings():
    from torchvision.models import GoogLeNet, swin_transformer

    attention = swin_transformer.ShiftedWindowAttention(4, [2, 2], [0, 0], 1, dropout=0.1)
    training = GoogLeNet(5, init_weights=False)
    for model, last, fixed, words in [
        (attention, "0.14.1", "0.15.2", "also ran after eval()"),
        (training, "0.20.1", "0.21.0", "in each other's place"),
    ]:
        [warning] = warnings_on(model, last)
        assert words in warning
        assert warnings_on(model, fixed) == []


if __name__ == "__main__":
    zoo.tolerate_missing_operators()
    warnings.simplefilter("ignore", UserWarning)
    check_pretrained()
    check_frozen_norm()
    check_mobilenet_blocks()
    check_moved_names()
    check_warnings()
