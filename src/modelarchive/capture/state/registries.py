"""Leaves out the entries of a library's registry that the model has no way to ask for.

A registry holds all that its library offers, and whatever other code has added to it.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.naming import globals_of
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.environment.installed import is_platform
from modelarchive.syntax.slicing.rings import Ring

_LONGEST_KEY = 100
_FEW_ENTRIES = 60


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
        if type(value) not in (dict, OrderedDict, defaultdict) or not depth:
            return value
        entries = {
            key: self.narrowed(item, depth - 1)
            for key, item in value.items()
            if self._may_be_asked_for(key, item, is_small=len(value) <= _FEW_ENTRIES)
        }
        if len(entries) == len(value) and all(item is entries[k] for k, item in value.items()):
            return value
        smaller = copy.copy(value)
        smaller.clear()
        smaller.update(entries)
        return smaller

    def _may_be_asked_for(self, key: object, item: object, is_small: bool) -> bool:
        if isinstance(key, type | FunctionType):
            return self._comes_up(key)
        if isinstance(item, ModuleType) and self._program.archives(vars(item)):
            return type(key) is not str or self._words.issuperset(_pieces(key))
        module = str(getattr(getattr(item, "func", item), "__module__", None) or "builtins")
        if type(key) is not str or not callable(item) or is_platform(module):
            return True
        is_own = self._source.plain_name(module).split(".")[0] == self._source.name.split(".")[0]
        if self._ring is Ring.FORWARD and ((is_own and is_small) or self._is_gone_through):
            return True
        return self._words.issuperset(_pieces(key) or [key])

    @cached_property
    def _words(self) -> set[str]:
        slicer = self._program.slicer
        # A library's own code may spell the key, in the same statement as the registry.
        texts = {*self._strings()} | {
            text
            for statement in slicer.kept
            if any(
                self._name in path for code in statement.bodies.values() for path, _ in code.uses
            )
            for text in statement.strings
            if " " not in text
        }
        return {word for text in texts for word in (text, *_pieces(text))}

    def _comes_up(self, key: Any) -> bool:
        """Whether the loaded model can have a class or function that a table is keyed by."""
        home = globals_of(key.__module__)
        if not home or "<" in key.__qualname__ or not self._program.archives(home):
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
