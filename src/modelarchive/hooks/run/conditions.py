"""Deciding a hook's `when=` before run time, where that can be done."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from modelarchive.hooks.subjects.terms import PLAIN, Expression, Form, Invocation, Term
from modelarchive.hooks.targets import TENSOR, Clause, Condition, Types, top_level

#: True, False, or None where only run time can tell.
Decision = bool | None

_SUPERTYPES = {"builtins.bool": "builtins.int"}
_ABSTRACT = ("numbers", "collections", "typing")


@dataclass(frozen=True)
class Facts:
    """What the tests around a use have established."""

    types: dict[Expression, Types] = field(default_factory=dict)
    held: frozenset[Condition] = frozenset()
    failed: frozenset[Clause] = frozenset()

    def given(self, condition: Condition, use: Invocation) -> Facts:
        types = dict(self.types)
        if len(condition) == 1:
            for term, wanted in zip(use.args, condition[0].by_position, strict=False):
                if wanted and isinstance(term, Expression):
                    types[term] = wanted
        return Facts(types, self.held | {condition}, self.failed)

    def unless(self, condition: Condition) -> Facts:
        return Facts(self.types, self.held, self.failed | set(condition))

    def after(self, old: Invocation, new: Invocation) -> Facts:
        """Tests are by position, so they say nothing once the arguments have moved."""
        return self if new.has_arguments_of(old) else Facts(self.types)

    def decide(self, condition: Condition, use: Invocation, form: Form) -> Decision:
        if not condition or condition in self.held:
            return True
        return _any(self.decide_clause(clause, use, form) for clause in condition)

    def decide_clause(self, clause: Clause, use: Invocation, form: Form) -> Decision:
        if not clause.anywhere and not any(clause.by_position):
            return True
        if any(_covers(failed, clause) for failed in self.failed):
            return False
        explicit = form is Form.CALL
        if clause.anywhere:
            terms = [*use.args, *use.kwargs.values()]
            return _any(self.is_a(term, clause.anywhere) for term in terms) if explicit else None
        visible = use.args if explicit else use.args[: use.is_method]
        verdicts = [
            self.is_a(visible[i], types) if i < len(visible) else (False if explicit else None)
            for i, types in enumerate(clause.by_position)
            if types
        ]
        return False if False in verdicts else (None if None in verdicts else True)

    def is_a(self, term: Term, wanted: Types) -> Decision:
        if isinstance(term, Expression):
            possible = self.types.get(term) or _possible_types(term.type)
        else:
            is_plain = isinstance(term, (*PLAIN, tuple, list, dict))
            possible = _possible_types(type(term).__name__ if is_plain else None)
        verdicts = {_is_subtype(kind, wanted) for kind in possible}
        return verdicts.pop() if len(verdicts) == 1 else None


def _possible_types(kind: str | None) -> Types:
    if kind is None:
        return ()
    special = {
        "number": ("builtins.int", "builtins.float"),
        "None": ("types.NoneType",),
        "NoneType": ("types.NoneType",),
        "object": ("object",),
    }
    return special.get(kind, (kind if "." in kind else f"builtins.{kind}",))


def _is_subtype(kind: str, wanted: Types) -> Decision:
    if kind in wanted or _SUPERTYPES.get(kind) in wanted:
        return True
    if top_level(kind) in ("builtins", "types"):
        return None if any(top_level(name) in _ABSTRACT for name in wanted) else False
    # An instance of the user's own class, or a tensor, is none of the basic kinds of value.
    basic = [name == TENSOR or top_level(name) in ("builtins", "types", "numpy") for name in wanted]
    return False if kind in ("object", TENSOR) and all(basic) else None


def _covers(general: Clause, special: Clause) -> bool:
    """Whether `general` holds whenever `special` does."""
    tested = [types for types in (special.anywhere, *special.by_position) if types]
    return general == special or any(set(types) <= set(general.anywhere) for types in tested)


def _any(verdicts: Iterable[Decision]) -> Decision:
    found = set(verdicts)
    return True if True in found else (None if None in found else False)
