"""One definition of the old release beside its successor: what hooks can mend, and what is left."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from modelarchive.changes.attributes import (
    UNKNOWN,
    AttributeEdits,
    MethodPair,
    assignments,
    compare_attributes,
)
from modelarchive.changes.canonical import (
    canonical,
    is_a_record,
    nameless,
    plain,
    text_of,
    variable,
)
from modelarchive.changes.inner_calls import spelled_out
from modelarchive.changes.library import Definition, Library
from modelarchive.changes.signatures import CallEdits, Signatures
from modelarchive.changes.successors import Successors
from modelarchive.fit import classes
from modelarchive.fit.methods import own_attribute
from modelarchive.syntax.nodes import FunctionNode, decorator_names
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.scopes import Scopes

#: These only describe an instance.
_IDLE = ("__repr__", "__str__", "extra_repr", "__constants__", "__doc__")

#: A member's statements, and the module that they are in.
_Member = tuple[list[ast.AST], Scopes]


@dataclass
class Change:
    old: Definition
    #: Each name that it had.
    paths: list[str]
    #: Its name today. None if it is gone.
    new: str | None = None
    #: The name to write for it: the nearest that is not private.
    public: str = ""
    #: What it may have become, if it is gone.
    candidates: list[str] = field(default_factory=list)
    #: The names among `paths` that no longer lead to it.
    lost: list[str] = field(default_factory=list)
    calls: CallEdits = field(default_factory=CallEdits)
    attributes: AttributeEdits = field(default_factory=AttributeEdits)
    is_a_layer: bool = False
    #: What a person must look at, by its dotted name, with remarks and a diff.
    open: dict[str, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.lost or self.calls or self.attributes or self.open)


class Comparison:
    def __init__(self, old: Library, new: Library, is_partial: bool = False) -> None:
        """`old` `is_partial` if it is only what an archive carries."""
        self.old, self.new, self._successors = old, new, Successors(old, new, is_partial)
        #: The old definitions that old code has named, by their names in canonical code.
        self._named: dict[str, Definition] = {}
        self._callee = cache(self._signatures_of)

    def change(self, old: Definition) -> Change:
        """It is false if nothing has changed."""
        new, candidates = self._successors.of(old)
        change = Change(old, self.old.paths(old))
        change.lost = [path for path in change.paths if self.new.at(path) != new or new is None]
        if new is None:
            # What used a private helper has changed too, and is listed. A class may be in a pickle.
            if old.word.startswith("_") and old.kind != "class":
                return Change(old, change.paths)
            change.candidates = [each.name for each in candidates]
            change.open[old.name] = ["It is gone."]
            return change
        names = self.new.paths(new) or [new.name] if isinstance(new, Definition) else [new]
        change.new = names[0]
        change.public = next((name for name in names if "._" not in name), names[0])
        if isinstance(new, str):
            change.open[old.name] = [f"It is now {new}."]
        elif old.kind == new.kind == "class":
            self._compare_classes(change, new)
        elif old.kind == new.kind == "function":
            pair, signatures = self._pair(([old.node], old.module), ([new.node], new.module), False)
            change.calls = signatures.edits
            if signatures.edits.problems or not pair.is_same({}):
                self._list(change, "", _whole(old), _whole(new), signatures.edits.problems)
        elif self._text(self.old, _whole(old), True) != self._text(self.new, _whole(new), True):
            self._list(change, "", _whole(old), _whole(new))
        return change

    def _canonical(self, library: Library, node: ast.AST, module: Scopes) -> Any:
        made = self._bare(library, node, module)
        if isinstance(made, ast.AST):
            spelled_out(made, self._known_callee, library is self.old)
        return made

    def _bare(self, library: Library, node: ast.AST, module: Scopes) -> Any:
        return canonical(node, library, module, self._label if library is self.old else _own_name)

    def _label(self, old: Definition) -> str:
        self._named.setdefault(label := self._successors.label(old), old)
        return label

    def _known_callee(self, label: str) -> Signatures | None:
        """Old code is read before new, so one that is unknown here is called only by the new."""
        return self._callee(self._named[label]) if label in self._named else None

    def _signatures_of(self, old: Definition) -> Signatures | None:
        new = self._successors.of(old).definition
        if not isinstance(new, Definition) or old.kind != new.kind or old.kind == "value":
            return None
        functions = []
        for library, each in [(self.old, old), (self.new, new)]:
            member: _Member | None = _whole(each)
            if each.kind == "class":
                member = _members(library.shape(each).lineage).get("__init__")
            if member is None or not isinstance(member[0][-1], FunctionNode):
                return None
            functions.append(self._bare(library, member[0][-1], member[1]))
        return Signatures(functions[0], functions[1], is_method=old.kind == "class")

    def _text(self, library: Library, member: _Member, is_nameless: bool = False) -> str:
        nodes = [self._canonical(library, node, member[1]) for node in member[0]]
        nodes = [node for node in nodes if isinstance(node, ast.AST)]
        return text_of(list(map(nameless, nodes)) if is_nameless else nodes)

    def _pair(self, old: _Member, new: _Member, is_method: bool) -> tuple[MethodPair, Signatures]:
        then = self._canonical(self.old, old[0][-1], old[1])
        now = self._canonical(self.new, new[0][-1], new[1])
        signatures = Signatures(
            then, now, is_method and "staticmethod" not in decorator_names(old[0][-1])
        )
        return MethodPair(then, now, signatures.throughout()), signatures

    def _list(
        self, change: Change, member: str, old: _Member, new: _Member, remarks: Iterable[str] = ()
    ) -> None:
        texts = [text_of(plain(each[0])) for each in (old, new)]
        if texts[0] == texts[1]:
            # The text is the same, and what its names mean is not.
            texts = [self._text(self.old, old), self._text(self.new, new)]
        then, now = (text.split("\n") if text else [] for text in texts)
        diff = list(difflib.unified_diff(then, now, lineterm="", n=2))[2:]
        lines = ["..." if line.startswith("@@") else line for line in diff[1:]]
        name = f"{change.old.name}.{member}" if member else change.old.name
        change.open.setdefault(name, []).extend([*remarks, *lines])

    def _compare_classes(self, change: Change, new: Definition) -> None:
        old = change.old
        shapes = self.old.shape(old), self.new.shape(new)
        change.is_a_layer = shapes[1].knows_from_torch("_modules")
        if self._head_text(self.old, old) != self._head_text(self.new, new):
            self._list(change, "", _head(old), _head(new))
        own = [_members(each.lineage[:1]) for each in shapes]
        inherited = [_members(each.lineage) for each in shapes]
        pairs: dict[str, tuple[MethodPair, Signatures]] = {}
        for name in dict.fromkeys([*own[0], *own[1], "__init__"]):
            then, now = (each.get(name) for each in inherited)
            if name in _IDLE or not (then or now):
                continue
            if then and now and all(_is_one_function(each) for each in (then, now)):
                pairs[name] = self._pair(then, now, True)
            elif then is None:
                # Only a member that takes the place of torch's or Python's can alter an old call.
                if now and (name.startswith("__") or shapes[0].defines(name)):
                    self._list(change, "", ([], old.module), now)
            elif now is None or self._text(self.old, then) != self._text(self.new, now):
                is_a_method = isinstance(then[0][-1], FunctionNode)
                self._list(change, name * is_a_method, then, now or ([], new.module))
        constructors = pairs.pop("__init__", None)
        if constructors:
            change.calls = constructors[1].edits
        self._compare_attributes(change, shapes, constructors, [pair for pair, _ in pairs.values()])
        values = change.attributes.values()
        for name, (pair, signatures) in pairs.items():
            remarks = signatures.edits.problems + ["Its signature has changed."] * bool(
                signatures.edits
            )
            if remarks or not pair.is_same(values):
                self._list(change, name, inherited[0][name], inherited[1][name], remarks)
        is_own = "__init__" in own[0] or "__init__" in own[1]
        if is_own and constructors and self._relies_on_a_default(shapes[0], constructors[0].new):
            change.calls.problems.append("A default of its parent's constructor has changed.")
        if (
            constructors
            and is_own
            and (change.calls.problems or not _builds_the_same(change, constructors[0]))
        ):
            members = inherited[0]["__init__"], inherited[1]["__init__"]
            self._list(change, "__init__", *members, change.calls.problems)

    def _relies_on_a_default(self, old: classes.ClassShape, constructor: FunctionNode) -> bool:
        parents = (self.old.at(f"{m.name}.{node.name}") for m, node in old.lineage[1:2])
        found = [self._callee(each) for each in parents if isinstance(each, Definition)]
        changed = {name for each in found if each for name in each.edits.defaults}
        return not changed <= words_of(text_of(constructor))

    def _head_text(self, library: Library, cls: Definition) -> str:
        node = nameless(self._canonical(library, cls.node, cls.module))
        assert isinstance(node, ast.ClassDef)
        node.bases = [base for base in node.bases if text_of(base) != "builtins.object"]
        node.body = [ast.Pass()]
        return text_of(node)

    def _compare_attributes(
        self,
        change: Change,
        shapes: tuple[classes.ClassShape, classes.ClassShape],
        constructors: tuple[MethodPair, Signatures] | None,
        methods: list[MethodPair],
    ) -> None:
        old, new = shapes
        # A parent that was a parent before has its own hook, which reaches this class too.
        parents = (self.old.at(f"{m.name}.{node.name}") for m, node in old.lineage[1:])
        kept = {self._successors.label(each) for each in parents if isinstance(each, Definition)}
        now: dict[str, ast.expr | None] = {}
        for index, each in reversed(list(enumerate(new.lineage))):
            constructor = _members([each]).get("__init__")
            if f"{each.module.name}.{each.node.name}" in kept or not constructor:
                continue
            if _is_one_function(constructor):
                node = self._canonical(self.new, constructor[0][-1], constructor[1])
                values = (
                    constructors[1].at_the_start() if constructors and not index else _unknown(node)
                )
                now |= assignments(node, values)
        fresh = [name for name in now if not (old.may_set(name) or old.defines(name))]
        fresh = [name for name in fresh if not (new.defines(name) or name in new.expected_absent)]
        if not fresh:
            return
        then = assignments(constructors[0].old, {}) if constructors else {}
        read = new.reads(new.methods())
        edits = change.attributes = compare_attributes(then, now, fresh, methods, read.__contains__)
        # In a container, another child is another step.
        for name in [] if new.names_its_members else list(edits.added):
            if isinstance(edits.added[name], ast.Call):
                edits.unknown[name] = text_of(edits.added.pop(name))
        for name, value in edits.unknown.items():
            given = f" The constructor gives it {value}." if value else ""
            remark = f"It needs {name}, and no value is known to keep the old outputs.{given}"
            change.open.setdefault(change.old.name, []).append(remark)
        if constructors:
            _keep_in_constructions(change, constructors)


def _own_name(definition: Definition) -> str:
    return definition.name


def _whole(definition: Definition) -> _Member:
    return list(definition.nodes), definition.module


def _head(cls: Definition) -> _Member:
    node = plain(cls.node)
    members = vars(cls.node)["body"] if is_a_record(node) else []
    fields = [ast.Expr(each.target) for each in members if isinstance(each, ast.AnnAssign)]
    node.body = fields or [ast.Pass()]
    return [node], cls.module


def _members(lineage: list[classes.Definition]) -> dict[str, _Member]:
    """The nearest class's statements for each name."""
    found: dict[str, _Member] = {}
    for module, node in lineage:
        for name, bindings in module.table[node].items():
            nodes = [b.node for b in bindings if b.value or not isinstance(b.node, ast.AnnAssign)]
            nodes = [
                each for each in nodes if not any("overload" in d for d in decorator_names(each))
            ]
            if nodes:
                found.setdefault(name, (nodes, module))
    return found


