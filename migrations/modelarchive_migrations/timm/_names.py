"""The classes that the pack was proved on, under each name that a release gave them."""

#: timm adds attributes in patch releases, so the proof holds for this one alone.
BEFORE = "timm<1.0.32"

#: By module of `timm.layers`, which used to be `timm.models.layers`.
_MOVED_LAYERS = {
    "activations": "GELU HardSigmoid HardSwish Sigmoid Swish hard_sigmoid sigmoid",
    "activations_me": "HardSigmoidMe HardSwishMe SwishMe hard_sigmoid_me",
    "adaptive_avgmax_pool": "AdaptiveAvgMaxPool2d AdaptiveCatAvgMaxPool2d SelectAdaptivePool2d",
    "blur_pool": "BlurPool2d",
    "classifier": "ClassifierHead",
    "conv2d_same": "Conv2dSame",
    "conv_bn_act": "ConvNormAct",
    "drop": "DropPath",
    "eca": "EcaModule",
    "linear": "Linear",
    "mixed_conv2d": "MixedConv2d",
    "mlp": "ConvMlp GatedMlp GluMlp Mlp",
    "norm": "LayerNorm LayerNorm2d",
    "norm_act": "BatchNormAct2d SyncBatchNormAct",
    "patch_embed": "PatchEmbed",
    "squeeze_excite": "SEModule",
}
_MOVED_BLOCKS = {
    "efficientnet_blocks": (
        "ConvBnAct DepthwiseSeparableConv EdgeResidual InvertedResidual SqueezeExcite"
    ),
}
_UNMOVED = {
    "layers.classifier": "NormMlpClassifierHead",
    "layers.format": "Format",
    "layers.grn": "GlobalResponseNorm",
    "layers.mlp": "GlobalResponseNormMlp",
    "models.convnext": "ConvNeXt ConvNeXtBlock ConvNeXtStage",
    "models.deit": "VisionTransformerDistilled",
    "models.densenet": "DenseBlock DenseLayer DenseNet DenseTransition",
    "models.efficientnet": "EfficientNet",
    "models.mlp_mixer": "Affine MixerBlock MlpMixer ResBlock SpatialGatingBlock SpatialGatingUnit",
    "models.mobilenetv3": "MobileNetV3",
    "models.regnet": "Bottleneck RegNet RegStage",
    "models.resnet": "BasicBlock Bottleneck ResNet",
    "models.swin_transformer": (
        "PatchMerging SwinTransformer SwinTransformerBlock SwinTransformerStage WindowAttention"
    ),
    "models.vision_transformer": "Block VisionTransformer",
}


def _listed(table: dict[str, str]) -> list[str]:
    return [f"{module}.{name}" for module, names in table.items() for name in names.split()]


#: Today's name, by each old one that is gone.
MOVED = {
    **{f"timm.models.layers.{name}": f"timm.layers.{name}" for name in _listed(_MOVED_LAYERS)},
    **{f"timm.models.{name}": f"timm.models._{name}" for name in _listed(_MOVED_BLOCKS)},
    "timm.models.layers.adaptive_avgmax_pool.FastAdaptiveAvgPool2d": (
        "timm.layers.adaptive_avgmax_pool.FastAdaptiveAvgPool"
    ),
    "timm.models.layers.conv_bn_act.ConvBnAct": "timm.layers.conv_bn_act.ConvNormAct",
    "timm.models.layers.se.SEModule": "timm.layers.squeeze_excite.SEModule",
    "timm.models.swin_transformer.BasicLayer": "timm.models.swin_transformer.SwinTransformerStage",
    "timm.models.vision_transformer.DistilledVisionTransformer": (
        "timm.models.deit.VisionTransformerDistilled"
    ),
}
#: The same for those that their old module still imports.
IMPORTED = {
    "timm.models.vision_transformer.Attention": "timm.layers.attention.Attention",
    "timm.models.vision_transformer.LayerScale": "timm.layers.layer_scale.LayerScale",
    "timm.models.vision_transformer.Mlp": "timm.layers.mlp.Mlp",
    "timm.models.vision_transformer.PatchEmbed": "timm.layers.patch_embed.PatchEmbed",
}
#: These were classes of their own. Today each name leads to a claimed class that is unlike it.
NAMESAKES = {
    "timm.models.convnext.LayerNorm2d",
    "timm.models.regnet.ClassifierHead",
    "timm.models.sequencer.PatchEmbed",
    "timm.models.vovnet.ClassifierHead",
}
FORMER = MOVED | IMPORTED
CLAIMED = sorted({*FORMER, *FORMER.values(), *(f"timm.{name}" for name in _listed(_UNMOVED))})


def spellings(name: str) -> list[str]:
    """Today's name for a class, and the former ones."""
    return [name, *(old for old, new in FORMER.items() if new == name)]
