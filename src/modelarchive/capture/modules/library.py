"""A module of a carried library, as the saving process has imported it."""

from __future__ import annotations

import ast
import sys
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from modelarchive.capture.modules.live import LiveSource, Origin
from modelarchive.environment.installed import distribution_of
from modelarchive.environment.provenance import has_binaries
from modelarchive.syntax.imports import Import
from modelarchive.syntax.slicing.library import LibraryModule
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring


@lru_cache(maxsize=1024)
def _analysed(name: str, text: str, is_package: bool) -> SlicedModule:
    """Every checkpoint of a run needs the same modules, so each is read once."""
    return SlicedModule(name, text, is_package)


class LibrarySource(LibraryModule, LiveSource):
    def __init__(self, name: str, text: str, is_package: bool, origin: Origin) -> None:
        LiveSource.__init__(self, name, text, is_package, origin)
        self.may_have_run = bool(origin.globals)
        self._shared = _analysed(name, text, is_package)

    @cached_property
    def tree(self) -> ast.Module:
        return self._shared.tree

    @cached_property
    def _index(self) -> Any:
        return self._shared._index

    @cached_property
    def scopes(self) -> Any:
        return self._shared.scopes

    @cached_property
    def _compiled(self) -> dict[tuple[str, int], list[CodeType]]:
        kept = vars(self._shared)
        if "compiled" not in kept:
            kept["compiled"] = super()._compiled
        return kept["compiled"]

    def is_pinned(self, name: str) -> bool:
        """Its text must stay comparable, so what it reads from outside is stored as state."""
        return False

    def may_have(self, name: str) -> bool:
        return name in self.globals

    def nearest_ring(self, entry: Import) -> Ring:
        """A large library puts off the imports that most models never come to."""
        if not entry.deferred or entry.module in sys.modules:
            return Ring.FORWARD
        # The model may not have run yet, so another library is carried if that is sure to work.
        other = distribution_of(entry.module)
        is_plain = other is not None and other.name != self.library and not has_binaries(other)
        return Ring.FORWARD if is_plain else Ring.PUBLIC
