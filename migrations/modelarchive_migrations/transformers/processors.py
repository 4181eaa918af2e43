"""Processors of images and sound, and those that join one to a tokenizer, by their own files."""

from __future__ import annotations

import importlib
from typing import Any

from modelarchive import register_reducer
from modelarchive.hooks import without_warnings
from modelarchive_migrations.transformers.files import (
    Files,
    files_under,
    is_published_by,
    major,
    opened_if_possible,
    published,
    read_by,
    settings_in,
    written_by,
)
from modelarchive_migrations.transformers.models import stored_as_a_pickle
from modelarchive_migrations.transformers.tokenizer import (
    changed_attributes,
    follow_files,
    set_attributes,
)

#: The bases of the image processors that resize with torchvision, in releases 4 and 5.
_TORCHVISION = {"BaseImageProcessorFast", "TorchvisionBackend"}


def _uses_torchvision(cls: type) -> bool:
    return any(base.__name__ in _TORCHVISION for base in cls.__mro__)


def processor_class(library: Any, name: str, uses_torchvision: bool) -> Any:
    """Pillow and torchvision resize differently, and release 5 swapped their names."""
    stem = name.removesuffix("Fast").removesuffix("Pil")
    image = stem.replace("FeatureExtractor", "ImageProcessor")
    if uses_torchvision and not stem.endswith("VideoProcessor"):
        names = [image + "Fast", image] if major(library) < 5 else [image]
    else:
        names = [image + "Pil", stem, image]
    with without_warnings():
        return published(library, *dict.fromkeys(names))


def _parts_of(processor: Any) -> dict[str, Any]:
    """Its tokenizer, image processor and the like, which their own reducers store exactly."""
    found = vars(processor).items()
    return {n: part for n, part in found if n[0] != "_" and hasattr(part, "save_pretrained")}


@register_reducer(
    "transformers.ImageProcessingMixin",
    "transformers.FeatureExtractionMixin",
    "transformers.ProcessorMixin",
)
def reduce_processor(processor: Any) -> tuple[Any, ...] | None:
    cls, parts = type(processor), _parts_of(processor)
    if not all(
        is_published_by("transformers", type(each)) for each in (processor, *parts.values())
    ):
        return None
    try:
        files = written_by(processor.save_pretrained)
        library = importlib.import_module("transformers")
        arguments = (library, cls.__name__, files, _uses_torchvision(cls))
        attributes = changed_attributes(processor, rebuild_processor(*arguments))
    except Exception as error:
        stored_as_a_pickle(processor, f"its own files do not bring it back ({error})")
        return None
    return rebuild_processor, arguments, attributes | parts, None, None, set_attributes


def rebuild_processor(library: Any, name: str, files: Files, uses_torchvision: bool) -> Any:
    cls = processor_class(library, name, uses_torchvision)
    with without_warnings():
        return read_by(lambda folder: cls.from_pretrained(str(folder)), files)


def load_processor(library: Any, files: Files, cls: Any) -> Any:
    """The processor of a folder. `cls` is None unless the folder has its code."""
    own = files_under("", files)
    processor = opened_if_possible("processor", cls, library.AutoProcessor, own)
    if cls is not None or processor is None:
        return processor
    if hasattr(getattr(processor, "tokenizer", None), "is_fast"):
        follow_files(processor.tokenizer, own)
    if hasattr(processor, "image_processor"):
        processor.image_processor = _as_it_resized(library, processor.image_processor, own)
        return processor
    return _as_it_resized(library, processor, own)


def _as_it_resized(library: Any, made: Any, files: Files) -> Any:
    """Before release 5, only a class that was named Fast resized with torchvision."""
    release = str(settings_in(files, "config.json").get("transformers_version", "5"))
    stated = str(settings_in(files, "preprocessor_config.json").get("image_processor_type"))
    is_older = release.partition(".")[0] in ("3", "4") and not stated.endswith("Fast")
    pillow = type(made).__name__ + "Pil"
    if is_older and _uses_torchvision(type(made)) and hasattr(library, pillow):
        return rebuild_processor(library, pillow, files, uses_torchvision=False)
    return made
