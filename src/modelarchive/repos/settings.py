"""What the run that saved a file may have set, and the file does not record.

A model's `forward` may read a module's variable that the training script or a constructor assigned.
Neither runs again, so the variable has the value that its module gives it.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from modelarchive.report.doubts import HERE, Doubt
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import (
    AssignmentNode,
    FunctionNode,
    dotted_name,
    in_scope,
    names_bound,
)
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import last_words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import EXISTS, Statement, path_of

_READS_ANY_KEY = ("get", "items", "keys", "values")
_MERGES = re.compile(r"update|merge_from_\w+|__setattr__|__setitem__")
_SETS_THE_DTYPE = re.compile(
    r"set_default_(dtype|tensor_type)\(.*(float64|[dD]ouble|[hH]alf|float16)"
)


@dataclass
class Read:
    #: The attributes or keys that are read of a variable; "*" for any.
    parts: set[str] = field(default_factory=set)
    ring: Ring = Ring.PUBLIC


#: By the variable's full name.
Reads = dict[str, Read]


def variables_read(slicer: Slicer) -> Reads:
    """The variables and class attributes that the rings read when they run."""
    found: Reads = defaultdict(Read)
    for source, path, ring, deferred, _ in slicer.needs:
        if ring >= Ring.PUBLIC and deferred and path and path[-1] != EXISTS:
            is_variable = any(isinstance(s.node, AssignmentNode) for s in source.binders(path[0]))
            if is_variable and path[0] not in getattr(source, "unsettled", ()):
                read = found[f"{source.name}.{path[0]}"]
                part = (*path, "*")[1]
                read.parts.add("*" if part in _READS_ANY_KEY else _bare(part))
                read.ring = max(read.ring, ring)
    for statement, source in slicer.kept.items():
        if isinstance(statement.node, ast.ClassDef):
            assigned = [each for each in statement.node.body if isinstance(each, AssignmentNode)]
            names = {name for node in in_scope(assigned) for name in names_bound(node)}
            rings = {name: slicer.attributes.get(name, Ring.NONE) for name in names}
            if parts := {name for name in names if rings[name] >= Ring.PUBLIC}:
                found[f"{source.name}.{statement.node.name}"] = Read(parts, max(rings.values()))
    return dict(found)


def may_set(text: str, names: set[str]) -> bool:
    """Whether a script's text may set a variable of these names. The others need no analysis."""
    name = f"(?:{'|'.join(sorted(names & words_of(text))) or '(?!)'})"
    pattern = (
        rf"set_default_|\b{name}(\.\w+|\[.*\])+\s*\W?=(?!=)|\.{name}\s*\W?=(?!=)|\b{name} as "
        rf"|\b{name}(\.\w+)*\.({_MERGES.pattern})\(|[(,]\s*(\w+\.)*{name}\s*[,)](?!\s*\n\s*\w+,)"
    )
    return re.search(pattern, text) is not None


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


def _writes(source: SlicedModule, part: ast.AST, names: NameResolver) -> Iterator[tuple[int, str]]:
    """Each line of `part` that assigns to a global or into one, with that as a full name."""
    declared = {name for n in ast.walk(part) if isinstance(n, ast.Global) for name in n.names}
    for node in ast.walk(part):
        paths = list(_written(node, source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in declared:
            paths = [(node.id, "*")]
        for path in paths:
            name = ".".join(map(_bare, path))
            is_imported = bool(source.imports_binding(path[0]))
            full = source.resolve(name) if is_imported else f"{source.name}.{name}"
            owner, _, last = full.rpartition(".")
            yield vars(node)["lineno"], f"{names.follow(owner).name}.{last}"


def _parts_not_run(
    source: SlicedModule, slicer: Slicer, called: set[str]
) -> Iterator[tuple[Statement, ast.AST, Ring]]:
    """The statements and functions that loading does not run, each with its ring.

    `called` has the names of what the kept statements of all modules call.
    """
    kept = [statement for statement in source.statements if statement in slicer.kept]
    at_import = {body for statement in kept for body in source.called_by(statement.eager)}
    for statement in source.statements:
        node, is_kept = statement.node, statement in slicer.kept
        if isinstance(node, FunctionNode):
            is_used = node.name not in called if is_kept else not source.is_imported
            is_used = is_used or node.name == "main"
            if is_used and (body := statement.bodies.get("")) not in at_import:
                yield statement, node, slicer.ring_of(body)
        elif isinstance(node, ast.ClassDef):
            is_metaclass = "type" in map(dotted_name, node.bases)
            for method in node.body if is_kept and not is_metaclass else ():
                if isinstance(method, FunctionNode) and method.name == "__init__":
                    yield statement, method, slicer.ring_of(statement.bodies.get("__init__"))
        elif not is_kept:
            yield statement, node, Ring.NONE


def doubts(reads: Reads, slicer: Slicer, sources: Iterable[SlicedModule]) -> Iterator[Doubt]:
    """`sources` are the modules that were taken, and any scripts."""
    called = last_words(call for statement in slicer.kept for call in statement.eager.calls)
    for source in sources:
        for statement, part, ring in _parts_not_run(source, slicer, called):
            is_left_out = statement not in slicer.kept
            if is_left_out and "set_default_" in source.text and _sets_the_dtype(part):
                yield Doubt(
                    source.place(vars(part)["lineno"]),
                    f"{HERE} changes torch's default dtype, which the file does not record. If it "
                    "ran, set that dtype before you run the model.",
                )
            for line, written in _writes(source, part, slicer.names) if ring < Ring.FORWARD else ():
                for name in filter(reads.__contains__, lineage(written)):
                    key, read = [*written.removeprefix(name).split("."), "*"][1], reads[name]
                    if ring < read.ring and (key == "*" or read.parts & {"*", key}):
                        yield Doubt(
                            source.place(line),
                            f"The model reads {name}, which {HERE} changes. The file does not "
                            "record that, and it is not run. If it ran, give the variable its "
                            "final value where it is defined.",
                        )


def _sets_the_dtype(part: ast.AST) -> bool:
    calls = (node for node in ast.walk(part) if isinstance(node, ast.Call))
    return any(
        "set_default_" in (dotted_name(call.func) or "")
        and _SETS_THE_DTYPE.search(ast.unparse(call))
        for call in calls
    )
