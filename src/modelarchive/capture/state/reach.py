"""Whether a model can come to a function of torch that some library replaced on being imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from modelarchive.capture.state.swaps import text_of
from modelarchive.environment.installed import distribution_of
from modelarchive.syntax.nodes import dotted_name
from modelarchive.syntax.parse import parse
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive

_FUNCTIONAL = "torch.nn.functional"
#: Any model may run these, and they call torch's functions: `x.norm()` calls `torch.norm`.
_UNDERNEATH = (_FUNCTIONAL, "torch.functional", "torch._tensor")
#: How source that is only searched spells each of torch's modules.
_SPELLINGS = {"torch": "torch", "torch.nn": "nn", _FUNCTIONAL: "(F|functional)"}


@dataclass
class Reach:
    #: Gives the names that the model's strings spell.
    words: Callable[[], Collection[str]] = frozenset
    #: The dotted names in the model's source that start at a global or an import.
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    #: The classes of its objects. Source that is not archived has only its text searched.
    classes: Iterable[type] = ()

    def misses(self, owner: str, name: str, patch: object) -> bool:
        """Whether `patch`, which stands at `owner.name`, is a library's and is never called."""
        home = getattr(patch, "__globals__", {}).get("__name__") or getattr(patch, "__module__", 0)
        if owner not in _SPELLINGS or not isinstance(home, str) or comes_with_modelarchive(home):
            return False
        is_named = self._is_in_source(owner, name) or self._is_in_a_layer(owner, name)
        return not is_named and distribution_of(home) is not None

    def _is_in_source(self, owner: str, name: str) -> bool:
        # `x.select()` is not `torch.select`, unless `x` may be the module.
        if owner in self.names and (name in self.attributes or name in self.words()):
            return True
        return any(name in dotted.split(".") for dotted in self.names)

    def _is_in_a_layer(self, owner: str, name: str) -> bool:
        spelled = rf"\b{_SPELLINGS[owner]}\.{name}\b|from {owner} import (\([^)]*|.*)\b{name}\b"
        if any(re.search(spelled, text) for text in self._texts()):
            return True
        return owner == _FUNCTIONAL and name in _called_by_functional()

    def _texts(self) -> Iterator[str]:
        """The modules of its classes, less the other stock layers that are defined there."""
        ancestors = {ancestor for cls in self.classes for ancestor in cls.__mro__}
        held = {ancestor.__name__ for ancestor in ancestors}
        for module in {*_UNDERNEATH, *(str(ancestor.__module__) for ancestor in ancestors)}:
            for block in re.split(r"(?m)^(?=class |def )", text_of(module)):
                layer = module.startswith("torch.nn.modules.") and re.match(r"class (\w+)", block)
                if not layer or layer[1] in held:
                    yield block


@cache
def _called_by_functional() -> frozenset[str | None]:
    """What torch's functions call of one another."""
    calls = (node for node in ast.walk(parse(text_of(_FUNCTIONAL))) if isinstance(node, ast.Call))
    return frozenset(dotted_name(call.func) for call in calls)
