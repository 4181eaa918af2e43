"""`upgrade`: from a model's archived classes to today's."""

from __future__ import annotations

import copy
import importlib
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from types import FunctionType
from typing import Any

from modelarchive.errors import ArchiveWarning, MigrationError
from modelarchive.restore.importer import Namespace, namespace_of
from modelarchive.restore.persistence import is_marked, marked_classes


def upgrade(obj: Any) -> Any:
    """A copy of `obj` made of the classes that can be imported now, with the same weights.

    An instance of a persistent class is made anew from its `init_args` and `init_kwargs`, and
    gets every parameter and buffer of the old one. Any other keeps its attributes as they are.
    A submodule, attribute or hook that was changed after `__init__` is named in a warning.

    Raises:
        MigrationError: A class cannot be imported, or tensors do not fit. It lists them all.
    """
    import torch

    upgrader = _Upgrader()
    # Initialising weights that are about to be replaced must not move the caller's stream.
    with torch.random.fork_rng(devices=[]):
        new = upgrader.convert(obj, "")
    if upgrader.problems:
        raise MigrationError(
            "The old weights do not fit the live classes.",
            upgrader.problems,
            "Keep using the loaded model, or rename and reshape its weights with "
            "register_module_loader and load it again.",
        )
    return new


def _live(module: str, qualname: str) -> Any:
    local = [
        cls
        for cls in marked_classes()
        if "<locals>" in qualname and (cls.__module__, cls.__qualname__) == (module, qualname)
    ]
    if local:
        return local[-1]
    try:
        return reduce(getattr, qualname.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise MigrationError(
            f"There is no live {module}.{qualname} to upgrade to: {error}.",
            remedy="Put today's code on sys.path.",
        ) from error


def _live_twin(value: Any) -> Any:
    namespace = namespace_of(value.__module__)
    if namespace is None or namespace.plain_name(value.__module__).startswith(_GENERATED):
        return value
    return _live(namespace.plain_name(value.__module__), value.__qualname__)


#: Modules that modelarchive wrote, of which there is no live version.
_GENERATED = ("persistent_", "_adapters", "_from_")


class _LiveClasses:
    """Takes a namespace's place while `deepcopy` makes instances of its classes."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def class_for(self, key: str) -> Any:
        return _live_twin(self._namespace.resolve(*key.split(":")))


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, partial):
        yield from {"func": value.func, "args": value.args, "keywords": value.keywords}.items()
    elif not isinstance(value, type | FunctionType | type(sys)):
        yield from getattr(value, "__dict__", {}).items()


class _Upgrader:
    def __init__(self) -> None:
        self.problems: list[str] = []
        #: What `deepcopy` puts in the place of each old object.
        self._memo: dict[int, Any] = {}
        self._seen: dict[int, Any] = {}
        #: The new objects that hold no old function or class.
        self._finished: dict[int, Any] = {}

    def convert(self, root: Any, place: str) -> Any:
        pending = [(place, root)]
        for at, value in pending:
            if id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if isinstance(value, type | FunctionType):
                if "<" not in value.__qualname__:
                    self._memo[id(value)] = _live_twin(value)
            elif is_marked(type(value)) and hasattr(value, "init_args"):
                self._memo[id(value)] = self._rebuild(value, at)
            else:
                if namespace := namespace_of(type(value).__module__):
                    self._memo[id(namespace)] = _LiveClasses(namespace)
                for key, part in _parts(value):
                    pending.append((at if key == "_modules" else f"{at}{key}.", part))
        return self._with_twins(copy.deepcopy(root, self._memo))

    def _with_twins(self, value: Any) -> Any:
        """Since Python 3.14, `deepcopy` keeps functions and classes without asking its memo."""
        if isinstance(value, type | FunctionType):
            return self._memo.get(id(value), value)
        if id(value) in self._finished or (
            id(value) in self._seen and not isinstance(value, tuple)
        ):
            return value
        if not isinstance(value, tuple):
            self._finished[id(value)] = value
        parts = dict(_parts(value))
        twins = {key: self._with_twins(part) for key, part in parts.items()}
        changed = {key: twin for key, twin in twins.items() if twin is not parts[key]}
        if changed and isinstance(value, tuple):
            return tuple.__new__(type(value), twins.values())
        if changed and isinstance(value, partial):
            value.__setstate__((*twins.values(), vars(value)))  # type: ignore[attr-defined]
        elif changed:
            holder: Any = value if isinstance(value, Mapping | list) else vars(value)
            for key, twin in changed.items():
                holder[key] = twin
        return value

    def _rebuild(self, old: Any, place: str) -> Any:
        args, kwargs = self.convert((old.init_args, dict(old.init_kwargs)), place)
        cls = _live_twin(type(old))
        try:
            new = cls(*args, **kwargs)
        except Exception as error:
            raise MigrationError(
                f"The live {cls.__qualname__} cannot be made from the recorded arguments: "
                f"{type(error).__name__}: {error}",
                remedy="Correct `_init_args` and `_init_kwargs` in an import hook's `meta.state`.",
            ) from error
        self._finished[id(new)] = new
        if hasattr(old, "named_parameters"):
            self._carry(old, new, place)
            if lost := _altered(old):
                warnings.warn(
                    f"{', '.join(place + name for name in lost)} changed after the old "
                    f"{cls.__qualname__} was made, and the new one is as its `__init__` leaves it. "
                    "Make those changes again.",
                    ArchiveWarning,
                    stacklevel=2,
                )
        return new

    def _carry(self, old: Any, new: Any, place: str) -> None:
        olds, news = _tensors(old), _tensors(new)
        modules = dict(new.named_modules(remove_duplicate=False))
        given: dict[int, Any] = {}
        for name, tensor in olds.items():
            owner, _, leaf = name.rpartition(".")
            target = news.get(name)
            if target is None and leaf in getattr(modules.get(owner), "_buffers", ()):
                modules[owner]._buffers[leaf] = tensor.clone()
            elif target is None:
                self.problems.append(f"{place}{name} has no place in the live class")
            elif target.shape != tensor.shape:
                shapes = f"{list(tensor.shape)}, and the live class wants {list(target.shape)}"
                self.problems.append(f"{place}{name} has the shape {shapes}")
            elif self._memo.get(id(tensor), target) is not target:
                setattr(modules[owner], leaf, self._memo[id(tensor)])
            elif given.setdefault(id(target), tensor) is not tensor and not tensor.equal(target):
                self.problems.append(f"{place}{name} is tied to a tensor that had other values")
            else:
                target.requires_grad_(False).data = tensor.detach().clone()
                self._memo[id(tensor)] = target.requires_grad_(tensor.requires_grad)
        self.problems += [f"{place}{name} is new" for name in news if name not in olds]
        new.train(old.training)
        for name, module in old.named_modules():
            if name in modules:
                modules[name].training = module.training
                self._memo.setdefault(id(module), modules[name])
                _carry_plain_tensors(module, modules[name])
                if _has_extra_state(module) and _has_extra_state(modules[name]):
                    modules[name].set_extra_state(copy.deepcopy(module.get_extra_state()))


def _tensors(module: Any) -> dict[str, Any]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def _carry_plain_tensors(old: Any, new: Any) -> None:
    import torch

    for name, tensor in vars(old).items():
        target = vars(new).get(name)
        if type(tensor) is type(target) is torch.Tensor and tensor.shape == target.shape:
            vars(new)[name] = tensor.detach().clone()


def _outline(model: Any) -> dict[str, object]:
    """The kinds of its modules, their plain attributes and how many hooks they have."""
    found: dict[str, object] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        found[path] = type(module).__name__
        for name, value in vars(module).items():
            if name in ("_forward_hooks", "_forward_pre_hooks"):
                found[f"{path}.{name}".lstrip(".")] = len(value)
            elif type(value) in (bool, int, float, str) and name[0] != "_" and name != "training":
                found[f"{path}.{name}".lstrip(".")] = repr(value)
    return found


def _altered(old: Any) -> list[str]:
    """Where a module differs from one that its own class makes from the same arguments."""
    import torch

    arguments = (old.init_args, dict(old.init_kwargs))
    for device in ("meta", "cpu"):
        args, kwargs = copy.deepcopy(arguments)
        with suppress(Exception), torch.device(device):
            made, found = _outline(type(old)(*args, **kwargs)), _outline(old)
            return [name for name in made | found if made.get(name) != found.get(name)]
    return []


def _has_extra_state(module: Any) -> bool:
    import torch

    return type(module).get_extra_state is not torch.nn.Module.get_extra_state
