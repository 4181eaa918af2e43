"""Showing an `Invocation` to a hook as a `Call`, and reading back what the hook made of it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from modelarchive.hooks.adapters.definitions import definition_named, definition_of, is_own
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.libraries import Libraries
from modelarchive.hooks.subjects.calls import Call, Context
from modelarchive.hooks.subjects.terms import (
    PLAIN,
    AdapterSource,
    CannotRewrite,
    Expression,
    Form,
    Invocation,
    Reference,
    Term,
    is_same,
)
from modelarchive.hooks.subjects.views import StandIn
from modelarchive.hooks.targets import (
    GETITEM,
    OPERATORS,
    OPS,
    REFLECTED_METHODS,
    SETITEM,
    SPECIAL_METHODS,
    TENSOR,
    class_of_method,
    last_part,
    name_of,
    op_spelling,
)
from modelarchive.syntax.nodes import NOT_LITERAL, literal_value


def target_of(value: Any, hook: Hook, libraries: Libraries) -> str | AdapterSource:
    """What a hook means by a name, a `Reference` or a live function, class or constant."""
    if isinstance(value, StandIn):
        raise CannotRewrite("the hook needs the state of an instance")
    if isinstance(value, str | Reference):
        name = name_of(value if isinstance(value, str) else value.name)
        return definition_named(name, hook) or name
    if callable(value) and is_own(value, hook):
        return definition_of(value, hook)
    try:
        name = name_of(value)
    except ValueError:
        name = ""
    found = libraries.find(name) if name else None
    if found is None or (found.value is not value and not callable(value)):
        raise TypeError(f"{value!r} is not a plain value, and has no name by which to write it")
    return name


class Showing:
    """One `Call`, and the terms behind the values that its hook sees."""

    def __init__(
        self, use: Invocation, form: Form, hook: Hook, context: Context, libraries: Libraries
    ) -> None:
        self._use, self._form, self._hook, self._libraries = use, form, hook, libraries
        #: Each shown value that is not its own term, with that term.
        self._behind: list[tuple[Any, Term]] = []
        self._is_reflected = last_part(hook.target) in REFLECTED_METHODS
        name = use.target if hook.name.startswith(OPS) else hook.target
        self._shown_target = op_spelling(str(name))
        args = None
        if form is Form.CALL:
            indexes = use.target in (GETITEM, SETITEM)
            args = [self._show(arg, indexes and i == 1) for i, arg in enumerate(use.args)]
            args = args[::-1] if self._is_reflected else args
        kwargs = {} if args is None else {k: self._show(v) for k, v in use.kwargs.items()}
        self.call = Call(context, self._shown_target, args, kwargs)

    def _show(self, term: Term, is_index: bool = False) -> Any:
        shown = term
        if isinstance(term, Expression):
            if (value := literal_value(term.node)) is not NOT_LITERAL:
                self._behind.append((literal_value(term.node), term))
                return value
            if is_index and isinstance(term.node, ast.Tuple):
                shown = tuple(self._show(term.part(item)) for item in term.node.elts)
        elif isinstance(term, Invocation | AdapterSource):
            shown = Expression(ast.Name("..."))
        if shown is not term:
            self._behind.append((shown, term))
        return shown

    def read_back(self, settle: Callable[[Invocation], Term]) -> Invocation:
        """`settle` carries a nested call through the hooks that are left."""
        call, use = self.call, self._use
        self._settle, self._unused = settle, list(self._behind)
        args, kwargs = use.args, use.kwargs
        if call.is_explicit:
            args, kwargs = self._terms(call)
        if isinstance(call.target, str) and call.target == self._shown_target:
            swapped = self._is_reflected and call.is_explicit
            return Invocation(use.target, args[::-1] if swapped else args, kwargs)
        if self._is_reflected and not call.is_explicit:
            raise CannotRewrite("its operands are not spelled out")
        target = target_of(call.target, self._hook, self._libraries)
        return respelled(Invocation(target, args, kwargs), use, self._form, self._hook)

    def _terms(self, call: Call) -> tuple[tuple[Term, ...], dict[str, Term]]:
        for key in call.kwargs:
            if not isinstance(key, str) or not key.isidentifier():
                raise TypeError(f"{key!r} cannot be a keyword")
        args = tuple(map(self._term, call.args))
        return args, {key: self._term(value) for key, value in call.kwargs.items()}

    def _term(self, value: Any) -> Term:
        for pool in (self._unused, self._behind):
            for index, (shown, term) in enumerate(pool):
                if is_same(shown, value) and (pool is self._unused or not isinstance(value, PLAIN)):
                    if pool is self._unused:
                        del pool[index]
                    return term
        if type(value) in PLAIN or isinstance(value, Expression | Invocation | AdapterSource):
            return value
        if isinstance(value, Call):
            target = value.target
            same = isinstance(target, str) and target == self._shown_target
            target = self._use.target if same else target_of(target, self._hook, self._libraries)
            nested = Invocation(target, *self._terms(value))
            return self._settle(respelled(nested, self._use, Form.CALL, self._hook))
        if type(value) in (tuple, list):
            return type(value)(map(self._term, value))
        if isinstance(value, dict):
            return {self._term(key): self._term(item) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(*map(self._term, (value.start, value.stop, value.step)))
        named = target_of(value, self._hook, self._libraries)
        return Reference(named) if isinstance(named, str) else named


def respelled(new: Invocation, old: Invocation, form: Form, hook: Hook) -> Invocation:
    """Write a method as the old use did where possible, and a special method as its operator."""
    target, args = new.target, new.args
    is_bare = isinstance(target, str) and "." not in target
    if isinstance(target, AdapterSource) or (is_bare and hook.kind == "rename" and not args):
        return new
    owner = class_of_method(hook.name) or TENSOR
    method = target if is_bare else last_part(target) * (class_of_method(target) == owner)
    operator = SPECIAL_METHODS.get(method) or REFLECTED_METHODS.get(method)
    if operator and form is Form.CALL and len(args) == OPERATORS[operator] and not new.kwargs:
        return Invocation(operator, args[::-1] if method in REFLECTED_METHODS else args)
    has_receiver = bool(args) and (form is Form.CALL or old.is_method)
    if method and has_receiver and (is_bare or old.is_method):
        return Invocation(method, args, new.kwargs)
    return Invocation(f"{owner}.{method}", args, new.kwargs) if is_bare else new
