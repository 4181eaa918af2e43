"""A stand-in for a function that is held as a value, when its hook rewrites arguments.

The hook is run on each way in which the value could be called. The stand-in has one branch for
each, and raises for any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations

from modelarchive.hooks.adapters.guards import FunctionWriter, as_one_call, variable
from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.subjects.calls import DoesNotFit
from modelarchive.hooks.subjects.terms import (
    AdapterSource,
    CannotRewrite,
    Form,
    Invocation,
    Outcome,
)
from modelarchive.hooks.targets import OPERATORS

_MOST_POSITIONAL = 8
_MOST_KEYWORDS = 7

CallShape = tuple[int, tuple[str, ...]]


def wrapper_for(
    use: Invocation,
    hook: Hook,
    rewritten: Callable[[Invocation], Outcome],
    asked: set[str],
    store: Store,
) -> AdapterSource:
    """`asked` grows as `rewritten` finds the keywords that hooks care about."""
    calls: dict[CallShape, Invocation | None] = {}
    while untried := [shape for shape in _shapes(use, asked) if shape not in calls]:
        if len(asked) > _MOST_KEYWORDS:
            raise CannotRewrite("it is held as a value, and can be called in too many ways")
        for count, keys in untried:
            args = tuple(variable(f"args[{index}]") for index in range(count))
            call = Invocation(use.target, args, {key: variable(f"given[{key!r}]") for key in keys})
            try:
                calls[count, keys] = as_one_call(call, rewritten(call), Form.CALL, store)
            except (DoesNotFit, Exception):
                calls[count, keys] = None
    if not any(calls.values()):
        raise CannotRewrite("it is held as a value, and the hook failed on every way to call it")
    writer = FunctionWriter(use, store, "wrapped_")
    body = [
        f"given = {{key: kwargs.pop(key) for key in {sorted(asked)} if key in kwargs}}",
        "shape = (len(args), *given)",
    ]
    for (count, keys), new in sorted(calls.items(), key=lambda entry: entry[0]):
        if new is not None:
            rest = {} if new.target in OPERATORS else {"**": variable("kwargs")}
            text = writer.speller.invocation(Invocation(new.target, new.args, new.kwargs | rest))
            body += [f"if shape == {(count, *keys)}:", f"    return {text}"]
    body.append(f"raise TypeError({f'{hook.target} was not migrated for these arguments'!r})")
    return writer.finish("*args, **kwargs", body)


def _shapes(use: Invocation, keywords: set[str]) -> Iterator[CallShape]:
    counts = range(use.is_method, _MOST_POSITIONAL + 1)
    for count in [OPERATORS[str(use.target)]] if use.target in OPERATORS else counts:
        for size in range(min(len(keywords), _MOST_KEYWORDS + 1) + 1):
            for keys in combinations(sorted(keywords)[: _MOST_KEYWORDS + 1], size):
                yield count, keys
