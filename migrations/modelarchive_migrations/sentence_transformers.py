"""A sentence-transformers model is stored as the files of its `save`, and the models inside it.

Archives name `rebuild_model`, `finish_model` and `load_folder`, so those stay for good.
"""

from __future__ import annotations

import copy
import importlib
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from modelarchive import register_reducer
from modelarchive_migrations.transformers.alterations import (
    Comparison,
    apply,
    joined,
    put,
    tensors_of,
)
from modelarchive_migrations.transformers.files import (
    Files,
    Places,
    device_of,
    files_under,
    inside,
    is_published_by,
    place_in,
    published,
    refuse_remote_code,
    settings_in,
    unpacked,
    written_by,
)
from modelarchive_migrations.transformers.models import stored_as_a_pickle
from modelarchive_migrations.transformers.tokenizer import (
    check,
    follow_files,
    lower_first,
    probes_of,
    set_backend,
    with_settings,
)

_LIBRARY = "sentence_transformers"
_BOOKKEEPING = frozenset({"model_card_data", "module_kwargs", "training", "kernel_config"})


def _is_transformer(module: nn.Module | None) -> bool:
    return any(base.__name__ == "PreTrainedModel" for base in type(module).__mro__)


def _outer_modules(module: nn.Module, path: str = "") -> dict[str, Any]:
    """All but the models of transformers, which their own reducer stores."""
    found = {path: module}
    for name, child in module.named_children():
        if not _is_transformer(child):
            found |= _outer_modules(child, joined(path, name))
    return found


def _holders_in(model: nn.Module) -> dict[str, tuple[Any, str]]:
    """By path, each module that holds a model of transformers, and that model's name in it."""
    return {
        path: (module, name)
        for path, module in _outer_modules(model).items()
        for name, child in module.named_children()
        if _is_transformer(child)
    }


def _objection(model: nn.Module) -> str | None:
    for path, module in _outer_modules(model).items():
        if type(module).__module__.partition(".")[0] not in (_LIBRARY, "torch"):
            return f"its files cannot describe the {type(module).__name__} in it"
        if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
            return f"{path or 'it'} has a hook or a `forward` of its own"
    for holder, name in _holders_in(model).values():
        inner = holder._modules[name]
        if not is_published_by("transformers", type(inner)) or hasattr(inner, "peft_config"):
            return f"its {type(inner).__name__} has code or an adapter of its own"
        tokenizer = getattr(holder, "tokenizer", None)
        if tokenizer is not None and not is_published_by("transformers", type(tokenizer)):
            return f"its {type(tokenizer).__name__} has code of its own"
    return None if getattr(model, "backend", "torch") == "torch" else "it does not run on torch"


def _saved(model: Any) -> tuple[Files, dict[str, str]]:
    """Its files without the inner models', and by holder the subfolder that those would be in."""
    written: dict[str, str] = {}
    subfolders: dict[str, str] = {}

    def twin_of(module: Any, path: str) -> Any:
        twin = object.__new__(type(module))
        vars(twin).update(vars(module))
        if _is_transformer(module):
            holder = path.rpartition(".")[0]
            vars(twin)["save_pretrained"] = lambda at, **_: written.setdefault(holder, at)
        else:
            children = module._modules.items()
            vars(twin)["_modules"] = {n: m and twin_of(m, joined(path, n)) for n, m in children}
        return twin

    def save(folder: str) -> None:
        twin_of(model, "").save(folder, create_model_card=False)
        for holder, at in written.items():
            subfolders[holder] = Path(os.path.relpath(at, folder)).as_posix()

    return written_by(save), subfolders


def _alterations(model: Any) -> dict[str, dict[str, Any]]:
    """By path, what `apply` must do to a module, since its files give layers by class alone."""
    found = {}
    for path, module in _outer_modules(model).items():
        if path and module._modules and hasattr(module, "save") and not _holders_in(module):
            with unpacked({}) as folder:
                module.save(str(folder))
                fresh = module.load(str(folder))
            altered = Comparison(module, fresh).alterations()
            altered["attributes"] = [a for a in altered["attributes"] if a[0] or callable(a[2])]
            # What would fail on loading fails now.
            apply(fresh, altered)
            if altered["replaced"] or altered["attributes"]:
                found[path] = altered
    if (function := vars(model).get("activation_fn")) is not None:
        is_stock = type(function).__module__.startswith("torch.nn.")
        if not is_stock or function.extra_repr():
            changed = [("", "activation_fn", function, "changed")]
            found[""] = {"replaced": {}, "attributes": changed, "hooks": [], "modes": {}}
    return found


