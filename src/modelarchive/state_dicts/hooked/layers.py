"""The old layer that one hook is given: a state dict's entries, around the built layer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, MutableMapping
from functools import cached_property
from typing import Any

import torch

from modelarchive.graph.nodes import Name
from modelarchive.hooks.subjects.calls import Context
from modelarchive.hooks.subjects.views import Module, Submodules, is_live_layer
from modelarchive.restore.importer import namespace_of
from modelarchive.state_dicts.hooked.attributes import Attributes, Inquiry, NotSaved, Unknown
from modelarchive.state_dicts.hooked.entries import Entries, is_same, joined, slots_of, split


def class_name(cls: type) -> str:
    """As its source spells it."""
    namespace = namespace_of(cls.__module__)
    module = namespace.plain_name(cls.__module__) if namespace else cls.__module__
    return str(Name(module, cls.__qualname__))


class NoSuchTensor(KeyError):
    """A hook asked for a tensor that the state dict does not have."""


class _Tensors(MutableMapping[str, Any]):
    """Each is copied when it is first read, so that a hook may edit it in place."""

    def __init__(self, saved: Entries) -> None:
        self.saved, self.current = saved, dict(saved)
        self._copied: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self.current:
            raise NoSuchTensor(name)
        if name not in self._copied and torch.is_tensor(value := self.current[name]):
            self[name] = value.detach().clone()
        return self.current[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.current[name] = value
        self._copied.add(name)

    def __delitem__(self, name: str) -> None:
        if name not in self.current:
            raise NoSuchTensor(name)
        del self.current[name]

    def __contains__(self, name: object) -> bool:
        return name in self.current

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.current))

    def __len__(self) -> int:
        return len(self.current)

    def outcome(self) -> Iterator[tuple[str, Any]]:
        """A tensor that is as it was saved is that very tensor."""
        for name, value in self.current.items():
            if isinstance(value, Unknown):
                raise NotSaved
            if value is not None:
                value = torch.as_tensor(value).detach()
            saved = self.saved.get(name)
            is_intact = name not in self._copied or is_same(value, saved)
            yield name, saved if is_intact else value


class _Registry(MutableMapping[str, Any]):
    """`_parameters` or `_buffers`. A name that the built layer lacks may have been in either."""

    def __init__(self, tensors: _Tensors, others: set[str]) -> None:
        self._tensors, self._others = tensors, others

    def __getitem__(self, name: str) -> Any:
        return self._tensors[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._tensors[name] = value

    def __delitem__(self, name: str) -> None:
        del self._tensors[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._tensors if name not in self._others)

    def __len__(self) -> int:
        return len(list(iter(self)))


class _Submodules(Submodules):
    """A child without tensors leaves no trace in a state dict, so any name may have been one."""

    def __init__(self, state: Attributes, empty_layer: Callable[[str], Layer]) -> None:
        super().__init__(state)
        self._empty_layer = empty_layer

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            self._children[name] = self._empty_layer(name)
        return super().__getitem__(name)

    def __delitem__(self, name: str) -> None:
        if name in self:
            super().__delitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        return default[0] if default and name not in self else super().pop(name)


class Layer(Module):
    """`known` has the attributes that earlier hooks left, by path. `built` may not exist."""

    def __init__(
        self,
        context: Context,
        built: torch.nn.Module | None,
        entries: Entries,
        known: dict[str, Attributes],
        inquiry: Inquiry,
        path: str = "",
    ) -> None:
        name = class_name(torch.nn.Module if built is None else type(built))
        super().__init__(context, name, name, lambda part: [], from_state_dict=True)
        self._built, self._entries, self._path = built, entries, path
        self._known, self._inquiry = known, inquiry
        self._slots = {} if built is None else slots_of(built)

    @property
    def tensors(self) -> MutableMapping[str, Any]:
        return self._tensors

    @property
    def state(self) -> Any:
        return self._attributes

    @state.setter
    def state(self, value: Any) -> None:
        if value is not self._attributes:
            entries = dict(value)
            for name in set(self._attributes) - entries.keys():
                del self._attributes[name]
            self._attributes.update(entries)

    @cached_property
    def _attributes(self) -> Attributes:
        attributes = self._known.get(self._path)
        if attributes is None:
            attributes = Attributes(self._built, self._path, self._inquiry)
        attributes.holder = self._holder
        return attributes

    @cached_property
    def _split(self) -> tuple[Entries, dict[str, Entries]]:
        return split(self._entries)

    @cached_property
    def _tensors(self) -> _Tensors:
        """A state dict leaves out the slots that hold None."""
        empty = {name: None for name, value in self._slots.items() if value is None}
        own = self._split[0]
        return _Tensors(empty | {n: v for n, v in own.items() if v is None or torch.is_tensor(v)})

    @cached_property
    def _children(self) -> dict[str, Any]:
        saved, built = self._split[1], {} if self._built is None else self._built._modules
        stateless = [
            n for n, child in built.items() if child is not None and not child.state_dict()
        ]
        names = [*(name for name in built if name in saved or name in stateless), *saved]
        return {name: self._child(name) for name in dict.fromkeys(names)}

    def _child(self, name: str) -> Layer:
        built = None if self._built is None else self._built._modules.get(name)
        entries, path = self._split[1].get(name, {}), joined(self._path, name)
        return Layer(self._context, built, entries, self._known, self._inquiry, path)

    def _submodules(self) -> Submodules:
        return _Submodules(self._attributes, self._child)

    def _holder(self, name: str) -> Any:
        if name == "_modules":
            return self._children
        other = "_buffers" if name == "_parameters" else "_parameters"
        return _Registry(self._tensors, set(getattr(self._built, other, ())))

    def outcome(self, known: dict[str, Attributes], path: str = "") -> Entries:
        """The entries as the hook left them. Its attributes are put in `known`, by new path."""
        if "_attributes" in vars(self):
            known[path] = self._attributes
        if "_tensors" not in vars(self) and "_children" not in vars(self):
            return self._entries
        own, saved = self._split
        entries = {name: value for name, value in own.items() if name not in self._tensors.saved}
        for name, value in self._tensors.outcome():
            if value is not None or self._slots.get(name) is not None:
                entries[name] = value
        return entries | _of_children(vars(self).get("_children", saved), known, path)


def _of_children(children: dict[str, Any], known: dict[str, Attributes], path: str) -> Entries:
    entries: Entries = {}
    for name, child in children.items():
        if isinstance(child, Layer):
            child = child.outcome(known, joined(path, name))
        elif is_live_layer(child):
            child = _of_new_layer(child, known, joined(path, name))
        entries |= {f"{name}.{key}": value for key, value in (child or {}).items()}
    return entries


def _of_new_layer(layer: Any, known: dict[str, Attributes], path: str) -> Entries:
    if not _holds_saved_layers(layer):
        return dict(layer.state_dict())
    childless = copy.copy(layer)
    childless._modules = {}
    return dict(childless.state_dict()) | _of_children(layer._modules, known, path)


def _holds_saved_layers(layer: Any) -> bool:
    children = layer._modules.values()
    return any(isinstance(c, Layer) or (c is not None and _holds_saved_layers(c)) for c in children)
