"""The attributes that a class has gained, and the values with which it behaves as it did."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from modelarchive.changes.canonical import body_text, plain, text_of, variable
from modelarchive.changes.folding import Values, decision, does_nothing, folded
from modelarchive.fit.methods import own_attribute, registered
from modelarchive.syntax.nodes import NOT_LITERAL, FunctionNode, literal_value

_LIKELY = [ast.Constant(value) for value in (False, None, True, 0, 1)]
_MOST_CONSTANTS = 8
#: Stands for a value that the text does not settle.
UNKNOWN = "<?>"
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Constant, ast.Tuple, ast.operator, ast.unaryop, ast.Load)


@dataclass
class AttributeEdits:
    #: The new name of each attribute, tensor or submodule that has one.
    renamed: dict[str, str] = field(default_factory=dict)
    #: Canonical expressions, in which `self.x` is a saved attribute.
    added: dict[str, ast.expr] = field(default_factory=dict)
    #: New attributes with no known value, each with what the constructor gives it.
    unknown: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.renamed or self.added)

    def values(self) -> dict[str, ast.expr]:
        olds = {f"self.{new}": _own(old) for old, new in self.renamed.items()}
        return olds | {f"self.{name}": value for name, value in self.added.items()}


@dataclass
class MethodPair:
    """Two canonical forms of a method, and what the new one's parameters are in an old call."""

    old: FunctionNode
    new: FunctionNode
    parameters: Values

    @cached_property
    def _old_text(self) -> str:
        return body_text(folded(self.old, {}))

    def _new_text(self, values: Values) -> str:
        return body_text(folded(self.new, {**self.parameters, **values}))

    def is_same(self, values: Values) -> bool:
        return self._old_text == self._new_text(values)

    def distance(self, values: Values) -> int:
        """How many words one has and the other lacks."""
        texts = self._old_text, self._new_text(values)
        then, now = (Counter(re.findall(r"[\w.]+|\S", text)) for text in texts)
        return (then - now).total() + (now - then).total()


def _own(name: str) -> ast.expr:
    return ast.Attribute(variable("self"), name, ast.Load())


def assignments(constructor: FunctionNode, parameters: Values) -> dict[str, ast.expr | None]:
    """What a canonical constructor gives each attribute. None where that depends on a branch."""
    known: dict[str, ast.expr] = dict(parameters)
    found: dict[str, ast.expr | None] = {}
    pending = constructor.body[::-1]
    while pending:
        statement = pending.pop()
        match statement:
            case ast.If() if (is_taken := decision(folded(statement.test, known))) is not None:
                pending += (statement.body if is_taken else statement.orelse)[::-1]
            case ast.Assign(targets=[ast.Name(id=local)], value=value):
                known[local] = folded(value, known)
            case ast.Assign(targets=[target], value=value) if name := own_attribute(target):
                found[name] = folded(value, known)
            case ast.Expr(value=ast.Call(args=[ast.Constant(value=str(name)), *rest]) as call) if (
                registered(call)
            ):
                found[name] = folded(
                    ast.Call(variable(text_of(call.func)), rest, call.keywords), known
                )
            case _:
                for node in ast.walk(statement):
                    if isinstance(getattr(node, "ctx", None), ast.Store):
                        found |= dict.fromkeys(filter(None, [own_attribute(node)]))
                        known |= {node.id: variable(UNKNOWN)} if isinstance(node, ast.Name) else {}
    return found


