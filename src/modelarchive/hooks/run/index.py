"""Which hooks a name, or a method's bare name, concerns."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from modelarchive.hooks.registry import USER, Hook
from modelarchive.hooks.run.libraries import Libraries
from modelarchive.hooks.targets import (
    OPERATORS,
    OPS,
    class_of_method,
    last_part,
    without_overload,
)
from modelarchive.syntax.imports import lineage


class Match(NamedTuple):
    hook: Hook
    #: The part of the name that is the hook's target. A rename reaches what is under its target.
    prefix: str
    #: The hooks of packs that this one, the user's, takes the place of.
    overrides: tuple[Hook, ...] = ()


def trigger_of(hook: Hook) -> str:
    """A word that source must hold for the hook to apply. Empty if there is none."""
    if hook.kind == "import" or hook.name in OPERATORS:
        return ""
    return last_part(without_overload(hook.name))


@lru_cache(maxsize=4)
def _tables(hooks: tuple[Hook, ...]) -> tuple[dict[str, list[Hook]], dict[str, list[Hook]]]:
    """By last word and by module. Most loads have the same hooks, so they share these."""
    by_word: dict[str, list[Hook]] = defaultdict(list)
    by_module: dict[str, list[Hook]] = defaultdict(list)
    for hook in hooks:
        if hook.kind != "import":
            for module in lineage(hook.name)[:-1]:
                by_module[module].append(hook)
            by_word[last_part(without_overload(hook.name))].append(hook)
    return by_word, by_module


class Index:
    def __init__(self, hooks: list[Hook], libraries: Libraries) -> None:
        self._libraries = libraries
        self._by_word, self._by_module = _tables(tuple(hooks))
        self._matches: dict[str, list[Match]] = {}

    def matches(self, name: str) -> list[Match]:
        """The hooks for a dotted name, in order."""
        if name not in self._matches:
            found = [
                Match(hook, prefix)
                for prefix in lineage(name)
                for hook in self._by_word.get(last_part(prefix), ())
                if self._concerns(hook, prefix, name)
            ]
            self._matches[name] = self._ranked(found)
        return self._matches[name]

    def method_matches(self, method: str) -> list[Match]:
        """The hooks for a method of that name on any class."""
        if (key := f".{method}") not in self._matches:
            hooks = [
                hook
                for hook in self._by_word.get(method, ())
                if hook.kind != "module" and class_of_method(hook.name)
            ]
            self._matches[key] = self._ranked([Match(hook, hook.name) for hook in hooks])
        return self._matches[key]

    def under(self, module: str) -> list[Hook]:
        """The hooks for the members of a module."""
        return self._by_module.get(module, [])

    def _concerns(self, hook: Hook, prefix: str, name: str) -> bool:
        if hook.name.startswith(OPS):
            return hook.name in (name, without_overload(name), f"{name}.default")
        if prefix != name and hook.kind != "rename":
            return False
        return self._libraries.are_same(hook.name, prefix)

    def _ranked(self, found: list[Match]) -> list[Match]:
        # Of one hook's targets, several may be the same thing. The one that is spelled so wins.
        found.sort(key=lambda match: (match.hook.order, match.hook.name != match.prefix))
        distinct: dict[object, Match] = {}
        for match in found:
            hook = match.hook
            action = id(hook.function) if hook.function else match.prefix
            distinct.setdefault((hook.pack, hook.boundary, hook.when, action), match)
        ranked = list(distinct.values())
        for own in [match for match in ranked if match.hook.pack == USER]:
            rivals = [match for match in ranked if _is_rival(own, match)]
            replaced = [match for match in rivals if match.hook.boundary == own.hook.boundary]
            # Whatever its boundary, a pack's stand-in would leave the user's hook nothing to see.
            passed = [match for match in rivals if self._stands_in(match.hook)]
            beaten = [*replaced, *(match for match in passed if match not in replaced)]
            position = min(map(ranked.index, [own, *beaten]))
            ranked = [match for match in ranked if match is not own and match not in replaced]
            ranked.insert(position, own._replace(overrides=tuple(m.hook for m in beaten)))
        return ranked

    def _stands_in(self, hook: Hook) -> bool:
        return hook.kind in ("adapter", "rename") and (
            hook.harmless or self._libraries.is_gone(hook.name)
        )


def _is_rival(own: Match, other: Match) -> bool:
    return (
        other.hook.pack != USER
        and other.prefix == own.prefix
        and (other.hook.kind == "module") == (own.hook.kind == "module")
    )
