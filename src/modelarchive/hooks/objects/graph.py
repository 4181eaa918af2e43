"""Applying hooks to an object graph: its instances, and the functions and classes that it holds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from modelarchive.graph.nodes import FORMAT_MODULE, Global, Graph, Name, Node, Object
from modelarchive.graph.places import places
from modelarchive.graph.walk import children, rewrite, walk
from modelarchive.hooks.adapters.guards import as_one_call
from modelarchive.hooks.objects.drafts import Draft
from modelarchive.hooks.objects.succession import Target, dotted, retargeted, successions
from modelarchive.hooks.objects.weights import Ties
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.index import Match
from modelarchive.hooks.run.units import Applicability, AppliedHooks, MigrationUnit
from modelarchive.hooks.subjects.calls import Call, Context, Refused
from modelarchive.hooks.subjects.terms import CannotRewrite, Form, Invocation
from modelarchive.hooks.uses.arguments import target_of
from modelarchive.hooks.uses.chain import Chain
from modelarchive.hooks.uses.codebases import Codebases

#: Gives a module hook the calls of an instance in traced graphs, and then keeps its edits.
CallsOf = Callable[[Object, Hook, Context], tuple[list[Call], Callable[[], bool]]]

_GETATTR = Name("builtins", "getattr")
DICT = "builtins.dict"


def member_named(node: Node) -> Name | None:
    """Pickle writes torch's own functions, and methods, as `getattr(owner, name)`."""
    if type(node) is Object and node.maker_name == _GETATTR and len(node.args) == 2:
        owner, member = node.args
        if type(owner) is Global and type(member) is str:
            return owner.name._replace(qualname=f"{owner.name.qualname}.{member}".lstrip("."))
    return None