def compare_attributes(
    then: dict[str, ast.expr | None],
    now: dict[str, ast.expr | None],
    fresh: list[str],
    methods: list[MethodPair],
    is_read: Callable[[str], bool],
) -> AttributeEdits:
    """`then` and `now` are the constructors' `assignments`, and `fresh` the new attributes."""
    edits = AttributeEdits()
    gone = {name: text_of(value) for name, value in then.items() if value and name not in now}
    gone = {name: text for name, text in gone.items() if UNKNOWN not in text}
    for name in fresh:
        alike = [old for old, text in gone.items() if (v := now.get(name)) and text == text_of(v)]
        alike = [old for old in alike if old not in edits.renamed]
        # Many layers are made alike, and so only their uses tell which is which.
        used_alike = [old for old in alike if _are_used_alike(old, name, methods)]
        is_only = len(alike) == 1 and not any(_reads(m.old, alike[0]) for m in methods)
        if len(used_alike) == 1 or (is_only and not is_read(name)):
            edits.renamed[(used_alike or alike)[0]] = name
    stored = {v.id: _own(name) for name, v in then.items() if isinstance(v, ast.Name)}
    usual = {
        name: value
        for name in fresh
        if name not in edits.renamed.values() and (given := now.get(name))
        if _is_writable(value := folded(given, stored), set(then))
    }
    added = [name for name in fresh if name not in edits.renamed.values()]
    readers = {name: [method for method in methods if _reads(method.new, name)] for name in added}
    values = edits.values() | _nearest_to_the_old(usual, readers, edits.values())
    for name in added:
        value = values.get(f"self.{name}")
        if value is not None and all(method.is_same(values) for method in readers[name]):
            edits.added[name] = value
        elif name in usual and _is_off(name, usual[name], readers[name]):
            edits.added[name] = usual[name]
        elif is_read(name):
            text = text_of(given) if (given := now.get(name)) else ""
            edits.unknown[name] = text * (UNKNOWN not in text)
    return edits


def _nearest_to_the_old(
    usual: dict[str, ast.expr], readers: dict[str, list[MethodPair]], renamed: Values
) -> dict[str, ast.expr]:
    """The constructor's values, each replaced where another brings its readers nearer the old."""
    values = {f"self.{name}": value for name, value in usual.items()}
    for name, value in usual.items():
        if isinstance(value, ast.Call) or not readers[name]:
            continue

        def distance(other: ast.expr, name: str = name) -> int:
            trial = {**renamed, **values, f"self.{name}": other}
            return sum(method.distance(trial) for method in readers[name])

        if distance(value):
            candidates = [value, *_lost_constants(readers[name]), *_LIKELY]
            values[f"self.{name}"] = min(candidates, key=distance)
    return values


def _is_off(name: str, value: ast.expr, readers: list[MethodPair]) -> bool:
    """Methods may have other changes, which are listed. A feature that is off adds none."""
    return does_nothing(value) or (
        not literal_value(value) and all(_only_tests(each.new, name, value) for each in readers)
    )


def _lost_constants(readers: list[MethodPair]) -> list[ast.expr]:
    """A number or a word that the old code spelled out may have become the attribute."""

    def literals(function: FunctionNode) -> Iterator[tuple[str, ast.expr]]:
        for node in ast.walk(ast.Module(function.body, [])):
            if isinstance(node, ast.expr) and literal_value(node) is not NOT_LITERAL:
                yield text_of(node), node

    lost: dict[str, ast.expr] = {}
    for method in readers:
        now = [text for text, _ in literals(method.new)]
        for text, node in literals(method.old):
            if text in now:
                now.remove(text)
            else:
                lost[text] = node
    return list(lost.values())[:_MOST_CONSTANTS]


def _only_tests(function: FunctionNode, name: str, value: ast.expr) -> bool:
    marked = plain(value)
    left = folded(function, {f"self.{name}": marked})
    return all(node is not marked for node in ast.walk(left))


def _reads(function: FunctionNode, name: str) -> bool:
    return any(own_attribute(node) == name for node in ast.walk(function))


def _are_used_alike(old: str, new: str, methods: list[MethodPair]) -> bool:
    def places(function: FunctionNode, name: str) -> list[int]:
        nodes = [own_attribute(node) for node in ast.walk(function) if own_attribute(node)]
        return [index for index, each in enumerate(nodes) if each == name]

    readers = [method for method in methods if _reads(method.old, old)]
    return bool(readers) and all(
        method.is_same({f"self.{new}": _own(old)})
        or places(method.old, old) == places(method.new, new)
        for method in readers
    )


def _is_writable(value: ast.AST, saved: set[str]) -> bool:
    """Whether a hook can compute it: from literals and saved attributes, or as a stock layer."""
    if own_attribute(value) is not None:
        return own_attribute(value) in saved
    if does_nothing(value):
        return True
    is_empty = isinstance(value, ast.List | ast.Dict) and text_of(value) in ("[]", "{}")
    parts = ast.iter_child_nodes(value)
    return is_empty or (
        isinstance(value, _ARITHMETIC) and all(_is_writable(p, saved) for p in parts)
    )
