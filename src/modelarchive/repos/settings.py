"""What the run that saved a file may have set, and the file does not record.

A model's `forward` may read a module's variable that the training script or a constructor assigned.
Neither runs again, so the variable has the value that its module gives it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from modelarchive.syntax.nodes import AssignmentNode, FunctionNode, dotted_name
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.slicer import EXISTS, Slicer
from modelarchive.syntax.slicing.statements import CodeUses, Statement, path_of

_MERGES = re.compile(r"update|merge_from_\w+|__setattr__|__setitem__")
_SETS_THE_DTYPE = re.compile(
    r"set_default_(dtype|tensor_type)\(.*(float64|[dD]ouble|[hH]alf|float16)"
)

#: A module's variable, and the attributes or keys of it that are read; "*" for any.
Reads = dict[tuple[SlicedModule, str], set[str]]


def variables_read(slicer: Slicer) -> Reads:
    """The variables and class attributes that the forward pass reads when it runs."""
    found: Reads = {}
    for source, path, core, deferred in slicer.needs:
        if core and deferred and path and path[-1] != EXISTS:
            nodes = [binder.node for binder in source.binders(path[0])]
            if any(isinstance(node, AssignmentNode) for node in nodes):
                found.setdefault((source, path[0]), set()).add(_bare((*path, "*")[1]))
    attributes = {a for code, (_, core) in slicer.code.items() if core for a in code.attributes}
    for statement, source in slicer.kept.items():
        if isinstance(statement.node, ast.ClassDef):
            assigned = [
                member for member in statement.node.body if isinstance(member, AssignmentNode)
            ]
            names = {
                n.id for member in assigned for n in ast.walk(member) if isinstance(n, ast.Name)
            }
            if names & attributes:
                found[source, statement.node.name] = names & attributes
    return found


def _bare(part: str) -> str:
    return part.strip("[]")


def _written(node: ast.AST, source: SlicedModule) -> Iterator[tuple[str, ...]]:
    """The paths that one node assigns into. One that ends in "*" may assign anything there."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            if path := path_of(node):
                yield path
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if _MERGES.fullmatch(method):
            if path := path_of(owner):
                yield (*path, "*")
        case ast.Call(func=ast.Name(id="setattr"), args=[owner, *_]) if path := path_of(owner):
            yield (*path, "*")
        case ast.Call(func=ast.Name(id=name), args=arguments):
            for function in (binder.node for binder in source.binders(name)):
                if isinstance(function, FunctionNode):
                    given = dict(zip((a.arg for a in function.args.args), arguments, strict=False))
                    stores = [n for n in ast.walk(function) if not isinstance(n, ast.Call)]
                    for first, *rest in (p for store in stores for p in _written(store, source)):
                        if first in given and (path := path_of(given[first])):
                            yield (*path, *rest)


def _writes(source: SlicedModule, part: ast.AST) -> Iterator[tuple[int, str]]:
    """Each line of `part` that assigns to a global or into one, with that as a full name."""
    declared = {name for n in ast.walk(part) if isinstance(n, ast.Global) for name in n.names}
    for node in ast.walk(part):
        paths = list(_written(node, source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in declared:
            paths = [(node.id, "*")]
        for path in paths:
            name = ".".join(map(_bare, path))
            is_imported = bool(source.imports_binding(path[0]))
            yield (
                vars(node)["lineno"],
                source.resolve(name) if is_imported else f"{source.name}.{name}",
            )


def _parts_not_run(
    source: SlicedModule, slicer: Slicer, builds: bool
) -> Iterator[tuple[Statement, ast.AST]]:
    """The statements and functions that neither loading nor the forward pass runs."""
    kept = [statement for statement, owner in slicer.kept.items() if owner is source]
    at_import = {body for statement in kept for body in source.called_by(statement.eager)}

    def runs(body: CodeUses | None) -> bool:
        return body in at_import or (body in slicer.code and (builds or slicer.code[body][1]))

    for statement in source.statements:
        node = statement.node
        if isinstance(node, FunctionNode):
            is_used = statement in kept or not source.is_imported or node.name == "main"
            if is_used and not runs(statement.bodies.get("")):
                yield statement, node
        elif isinstance(node, ast.ClassDef):
            for method in node.body if statement in kept else ():
                is_constructor = isinstance(method, FunctionNode) and method.name == "__init__"
                if is_constructor and not runs(statement.bodies.get("__init__")):
                    yield statement, method
        elif statement not in kept:
            yield statement, node


def doubts(
    reads: Reads, slicer: Slicer, sources: Iterable[tuple[SlicedModule, Path | None]], builds: bool
) -> Iterator[str]:
    """`sources` are the modules that were taken and any scripts, each with its file."""
    pending, is_dtype_named = dict(reads), False
    for source, file in sources:
        for statement, part in _parts_not_run(source, slicer, builds):
            place = file or source.name
            if not is_dtype_named and statement not in slicer.kept and _sets_the_dtype(part):
                is_dtype_named = True
                yield (
                    f"{place}:{vars(part)['lineno']} changes torch's default dtype, which the file "
                    "does not record. If that ran, set it before you run the model."
                )
            for line, written in _writes(source, part):
                for (owner, name), used in list(pending.items()):
                    key = written.removeprefix(f"{owner.name}.{name}").split(".")
                    if key[0] == "" and ({"*", *used} & {[*key, "*"][1]} or "*" in used):
                        del pending[owner, name]
                        yield (
                            f"The model reads {owner.name}.{name}, which {place}:{line} changes. "
                            "The file does not record that, and it is not run. If it ran, give "
                            f"{name} its final value where {owner.name} defines it."
                        )


def _sets_the_dtype(part: ast.AST) -> bool:
    calls = (node for node in ast.walk(part) if isinstance(node, ast.Call))
    return any(
        "set_default_" in (dotted_name(call.func) or "")
        and _SETS_THE_DTYPE.search(ast.unparse(call))
        for call in calls
    )
