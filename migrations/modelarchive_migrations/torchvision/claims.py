"""What the pack is proved on. tests/pack/torchvision holds the proof of each name."""

from importlib.resources import files

from modelarchive.hooks import checked, unchecked

#: The installed releases.
PROVED_ON = ["0.28", "0.29"]

_BY_MODULE = {
    "models._utils": "IntermediateLayerGetter",
    "models.alexnet": "AlexNet",
    "models.convnext": "CNBlock ConvNeXt LayerNorm2d Permute",
    "models.densenet": "DenseNet _DenseBlock _DenseLayer _Transition",
    "models.efficientnet": "EfficientNet FusedMBConv MBConv",
    "models.googlenet": "BasicConv2d GoogLeNet Inception InceptionAux",
    "models.inception": """BasicConv2d Inception3 InceptionA InceptionAux InceptionB InceptionC
        InceptionD InceptionE""",
    "models.maxvit": """MBConv MaxVit MaxVitBlock MaxVitLayer PartitionAttentionLayer
        RelativePositionalMultiHeadAttention SwapAxes WindowDepartition WindowPartition""",
    "models.mnasnet": "MNASNet _InvertedResidual",
    "models.mobilenet": "ConvBNReLU InvertedResidual MobileNetV2",
    "models.mobilenetv2": "ConvBNActivation InvertedResidual MobileNetV2",
    "models.mobilenetv3": "InvertedResidual MobileNetV3 SqueezeExcitation",
    "models.regnet": "AnyStage BottleneckTransform RegNet ResBottleneckBlock SimpleStemIN",
    "models.resnet": "BasicBlock Bottleneck ResNet",
    "models.segmentation.deeplabv3": "ASPP ASPPConv ASPPPooling DeepLabHead DeepLabV3",
    "models.segmentation.fcn": "FCN FCNHead",
    "models.segmentation.lraspp": "LRASPP LRASPPHead",
    "models.shufflenetv2": "InvertedResidual ShuffleNetV2",
    "models.squeezenet": "Fire SqueezeNet",
    "models.swin_transformer": """PatchMerging PatchMergingV2 ShiftedWindowAttention
        ShiftedWindowAttentionV2 SwinTransformer SwinTransformerBlock SwinTransformerBlockV2""",
    "models.vgg": "VGG",
    "models.vision_transformer": "Encoder EncoderBlock MLPBlock VisionTransformer",
    "ops.misc": """Conv2dNormActivation ConvNormActivation FrozenBatchNorm2d MLP Permute
        SqueezeExcitation""",
    "ops.stochastic_depth": "StochasticDepth",
    "transforms._presets": "ImageClassification",
    "transforms.functional": "InterpolationMode center_crop hflip normalize resize to_tensor vflip",
    "transforms.transforms": """CenterCrop Compose ConvertImageDtype FiveCrop Grayscale Lambda
        Normalize PILToTensor RandomHorizontalFlip RandomResizedCrop RandomVerticalFlip Resize Scale
        TenCrop ToTensor""",
}


def _named(module: str, names: str) -> list[str]:
    return [f"torchvision.{module}.{name}" for name in names.split()]


CLAIMED = [name for module, names in _BY_MODULE.items() for name in _named(module, names)]
_QUOTED = files(__package__).joinpath("quoted.sha256").read_text().split()[::2]

for _release in PROVED_ON:
    unchecked("torchvision", saved_with=f"torchvision<{_release}")
    checked(*CLAIMED, saved_with=f"torchvision<{_release}", quoted=_QUOTED)
unchecked("torchvision", saved_with="torchvision<0.2.2")

# These came with a Pillow before 7, which rounded grey in another way.
unchecked(*_named("transforms.transforms", "Grayscale"), saved_with="torchvision<0.6")
# They drew from Python's generator, and now draw from torch's.
unchecked(
    *_named("transforms.transforms", "RandomHorizontalFlip RandomVerticalFlip"),
    saved_with="torchvision<0.7",
)
# An odd margin was split in another way: by 0.8, by Python 2, and around too small an image.
unchecked(
    *_named("transforms.transforms", "CenterCrop FiveCrop RandomResizedCrop TenCrop"),
    *_named("transforms.functional", "center_crop"),
    saved_with="torchvision<0.9",
)
# They truncated an integer tensor.
unchecked(
    *_named("transforms.transforms", "Resize Scale"), saved_with="torchvision<0.9", since="0.8"
)
