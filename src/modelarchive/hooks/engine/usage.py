"""The names in a library that a model's outputs rest on, from outside that library."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from modelarchive.contents import Contents
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.engine.reach import Reach
from modelarchive.hooks.run.claims import Selective
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.targets import OPS, top_level
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FUNCTIONS
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.rings import Ring


def names_used(
    contents: Contents, run: Run, tops: Collection[str], entry_points: Collection[str]
) -> set[str]:
    """A module counts as a name where it is used as a value, and so does one that has no parse."""
    names = {
        str(node.name)
        for graph in contents.graphs()
        for node in globals_in(graph)
        if top_level(node.name.module) in tops and node.name.qualname
    }
    if contents.checkpoint_places:
        names.update(tops)  # Under `build=` the library's constructors run, whichever they are.
    codebases, reach = Codebases(contents, run), Reach(contents, entry_points)
    for key, codebase in contents.codebases.items():
        modules = [m for m in codebase.modules.values() if top_level(m.name) not in tops]
        if not any(top in module.text for module in modules for top in tops):
            continue
        for module in modules:
            if (scopes := codebases.scopes(key, module.name)) is None:
                names.update(tops)
                continue
            for name, node in _uses(scopes, codebases.program(key), tops):
                runs_on_import = not isinstance(scopes.scope_of(node), FUNCTIONS)
                if runs_on_import or reach.ring(module, node.lineno) >= Ring.PUBLIC:
                    names.add(name)
    return names


def attributes_used(contents: Contents, run: Run, entry_points: Collection[str]) -> frozenset[str]:
    """Those that the model's own code reaches on any object but `self`, by a dot or `getattr`."""
    codebases, reach = Codebases(contents, run), Reach(contents, entry_points)
    claimed, found = set(Selective.in_force().packages.values()), set()
    for key, codebase in contents.codebases.items():
        for module in codebase.modules.values():
            is_own = module.role != "adapter" and top_level(module.name) not in claimed
            scopes = codebases.scopes(key, module.name) if is_own else None
            for name, node in _attributes(scopes.nodes) if scopes else ():
                if name not in found and reach.ring(module, node.lineno) >= Ring.PUBLIC:
                    found.add(name)
    return frozenset(found)


def _attributes(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name("self")) | ast.Call(args=[ast.Name("self"), *_]):
                pass
            case ast.Attribute(attr=name):
                yield name, node
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                yield name, node


def _uses(
    scopes: Scopes, program: NameResolver, tops: Collection[str]
) -> Iterator[tuple[str, ast.expr]]:
    for node in scopes.nodes:
        if not isinstance(node, ast.Name | ast.Attribute | ast.Call):
            continue
        is_whole = not isinstance(scopes.parents[node], ast.Attribute)
        is_bound = isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        meaning = program.meaning(scopes, node) if is_whole and not is_bound else None
        if meaning and top_level(meaning.name.removeprefix(OPS)) in tops:
            yield meaning.name, node
