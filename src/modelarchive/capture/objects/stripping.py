"""`strip=`: which attributes of which live objects to leave out."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

#: Where a module keeps the attributes that it registers.
REGISTRIES = ("_parameters", "_buffers", "_modules")


def _members(owner: object) -> dict[str, tuple[Any, Any]]:
    """What a dotted path can name in `owner`: the key and value, by their label."""
    if isinstance(owner, list | tuple):
        return {str(index): (index, item) for index, item in enumerate(owner)}
    members = dict(getattr(owner, "__dict__", {}))
    for registry in REGISTRIES:
        if isinstance(members.get(registry), Mapping):
            members.update(members[registry])
    if isinstance(owner, Mapping):
        members.update(owner)
    return {str(key): (key, value) for key, value in members.items()}


class Strip:
    """A bare name is that attribute of any object. A dotted path starts at the root."""

    def __init__(self, root: object, patterns: Iterable[str]) -> None:
        self._patterns = list(patterns)
        self._anywhere = {pattern: pattern for pattern in self._patterns if "." not in pattern}
        self._by_owner: dict[int, dict[Any, str]] = {}
        self._matched: set[str] = set()
        for pattern in self._patterns:
            self._follow(root, pattern)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def _follow(self, owner: object, pattern: str) -> None:
        rest = pattern
        while rest not in (members := _members(owner)):
            # A state dict's keys have dots of their own.
            step = max((s for s in members if rest.startswith(s + ".")), key=len, default=None)
            if step is None:
                return
            owner, rest = members[step][1], rest[len(step) + 1 :]
        self._by_owner.setdefault(id(owner), {})[members[rest][0]] = pattern

    def entries(self, owner: object, entries: dict[Any, Any]) -> dict[Any, Any]:
        """A mapping's entries, less those that a path names."""
        return self._without(entries, self._by_owner.get(id(owner), {}))

    def state(self, owner: object, state: Any) -> Any:
        """An object's state, less the stripped attributes. `state` itself is not changed."""
        if type(state) is tuple and len(state) == 2:
            return tuple(self.state(owner, part) for part in state)
        if not isinstance(state, dict):
            return state
        names = self._anywhere | self._by_owner.get(id(owner), {})
        state = self._without(state, names)
        for key in REGISTRIES:
            registry = state.get(key)
            if isinstance(registry, dict) and not names.keys().isdisjoint(registry):
                state = {**state, key: self._without(registry, names)}
        return state

    def _without(self, mapping: dict[Any, Any], names: dict[Any, str]) -> dict[Any, Any]:
        if found := [name for name in names if name in mapping]:
            mapping = copy.copy(mapping)
            for name in found:
                del mapping[name]
                self._matched.add(names[name])
        return mapping

    def unmatched(self) -> list[str]:
        return [pattern for pattern in self._patterns if pattern not in self._matched]
