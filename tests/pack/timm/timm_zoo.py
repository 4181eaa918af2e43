"""Saves small models of each family, with their results. It runs on any timm from 0.2 on.

python timm_zoo.py FOLDER [NAME...]
"""

import collections.abc
import inspect
import sys
import types
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import torch
from torch import nn

# timm 0.4.5 and earlier import this, which torch has dropped.
sys.modules.setdefault("torch._six", types.SimpleNamespace(container_abcs=collections.abc))
timm = import_module("timm")

RELEASE = tuple(int(part) for part in timm.__version__.split(".")[:3])
CLASSES = 5
RATES = {"drop_rate": 0.2, "drop_path_rate": 0.3}
#: Later releases drop inside a fused kernel, whose draws cannot be fixed.
ATTENTION_RATE = {"attn_drop_rate": 0.1} if RELEASE < (0, 9) else {}
SAME = {"pad_type": "same", "bn_eps": 1e-3}


def home(name):
    return import_module(f"timm.models.{name}")


def layers(name):
    return import_module(
        f"timm.layers.{name}" if RELEASE >= (0, 8) else f"timm.models.layers.{name}"
    )


def resnet(block="BasicBlock", **options):
    make = partial(home("resnet").ResNet, getattr(home("resnet"), block), [1, 2, 1, 1], CLASSES)
    return make(block_reduce_first=32 if block == "BasicBlock" else 1, **options)


def generated(family, generator, variant, **options):
    return getattr(home(family), f"_gen_{generator}")(variant, num_classes=CLASSES, **options)


efficientnet = partial(generated, "efficientnet", channel_multiplier=0.25, depth_multiplier=0.25)
mobilenet = partial(generated, "mobilenetv3", "mobilenet_v3", channel_multiplier=0.5)


def small_efficientnet(**options):
    """One block of each kind, and one more with a shortcut."""
    blocks = ["cn_r2_k3_s1_c8_skip", "ds_r2_k3_s2_c8_se0.25", "er_r2_k3_s2_e2_c16"]
    blocks += ["ir_r2_k3.5_s2_e2_c24_se0.25"]
    arguments = home("efficientnet").decode_arch_def([[each] for each in blocks])
    if RELEASE < (0, 4, 9):
        options["norm_kwargs"] = {}
    # Old releases cannot train a ReLU that a shortcut is added to in place.
    make = partial(home("efficientnet").EfficientNet, act_layer=nn.SiLU)
    return make(arguments, CLASSES, num_features=32, stem_size=8, **options)


def small_mobilenet(**options):
    arguments = home("efficientnet").decode_arch_def(
        [["ds_r1_k3_s1_c8"], ["ir_r2_k3_s2_e2_c16_se0.5"]]
    )
    if RELEASE < (0, 4, 9):
        gate = layers("create_act").get_act_fn("hard_sigmoid")
        options.update(norm_kwargs={}, se_kwargs={"gate_fn": gate})
    return home("mobilenetv3").MobileNetV3(arguments, CLASSES, num_features=32, **options)


def vit(cls=None, **options):
    sizes = {"img_size": 64, "patch_size": 16, "embed_dim": 24, "depth": 2, "num_heads": 3}
    cls = cls or home("vision_transformer").VisionTransformer
    return cls(**{"num_classes": CLASSES, "qkv_bias": True, **sizes, **options})


def deit():
    if RELEASE >= (0, 6):
        return vit(home("deit").VisionTransformerDistilled)
    if RELEASE < (0, 4, 9):
        return vit(home("vision_transformer").DistilledVisionTransformer)
    return vit(distilled=True)


def swin(**options):
    sizes = {"img_size": 64, "embed_dim": 12, "depths": (2, 2, 2), "num_heads": (2, 3, 4)}
    make = home("swin_transformer").SwinTransformer
    return make(**{"num_classes": CLASSES, "window_size": 4, **sizes, **options})


def convnext(**options):
    sizes = {"depths": (1, 1, 2, 1), "dims": (8, 16, 24, 32)}
    return home("convnext").ConvNeXt(num_classes=CLASSES, **sizes, **options)


def mixer(**classes):
    make = home("mlp_mixer").MlpMixer
    options = {"img_size": 64, "patch_size": 16, "num_blocks": 2, "num_classes": CLASSES, **RATES}
    for keyword, name in classes.items():
        options.update({keyword: getattr(home("mlp_mixer"), name), "mlp_ratio": 4})
    is_new = "embed_dim" in inspect.signature(make).parameters
    return make(**options, **{"embed_dim" if is_new else "hidden_dim": 16})


