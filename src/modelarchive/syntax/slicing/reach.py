"""What a saved object can reach in its source, when only the file and the text are known."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable
from functools import cache

from modelarchive.graph.nodes import Global, Graph, Name, Object
from modelarchive.graph.walk import children, strings_in, walk
from modelarchive.syntax.nodes import FunctionNode, first_line, in_scope
from modelarchive.syntax.slicing.computed import follow_computed_imports
from modelarchive.syntax.slicing.library_effects import LibraryEffects
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import Registrations
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import EXISTS, Use

_GETATTR = Name("builtins", "getattr")


def want_graph(slicer: Slicer, graph: Graph, codebase: str | None) -> None:
    """Want the graph's names in one codebase, and the methods that it holds."""
    for node in walk(graph):
        if type(node) is Object and node.maker_name == _GETATTR:
            slicer.call(name for name in node.args[1:2] if isinstance(name, str))
        for position, child in enumerate(children(node)):
            if type(child) is not Global or child.name.codebase != codebase:
                continue
            if (source := slicer.find(child.name.module)) is None:
                continue
            path = tuple(filter(None, child.name.qualname.split(".")[:1]))
            if not path and type(node) is Object and node in graph.setup and position == 1:
                slicer.want(source, (EXISTS,))  # It is imported, to set its variables.
                continue
            slicer.want(source, path)
            # Most instances are made without their constructor. Anyone may call a held class.
            is_maker = type(node) is Object and position == 0
            if not (type(node) is Object and is_maker and node.new):
                slicer.want(source, path, Ring.FORWARD if is_maker else Ring.PUBLIC, use=Use.VALUE)


def entry_points(examples: Graph | None) -> set[str]:
    """The attributes on the way to what each recorded example calls."""
    records = examples.root if examples and type(examples.root) is list else []
    paths = [record.get("path") for record in records if type(record) is dict]
    return {step for path in paths if type(path) is list for step in path if type(step) is str}


def complete(
    slicer: Slicer,
    graph: Graph,
    modules: Callable[[], Collection[str]],
    strings: Iterable[str] = (),
    effects: LibraryEffects | None = None,
) -> Registrations:
    """Solve, and take what no name leads to: computed imports, and what fills registries."""
    registrations = Registrations(slicer, leaves_libraries=True)
    spelled = cache(lambda: strings_in(graph).union(strings))
    effects, slicer.is_spelled = effects or LibraryEffects(slicer), lambda name: name in spelled()
    slicer.solve()
    size = None
    while size != (size := len(slicer.needs)):
        follow_computed_imports(slicer, spelled, modules)
        slicer.solve()
        registrations.keep_all()
        effects.keep_all(registrations.order.importers, modules)
        slicer.solve()
    return registrations


def reached_names(slicer: Slicer, least: Ring) -> dict[SlicedModule, set[str]]:
    """Each module's names that the rings from `least` up rest on. A method is `Block.forward`."""
    found: dict[SlicedModule, set[str]] = {source: set() for source in slicer.reached}
    for source, path, ring, _, use in slicer.needs:
        if path and ring >= least:
            name, binders = path[0], source.binders(path[0])
            if binders or slicer.stars_giving(source, name):
                found[source].add(name)
            if ring is Ring.FORWARD and Use.CONSTRUCTS in use and len(path) == 1:
                # Even if it has none, since a later release may give it one.
                is_class = any(isinstance(each.node, ast.ClassDef) for each in binders)
                found[source].update([f"{name}.__init__"] * is_class)
    for statement, source in slicer.kept.items():
        names = found.setdefault(source, set())
        # No name leads to what is kept for its effect, such as an operator.
        if slicer.ring_of(statement.eager) >= least:
            names |= statement.binds
        for method, code in statement.bodies.items():
            if method and slicer.ring_of(code) >= least:
                names.update(f"{name}.{method}" for name in statement.binds)
    return found


def ring_at(slicer: Slicer, source: SlicedModule, line: int) -> Ring:
    rings = [Ring.NONE]
    for statement in source.statements:
        node = statement.written
        if first_line(node) <= line <= (node.end_lineno or 0):
            code = statement.eager
            members = [node, *in_scope(getattr(node, "body", None) or ())]
            for member in members:
                if isinstance(member, FunctionNode) and (
                    first_line(member) <= line <= (member.end_lineno or 0)
                ):
                    code = statement.bodies.get(member.name) or statement.bodies.get("", code)
            rings.append(slicer.ring_of(code))
    return max(rings)
