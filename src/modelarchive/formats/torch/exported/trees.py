"""How a program's flat inputs and outputs are nested in its arguments and its result."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass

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
    """A branch that is an instance of some class, of which the file has only the name."""

    class_name: str
    #: Empty if the file does not give them.
    fields: list[str]
    branches: list[Tree]
    is_tuple: bool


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
        return dict(zip(keys, branches, strict=True))
    return Record(name, _fields(context, len(branches)), branches, False)


def _names(names: Json, count: int) -> list[str]:
    fits = type(names) is list and len(names) == count and all(type(n) is str for n in names)
    return names if fits else []


def _fields(context: Json, count: int) -> list[str]:
    """A class chooses its own context. A dataclass's starts with a list of names; most are one."""
    try:
        context = json.loads(context) if isinstance(context, str) else context
    except ValueError:
        return []
    first = context[0] if type(context) is list and context else None
    return _names(context, count) or _names(first, count)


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


class Results:
    """Writes a program's result, with a named tuple for each class that the file only names."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._classes: dict[tuple[str, ...], str] = {}
        #: The classes that were not tuples.
        self.replaced: set[str] = set()

    def built(self, tree: Tree, rest: list[ast.expr]) -> ast.expr:
        """Takes the leaves from the end of `rest`."""
        if tree is None:
            return rest.pop()
        if isinstance(tree, dict):
            return ast.Dict(list(map(literal, tree)), [self.built(v, rest) for v in tree.values()])
        if isinstance(tree, list):
            return ast.List([self.built(branch, rest) for branch in tree], ast.Load())
        if not isinstance(tree, Record):
            return ast.Tuple([self.built(branch, rest) for branch in tree], ast.Load())
        items = [self.built(branch, rest) for branch in tree.branches]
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
