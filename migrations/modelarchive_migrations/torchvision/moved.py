"""Modules, classes and functions that have another name."""

from modelarchive.hooks import rename

_MODELS, _TRANSFORMS = "torchvision.models", "torchvision.transforms"

for _name in ("InvertedResidual", "_make_divisible"):
    rename(
        f"{_MODELS}.mobilenet.{_name}",
        f"{_MODELS}.mobilenetv2.{_name}",
        saved_with="torchvision<0.9",
    )
rename(
    f"{_MODELS}.utils.load_state_dict_from_url",
    "torch.hub.load_state_dict_from_url",
    saved_with="torchvision<0.11",
)
rename(
    f"{_MODELS}.segmentation.segmentation", f"{_MODELS}.segmentation", saved_with="torchvision<0.12"
)

for _old, _new in {"Scale": "Resize", "RandomSizedCrop": "RandomResizedCrop"}.items():
    rename(
        f"{_TRANSFORMS}.transforms.{_old}",
        f"{_TRANSFORMS}.transforms.{_new}",
        saved_with="torchvision<0.12",
    )
for _name in ("functional_pil", "functional_tensor"):
    rename(f"{_TRANSFORMS}.{_name}", f"{_TRANSFORMS}._{_name}", saved_with="torchvision<0.17")
