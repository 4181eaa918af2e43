"""Builds the model of a `save_pretrained` folder from its files and its weights."""

from __future__ import annotations

import warnings
from typing import Any

import torch

from modelarchive import ArchiveWarning, MigrationError
from modelarchive_migrations.transformers.files import (
    Files,
    device_of,
    major,
    settings_in,
    unpacked,
    without_remote_code,
)

_CONFIGS = ("config.json", "generation_config.json")


def _stock_class(library: Any, files: Files) -> Any:
    """None if the config names no class."""
    names = settings_in(files, "config.json").get("architectures")
    if not names:
        return None
    # Early configs spell some classes otherwise, as LLaMAForCausalLM.
    spellings = {name.lower(): name for name in dir(library)}
    name = names[0] if hasattr(library, names[0]) else spellings.get(names[0].lower())
    if name is None:
        raise MigrationError(
            f"The folder's model is a {names[0]}, which transformers {library.__version__} lacks.",
            remedy="If the class is your own, migrate the folder with source= and its code. "
            "If not, load it with the release that saved it.",
        )
    return getattr(library, name)


def _warn(model: Any, names: list[str], problem: str) -> None:
    if names:
        listed = ", ".join(sorted(names)[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)
        warnings.warn(problem.format(type(model).__name__, listed), ArchiveWarning, stacklevel=2)


def _refuse_other_shapes(model: Any, mismatched: list[Any]) -> None:
    if mismatched:
        raise MigrationError(
            f"The folder's weights have other shapes than its config.json gives a "
            f"{type(model).__name__}.",
            # Some releases give the two shapes with each name.
            sorted(each if isinstance(each, str) else each[0] for each in mismatched),
            "Correct the sizes in config.json, or load it with the release that saved it.",
        )


def load_model(
    library: Any, files: Files, cls: Any, config_class: Any, state_dict: dict[str, torch.Tensor]
) -> Any:
    """`cls` and `config_class` are None unless the archive has their source."""
    cls = cls or _stock_class(library, files)
    with unpacked(without_remote_code({n: files[n] for n in _CONFIGS if n in files})) as folder:
        config_class = config_class or getattr(cls, "config_class", None) or library.AutoConfig
        config = config_class.from_pretrained(str(folder))
        cls = cls or library.MODEL_MAPPING[type(config)]
        model, outcome = cls.from_pretrained(
            None,
            config=config,
            state_dict=dict(state_dict),
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **({"torch_dtype": "auto"} if major(library) < 5 else {}),
        )
        if model.can_generate():
            # Older folders keep these settings in config.json.
            is_old = "generation_config.json" not in files
            older = {"config_file_name": "config.json", "_from_model_config": True}
            model.generation_config = library.GenerationConfig.from_pretrained(
                str(folder), **(older if is_old else {})
            )
    _refuse_other_shapes(model, outcome["mismatched_keys"])
    model.name_or_path = model.config.name_or_path = ""
    if auto_map := settings_in(files, "config.json").get("auto_map"):
        # A folder that is written from this model must still name its code.
        model.config.auto_map = auto_map
    _warn(
        model,
        list(outcome["missing_keys"]),
        "The {} has random values for {}: the folder has none.",
    )
    _warn(model, list(outcome["unexpected_keys"]), "The {} has no place for the folder's {}.")
    return model if device_of(state_dict).type == "cpu" else model.to(device_of(state_dict))
