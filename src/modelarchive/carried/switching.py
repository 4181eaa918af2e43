"""Points an archive at the installed release of a library that it carries, and back again."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from modelarchive.contents import Codebase, Contents
from modelarchive.graph.nodes import (
    SET_ATTRIBUTES,
    Global,
    Graph,
    Name,
    Node,
    Object,
    reductions_in,
)
from modelarchive.graph.walk import globals_in, rewrite
from modelarchive.syntax.imports import lineage

#: Ends the name of a codebase that holds the copies which another has put aside.
ASIDE = "_aside"


def carried_in(contents: Contents) -> dict[str, list[str]]:
    """The libraries whose copies are in use, each with the codebases that have one."""
    found: dict[str, list[str]] = {}
    for key, codebase in contents.codebases.items():
        for name, library in codebase.libraries.items():
            if not library.replaced_by:
                found.setdefault(name, []).append(key)
    return found


def imported_by(contents: Contents, name: str) -> set[str]:
    """The carried libraries that one of them imports, or shares a package with."""
    found = set()
    for key in carried_in(contents)[name]:
        codebase = contents.codebases[key]
        text = "\n".join(module.text for module in codebase.modules_of(name))
        tops = {*re.findall(r"(?m)^[ \t]*(?:.*; )?(?:import|from) +(\w+)", text)}
        tops.update(codebase.libraries[name].modules)
        found |= {n for n, each in codebase.libraries.items() if tops.intersection(each.modules)}
    return found - {name}


def closed(contents: Contents, names: Collection[str]) -> set[str]:
    """Those that import none but each other. An installed library cannot import a carried one."""
    kept = set(names)
    imports = {name: imported_by(contents, name) for name in kept}
    while lacking := {name for name in kept if imports[name] - kept}:
        kept -= lacking
    return kept


def _is_part(codebase: Codebase, name: str) -> Callable[[str], bool]:
    modules = {part for module in codebase.modules_of(name) for part in lineage(module.name)}
    return modules.__contains__


def settings_of(contents: Contents, name: str) -> Iterator[tuple[Object, Name, dict[Node, Node]]]:
    """The calls in the setup that give a library's variables their saved values."""
    for key in carried_in(contents)[name]:
        is_part = _is_part(contents.codebases[key], name)
        for call in contents.graph.setup:
            match call:
                case Object(args=(Global(target), dict() as values)) if (
                    values and call.maker_name == SET_ATTRIBUTES
                ):
                    if target.codebase == key and is_part(target.module):
                        yield call, target, values


def reduced_objects(contents: Contents, graph: Graph, name: str) -> list[Object]:
    """The pairs in a graph's setup whose first object is an instance of a library's class."""
    parts = {key: _is_part(contents.codebases[key], name) for key in carried_in(contents)[name]}

    def is_of_the_library(node: Node) -> bool:
        makers = [node.maker, *node.args[:1]] if type(node) is Object else []
        classes = [each.name for each in makers if type(each) is Global]
        for cls in classes:
            classes += [base for base in contents.classes.get(cls, ()) if base not in classes]
        return any(cls.codebase in parts and parts[cls.codebase](cls.module) for cls in classes)

    pairs = (pair for pair in reductions_in(graph) if len(pair.args) == 2)
    return [pair for pair in pairs if is_of_the_library(pair.args[0])]


def use_installed(contents: Contents, name: str, reduced: bool = False) -> dict[str, Codebase]:
    """Take a library's copy out of use, and return it by the key of each codebase that had it.

    With `reduced`, its objects become what its reducer made of them.
    """
    settings = [call for call, _, _ in settings_of(contents, name)]
    for graph in contents.graphs():
        pairs = reduced_objects(contents, graph, name)
        graph.setup = [call for call in graph.setup if call not in (*settings, *pairs)]
        if reduced and (others := {id(pair.args[0]): pair.args[1] for pair in pairs}):
            # They are in the graph while it is rewritten, since one may hold another's object.
            graph.setup.append(list(others.values()))
            rewrite(graph, lambda node, others=others: others.get(id(node), node))  # type: ignore[misc]
            graph.setup.pop()
    taken = {}
    for key in carried_in(contents)[name]:
        codebase = contents.codebases[key]
        _repoint(contents, _is_part(codebase, name), key, None)
        contents.requirements[name] = codebase.libraries[name].modules
        taken[key] = _take(codebase, name)
    return taken


def _repoint(
    contents: Contents, is_part: Callable[[str], bool], old: str | None, new: str | None
) -> None:
    def moved(name: Name) -> Name:
        is_moved = name.codebase == old and is_part(name.module)
        return name._replace(codebase=new) if is_moved else name

    for graph in contents.graphs():
        for node in globals_in(graph):
            node.name = moved(node.name)
    contents.classes = {moved(c): tuple(map(moved, bases)) for c, bases in contents.classes.items()}


def _take(codebase: Codebase, name: str) -> Codebase:
    modules = [module.name for module in codebase.modules_of(name)]
    library = codebase.libraries.pop(name)
    taken = Codebase({each: codebase.modules.pop(each) for each in modules})
    taken.libraries[name] = library
    for path in list(codebase.files):
        if path in library.license_files or path.partition("/")[0] in library.modules:
            taken.files[path] = codebase.files.pop(path)
    taken.absent = {each for each in codebase.absent if each.partition(".")[0] in library.modules}
    codebase.absent -= taken.absent
    return taken


def _merge(codebase: Codebase, part: Codebase) -> None:
    codebase.modules = dict(sorted((codebase.modules | part.modules).items()))
    codebase.files |= part.files
    codebase.absent |= part.absent
    codebase.libraries |= part.libraries


def put_aside(aside: dict[str, Codebase], taken: dict[str, Codebase], version: str) -> None:
    """Keep what `use_installed` returned, for when `version` is no longer what is installed."""
    for key, part in taken.items():
        part.libraries = {n: replace(e, replaced_by=version) for n, e in part.libraries.items()}
        _merge(aside.setdefault(key + ASIDE, Codebase()), part)


def put_back(contents: Contents, aside: dict[str, Codebase]) -> None:
    """The graph must have gone back to its original."""
    for key, part in aside.items():
        home = key.removesuffix(ASIDE)
        for name, library in part.libraries.items():
            library.replaced_by = ""
            contents.requirements.pop(name, None)
            _repoint(contents, _is_part(part, name), None, home)
        _merge(contents.codebases.setdefault(home, Codebase()), part)
    aside.clear()
