"""How a program's flat inputs and outputs are nested in its arguments and its result."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from modelarchive.formats.torch.exported.graphs import Body
from modelarchive.formats.torch.exported.schema import Json, Unsupported
from modelarchive.formats.torch.exported.spelling import call, is_plain, item, literal
from modelarchive.formats.torch.fx.source import Tree
from modelarchive.graph.nodes import expect

_LISTS = ("list", "immutable_list", "deque")
_DICTS = ("dict", "immutable_dict", "OrderedDict", "defaultdict")
_OWN_PACKAGES = ("builtins", "collections", "torch")


@dataclass(frozen=True)
class Record:
    """A branch that is an instance of some class. A file has only its name."""

    class_name: str
    #: Empty if the file does not give them.
    fields: list[str]
    branches: list[Tree]
    is_tuple: bool
    #: A dataclass's fields that were None, and so are no branches.
    absent: list[str] = field(default_factory=list)


def read_tree(text: str, named_tuples: Json) -> Tree:
    """`named_tuples` has the fields of each, by its registered name."""
    version, spec = json.loads(text)
    if version != 1:
        raise Unsupported(f"inputs or outputs that are described in the version {version!r}")
    return _tree(spec, named_tuples)


def _tree(spec: Json, named_tuples: Json) -> Tree:
    if spec["type"] is None:
        return None
    name, context = expect(spec["type"], str), spec["context"]
    branches = [_tree(child, named_tuples) for child in spec["children_spec"]]
    kind = name.rpartition(".")[2] if name.partition(".")[0] in _OWN_PACKAGES else ""
    if kind in ("tuple", "Size"):
        return tuple(branches)
    if kind in _LISTS:
        return branches
    if kind == "namedtuple":
        if isinstance(context, dict):
            return Record(expect(context["class_name"], str), context["fields"], branches, True)
        fields = named_tuples.get(context, {}).get("field_names")
        return Record(expect(context, str), _names(fields, len(branches)), branches, True)
    if kind in _DICTS:
        keys = context["dict_context"] if isinstance(context, dict) else json.loads(context)
        if any(isinstance(key, list | dict) for key in keys):
            raise Unsupported("a dictionary whose keys are not strings or numbers")
        return dict(zip(keys, branches, strict=True))
    return record_of(name, context, branches)


def _names(names: Json, count: int) -> list[str]:
    fits = type(names) is list and len(names) == count and all(type(n) is str for n in names)
    return names if fits else []


def record_of(class_name: str, context: Json, branches: list[Tree]) -> Record:
    """A class chooses its own context. A dataclass's is two lists of names, and most are one."""
    with suppress(ValueError):
        context = json.loads(context) if isinstance(context, str) else context
    match context:
        case [list(present), list(absent)]:
            fields = _names(present, len(branches))
            return Record(class_name, fields, branches, False, _names(absent, len(absent)))
    return Record(class_name, _names(context, len(branches)), branches, False)


def parts_of(value: ast.expr, tree: Tree) -> Iterator[tuple[ast.expr, Tree]]:
    """`value` and everything in it, each with its own tree. The leaves come in torch's order."""
    yield value, tree
    if isinstance(tree, Record):
        by_name = not tree.is_tuple and tree.fields and all(map(is_plain, tree.fields))
        for at, branch in enumerate(tree.branches):
            part = ast.Attribute(value, tree.fields[at], ast.Load()) if by_name else item(value, at)
            yield from parts_of(part, branch)
    elif tree is not None:
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from parts_of(item(value, key), branch)


def built(
    tree: Tree, rest: list[ast.expr], instance: Callable[[Record, list[ast.expr]], ast.expr]
) -> ast.expr:
    """The code for a result. It takes the leaves from the end of `rest`."""
    if tree is None:
        return rest.pop()
    if isinstance(tree, dict):
        return ast.Dict(list(map(literal, tree)), [built(v, rest, instance) for v in tree.values()])
    if isinstance(tree, Record):
        return instance(tree, [built(branch, rest, instance) for branch in tree.branches])
    items = [built(branch, rest, instance) for branch in tree]
    return ast.List(items, ast.Load()) if isinstance(tree, list) else ast.Tuple(items, ast.Load())


class Results:
    """Gives a program's result a named tuple for each class that the file only names."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._classes: dict[tuple[str, ...], str] = {}
        #: The classes that were not tuples.
        self.replaced: set[str] = set()

    def instance(self, tree: Record, items: list[ast.expr]) -> ast.expr:
        if not tree.is_tuple:
            self.replaced.add(tree.class_name)
        if not _names(tree.fields, len(items)):
            return ast.Tuple(items, ast.Load())
        key = (tree.class_name, *tree.fields)
        if key not in self._classes:
            self._classes[key] = self._body.variables.new(tree.class_name.rpartition(".")[2])
        return self._body.bind(None, call(self._classes[key], *items))

    def definitions(self) -> list[str]:
        return [
            f"{name} = collections.namedtuple({name!r}, {fields!r}, rename=True)"
            for (_, *fields), name in self._classes.items()
        ]
