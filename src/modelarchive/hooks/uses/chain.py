"""Carrying one use of a name through every hook that concerns it, oldest boundary first."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from modelarchive.hooks.adapters.definitions import definition_of
from modelarchive.hooks.adapters.guards import as_one_call
from modelarchive.hooks.adapters.guesses import checking
from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.adapters.wrappers import wrapper_for
from modelarchive.hooks.registry import Boundary, Hook
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.index import Match
from modelarchive.hooks.run.units import Applicability, AppliedHooks, MigrationUnit
from modelarchive.hooks.subjects.calls import (
    Context,
    DoesNotFit,
    NeedsArguments,
    Refused,
    Surroundings,
)
from modelarchive.hooks.subjects.terms import (
    AdapterSource,
    CannotRewrite,
    Expression,
    Form,
    Invocation,
    Outcome,
    Refusal,
    expressions_in,
)
from modelarchive.hooks.subjects.views import Module, StandIn
from modelarchive.hooks.targets import TENSOR, on_receiver, op_spelling
from modelarchive.hooks.uses.arguments import Showing, respelled, target_of
from modelarchive.report import add_once
from modelarchive.syntax.nodes import NOT_LITERAL, literal_value

_ON_A_TENSOR = on_receiver((), TENSOR)


@dataclass
class Chain:
    """One place in source or in the graph."""

    unit: MigrationUnit
    store: Store
    place: str
    form: Form
    source: Surroundings | None = None
    node: ast.AST | None = None
    #: The hooks that changed it, in order.
    edits: list[Hook] = field(default_factory=list)
    #: A hook wanted the arguments of a mere mention, so no one name can replace it.
    needs_arguments: bool = False
    #: While ways of calling a value are being tried, the keywords that hooks have asked about.
    asked: set[str] | None = None
    #: It is most likely not what the hooks are for. It is rewritten behind a test, with no doubt.
    is_quiet: bool = False

    def next_match(self, use: Invocation, trail: AppliedHooks) -> Match | None:
        if isinstance(use.target, AdapterSource):
            return None
        run = self.unit.run
        matches = (run.index.method_matches if use.is_method else run.index.matches)(use.target)
        due = (m for m in matches if self.unit.is_due(m.hook) and trail.allows(m, run.libraries))
        return next(due, None)

    def follow(self, use: Invocation, trail: AppliedHooks, facts: Facts) -> Outcome:
        cases: list[tuple[Invocation, Hook, Outcome]] = []
        while (match := self.next_match(use, trail)) is not None:
            hook = match.hook
            if self.unit.run.translates(hook) and hook.when == _ON_A_TENSOR:
                # Another framework's graph has no other kind of receiver.
                facts = replace(facts, held=facts.held | {hook.when})
            verdict = facts.decide(hook.when, use, self.form)
            before, trail = trail, trail.past(hook)
            if verdict is False:
                continue
            given = facts.given(hook.when, use)
            new = self.attempt(match, use, before, given, is_certain=verdict is True)
            if new is None:
                continue
            if isinstance(new, Refusal):
                then = Outcome([], new)
            else:
                onward = trail if new.target == use.target else trail.moved_by(hook)
                if verdict and not (hook.when not in facts.held and _needs_guard(hook, new)):
                    use, trail, facts = new, onward, facts.after(use, new)
                    continue
                then = self.follow(new, onward, given.after(use, new))
            cases.append((use, hook, then))
            facts = facts.unless(hook.when)
        return Outcome(cases, use)

    def attempt(
        self,
        match: Match,
        use: Invocation,
        trail: AppliedHooks,
        facts: Facts,
        is_certain: bool = True,
    ) -> Invocation | Refusal | None:
        """What one hook makes of `use`. None if it stays as it is."""
        hook, unit = match.hook, self.unit
        context = Context(self.place, partial(self._predates, hook, trail), self.source, self.node)
        if self.asked is not None:
            context.keywords = self.asked
        applies, earlier = unit.applicability(hook, match.prefix), len(self.edits)
        context.is_guessed = applies is not Applicability.APPLY
        new: Invocation | Refusal = use
        with unit.blaming(hook, self.place, applies, exploring=self.asked is not None):
            new = self._edited(match, use, trail, facts, context, is_certain)
        is_changed = isinstance(new, Refusal) or not new.is_same_as(use)
        if self.is_quiet:
            context.warnings.clear()
        elif applies is not Applicability.APPLY and (is_changed or context.warnings):
            if checked := self._checked(hook, use, new, trail, facts, context):
                new, applies = checked, Applicability.APPLY
            else:
                unit.guess(hook.boundary, hook, self.place)
        if applies is Applicability.ASSUME_NEW:
            del self.edits[earlier:]
            return None
        unit.fire(match)
        for message, _ in context.warnings:
            unit.doubt(self.place, message, hook)
        if isinstance(new, Refusal):
            if is_certain:
                unit.problem(f"{self.place}: {new.message}", hook, is_refusal=True)
                return None
            if not self.is_quiet:
                unit.doubt(self.place, f"this raises if it is {hook.target}: {new.message}", hook)
        if is_changed:
            self.edits.insert(earlier, hook)
        return new if is_changed else None

    def _checked(
        self,
        hook: Hook,
        use: Invocation,
        old: Invocation | Refusal,
        trail: AppliedHooks,
        facts: Facts,
        context: Context,
    ) -> Invocation | None:
        """A use that tries both sides of a guessed boundary as it runs, if the hook allows one."""
        unit, boundary = self.unit, hook.boundary
        if context.floats_agree is None or context.warnings or self.asked is not None:
            return None
        if not (boundary and isinstance(old, Invocation) and unit.role == "module"):
            return None
        given = [*use.args, *use.kwargs.values()]
        is_nested = any(expressions_in(t) for t in given if not isinstance(t, Expression))
        if self.form is not Form.CALL or is_nested:
            return None
        sides = [Outcome([], old), replace(self, edits=[]).follow(use, trail.past(hook), facts)]
        if unit.applicability_at(boundary) is Applicability.ASSUME_NEW:
            sides.reverse()
        add_once(
            unit.run.report.notes,
            f"The file does not say which {boundary.library} wrote it. Where that matters only for "
            "some operands, the model checks them as it runs, and warns then.",
        )
        message = unit.guessing(boundary, hook)
        return replace(use, target=checking(use, sides, message, context.floats_agree, self.store))

    def _predates(self, hook: Hook, trail: AppliedHooks, text: str) -> bool:
        return not trail.is_past(Boundary.parse(text)) and self.unit.predates(
            text, hook, self.place
        )

    def _edited(
        self,
        match: Match,
        use: Invocation,
        trail: AppliedHooks,
        facts: Facts,
        context: Context,
        is_certain: bool,
    ) -> Invocation | Refusal:
        hook = match.hook
        try:
            try:
                if hook.kind == "adapter":
                    return replace(use, target=definition_of(hook.function, hook))
                if hook.kind == "rename":
                    return self._renamed(match, use, context)
                return self._called(hook, use, self.form, trail, facts, context)
            except NeedsArguments:
                return self._without_arguments(hook, use, trail, facts, context)
        except Refused as refusal:
            return Refusal(str(refusal))
        except CannotRewrite as reason:
            if self.asked is not None:
                raise
            # A method that does not fit the signature belongs to something else.
            if is_certain or not isinstance(reason, DoesNotFit):
                context.warn_left(hook.target, reason)
            return use

    def _renamed(self, match: Match, use: Invocation, context: Context) -> Invocation:
        hook, libraries = match.hook, self.unit.run.libraries
        rest = "" if use.is_method else str(use.target).removeprefix(match.prefix)
        target = target_of(hook.destination + rest, hook, libraries)
        kwargs = use.kwargs
        if hook.keywords and not rest and self.form is not Form.MENTION:
            if self.form is Form.VALUE and not self._is_class(target):
                raise NeedsArguments
            if self.form is Form.VALUE or any(key.startswith("**") for key in kwargs):
                names = ", ".join(f"{old}= to {new}=" for old, new in hook.keywords.items())
                message = f"the keywords of {hook.target} cannot be seen here, to rename {names}"
                context.warnings.append((message, None))
            context.keywords.update(hook.keywords)
            kwargs = {hook.keywords.get(key, key): value for key, value in kwargs.items()}
        elif hook.keywords and not rest:
            self.needs_arguments = self.needs_arguments or not self._is_class(target)
        return respelled(Invocation(target, use.args, kwargs), use, self.form, hook)

    def _is_class(self, target: str | AdapterSource) -> bool:
        value = target.value if isinstance(target, AdapterSource) else None
        return isinstance(value or self.unit.run.libraries.find(str(target)).value, type)

    def _called(
        self,
        hook: Hook,
        use: Invocation,
        form: Form | None,
        trail: AppliedHooks,
        facts: Facts,
        context: Context,
    ) -> Invocation:
        """`form` is None to give a module hook no construction."""
        assert hook.function is not None
        showing = Showing(use, form or Form.MENTION, hook, context, self.unit.run.libraries)
        if hook.kind == "module":
            calls = [] if form in (None, Form.MENTION) else [showing.call]
            target = self._mention(hook, str(use.target), calls, context)
            if target is not None and showing.call.target == hook.target:
                showing.call.target = target
        else:
            hook.function(showing.call)

        def settle(nested: Invocation) -> Invocation:
            same = nested.target == use.target
            chain = replace(self, form=Form.CALL)
            onward = trail.past(hook) if same else trail.moved_by(hook)
            outcome = chain.follow(nested, onward, Facts(facts.types))
            return as_one_call(nested, outcome, Form.CALL, self.store)

        return showing.read_back(settle)

    def _mention(self, hook: Hook, name: str, calls: list[Any], context: Context) -> Any:
        """Run a module hook where source names its class. Returns the new target, if any."""
        assert hook.function is not None
        stand_in = StandIn()
        parts = {"state": stand_in, "tensors": stand_in, "args": stand_in, "calls": []}
        module = Module(context, hook.target, name, parts.__getitem__, calls)
        try:
            hook.function(module)
        except (Refused, Exception) as error:
            if not stand_in._consulted and (isinstance(error, Refused) or not module._parts):
                raise
            if "constructions" in _names_in(hook.function) and calls:
                raise CannotRewrite("the hook cannot run without an instance") from error
        if stand_in._consulted:
            # It took an arbitrary branch, which is no ground for a warning or a new class.
            context.warnings.clear()
            if not self.unit.run.libraries.is_gone(name):
                return None
        return (
            None
            if isinstance(module.target, str) and module.target == hook.target
            else module.target
        )

    def _without_arguments(
        self, hook: Hook, use: Invocation, trail: AppliedHooks, facts: Facts, context: Context
    ) -> Invocation:
        reason = CannotRewrite(
            "it is called with *args or **kwargs"
            if self.form is Form.SPREAD
            else "it is held as a value"
        )
        if hook.kind == "module":
            new = self._called(hook, use, None, trail, facts, context)
            if not (self.source and self.node and self.source.is_alias(self.node)):
                context.warn_left(f"the arguments of {hook.target}", reason)
            return new
        if self.form is Form.MENTION:
            self.needs_arguments = True
            return use
        if self.form is Form.SPREAD:
            raise reason
        explorer = replace(self, form=Form.CALL, edits=[], asked=set())

        def rewritten(call: Invocation) -> Outcome:
            outcome = explorer.follow(call, trail, replace(facts, held=facts.held | {hook.when}))
            if outcome.certain and explorer.misfit(outcome.certain, partial=True):
                raise DoesNotFit
            return outcome

        assert explorer.asked is not None
        wrapper = wrapper_for(use, hook, rewritten, explorer.asked, self.store)
        return replace(use, target=wrapper)

    def misfit(self, use: Invocation, partial: bool = False) -> str | None:
        """Why today's signature rejects a call. None if it does not, or there is none."""
        target = use.target
        if isinstance(target, AdapterSource):
            function, name = target.value, target.name
        else:
            unknown = use.is_method or self.store.is_archived(target)
            function = None if unknown else self.unit.run.libraries.find(target).value
            name = op_spelling(target)
        if not (inspect.isfunction(function) or inspect.isclass(function)):
            return None
        try:
            signature = inspect.signature(function, follow_wrapped=False)
        except (TypeError, ValueError):
            return None
        try:
            (signature.bind_partial if partial else signature.bind)(*use.args, **use.kwargs)
        except TypeError as error:
            return f"{name}{signature} does not take these arguments: {error}"
        return None


def _needs_guard(hook: Hook, new: Invocation) -> bool:
    """What is surely an int may still be a proxy under tracing, which no adapter may see."""
    tests_types = any(clause.anywhere or any(clause.by_position) for clause in hook.when)
    variables = [e for e in expressions_in(new) if literal_value(e.node) is NOT_LITERAL]
    return tests_types and isinstance(new.target, AdapterSource) and bool(variables)


def _names_in(function: Any) -> tuple[str, ...]:
    return getattr(getattr(function, "__code__", None), "co_names", ("constructions",))
