"""The bases of archived classes, read from their statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from modelarchive.contents import MAIN_CODEBASE
from modelarchive.graph.nodes import Name
from modelarchive.syntax.nodes import dotted_name, in_scope
from modelarchive.syntax.slicing.modules import SlicedModule

Find = Callable[[str], SlicedModule | None]

#: How many imports a name is followed through.
_MOST_HOPS = 20


def bases_of(names: Iterable[Name], find: Find) -> dict[Name, tuple[Name, ...]]:
    """The direct bases of those of `names` that are classes, and of their archived ancestors."""
    bases: dict[Name, tuple[Name, ...]] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        source = find(name.module) if name.codebase and name not in bases else None
        if source is not None and (statement := _class(source, name.qualname)) is not None:
            spelled = filter(None, map(dotted_name, statement.bases))
            bases[name] = tuple(_resolved(source, base, find, name) for base in spelled)
            pending += bases[name]
    return bases


def _class(source: SlicedModule, name: str) -> ast.ClassDef | None:
    nodes = in_scope(binder.node for binder in source.binders(name))
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name]
    return classes[-1] if classes else None


def _resolved(source: SlicedModule, dotted: str, find: Find, heir: Name) -> Name:
    for _ in range(_MOST_HOPS):
        first = dotted.partition(".")[0]
        own = Name(source.name, dotted, MAIN_CODEBASE)
        if _class(source, first) and own != heir:
            return own
        if source.imports_binding(first):
            full = source.resolve(dotted)
        elif stars := [entry.module for _, entry in source.stars()]:
            giving = [m for m in stars if (other := find(m)) is None or other.binders(first)]
            full = f"{(giving or stars)[-1]}.{dotted}"
        else:
            return own if source.binders(first) else Name("builtins", dotted)
        module, _, dotted = full.rpartition(".")
        while module and find(module) is None and find(module.partition(".")[0]):
            module, _, outer = module.rpartition(".")
            dotted = f"{outer}.{dotted}"
        if (inner := find(module)) is None:
            return Name(module, dotted)
        source = inner
    return Name(source.name, dotted, MAIN_CODEBASE)