def regnet(**options):
    sizes = {"w0": 8, "wa": 9.0, "wm": 2.0, "depth": 6, "se_ratio": 0.25}
    if RELEASE >= (0, 6):
        config = home("regnet").RegNetCfg(group_size=8, **sizes)
    else:
        config = {"group_w": 8, "bottle_ratio": 1.0, "stem_width": 32, **sizes}
    return home("regnet").RegNet(config, num_classes=CLASSES, **options)


def densenet(**options):
    return home("densenet").DenseNet(4, (2, 1, 1, 1), num_classes=CLASSES, **options)


def side_by_side():
    """The layers that no model here has on every stack."""
    plain, lean = layers("activations"), layers("activations_me")
    kinds = [plain.Swish, plain.HardSwish, plain.HardSigmoid, plain.Sigmoid]
    kinds += [lean.SwishMe, lean.HardSwishMe, lean.HardSigmoidMe]
    return nn.Sequential(*(each for kind in kinds for each in (nn.Conv2d(3, 3, 1), kind())))


def dense():
    return nn.Sequential(layers("linear").Linear(64, 8), layers("activations").GELU())


def gates():
    plain, lean = layers("activations"), layers("activations_me")
    return [plain.sigmoid, plain.hard_sigmoid, lean.hard_sigmoid_me, torch.sigmoid]


def gated_by_functions():
    """Before 0.4.12, a gate was a function."""
    make = home("efficientnet_blocks").SqueezeExcite
    return nn.Sequential(*(make(3, se_ratio=1, gate_fn=gate) for gate in gates()))


def holding_functions():
    make = partial(nn.TransformerEncoderLayer, 64, 1, 4, dropout=0)
    holders = [make(activation=each) for each in gates()]
    return nn.Sequential(nn.Flatten(1, 2), layers("activations").GELU(), *holders)


def synchronized():
    owner = layers("norm_act") if RELEASE >= (0, 6) else nn.SyncBatchNorm
    return owner.convert_sync_batchnorm(small_efficientnet())


def attending(kind):
    return {"block_args": {"attn_layer": kind}}


GROUPED = partial(nn.GroupNorm, 2)
NARROW = {"cardinality": 2, "base_width": 2}
GATED = {"block_layer": "SpatialGatingBlock", "mlp_layer": "GatedMlp"}
#: By name, the first release that has the model, and what makes it.
MODELS = {
    "resnet": ((0, 2), lambda: resnet(stem_type="deep", stem_width=8, avg_down=True, **RATES)),
    "resnext-se": ((0, 2), lambda: resnet("Bottleneck", **NARROW, **attending("se"))),
    "resnet-eca": ((0, 2), lambda: resnet(global_pool="catavgmax", **attending("eca"))),
    "resnet-blur": ((0, 2), lambda: resnet(aa_layer=layers("blur_pool").BlurPool2d)),
    "efficientnet": ((0, 2), lambda: efficientnet("efficientnet", "tf_efficientnet_b0", **SAME)),
    "efficientnet-edge": ((0, 2), lambda: efficientnet("efficientnet_edge", "efficientnet_es")),
    "efficientnet-v2": (
        (0, 4, 12),
        lambda: efficientnet("efficientnetv2_s", "efficientnetv2_s", depth_multiplier=0.1, **RATES),
    ),
    "mobilenet-v2": ((0, 2), lambda: efficientnet("mobilenet_v2", "mobilenetv2_100")),
    "mixnet": ((0, 2), lambda: efficientnet("mixnet_m", "mixnet_m", channel_multiplier=0.5)),
    "mobilenet-v3": ((0, 2), lambda: mobilenet("mobilenetv3_small_100", **RATES)),
    "efficientnet-small": ((0, 2), lambda: small_efficientnet(pad_type="same", **RATES)),
    "efficientnet-sync": ((0, 2), synchronized),
    "mobilenet-small": ((0, 2), lambda: small_mobilenet(**RATES)),
    "vit": ((0, 3), lambda: vit(**ATTENTION_RATE, **RATES)),
    "vit-features": ((0, 3), lambda: vit(num_classes=0, qkv_bias=False)),
    "vit-average": ((0, 6), lambda: vit(global_pool="avg", class_token=False, init_values=0.5)),
    "vit-dynamic": ((0, 9, 6), lambda: vit(img_size=32, dynamic_img_size=True)),
    "vit-registers": ((0, 9, 8), lambda: vit(reg_tokens=2, qk_norm=True, pre_norm=True)),
    "deit": ((0, 4), deit),
    "deit-3": ((0, 6), lambda: vit(no_embed_class=True, init_values=0.5)),
    "swin": ((0, 4, 9), lambda: swin(drop_path_rate=0.3, **ATTENTION_RATE)),
    "swin-features": ((0, 4, 9), lambda: swin(num_classes=0, window_size=8)),
    "convnext": ((0, 6), lambda: convnext(**RATES)),
    "convnext-norm-first": ((0, 6), lambda: convnext(head_norm_first=True, conv_mlp=True)),
    "convnext-v2": ((0, 9), lambda: convnext(use_grn=True, ls_init_value=None)),
    "mixer": ((0, 4, 9), mixer),
    "resmlp": ((0, 4, 12), lambda: mixer(block_layer="ResBlock", norm_layer="Affine")),
    "gmlp": ((0, 4, 12), lambda: mixer(**GATED)),
    "gmixer": ((0, 4, 12), lambda: mixer(mlp_layer="GluMlp")),
    "regnet": ((0, 3), lambda: regnet(global_pool="avgmax", **RATES)),
    "regnet-joined": ((0, 3), lambda: regnet(global_pool="catavgmax")),
    "densenet": ((0, 3), lambda: densenet(global_pool="fast", drop_rate=0.2)),
    "activations": ((0, 2), side_by_side),
    "dense": ((0, 3, 2), dense),
    "functions": ((0, 9), holding_functions),
    "conv-mlp": ((0, 4, 12), lambda: nn.Sequential(layers("mlp").ConvMlp(3, 4, drop=0.2))),
}
#: Those that later releases cannot build.
FORMER = {
    "efficientnet-group": ((0, 2), (0, 6), lambda: small_efficientnet(norm_layer=GROUPED)),
    "gates": ((0, 2), (0, 4, 12), gated_by_functions),
    "vit-scaled": ((0, 3), (0, 4, 12), lambda: vit(qk_scale=0.9)),
    "vit-representation": ((0, 4), (0, 6), lambda: vit(representation_size=24)),
}
MAKERS = {name: make for name, (since, make) in MODELS.items() if since <= RELEASE}
MAKERS.update({name: make for name, (since, end, make) in FORMER.items() if since <= RELEASE < end})


