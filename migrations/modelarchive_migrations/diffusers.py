"""A diffusers pipeline is stored as its components, and each of those by its config and weights.

Archives name the `rebuild_*`, `finish_*` and `load_*` functions, so those stay for good.
"""

from __future__ import annotations

import copy
import importlib
import inspect
import json
from typing import Any

import torch
from torch import nn

from modelarchive import MigrationError, register_reducer
from modelarchive.hooks import without_warnings
from modelarchive_migrations.transformers.alterations import (
    Comparison,
    altered_attributes,
    apply,
    is_under,
    put,
    tensors_of,
)
from modelarchive_migrations.transformers.files import (
    Files,
    Places,
    all_in,
    device_of,
    files_under,
    is_published_by,
    published,
    refuse_remote_code,
    settings_in,
    unpacked,
)
from modelarchive_migrations.transformers.models import stored_as_a_pickle
from modelarchive_migrations.transformers.tokenizer import follow_files, set_attributes


class _Part:
    """Stands for a component. Outside a pipeline it would be stored with its code, as is better."""

    def __init__(self, reduction: tuple[Any, ...], skeleton: Any) -> None:
        self._reduction = reduction
        #: What its config alone builds.
        self.skeleton = skeleton

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


def _settings(part: Any) -> dict[str, Any]:
    """Every one is kept, since a default may change."""
    found = json.loads(part.to_json_string())
    # `Other.from_config(part.config)` takes its own defaults for the settings that this lists.
    unstated = {"_use_default_values": sorted(part.config.get("_use_default_values", ()))}
    return {name: value for name, value in found.items() if not name.startswith("_")} | unstated


def _made(library: Any, name: str, settings: dict[str, Any]) -> Any:
    cls = published(library, name)
    known = inspect.signature(cls.__init__).parameters
    with torch.random.fork_rng(devices=[]), without_warnings():
        part = cls(**{key: value for key, value in settings.items() if key in known})
    part.register_to_config(**settings)
    return part


def _reduce_model(library: Any, model: Any) -> _Part:
    name, settings = type(model).__name__, _settings(model)
    with torch.device("meta"):
        skeleton = _made(library, name, settings)
    found = Comparison(model, skeleton)
    weights, derived, foreign = found.sorted_tensors()
    arguments = (library, name, settings, derived, foreign, list(found.replaced), weights)
    return _Part((rebuild_model, arguments, found.alterations(), None, None, apply), skeleton)


def rebuild_model(
    library: Any,
    name: str,
    settings: dict[str, Any],
    derived: list[tuple[str, torch.Tensor]],
    foreign: list[str],
    replaced: list[str],
    state_dict: dict[str, torch.Tensor],
) -> Any:
    """See `Comparison.sorted_tensors`. The `replaced` submodules are set afterwards."""
    weights = {key: tensor for key, tensor in state_dict.items() if key not in foreign}
    tensors = weights | dict(derived)
    with torch.device("meta"):
        model = _made(library, name, settings)
    if any(key not in tensors and not is_under(key, replaced) for key in tensors_of(model)):
        # A new table that the constructor computes needs a real device.
        model = _made(library, name, settings).to(device_of(state_dict))
    wanted = {k: t for k, t in model.state_dict().items() if not is_under(k, replaced)}
    problems = [f"{key} is new" for key in wanted if key not in tensors]
    problems += [
        f"{key} has no place"
        for key, tensor in weights.items()
        if key not in wanted or wanted[key].shape != tensor.shape
    ]
    if problems:
        raise MigrationError(
            f"The weights of the {name} do not fit this release of diffusers.",
            problems,
            "Load it with the release that saved it.",
        )
    for key in tensors_of(model).keys() & tensors.keys():
        put(model, key, tensors[key])
    return model


def _reduce_scheduler(library: Any, scheduler: Any) -> _Part:
    """Its tables are stored too, since one may have been edited."""
    name, settings = type(scheduler).__name__, _settings(scheduler)
    state = {key: value for key, value in vars(scheduler).items() if key != "_internal_dict"}
    reduction = (rebuild_scheduler, (library, name, settings), state, None, None, set_attributes)
    return _Part(reduction, _made(library, name, settings))


def rebuild_scheduler(library: Any, name: str, settings: dict[str, Any]) -> Any:
    return _made(library, name, settings)


