"""Which of the source's patches can have made a saved method, going by the saved objects."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from modelarchive.fit.methods import has_context, loads
from modelarchive.graph.nodes import Object
from modelarchive.repos.instance_methods.functions import Function, Program
from modelarchive.repos.instance_methods.patches import BINDS, Patch, is_same
from modelarchive.repos.instance_methods.saved import (
    SavedMethod,
    bound_name,
    children_of,
    members_of,
)
from modelarchive.syntax.nodes import decorator_names, dotted_name, parameters
from modelarchive.syntax.scopes import Binding, Scopes

#: Gives the functions of a name that are not methods.
Namesakes = Callable[[str], list[Function]]


class Candidate(NamedTuple):
    patch: Patch
    #: None if it is not to be seen which function that binds, or if it binds none.
    function: Function | None = None
    #: The patch does not show its function, and this one has the name that the file gives.
    is_by_name: bool = False

    @property
    def identity(self) -> object:
        """Two candidates that share it give the same method."""
        if self.function is None:
            is_own = self.patch.how == "own"
            return vars(self.patch.function)["attr"] if is_own else self.patch
        return self.function, ast.dump(self.patch.function) if not self.is_by_name else ""


def class_of_self(module: Scopes, spelled: ast.expr | None) -> ast.ClassDef | None:
    """The class around `spelled`, if that is its method's own `self`."""
    if not isinstance(spelled, ast.Name) or not (around := module.enclosing_class(spelled)):
        return None
    bound = [binding.node for binding in module.reaching(spelled.id, spelled)]
    return around[0] if spelled.id == "self" and bound == parameters(around[1])[:1] else None


