"""Tells the folder of one Hugging Face model from a folder of unrelated files."""

from __future__ import annotations

import re
from pathlib import Path

#: The files of weights. The groups are the stem, a variant such as `fp16`, and the container.
WEIGHTS = re.compile(
    r"(model|pytorch_model|adapter_model|diffusion_pytorch_model)"
    r"(?:\.(?!safetensors|bin)(\w+))?\.(safetensors|bin)(?:\.index(?:\.(\w+))?\.json)?"
)
#: Each file that may say what a folder is, with what it then has. Others use these names too.
_MARKERS = {
    "modules.json": rb'"sentence_transformers\.',
    "model_index.json": rb'"_class_name"',
    "config.json": rb'"(model_type|architectures|auto_map|_class_name)"',
    "adapter_config.json": rb'"peft_type"',
    "trainer_state.json": rb'"global_step"',
    "tokenizer_config.json": rb"\{",
    "preprocessor_config.json": rb"\{",
}
_NEED_WEIGHTS = ("config.json", "adapter_config.json", "trainer_state.json")


def marker_of(folder: str) -> str | None:
    """The name of the file that says what the folder is. None unless it holds one model."""
    top = Path(folder)
    if not top.is_dir():
        return None
    names = [path.name for path in top.iterdir()]
    has_weights = any(map(WEIGHTS.fullmatch, names))
    for name, sign in _MARKERS.items():
        is_candidate = (top / name).is_file() and (has_weights or name not in _NEED_WEIGHTS)
        if is_candidate and re.search(sign, (top / name).read_bytes()):
            return name
    return None