class GraphMigration:
    def __init__(self, graph: Graph, unit: MigrationUnit, codebases: Codebases) -> None:
        self.graph, self.unit, self.codebases = graph, unit, codebases
        self.nodes = list(walk(graph))
        self._ties = Ties()
        self._concerned: dict[Name, list[Hook]] = {}

    def reread(self) -> None:
        """Take in what hooks have changed so far."""
        self._concerned.clear()
        if self.unit.changed:
            self.nodes = list(walk(self.graph))
            vars(self).pop("names", None)

    @cached_property
    def _places(self) -> dict[Any, str]:
        return places(self.graph)

    def place(self, node: Node) -> str:
        found = self._places.get(node) if type(node) is Object else "a dictionary"
        return found or "(root)"

    @cached_property
    def names(self) -> list[Name]:
        """Every function, class and module that the graph names."""
        found = [n.name if type(n) is Global else member_named(n) for n in self.nodes]
        return [name for name in dict.fromkeys(found) if name and name.module != FORMAT_MODULE]

    def hooks_for(self, name: Name) -> list[Hook]:
        """The hooks that are due for a name, or for the ancestors of a class."""
        if name not in self._concerned:
            index, lineage = self.unit.run.index, self.codebases.lineage(name)
            found = [
                match.hook for ancestor in lineage for match in index.matches(dotted(ancestor))
            ]
            self._concerned[name] = list(filter(self.unit.is_due, found))
        return self._concerned[name]

    def _dictionary_matches(self) -> list[Match]:
        matches = self.unit.run.index.matches(DICT)
        return [m for m in matches if m.hook.kind == "module" and self.unit.is_due(m.hook)]

    def due(self) -> list[Hook]:
        found = [hook for name in self.names for hook in self.hooks_for(name)]
        return list(dict.fromkeys([*found, *(m.hook for m in self._dictionary_matches())]))

    def apply(self, calls_of: CallsOf) -> None:
        self._calls_of = calls_of
        if matches := self._dictionary_matches():
            states = {id(node.state) for node in self.nodes if type(node) is Object}
            for node in self.nodes:
                for match in matches if type(node) is dict and id(node) not in states else ():
                    self._run(match, node)
        if not any(map(self.hooks_for, self.names)):
            return
        held = self._held_values()
        for node in self.nodes:
            if type(node) is Object and (name := node.maker_name) and self.hooks_for(name):
                self._migrate_instance(node, name)
        replacements = {}
        for node, place in held.items():
            name = node.name if type(node) is Global else member_named(node)
            if name and (new := self._migrate_value(name, place)) is not None:
                replacements[node] = Global(new)
        if replacements:
            # An instance's own class has been settled, even if it is also held as a value.
            for node in self.nodes:
                if type(node) is Object and node.maker in replacements and node.maker_name:
                    node.maker = Global(node.maker_name)
            rewrite(
                self.graph,
                lambda n: replacements.get(n, n) if isinstance(n, Global | Object) else n,
            )
        self.mend_ties()

    def mend_ties(self) -> None:
        for doubt in self._ties.mend(self.graph):
            self.unit.doubt("", doubt, next(reversed(self.unit.fired)))
        self._ties = Ties()

    def _held_values(self) -> dict[Global | Object, str]:
        """The functions and classes that hooks concern, each with the place of a holder."""
        held, holder = {}, None
        for node in self.nodes:
            holder = node if type(node) is Object else holder
            if type(node) is Object and member_named(node):
                found: list[Global | Object] = [node]
            else:
                found = [c for c in children(node)[type(node) is Object :] if type(c) is Global]
            for value in found:
                name = value.name if type(value) is Global else member_named(value)
                if name and value not in held and self.hooks_for(name):
                    held[value] = self.place(holder) if holder else "(root)"
            if member_named(node) and type(node) is Object and node not in held:
                owner = node.args[0]
                if type(owner) is Global and self.hooks_for(owner.name):
                    held.setdefault(owner, self.place(node))
        return held

    def _chain(self, name: Name, place: str, form: Form) -> Chain:
        return Chain(self.unit, self.codebases.store(name.codebase), place, form)

    def _migrate_value(self, name: Name, place: str) -> Name | None:
        chain, use = self._chain(name, place, Form.VALUE), Invocation(dotted(name))
        outcome = chain.follow(use, AppliedHooks(), Facts())
        if not chain.edits:
            return None
        new = self.codebases.name_for(
            as_one_call(use, outcome, Form.VALUE, chain.store).target, name
        )
        for hook in dict.fromkeys(chain.edits):
            self.unit.change(hook, place, None, f"{name} -> {new}")
        return new

    def _migrate_instance(self, node: Object, own: Name) -> None:
        def step(name: Name, match: Match, trail: AppliedHooks) -> Target:
            kind, is_own = match.hook.kind, name == own
            if kind == "module":
                return self._run(match, node)
            if not is_own and kind not in ("rename", "adapter"):
                return None
            is_called = is_own and not node.new and kind != "rename"
            chain = self._chain(name, self.place(node), Form.VALUE if is_called else Form.MENTION)
            return retargeted(chain, name, match, trail)

        lineage = self.codebases.lineage(own)
        for hook, name, new in successions(self.unit, self.codebases, lineage, step):
            if name == own and new != own:
                self.unit.change(hook, self.place(node), None, f"{own} -> {new}")
                node.maker, own = Global(new), new

    def draft(self, node: Node, hook: Hook) -> tuple[Draft, Context, list[Callable[[], bool]]]:
        place, libraries = self.place(node), self.unit.run.libraries
        context = Context(place, partial(self.unit.predates, hook=hook, place=place))
        keepers: list[Callable[[], bool]] = []

        def name_of(value: Any, old: Name | None) -> Name:
            near = old or getattr(node, "maker_name", None)
            return self.codebases.name_for(target_of(value, hook, libraries), near)

        def calls_of(instance: Object) -> list[Call]:
            calls, keep = self._calls_of(instance, hook, context)
            keepers.append(keep)
            return calls

        in_use = self.unit.run.attributes_in_use
        draft = Draft(context, name_of, self._ties, calls_of, self.graph.root, in_use)
        return draft, context, keepers

    def _run(self, match: Match, node: Any) -> Target:
        """Run a module hook on one instance. Returns its class's new name, if it has one."""
        hook, unit, place = match.hook, self.unit, self.place(node)
        assert hook.function is not None
        applies = unit.applicability(hook, match.prefix)
        draft, context, keepers = self.draft(node, hook)
        module = draft.module(node, hook.target)
        with unit.blaming(hook, place, applies):
            try:
                hook.function(module)
            except (Refused, CannotRewrite) as refusal:
                if applies is not Applicability.APPLY:
                    unit.guess(hook.boundary, hook, place)
                if applies is not Applicability.ASSUME_NEW:
                    is_refusal = isinstance(refusal, Refused)
                    unit.problem(f"{place}: {refusal}", hook, is_refusal=is_refusal)
                return None
            is_edited = draft.close(module)
            is_moved = not (isinstance(module.target, str) and module.target == hook.target)
            target = target_of(module.target, hook, unit.run.libraries) if is_moved else None
            # Filling in what is missing is right on either side of a boundary.
            if applies is not Applicability.APPLY and (
                draft.overwrites or is_moved or context.warnings
            ):
                unit.guess(hook.boundary, hook, place)
                if applies is Applicability.ASSUME_NEW:
                    return None
            draft.commit()
            if applies is not Applicability.ASSUME_NEW:
                is_edited |= any([keep() for keep in keepers])  # noqa: C419
            if is_edited or applies is not Applicability.ASSUME_NEW:
                unit.fire(match)
            if is_edited:
                unit.change(hook, place, None, "; ".join(draft.summary) or "rewrote its calls")
            for message, _ in context.warnings:
                unit.doubt(place, message, hook)
            return target
        return None
