"""Decides which of the statements that nothing needs can stay, so that most modules stay whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.slicer import Slicer, serving
from modelarchive.syntax.slicing.statements import AccessPath, Statement

#: A statement, a name in a module, or None for something that is not there.
_Part = Statement | tuple[SlicedModule, AccessPath] | None
#: A module that imports its own name can make a path grow without end.
_LONGEST_PATH = 20


def sliced_texts(slicer: Slicer, is_available: Callable[[str], bool]) -> dict[SlicedModule, str]:
    """Each reached module's text, less what is not needed and would not be harmless.

    An unneeded statement stays if it only defines things, from what stays and from the installed
    modules that `is_available` accepts.
    """
    dependents: dict[_Part, list[_Part]] = defaultdict(list)
    gone: dict[_Part, None] = {None: None}
    pending: list[_Part] = []

    def depend(part: _Part, needed: Iterator[_Part]) -> None:
        for other in needed:
            if other not in dependents:
                pending.append(other)
            dependents[other].append(part)

    for source in slicer.reached:
        own = slicer.own_names(source)
        for statement in source.statements:
            if statement in slicer.kept:
                continue
            if source.is_imported and source.is_harmless(statement, own):
                depend(statement, _needed_by(slicer, source, statement, is_available))
            else:
                gone[statement] = None
    for part in pending:
        if isinstance(part, tuple):
            depend(part, _providing(slicer, *part))
    for part in (broken := list(gone)):
        fresh = dict.fromkeys(other for other in dependents[part] if other not in gone)
        gone |= fresh
        broken += fresh
    return {
        source: source.render({each for each in source.statements if each not in gone})
        for source in slicer.reached
    }


def _needed_by(
    slicer: Slicer, source: SlicedModule, statement: Statement, is_available: Callable[[str], bool]
) -> Iterator[_Part]:
    for entry in [*statement.imports, *(i for code in statement.code() for i in code.imports)]:
        origin = slicer.find(entry.module)
        if origin is not None:
            yield (origin, ())
            yield from _named(*slicer.origin_of(entry, ()))
        elif not is_available(entry.candidates()[-1]):
            yield None
    for code in statement.code():
        for path, via in code.uses:
            yield from _named(*slicer.origin_of(via, path[1:])) if via else [(source, path)]


def _named(source: SlicedModule | None, path: AccessPath) -> list[_Part]:
    return [(source, path)] if source is not None and len(path) < _LONGEST_PATH else []


def _providing(slicer: Slicer, source: SlicedModule, path: AccessPath) -> Iterator[_Part]:
    """All that has to stay for `path` to lead to what it did."""
    if source not in slicer.reached:
        yield None
    elif path:
        name, rest = path[0], path[1:]
        yield from _named(slicer.submodule(source, name), rest)
        for statement in serving([*source.binders(name), *source.changers(name)], path):
            yield statement
            for entry in statement.imports:
                if entry.binds == name and entry.target != f"{source.name}.{name}":
                    yield from _named(*slicer.origin_of(entry, rest))
        for statement, entry in slicer.stars_giving(source, name):
            yield statement
            yield from _named(*slicer.origin_of(entry, path))
        if source.lazy_loaders and not source.binders(name):
            for entry in source.declared(name):
                yield from source.lazy_loaders
                yield from _named(*slicer.origin_of(entry, rest))
