"""Which ring a line of archived source is in, once the hooks have rewritten it."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from functools import cache, lru_cache

from modelarchive.contents import Contents, SourceModule
from modelarchive.syntax.parse import split_lines
from modelarchive.syntax.slicing.library import LibraryModule
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.reach import complete, entry_points, ring_at, want_graph
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer


class Reach:
    """Nothing is read until a line is asked about."""

    def __init__(self, contents: Contents, called: Collection[str]) -> None:
        self._contents, self._called = contents, called
        self._keys = {m: k for k, code in contents.codebases.items() for m in code.modules.values()}
        self._slicer = cache(self._solve)

    def ring(self, module: SourceModule, line: int | None, text: str | None = None) -> Ring:
        """`line` counts in `text`, an earlier state of the module. None stands for all lines."""
        is_modelled = self._contents.origin != "source" and module.role == "module"
        if not is_modelled or module not in self._keys:
            return Ring.FORWARD
        slicer = self._slicer(self._keys[module])
        if slicer is None or (source := slicer.find(module.name)) is None:
            return Ring.FORWARD
        if line is None:
            return max((r for own, r in slicer.code.values() if own is source), default=Ring.NONE)
        if text in (None, module.text):
            return ring_at(slicer, source, line)
        moved = _moved(text, module.text)
        return max(ring_at(slicer, source, each) for each in moved[min(line, len(moved)) - 1])

    def is_imported(self, module: SourceModule) -> bool:
        """Whether loading the model surely imports it."""
        slicer = self._slicer(self._keys[module]) if self._contents.origin != "source" else None
        return slicer is not None and slicer.find(module.name) in slicer.reached

    def _solve(self, key: str) -> Slicer | None:
        """None if some source does not parse, and so may reach anything."""
        sources = {}
        for name, module in self._contents.codebases[key].modules.items():
            kind = LibraryModule if module.part else SlicedModule
            sources[name] = kind(name, module.text, module.is_package)
        slicer = Slicer(sources.get)
        slicer.call({*self._called, *entry_points(self._contents.examples)})
        try:
            for graph in self._contents.graphs():
                want_graph(slicer, graph, key)
            complete(slicer, self._contents.graph, sources.keys)
            while slicer.postponed:
                slicer.resume(next(iter(slicer.postponed)))
        except SyntaxError:
            return None
        return slicer


@lru_cache(maxsize=1)
def _moved(old: str, new: str) -> list[range]:
    """For each line of `old`, and one past its end, the lines of `new` that it may have become."""
    matcher = difflib.SequenceMatcher(None, split_lines(old), split_lines(new))
    moved = []
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        changed = range(min(new_start + 1, new_end), max(new_end, new_start + 1) + 1)
        for line in range(new_start + 1, new_start + 1 + end - start):
            moved.append(range(line, line + 1) if tag == "equal" else changed)
    return [*moved, range(1, new.count("\n") + 2)]
