"""How a live model differs from the one that its config builds, and making it so again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn

from modelarchive import MigrationError
from modelarchive_migrations.transformers.patches import refuse_patches

#: What the libraries note on a model as they load and run it.
_BOOKKEEPING = frozenset(
    {"training", "name_or_path", "warnings_issued", "hf_device_map", "all_tied_weights_keys"}
    | {"is_loaded_in_4bit", "is_loaded_in_8bit", "max_seq_len_cached", "targeted_module_names"}
)
#: The private attributes that say which of peft's adapters a model has and runs.
_OF_ADAPTERS = ("_disable_adapters", "_active_adapter", "_hf_peft_config_loaded")
_MODULE_INTERNALS = frozenset(vars(nn.Module()))
_HOOK_TABLES = [name for name in vars(nn.Module()) if "hooks" in name]
_ABSENT = object()


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def is_under(name: str, paths: list[str]) -> bool:
    return any(name == path or name.startswith(path + ".") for path in paths)


def own_tensors(module: nn.Module) -> dict[str, torch.Tensor]:
    members = {**vars(module), **module._parameters, **module._buffers}
    return {name: value for name, value in members.items() if isinstance(value, torch.Tensor)}


def tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    return {
        joined(path, name): tensor
        for path, module in model.named_modules(remove_duplicate=False)
        for name, tensor in own_tensors(module).items()
    }


def put(model: nn.Module, name: str, tensor: torch.Tensor) -> None:
    """Use this very tensor, so that ties and an optimizer's references hold."""
    path, _, leaf = name.rpartition(".")
    owner = model.get_submodule(path)
    if leaf in owner._parameters and not isinstance(tensor, nn.Parameter):
        tensor = nn.Parameter(tensor, requires_grad=False)
    setattr(owner, leaf, tensor)


class Comparison:
    """Walks a live model beside a skeleton, which was built from its config alone."""

    def __init__(self, live: nn.Module, skeleton: nn.Module) -> None:
        #: The tensors of the parts that the config describes.
        self.tensors: dict[str, torch.Tensor] = {}
        #: The submodules that it does not, or None for one that was taken out.
        self.replaced: dict[str, nn.Module | None] = {}
        self._added: list[str] = []
        self._attributes: list[tuple[str, str, Any, str]] = []
        self._hooks: list[tuple[str, str, Any]] = []
        self._modes: dict[str, bool] = {"": live.training}
        self._classes: set[type] = set()
        self._live = live
        self._compare(live, skeleton, "")
        refuse_patches(self._classes)

    def sorted_tensors(
        self,
    ) -> tuple[dict[str, torch.Tensor], list[tuple[str, torch.Tensor]], list[str]]:
        """The state dict, the tensors outside it, and the keys in it that the config lacks.

        As a reducer's last argument, the state dict gives `inspect` and `export` its names.
        """
        everything = tensors_of(self._live)
        weights = {n: everything[n] for n in self._live.state_dict() if n in everything}
        derived = [(name, tensor) for name, tensor in self.tensors.items() if name not in weights]
        return weights, derived, [name for name in weights if name not in self.tensors]

    def alterations(self) -> dict[str, Any]:
        """The state for `apply`."""
        return {
            "replaced": self.replaced,
            "added": self._added,
            "attributes": self._attributes,
            "hooks": self._hooks,
            "modes": self._modes,
        }

    def _compare(self, live: nn.Module, skeleton: nn.Module, path: str) -> None:
        self._classes.add(type(live))
        built = own_tensors(skeleton)
        for name, tensor in own_tensors(live).items():
            if name in built:
                self.tensors[joined(path, name)] = tensor
            else:
                is_buffer = name in live._buffers
                is_saved = name not in live._non_persistent_buffers_set
                kind = ("buffer" if is_saved else "transient buffer") if is_buffer else "added"
                self._attributes.append((path, name, tensor, kind))
        self._attributes += [(path, *found) for found in altered_attributes(live, skeleton)]
        self._hooks += [(path, *found) for found in _added_hooks(live, skeleton)]
        for name in dict.fromkeys([*live._modules, *skeleton._modules]):
            child, twin, place = (
                live._modules.get(name),
                skeleton._modules.get(name),
                joined(path, name),
            )
            if child is None or twin is None or not _has_same_shape(child, twin):
                if child is not twin:
                    self.replaced[place] = child
                    self._added += [place] * (twin is None)
                continue
            if child.training != live.training:
                self._modes[place] = child.training
            self._compare(child, twin, place)


