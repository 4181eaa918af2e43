"""What a model still reaches of its libraries once hooks and reducers have had their part."""

from __future__ import annotations

from collections.abc import Callable, Collection

from modelarchive.contents import Contents, SourceModule
from modelarchive.graph.nodes import Graph, reductions_in
from modelarchive.graph.walk import copy_graph, rewrite
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.reach import entry_points, want_graph
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import AccessPath, Statement


class _Pruned(SlicedModule):
    def __init__(self, module: SourceModule, is_hooked: Callable[[str], bool]) -> None:
        super().__init__(module.name, module.text, module.is_package)
        self._is_hooked, self._is_library = is_hooked, module.part is not None

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        return not self._is_library and super().is_essential(statement, own)

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        is_hooked = self._is_hooked(f"{self.name}.{path[0]}")
        return [] if is_hooked else super().providers(path, ring, deferred)


def reached_past(contents: Contents, is_hooked: Callable[[str], bool]) -> set[str]:
    """The dotted names that the outputs rest on, by a way that leads through no hooked name."""
    graph = copy_graph(contents.graph)
    reduced = {id(pair.args[0]) for pair in reductions_in(graph) if pair.args}
    graph = Graph(graph.root)
    rewrite(graph, lambda node: None if id(node) in reduced else node)
    found = set()
    for key, codebase in contents.codebases.items():
        sources = {name: _Pruned(module, is_hooked) for name, module in codebase.modules.items()}
        slicer = Slicer(sources.get)
        slicer.call(entry_points(contents.examples))
        want_graph(slicer, graph, key)
        slicer.solve()
        for source, path, ring, _, _ in slicer.needs:
            if path and ring >= Ring.PUBLIC and source.providers(path, ring, True):
                found.add(f"{source.name}.{path[0]}")
    return found