def _is_one_function(member: _Member) -> bool:
    return len(member[0]) == 1 and isinstance(member[0][0], FunctionNode)


def _unknown(constructor: FunctionNode) -> dict[str, ast.expr]:
    """A parent's parameters are not those of the class, whatever their names."""
    names = (node.arg for node in ast.walk(constructor.args) if isinstance(node, ast.arg))
    return {name: variable(UNKNOWN) for name in names if name != "self"}


def _keep_in_constructions(change: Change, constructors: tuple[MethodPair, Signatures]) -> None:
    """Where a new default is not the value that keeps the old outputs, old calls must give that."""
    pair, signatures = constructors
    for name, given in assignments(pair.new, {}).items():
        value = change.attributes.added.get(name)
        if isinstance(given, ast.Name) and isinstance(
            value, ast.Constant | ast.UnaryOp | ast.Tuple
        ):
            default = signatures.fresh.get(given.id)
            if default is not None and text_of(default) != text_of(value):
                change.calls.added[given.id] = text_of(value)


def _builds_the_same(change: Change, constructors: MethodPair) -> bool:
    """Apart from the attributes that it has gained."""

    def is_added(node: ast.AST) -> bool:
        return (
            isinstance(node, ast.Assign)
            and own_attribute(node.targets[0]) in change.attributes.added
        )

    new = plain(constructors.new)
    new.body = [statement for statement in new.body if not is_added(statement)]
    return MethodPair(constructors.old, new, constructors.parameters).is_same(
        change.attributes.values()
    )