def _has_same_shape(live: nn.Module, skeleton: nn.Module) -> bool:
    tensors = own_tensors(live)
    is_sequence = isinstance(live, nn.ModuleList | nn.Sequential)
    return (
        type(live) is type(skeleton)
        # Layers that were cut from the end are listed one by one; any other edit renumbers them.
        and not (
            is_sequence and list(live._modules) != list(skeleton._modules)[: len(live._modules)]
        )
        and all(
            name in tensors and name in live._parameters and tensors[name].shape == tensor.shape
            for name, tensor in skeleton._parameters.items()
            if tensor is not None
        )
    )


def altered_attributes(live: object, skeleton: object) -> Iterator[tuple[str, Any, str]]:
    """Each has its name, its value, and whether it was "changed" or "added"."""
    for name, value in vars(live).items():
        built = vars(skeleton).get(name, _ABSENT)
        if name in _BOOKKEEPING or name in _MODULE_INTERNALS or isinstance(value, torch.Tensor):
            continue
        is_private = name.startswith("_") and name not in _OF_ADAPTERS
        if is_private and not (type(value) in (int, float) or isinstance(value, partial)):
            continue
        if not _is_same(value, built):
            is_kept = built is not _ABSENT and name != "gradient_checkpointing"
            yield name, value, "changed" if is_kept else "added"


def _is_same(live: Any, built: Any, depth: int = 6) -> bool:
    if live is built:
        return True
    if type(live) is not type(built) or depth == 0:
        return False
    if isinstance(live, dict):
        return live.keys() == built.keys() and all(
            _is_same(live[k], built[k], depth - 1) for k in live
        )
    if isinstance(live, list | tuple):
        pairs = zip(live, built, strict=False)
        return len(live) == len(built) and all(_is_same(*pair, depth - 1) for pair in pairs)
    if isinstance(live, FunctionType | MethodType):
        return getattr(live, "__code__", None) is getattr(built, "__code__", None)
    if isinstance(live, partial):
        return _is_same(
            (live.func, live.args, live.keywords), (built.func, built.args, built.keywords)
        )
    if isinstance(live, torch.Tensor | nn.Module):
        return True
    if hasattr(live, "to_dict"):
        return _is_same(live.to_dict(), built.to_dict())
    if (
        type(live).__eq__ is vars(object)["__eq__"]
        and hasattr(live, "__dict__")
        and not isinstance(live, type)
    ):
        return _is_same(vars(live), vars(built), depth - 1)
    equal = live == built
    return bool(equal.all() if hasattr(equal, "all") else equal)


def _added_hooks(live: nn.Module, skeleton: nn.Module) -> Iterator[tuple[str, Any]]:
    def code(hook: object) -> object:
        inner = getattr(hook, "hook", hook)
        return getattr(inner, "__code__", type(inner))

    # The library installs again, when it needs them, the hooks that collect hidden states.
    own = {
        key
        for table in _HOOK_TABLES
        for key, hook in vars(live)[table].items()
        if callable(hook)
        if code(hook) in map(code, vars(skeleton)[table].values())
        or "output_captur" in getattr(hook, "__qualname__", "")
    }
    for table in _HOOK_TABLES:
        if added := {key: hook for key, hook in vars(live)[table].items() if key not in own}:
            yield table, added


def apply(model: nn.Module, alterations: dict[str, Any]) -> None:
    """Raises `MigrationError` where today's model has no place for an alteration."""
    modules = dict(model.named_modules(remove_duplicate=False))
    lost = []
    for path, is_training in alterations["modes"].items():
        for part in modules[path].modules() if path in modules else ():
            part.training = is_training
    for path, module in alterations["replaced"].items():
        parent, _, name = path.rpartition(".")
        if parent not in modules or (path not in modules and path not in alterations["added"]):
            lost.append(path)
        elif module is None and isinstance(modules[parent], nn.ModuleList | nn.Sequential):
            del modules[parent]._modules[name]
        else:
            modules[parent]._modules[name] = module
    for path, name, value, kind in alterations["attributes"]:
        if path not in modules or (kind == "changed" and name not in vars(modules[path])):
            lost.append(joined(path, name))
        elif kind.endswith("buffer"):
            modules[path].register_buffer(name, value, persistent=kind == "buffer")
        else:
            setattr(modules[path], name, value)
    for path, table, hooks in alterations["hooks"]:
        if path in modules:
            vars(modules[path])[table].update(hooks)
        else:
            lost.append(f"the hooks of {path}")
    if lost:
        raise MigrationError(
            f"This {type(model).__name__} was altered in places that it no longer has.",
            lost,
            "Load it with the release of the library that saved it.",
        )