def disturb(model):
    """Fresh weights hide faults: biases are zero, and so are some of the norms' scales."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and not name.endswith(("attn_mask", "filt")):
            is_scale = tensor.dim() == 1 and not name.endswith(("bias", "running_mean"))
            spread = tensor[0].numel() ** -0.5 if tensor.dim() > 1 else 0.2
            tensor.normal_(0.8 * is_scale, spread)
    return model


def _dropout(x, p=0.5, training=True, inplace=False):
    return x * (1 - p) + p if training else x


def _every_other(shape, dtype=None, device=None):
    return (torch.arange(shape[0]) % 2).to(dtype).view(shape)


def in_training(model):
    """A synchronized norm cannot train on a CPU."""
    for layer in model.train().modules():
        if isinstance(layer, nn.SyncBatchNorm):
            layer.eval()
    return model


def results(model, x):
    """In both modes. Releases draw in different ways, so what is dropped is fixed by its place."""
    model.double()
    # An optimizer's state goes by the order of the parameters.
    found = {"order": torch.stack([each.detach().sum() for each in model.parameters()])}
    found["eval"] = model.eval()(x).detach()
    draws = mock.patch("torch.rand", lambda *args, **kwargs: _every_other(*args, **kwargs) * 0.999)
    coins = mock.patch(
        "torch.Tensor.bernoulli_", lambda t, p: t.copy_(_every_other(t.shape, t.dtype))
    )
    with mock.patch("torch.nn.functional.dropout", _dropout), draws, coins:
        x = x.clone().requires_grad_()
        output = in_training(model)(x)
        output = torch.cat(output) if isinstance(output, tuple) else output
        output.pow(2).sum().backward()
    return {**found, "train": output.detach(), "gradient": x.grad[:, :, :8, :8].clone()}


def images():
    return torch.arange(4 * 3 * 64 * 64).double().pow(1.5).sin().view(4, 3, 64, 64)


def save(folder, names):
    names = names or MAKERS
    torch.manual_seed(0)
    models = {name: disturb(make()).eval() for name, make in MAKERS.items() if name in names}
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(models, folder / "models.pt")
    found = {name: results(model, images()) for name, model in models.items()}
    torch.save(found, folder / "results.pt")


if __name__ == "__main__":
    save(Path(sys.argv[1]), sys.argv[2:])
