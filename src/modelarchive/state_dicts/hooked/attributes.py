"""`module.state` for a layer whose attributes were not saved."""

from __future__ import annotations

import copy
import inspect
import operator
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn

import torch

from modelarchive.hooks.subjects.views import REGISTRIES, StandIn

_HOLDERS = (*REGISTRIES, "_modules")


class Question(NamedTuple):
    """What a hook asked of an old layer, and only the built one can answer."""

    attributes: Attributes
    name: str
    about: Literal["presence", "value"]

    @property
    def key(self) -> Supposition:
        return self.attributes.path, self.name, self.about


#: The path of a layer, an attribute and what about it was otherwise than in the built layer.
Supposition = tuple[str, str, str]


@dataclass
class Inquiry:
    """What one run of the hooks supposes of the old attributes, and what they ask of them."""

    supposed: frozenset[Supposition] = frozenset()
    asked: list[Question] = field(default_factory=list)


class NotSaved(Exception):
    """A hook computes a tensor from an attribute whose value is unknown."""


def _comparing(compare: Callable[[Any, Any], Any]) -> Callable[[Unknown, Any], bool]:
    return lambda self, other: bool(self._answer(lambda value: compare(value, other)))


class Unknown(StandIn):
    """A value that the file does not hold. `outcome` settles a test of it, given as a function."""

    def __init__(self, outcome: Callable[[Callable[[Any], Any]], bool]) -> None:
        vars(self)["_answer"] = outcome

    def __bool__(self) -> bool:
        return bool(self._answer(bool))

    def __index__(self) -> int:
        """Each answer gives another number, so whatever depends on it comes out differently."""
        return 2 if self else 1

    def __float__(self) -> float:
        return float(self.__index__())

    def __iter__(self) -> Iterator[Any]:
        return iter([self] * len(self))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotSaved

    __len__ = __index__
    __eq__, __ne__ = _comparing(operator.eq), _comparing(operator.ne)
    __lt__, __le__ = _comparing(operator.lt), _comparing(operator.le)
    __gt__, __ge__ = _comparing(operator.gt), _comparing(operator.ge)
    __contains__ = _comparing(operator.contains)
    __hash__ = object.__hash__


def is_plain(value: Any) -> bool:
    """Whether a hook would see the same in a saved layer."""
    if isinstance(value, dict):
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float | complex | str | bytes | torch.Tensor)


def is_equal(first: Any, second: Any) -> bool:
    """For plain values."""
    if torch.is_tensor(first) or torch.is_tensor(second):
        return torch.is_tensor(first) and torch.is_tensor(second) and torch.equal(first, second)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(is_equal, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_equal(first[k], second[k]) for k in first)
    return bool(first == second)


def defaults_of(cls: type) -> dict[str, Any]:
    """The plain defaults of its constructors. A base's count, since a subclass passes them on."""
    constructors = filter(inspect.isfunction, (vars(each).get("__init__") for each in cls.__mro__))
    parameters = (p for each in constructors for p in inspect.signature(each).parameters.values())
    return {each.name: each.default for each in parameters if is_plain(each.default)}


def _copied(value: Any) -> Any:
    """So that a hook which is only being tried cannot alter the model."""
    if torch.is_tensor(value):
        return value.detach().clone()
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return copy.copy(value)


class Attributes(MutableMapping[str, Any]):
    """The built layer's attributes, except where the inquiry supposes otherwise."""

    def __init__(self, built: torch.nn.Module | None, path: str, inquiry: Inquiry) -> None:
        self.path, self._inquiry = path, inquiry
        self.built, self._class = vars(built) if built is not None else {}, type(built)
        #: Gives the parameters, the buffers or the children, as the running hook sees them.
        self.holder: Callable[[str], Any] = lambda name: {}
        #: The copies of built values that hooks have read, and may have edited in place.
        self.read: dict[str, Any] = {}
        self.written: dict[str, Any] = {}
        self.removed: set[str] = set()

    def was_passed(self, name: str) -> bool:
        """Whether the built value is not the default of the constructor's argument of that name."""
        defaults, value = defaults_of(self._class), self.built.get(name)
        if name not in defaults or name not in self.built or not is_plain(value):
            return False
        # Layers turn a number into one for each dimension.
        items = value if type(value) is tuple and value else [value]
        is_repeated = all(is_equal(item, defaults[name]) for item in items)
        return not (is_repeated or is_equal(value, defaults[name]))

    def _is_otherwise(self, name: str, about: Literal["presence", "value"]) -> bool:
        self._inquiry.asked.append(question := Question(self, name, about))
        return question.key in self._inquiry.supposed

    def __contains__(self, name: object) -> bool:
        if name in _HOLDERS or name in self.written:
            return True
        if name in self.removed or not isinstance(name, str):
            return False
        return (name in self.built) != self._is_otherwise(name, "presence")

    def __getitem__(self, name: str) -> Any:
        if name in _HOLDERS:
            return self.holder(name)
        if name in self.written:
            return self.written[name]
        if name in self.removed:
            raise KeyError(name)
        is_otherwise = self._is_otherwise(name, "value")
        if name not in self.built or not is_plain(value := self.built[name]):
            return Unknown(lambda test: is_otherwise)
        if is_otherwise:
            return Unknown(lambda test: not test(value))
        return self.read.setdefault(name, _copied(value))

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in _HOLDERS:
            self.written[name] = value
        elif value is not (holder := self.holder(name)):
            entries = dict(value)
            holder.clear()
            holder.update(entries)

    def __delitem__(self, name: str) -> None:
        self.written.pop(name, None)
        self.removed.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter({**{n: None for n in self.built if n not in self.removed}, **self.written})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if default and name not in self:
            return default[0]
        value = self[name]
        del self[name]
        return value

    def outcome(self) -> dict[str, Any]:
        """What the hooks have assigned or edited."""
        edited = {n: v for n, v in self.read.items() if not is_equal(v, self.built[n])}
        return {n: v for n, v in edited.items() if n not in self.removed} | self.written