def _stored(library: Any, part: Any) -> Any:
    is_model = isinstance(part, library.ModelMixin)
    is_own = is_model or isinstance(part, library.SchedulerMixin)
    if not is_own or not is_published_by("diffusers", type(part)):
        return part
    if is_model and (
        hasattr(part, "hf_quantizer") or any(hasattr(m, "_hf_hook") for m in part.modules())
    ):
        stored_as_a_pickle(part, "it is quantized or spread over devices")
        return part
    try:
        return (_reduce_model if is_model else _reduce_scheduler)(library, part)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        stored_as_a_pickle(part, f"its config alone does not build it ({error})")
        return part


@register_reducer("diffusers.DiffusionPipeline")
def reduce_pipeline(pipeline: Any) -> tuple[Any, ...] | None:
    if not is_published_by("diffusers", type(pipeline)):
        return None
    library, index = importlib.import_module("diffusers"), json.loads(pipeline.to_json_string())
    known = inspect.signature(type(pipeline).__init__).parameters
    arguments = {
        name: _stored(library, vars(pipeline).get(name, value))
        for name, value in index.items()
        if name in known
    }
    # A constructor may edit what it is given, so it gets none of the live components.
    twins = {
        name: part.skeleton if isinstance(part, _Part) else copy.copy(part)
        for name, part in arguments.items()
    }
    try:
        fresh = rebuild_pipeline(library, type(pipeline).__name__, index, twins)
        altered = [each for each in altered_attributes(pipeline, fresh) if each[0] not in twins]
    except Exception as error:
        stored_as_a_pickle(pipeline, f"its components alone do not build it ({error})")
        return None
    described = (library, type(pipeline).__name__, index, arguments)
    return rebuild_pipeline, described, altered, None, None, finish_pipeline


def rebuild_pipeline(
    library: Any, name: str, index: dict[str, Any], arguments: dict[str, Any]
) -> Any:
    """`index` is the text of model_index.json, for an export."""
    cls = published(library, name)
    known = inspect.signature(cls.__init__).parameters
    if lost := [key for key, value in arguments.items() if key not in known and value is not None]:
        raise MigrationError(
            f"This release of diffusers' {name} lacks parts that the pipeline has.",
            lost,
            "Load it with the release that saved it.",
        )
    parts = {key: part for key, part in arguments.items() if hasattr(part, "__dict__")}
    before = {key: dict(vars(part)) for key, part in parts.items()}
    with without_warnings():
        pipeline = cls(**{key: value for key, value in arguments.items() if key in known})
    # Constructors edit or replace a scheduler, but this one may have been set afterwards.
    for key, part in parts.items():
        vars(part).update(before[key])
        setattr(pipeline, key, part)
    return pipeline


def finish_pipeline(pipeline: Any, altered: list[tuple[str, Any, str]]) -> None:
    set_attributes(pipeline, {name: value for name, value, _ in altered})


def load_folder(
    library: Any,
    files: Files,
    remote_classes: list[str],
    places: Places,
    state_dict: dict[str, torch.Tensor],
) -> Any:
    refuse_remote_code(remote_classes)
    with unpacked(files, places, state_dict) as folder:
        dtype = _dtype_of(state_dict)
        pipeline = library.DiffusionPipeline.from_pretrained(str(folder), torch_dtype=dtype)
    for name, part in pipeline.components.items():
        if hasattr(part, "backend_tokenizer") and not isinstance(part, nn.Module):
            follow_files(part, files_under(name, files))
    is_on_cpu = device_of(state_dict).type == "cpu"
    return pipeline if is_on_cpu else pipeline.to(device_of(state_dict))


def load_component(library: Any, files: Files, state_dict: dict[str, torch.Tensor]) -> Any:
    """The model of a folder that holds one alone, such as a UNet."""
    cls = published(library, settings_in(files, "config.json")["_class_name"])
    places = all_in("diffusion_pytorch_model.safetensors", state_dict)
    with unpacked({"config.json": files["config.json"]}, places, state_dict) as folder:
        model = cls.from_pretrained(str(folder), torch_dtype=_dtype_of(state_dict))
    return model.to(device_of(state_dict))


def _dtype_of(state_dict: dict[str, torch.Tensor]) -> torch.dtype:
    """float32, the library's default, holds a mixture without loss."""
    dtypes = {tensor.dtype for tensor in state_dict.values() if tensor.is_floating_point()}
    return dtypes.pop() if len(dtypes) == 1 else torch.float32
