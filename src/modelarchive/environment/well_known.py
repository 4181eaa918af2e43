"""The distributions that `fetch=True` allows, besides the installed ones.

Each is published by its own makers, and has its models in Python.
"""

from __future__ import annotations

from packaging.utils import canonicalize_name

from modelarchive.environment.installed import distribution_of
from modelarchive.environment.provenance import has_binaries

_NAMED_AS_THEIR_MODULE = """
    accelerate addict allennlp asteroid asteroid_filterbanks catalyst compressai darts demucs
    diffusers e3nn easydict effdet efficientnet_pytorch einops encodec espnet facenet_pytorch
    fairscale fairseq fastai fastcore flair fvcore geffnet gpytorch julius kornia lightning
    linear_operator lpips ml_collections mmcv mmdet mmengine mmpretrain monai munch nflows normflows
    omegaconf peft performer_pytorch pretrainedmodels pytorch_forecasting pytorch_lightning
    pytorch_metric_learning pytorch_pretrained_bert pytorch_tabnet pytorch_transformers pytorchcv
    pytorchvideo resnest rotary_embedding_torch segmentation_models_pytorch sentence_transformers
    skorch speechbrain stable_baselines3 super_gradients timm torch_geometric torchaudio torchdiffeq
    torchio torchmetrics torchtext torchvision transformers ultralytics vector_quantize_pytorch
    vit_pytorch x_transformers yacs
"""
#: By top-level module.
WELL_KNOWN: dict[str, str] = {
    **{module: canonicalize_name(module) for module in _NAMED_AS_THEIR_MODULE.split()},
    "mmseg": "mmsegmentation",
    "nnAudio": "nnaudio",
    "open_clip": "open-clip-torch",
    "pyro": "pyro-ppl",
    "whisper": "openai-whisper",
}
#: Compiled libraries, which are never fetched, and whose modules have other names.
_OTHERWISE_NAMED = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "pywt": "pywavelets",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def likely_distribution(top: str) -> str:
    """The name to suggest for a module. It is no reason to download anything."""
    installed = distribution_of(top)
    named = WELL_KNOWN.get(top) or _OTHERWISE_NAMED.get(top) or canonicalize_name(top)
    return installed.name if installed else named


def can_be_fetched(top: str) -> bool:
    """False for a library that is known to be compiled at its core."""
    installed = distribution_of(top)
    return top in WELL_KNOWN or not (
        top in _OTHERWISE_NAMED or (installed and has_binaries(installed))
    )


def fetch_argument(tops: list[str]) -> str:
    """The `fetch=` that allows the libraries of these modules."""
    names = ", ".join(f'"{name}"' for name in dict.fromkeys(map(likely_distribution, tops)))
    return f"fetch=[{names}]"