@register_reducer(
    "sentence_transformers.SentenceTransformer",
    "sentence_transformers.SparseEncoder",
    "sentence_transformers.CrossEncoder",
    "sentence_transformers.MultiVectorEncoder",
)
def reduce_model(model: Any) -> tuple[Any, ...] | None:
    # Before release 5.4 a CrossEncoder only held a model and a tokenizer, which have reducers.
    if not isinstance(model, nn.Sequential) or not is_published_by(_LIBRARY, type(model)):
        return None
    if objection := _objection(model):
        stored_as_a_pickle(model, objection)
        return None
    inner, probes = {}, {}
    try:
        files, subfolders = _saved(model)
        alterations = _alterations(model)
        for path, (holder, name) in _holders_in(model).items():
            inner[path] = (subfolders[path], holder._modules[name])
            if (config := inside(subfolders[path], "tokenizer_config.json")) in files:
                files[config] = with_settings(holder.tokenizer, files[config])
                probes[path] = probes_of(holder.tokenizer)
    except Exception as error:
        stored_as_a_pickle(model, f"its own files do not bring it back ({error})")
        return None
    tensors = tensors_of(model)
    weights = {name: tensors[name] for name in model.state_dict() if name in tensors}
    state = {
        "attributes": {
            name: value
            for name, value in vars(model).items()
            if not name.startswith("_") and name not in _BOOKKEEPING
        },
        "modes": {path: module.training for path, module in _outer_modules(model).items()},
        "probes": probes,
        "alterations": alterations,
    }
    arguments = (importlib.import_module(_LIBRARY), type(model).__name__, files, inner, weights)
    return rebuild_model, arguments, state, None, None, finish_model


def _opened(library: Any, name: str, folder: Path, **options: Any) -> Any:
    return published(library, name)(str(folder), device="cpu", local_files_only=True, **options)


def _keep_lower_case(holder: Any) -> None:
    """Release 6 lowers the case in the tokenizer, whose steps have just been replaced."""
    if getattr(holder, "do_lower_case", False) and holder.tokenizer.is_fast:
        lower_first(holder.tokenizer)


def rebuild_model(
    library: Any,
    name: str,
    files: Files,
    inner: dict[str, tuple[str, Any]],
    state_dict: dict[str, torch.Tensor],
) -> Any:
    """The library's loader reads copies of the inner models, and the true ones then go in."""
    with unpacked(files) as folder:
        for subfolder, transformer in inner.values():
            twin = copy.copy(transformer)
            twin.config = copy.deepcopy(transformer.config)
            twin.save_pretrained(place_in(folder, inside(subfolder, "config.json")).parent)
        # A part that was replaced by hand need not fit the config.
        model = _opened(library, name, folder, model_kwargs={"ignore_mismatched_sizes": True})
    holders = _holders_in(model)
    for path, (subfolder, transformer) in inner.items():
        holder, attribute = holders[path]
        holder._modules[attribute] = transformer
        if (text := files.get(inside(subfolder, "tokenizer.json"))) and holder.tokenizer.is_fast:
            set_backend(holder.tokenizer, text.decode())
    for key, tensor in tensors_of(model).items():
        if key in state_dict and state_dict[key].shape == tensor.shape:
            put(model, key, state_dict[key])
    return model


def finish_model(model: Any, state: dict[str, Any]) -> None:
    for name, value in state["attributes"].items():
        if name == "truncate_dim" or not hasattr(model, name):
            setattr(model, name, value)
    for path, altered in state["alterations"].items():
        apply(model.get_submodule(path), altered)
    for path, module in _outer_modules(model).items():
        module.training = state["modes"].get(path, state["modes"][""])
    for path, (holder, _) in _holders_in(model).items():
        if path in state["probes"]:
            check(holder.tokenizer, state["probes"][path])
            _keep_lower_case(holder)


def load_folder(
    library: Any,
    files: Files,
    remote_classes: list[str],
    places: Places,
    state_dict: dict[str, torch.Tensor],
) -> Any:
    refuse_remote_code(remote_classes)
    kind = settings_in(files, "config_sentence_transformers.json").get("model_type")
    with unpacked(files, places, state_dict) as folder:
        model = _opened(library, kind or "SentenceTransformer", folder)
    subfolders = {module["name"]: module["path"] for module in settings_in(files, "modules.json")}
    for path, (holder, _) in _holders_in(model).items():
        if path in subfolders and getattr(holder, "tokenizer", None) is not None:
            own = files_under(subfolders[path], files)
            follow_files(holder.tokenizer, own, lowers=getattr(holder, "do_lower_case", False))
    return model.to(device_of(state_dict)).eval()
