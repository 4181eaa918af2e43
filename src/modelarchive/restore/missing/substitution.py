"""Edits a graph so that building it makes a `StandIn` wherever it needs what is missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from modelarchive.contents import Contents
from modelarchive.environment.installed import is_platform
from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Global,
    Graph,
    Name,
    Node,
    Object,
    Tensor,
    installed,
)
from modelarchive.graph.places import places
from modelarchive.graph.walk import children, rewrite, walk
from modelarchive.restore import allowed
from modelarchive.restore.missing.stand_in import StandIn

_GETATTR, _TYPE = Name("builtins", "getattr"), Name("builtins", "type")
_ARRAY_VIEW, _PARTIAL = Name("numpy", "ndarray.view"), Name("functools", "partial")
#: How pickle and the readers spell a member or an instance. A stand-in keeps just their names.
SPELLINGS = (_GETATTR, _TYPE, _ARRAY_VIEW, Name("copyreg", "_reconstructor"))
#: Longer names keep their start. A long chain of members would take quadratic space.
_LONGEST_NAME = 1000


class Substitution:
    """Whatever else a stand-in holds stays in the graph, to be audited and built as usual."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._class = installed(StandIn.__module__, StandIn.__qualname__)
        #: The nodes that make stand-ins. They run nothing of the file's.
        self.inert: set[Global | Object] = {self._class}
        #: By each name that was stood in for, the places of its instances.
        self.places: dict[str, list[str]] = defaultdict(list)
        self._names: dict[Name, Object] = {}

    def apply(self, graph: Graph, gone: Collection[Global | Object]) -> None:
        """`gone` are the names that cannot be found, and the objects that cannot be made."""
        labels = _labels(graph, gone)
        if not labels:
            return
        where = places(graph)
        for node, label in labels.items():
            found = self.places[label]
            if type(node) is not Global and not _is_member(node):
                found.append(where.get(node) or "(root)")
        for node, label in labels.items():
            if type(node) is Object:
                self._convert(node, label)

        def substitute(node: Node) -> Node:
            if type(node) is Global and node in labels:
                return self._name(node.name)
            if type(node) is Tensor and node in labels:
                plain = replace(node, subclass=None, state=None)
                return self._new(
                    name=labels[node],
                    args=(plain,),
                    state=node.state,
                    _form="tensor",
                    _maker=node.subclass,
                )
            return node

        rewrite(graph, substitute)

    def _new(self, **attributes: Node) -> Object:
        node = Object(self._class, new=True, state=dict(attributes.items()))
        self.inert.add(node)
        return node

    def _name(self, name: Name) -> Object:
        if name not in self._names:
            self._names[name] = self._new(
                name=str(name), _maker=(name.module, name.qualname), _library=self._library(name)
            )
        return self._names[name]

    def _library(self, name: Name) -> Node:
        if is_platform(name.module):
            return None  # Its hooks have run, and must not run again.
        for library, tops in self._contents.requirements.items():
            release = self._contents.history.written_for.get(library)
            if name.module.partition(".")[0] in tops and release and release.basis != "inferred":
                return (library, release.version, tops)
        return None

    def _convert(self, node: Object, label: str) -> None:
        """In place, and with every part in the state, so that any cycle through it survives."""
        node.state = {
            "name": label,
            "args": node.args,
            "state": node.state,
            "_form": "new" if node.new else "call",
            "_maker": self._uncalled(node.maker),
            "_kwargs": node.kwargs,
            "_items": node.items,
            "_entries": node.entries,
            "_state_setter": self._uncalled(node.state_setter, spellings=()),
        }
        node.maker, node.args, node.new = self._class, (), True
        node.kwargs = node.items = node.entries = node.state_setter = None
        self.inert.add(node)

    def _uncalled(self, function: Node, spellings: tuple[Name, ...] = SPELLINGS) -> Node:
        """Any other function still needs trust, or saving would carry it into a trusted file."""
        if type(function) is Global and (
            function.name in spellings or function.name.module == FORMAT_MODULE
        ):
            return self._name(function.name)
        return function


def holders_of(stand_ins: Collection[Global | Object], graph: Graph) -> list[Object]:
    """The other objects from which one of these can be reached."""
    parents: dict[int, list[Node]] = defaultdict(list)
    found: list[Node] = []
    for node in walk(graph):
        if type(node) is Object and node in stand_ins:
            found.append(node)
        for child in children(node):
            parents[id(child)].append(node)
    count, seen = len(found), set(map(id, found))
    for node in found:
        fresh = {id(parent): parent for parent in parents[id(node)] if id(parent) not in seen}
        seen.update(fresh)
        found += fresh.values()
    return [node for node in found[count:] if type(node) is Object]


def _is_member(node: Node) -> bool:
    if type(node) is not Object or node.maker_name != _GETATTR:
        return False
    return len(node.args) == 2 and type(node.args[1]) is str


def _labels(graph: Graph, gone: Collection[Global | Object]) -> dict[Global | Object | Tensor, str]:
    """Each node that cannot be made, with the name of what it lacks."""
    labels: dict[Global | Object | Tensor, str] = {}
    dependents: dict[int, list[Object | Tensor]] = defaultdict(list)
    for node in walk(graph):
        if type(node) is Global and node in gone:
            labels[node] = str(node.name)
        elif type(node) is Object and node in gone:
            owner = node.args[0] if _is_member(node) else None
            if type(owner) is Global:
                labels[node] = f"{owner.name}.{node.args[1]!s}"
            else:
                labels[node] = str(node.maker_name)
        elif type(node) is Object or type(node) is Tensor:
            for needed in _made_from(node):
                dependents[id(needed)].append(node)
    pending = list(labels)
    for lacking in pending:
        for each in dependents[id(lacking)]:
            if each not in labels:
                member = f".{each.args[1]!s}" if type(each) is Object and _is_member(each) else ""
                labels[each] = (labels[lacking].removesuffix(".__new__") + member)[:_LONGEST_NAME]
                pending.append(each)
    return labels


def _made_from(node: Object | Tensor) -> list[Node]:
    """What has to be the real thing for `node` to be made. All else it merely holds."""
    if isinstance(node, Tensor):
        return [node.subclass]
    needed, maker = [node.maker, node.state_setter], node.maker_name
    if type(node.maker) is Object and node.maker.maker_name == _PARTIAL:
        # Protocol 2 gives `__new__` its keywords through a `partial`.
        return needed + list(node.maker.args[:1])
    if maker is None or node.new or not node.args or maker in allowed.ALL:
        return needed
    first, *rest = node.args
    if maker == _ARRAY_VIEW:
        return needed + rest
    if maker == _TYPE:
        return needed + list(rest[0] if rest and type(rest[0]) is tuple else ())
    # A function that `__reduce__` names is given the class first, as in `_rebuild(cls, ...)`.
    is_function = not maker.qualname.rpartition(".")[2].lstrip("_")[:1].isupper()
    if maker == _GETATTR or (is_function and (type(first) is Global or _is_member(first))):
        return [*needed, first]
    return needed
