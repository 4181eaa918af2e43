"""Leaves out the entries of a library's registry that the model has no way to ask for.

A registry holds all that its library offers, and whatever other code has added to it.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.naming import globals_of, home_of
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.environment.installed import is_platform
from modelarchive.restore.importer import namespace_of
from modelarchive.syntax.slicing.rings import Ring

_LONGEST_KEY = 100
#: A registry whose entries are from more modules than this is the whole of its library.
_FEW_MODULES = 20
_FEW_ENTRIES = 50


class Registry:
    def __init__(
        self,
        program: LiveCodebase,
        source: LiveSource,
        name: str,
        ring: Ring,
        strings: Callable[[], Collection[str]],
    ) -> None:
        """`strings` are those of the model and of the user's code."""
        self._program, self._source, self._name, self._ring = program, source, name, ring
        self._strings = strings

    def narrowed(self, value: Any, depth: int = 2) -> Any:
        """`value` itself, if nothing is left out of it."""
        if not isinstance(value, dict) or not depth:
            return value
        # A subclass's own `items` may import all that it offers.
        entries = dict(dict.items(value))
        homes = {code.__module__ for code in code_in(entries)}
        is_catalogue = self._ring < Ring.FORWARD and len(entries) > _FEW_ENTRIES
        kept = {
            key: self.narrowed(item, depth - 1)
            for key, item in entries.items()
            if (
                self._is_spelled(key)
                if is_catalogue and type(key) is str
                else self._may_be_asked_for(key, item, is_small=len(homes) <= _FEW_MODULES)
            )
        }
        if len(kept) == len(entries) and all(item is kept[key] for key, item in entries.items()):
            return value
        smaller = copy.copy(value)
        for key, item in entries.items():
            if key not in kept:
                del smaller[key]
            elif kept[key] is not item:
                smaller[key] = kept[key]
        return smaller

    def _may_be_asked_for(self, key: object, item: object, is_small: bool) -> bool:
        if isinstance(key, type | FunctionType):
            return self._comes_up(key)
        if type(key) is not str:
            return True
        held = [item] if isinstance(item, ModuleType) else code_in([getattr(item, "func", item)])
        homes = [vars(each) if isinstance(each, ModuleType) else home_of(each) for each in held]
        homes = [home for home in homes if home and not is_platform(str(home.get("__name__")))]
        is_private = any(is_the_users(self._program, home) for home in homes)
        is_offered = is_small and not is_private and not isinstance(item, ModuleType)
        if not homes or (self._ring is Ring.FORWARD and (is_offered or self._is_gone_through)):
            return True
        return self._is_spelled(key)

    def _is_spelled(self, key: str) -> bool:
        return self._words.issuperset(_pieces(key) or [key])

    @cached_property
    def _words(self) -> set[str]:
        slicer, texts = self._program.slicer, {*self._strings(), "Tensor"}
        # A library may spell the key beside the registry, or hold it in a setting or an alias.
        for statement in slicer.kept:
            if any(
                self._name in path for code in statement.bodies.values() for path, _ in code.uses
            ):
                texts |= {text for text in statement.strings if " " not in text}
        for need in slicer.needs:
            if need.ring is Ring.FORWARD and need.path and need.source.is_rationed:
                value = need.source.live_value(need.path[0])
                is_few = type(value) is dict and len(value) <= _FEW_ENTRIES
                held = value.values() if is_few and isinstance(value, dict) else [value]
                texts.update(each for each in held if type(each) is str)
        return {word for text in texts for word in (text, *_pieces(text))}

    def _comes_up(self, key: Any) -> bool:
        """Whether the loaded model can have a class or function that a table is keyed by."""
        home = globals_of(key.__module__)
        if not home or "<" in key.__qualname__ or not self._program.ownership.archives(home):
            return True
        return (self._program.known_source(home), key.__qualname__.split(".")[0]) in self._needed

    @cached_property
    def _needed(self) -> set[tuple[object, str]]:
        needs = self._program.slicer.needs
        return {(n.source, n.path[0]) for n in needs if n.path and n.ring >= Ring.PUBLIC}

    @cached_property
    def _is_gone_through(self) -> bool:
        name, slicer = re.escape(self._name), self._program.slicer
        loop = re.compile(rf"\b{name}\.(values|items)\(|\bfor .* in [\w.(]*\b{name}\b")
        return any(
            loop.search(ast.unparse(statement.node))
            for statement in slicer.kept
            if any(
                slicer.ring_of(code) is Ring.FORWARD and any(self._name in p for p, _ in code.uses)
                for code in statement.bodies.values()
            )
        )


def _pieces(text: str) -> list[str]:
    """A key may be put together from several strings, in any case."""
    return re.findall(r"[^\W_]+", text.lower()) if len(text) < _LONGEST_KEY else []


def code_in(value: object, depth: int = 3) -> Iterator[type | FunctionType]:
    """The classes and functions that a table or a registry holds."""
    if isinstance(value, dict | list | tuple | set):
        held = list(dict.values(value) if isinstance(value, dict) else value)
    elif callable(value) or isinstance(value, ModuleType):
        held = []
    else:
        held = list(getattr(value, "__dict__", {}).values())
    for each in held:
        if isinstance(each, type | FunctionType):
            yield each
        elif depth:
            yield from code_in(each, depth - 1)


def is_the_users(program: LiveCodebase, home: dict[str, Any]) -> bool:
    """Whether the module with these globals is archived, and no library's."""
    if not home or not program.ownership.archives(home) or program.ownership.library_of(home):
        return False
    namespace = namespace_of(name := str(home.get("__name__")))
    module = namespace.codebase.modules.get(namespace.plain_name(name)) if namespace else None
    return not (module and module.part)
