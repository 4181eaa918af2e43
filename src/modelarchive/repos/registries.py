"""Statements that nothing names but are needed, since they fill a registry or patch a module."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from modelarchive.repos.folders import SourceFolders
from modelarchive.syntax.nodes import AssignmentNode, dotted_name
from modelarchive.syntax.slicing.modules import SlicedModule, reads_outside
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import Statement

_PART_OF_TORCH = re.compile(r"torch\.(?!backends\.)")
Find = Callable[[str], SlicedModule | None]
#: The imports through which a module is first reached.
_Route = tuple[tuple[SlicedModule, Statement], ...]


def keep_registrations(slicer: Slicer, find: Find, *, builds: bool) -> None:
    """Keep what fills each registry that the model reads, and the imports that lead to it."""
    for source, route in _imported(list(slicer.reached), find).items():
        for statement in source.statements:
            if _registers(slicer, source, statement, find, builds) or _patches(
                slicer, source, statement
            ):
                for owner, step in (*route, (source, statement)):
                    slicer.keep(owner, step, core=False)
    slicer.solve()


def unkept_registrations(slicer: Slicer, folders: SourceFolders) -> Iterator[str]:
    """Files that add to a registry which `forward` reads, and that only a script imported."""
    names = {
        name
        for source in slicer.reached
        for statement in source.statements
        for name in statement.binds
        if not statement.imports and _is_read(slicer, source, statement, False)
    }
    if not names:
        return
    taken, reached = {s.text for s in slicer.reached}, {s.name: s for s in slicer.reached}
    pattern = re.compile(rf"@(\w+\.)*({'|'.join(map(re.escape, sorted(names)))})\b")
    for name, found in folders.mentioning(pattern):
        with suppress(SyntaxError):
            source = SlicedModule(name, found.copy.text, found.is_package)
            decorated = [s for s in source.statements if getattr(s.node, "decorator_list", None)]
            if source.text not in taken and any(
                _registers(slicer, source, s, reached.get, False) for s in decorated
            ):
                yield (
                    f"{found.file} adds to a registry that the model reads, but none of the "
                    "model's modules imports it. If the model needs it, import it in one of them."
                )


def _registers(
    slicer: Slicer, source: SlicedModule, statement: Statement, find: Find, builds: bool
) -> bool:
    registrars = (_definition(source, name, find) for name in _registrars(statement))
    return any(found and _is_read(slicer, *found, builds) for found in registrars)


def changes_torch(source: SlicedModule, statement: Statement) -> bool:
    """Whether it replaces a part of torch or its default dtype."""
    if isinstance(statement.node, AssignmentNode):
        return any(_PART_OF_TORCH.match(source.resolve(name)) for name in statement.changes)
    return isinstance(statement.node, ast.Expr) and any(
        re.search(r"\.set_default_(dtype|tensor_type)$", name) for name in statement.changes
    )


def _patches(slicer: Slicer, source: SlicedModule, statement: Statement) -> bool:
    """Whether it assigns into torch, or into something that the model takes from another module."""
    if not source.is_imported or reads_outside(statement) or not statement.changes:
        return False
    if changes_torch(source, statement):
        return True
    if not isinstance(statement.node, AssignmentNode):
        return False
    needed = tuple(
        f"{owner.name}.{name}."
        for kept, owner in slicer.kept.items()
        if owner is not source and not kept.imports
        for name in kept.binds
    )
    return any(f"{source.resolve(name)}.".startswith(needed) for name in statement.changes)


def _imported(starts: list[SlicedModule], find: Find) -> dict[SlicedModule, _Route]:
    """The user's modules that importing `starts` loaded, before anything was left out."""
    routes: dict[SlicedModule, _Route] = dict.fromkeys(starts, ())
    for source in starts:
        for statement in source.statements:
            for name in (name for entry in statement.imports for name in entry.candidates()):
                if (other := find(name)) is not None and other not in routes:
                    routes[other] = (*routes[source], (source, statement))
                    starts.append(other)
    return routes


def _registrars(statement: Statement) -> Iterator[str]:
    """The names that a statement hands something to: its decorators, or what it calls or fills."""
    for decorator in getattr(statement.node, "decorator_list", ()):
        called = decorator.func if isinstance(decorator, ast.Call) else decorator
        yield dotted_name(called) or ""
    if isinstance(statement.node, ast.Expr | ast.Assign):
        yield from sorted(statement.changes)


def _definition(
    source: SlicedModule, dotted: str, find: Find
) -> tuple[SlicedModule, Statement] | None:
    """The user's statement that makes the start of `dotted`, through any imports."""
    seen = set()
    while (source, dotted) not in seen:
        seen.add((source, dotted))
        first = dotted.partition(".")[0]
        if not source.imports_binding(first):
            return (source, source.binders(first)[-1]) if source.binders(first) else None
        module, rest = source.resolve(dotted), ""
        while module and (not rest or find(module) is None):
            module, _, last = module.rpartition(".")
            rest = f"{last}.{rest}".rstrip(".")
        if not module or (inner := find(module)) is None:
            return None
        source, dotted = inner, rest
    return None


def _is_read(slicer: Slicer, owner: SlicedModule, registrar: Statement, builds: bool) -> bool:
    """Whether code that will run, other than `registrar`, reads a variable that it fills."""
    touched = {path[0] for body in registrar.bodies.values() for path, _ in body.uses}
    registries = {
        name
        for name in touched | registrar.binds
        for binder in owner.binders(name)
        if isinstance(binder.node, AssignmentNode) and binder in slicer.kept
    }
    bodies = [body for s in slicer.kept if s is not registrar for body in s.bodies.values()]
    return any(
        not registries.isdisjoint(path)
        for body in bodies
        if builds or slicer.code[body][1]
        for path, _ in body.uses
    )