class Candidates:
    def __init__(self, method: SavedMethod, program: Program) -> None:
        self._method, self._program = method, program
        self.is_lacking = program.has(method.owner, method.name) is False
        #: Whether the file alone shows that the class's own method was not meant.
        self.is_suspect = self.is_lacking or method.hides_its_namesake

    def among(self, patches: Iterable[Patch], namesakes: Namesakes) -> list[Candidate]:
        attribute, found = self._method.attribute, list[Candidate]()
        for patch in patches:
            is_open = (
                self.is_suspect and patch.how == "bound" and not (patch.attribute and attribute)
            )
            if (is_open or (attribute and patch.attribute == attribute)) and self._fits(patch):
                found += self._of(patch, namesakes)
        found = [each for each in found if self._can_run(each.function)]
        found = [each for each in found if not any(self._supersedes(o, each) for o in found)]
        return list({each.identity: each for each in reversed(found)}.values())[::-1]

    def _of(self, patch: Patch, namesakes: Namesakes) -> Iterator[Candidate]:
        name = self._method.name
        if patch.how != "bound":
            if self._may_be_named(patch, vars(patch.function)["attr"]):
                yield Candidate(patch)
            return
        for function in self._program.functions(patch.module, patch.function):
            if function is None and (dotted_name(patch.function) or "").endswith(f".{name}"):
                yield Candidate(patch)
            elif function is None:
                by_name = [Candidate(patch, each, is_by_name=True) for each in namesakes(name)]
                is_open = self.is_suspect and not isinstance(patch.function, ast.Attribute)
                yield from by_name or [Candidate(patch, is_by_name=True)] * is_open
            elif function and (function.name == name or self._may_be_renamed(patch, function)):
                yield Candidate(patch, function)

    def _may_be_renamed(self, patch: Patch, function: Function) -> bool:
        """A decorator gives a function its wrapper's name, and `wraps` that of another."""
        decorators = decorator_names(function.node)
        is_wrapping = any(each.endswith("wraps") for each in decorators)
        return bool(patch.attribute and decorators) and (self.is_lacking or is_wrapping)

    def _may_be_named(self, patch: Patch, taken: str) -> bool:
        """Whether an attribute of the owner can be a method with the saved name."""
        method = self._method
        if taken == method.name or patch.how == "super":
            return taken == method.name
        if self._program.has(method.owner, taken):
            plain = (
                node
                for _, cls in self._program.lineage(method.owner)
                for node in cls.body
                if isinstance(node, ast.FunctionDef) and not node.decorator_list
            )
            return self.is_lacking and all(node.name != taken for node in plain)
        return method.name in taken and not self.is_lacking  # As `_old_forward`, put back.

    def _fits(self, patch: Patch) -> bool:
        """Whether the holder is as the patch would have left it."""
        method, holder = self._method, self._method.holder
        if holder is None or patch.target is None:
            return self._may_stand_for(patch, patch.instance, method.owner)
        is_own = patch.instance is None or is_same(patch.target, patch.instance)
        if (is_own and holder is not method.owner) or not (
            self._may_stand_for(patch, patch.target, holder)
            and self._may_stand_for(patch, patch.instance, method.owner)
        ):
            return False
        members = members_of(holder)

        def is_left(name: str, value: ast.expr | None) -> bool:
            if value is None or name not in members:
                return name not in members and (not value or self._may_be_computed(holder, name))
            return not (BINDS.search(ast.unparse(value)) and name in children_of(holder))

        return all(is_left(name, value) for name, value in patch.edits.items())

    def _may_be_computed(self, holder: Object, name: str) -> bool:
        """Whether a property or `__getstate__` may have kept an attribute out of the file."""
        classes = (cls for _, cls in self._program.lineage(holder))
        return name.startswith("__") or any(
            isinstance(node, ast.FunctionDef)
            and (node.name == "__getstate__" or (node.name == name and node.decorator_list))
            for cls in classes
            for node in cls.body
        )

    def _may_stand_for(self, patch: Patch, spelled: ast.expr | None, instance: Object) -> bool:
        """Going by the class of `self`, or of a variable that is only ever given a new instance."""
        if cls := class_of_self(patch.module, spelled):
            return self._program.may_be(instance, cls)
        names = self._program.names
        match patch.module.reaching(spelled.id, spelled) if isinstance(spelled, ast.Name) else []:
            case [Binding(value=ast.Call(func=called))] if name := names.name(patch.module, called):
                made, lineage = names.class_named(name), self._program.lineage(instance)
                if made is not None:
                    return (
                        lineage[0] == made if lineage else self._program.may_be(instance, made[1])
                    )
        return True

    def _can_run(self, function: Function | None) -> bool:
        """Whether the owner has whatever the function always reads of it."""
        if function is None or isinstance(function.node, ast.Lambda):
            return True
        owner, own = self._method.owner, [each.arg for each in parameters(function.node)[:1]]
        stored = (node for node in ast.walk(function.node) if has_context(node, ast.Store))
        members = {*members_of(owner), *(getattr(node, "attr", None) for node in stored)}
        return not any(
            is_certain
            and [dotted_name(node.value)] == own
            and node.attr not in members
            and self._program.has(owner, node.attr) is False
            for node, is_certain in loads(function.module, function.node)
        )

    def _supersedes(self, first: Candidate, second: Candidate) -> bool:
        """Whether two patches rebuild a model alike, and the holder shows that it had the first.

        One that only replaces methods leaves no trace, and may have come on top of any other.
        """
        holder = self._method.holder
        if holder is None or first.patch.companions == second.patch.companions:
            return False
        members, children = members_of(holder), children_of(holder)
        ours, theirs = (
            [name for name, value in each.patch.edits.items() if value is not None]
            for each in (first, second)
        )
        if not set(theirs) <= set(ours) or all(bound_name(members.get(name)) for name in theirs):
            return False

        def is_in_order(names: list[str]) -> bool:
            return [n for n in names if n in children] == [n for n in children if n in names]

        return set(theirs) < set(ours) or (is_in_order(ours) and not is_in_order(theirs))
