"""How to make an old call fit a new signature."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from modelarchive.changes.canonical import text_of, variable
from modelarchive.changes.folding import folded
from modelarchive.syntax.nodes import (
    NOT_LITERAL,
    FunctionNode,
    defaults_of,
    literal_value,
    parameters,
)


@dataclass
class CallEdits:
    #: The new name of each keyword that has one.
    renamed: dict[str, str] = field(default_factory=dict)
    #: By old name, each default that must now be spelled out, and the position that it had.
    defaults: dict[str, tuple[str, int | None]] = field(default_factory=dict)
    #: From this position on, the arguments must be given by these keywords.
    first_moved: int = 0
    moved: list[str] = field(default_factory=list)
    #: New keywords whose defaults would not keep the old behaviour, with values that do.
    added: dict[str, str] = field(default_factory=dict)
    #: What no edit mends.
    problems: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.renamed or self.defaults or self.moved or self.added)


class Signatures:
    """Of two canonical functions. A method's first parameter is left out."""

    def __init__(self, old: FunctionNode, new: FunctionNode, is_method: bool) -> None:
        self._old, self._new = old, new
        self.then, self.now = (Parameters(each, is_method) for each in (old, new))
        self.edits = CallEdits(renamed=self._renamed())
        kept = {self.edits.renamed.get(name, name) for name in self.then.names}
        #: The new parameters, with their defaults.
        self.fresh = {
            name: self.now.defaults.get(name) for name in self.now.names if name not in kept
        }
        self._compare()

    def at_the_start(self) -> dict[str, ast.expr]:
        """What the new parameters are in an old call: old names, and defaults."""
        olds: dict[str, ast.expr] = {new: variable(old) for old, new in self.edits.renamed.items()}
        return olds | {name: value for name, value in self.fresh.items() if value is not None}

    def throughout(self) -> dict[str, ast.expr]:
        """Less the defaults that the body may replace."""
        replaced = _stored_in(self._new) & self.fresh.keys()
        return {name: value for name, value in self.at_the_start().items() if name not in replaced}

    def _renamed(self) -> dict[str, str]:
        """A keyword is renamed only if some statement uses the new one just as it did the old."""
        gone = [name for name in self.then.names if name not in self.now.names]
        fresh = [name for name in self.now.names if name not in self.then.names]
        by_order = dict(zip(fresh, gone, strict=False)) if len(fresh) == len(gone) else {}
        found: dict[str, str] = {}
        for old in gone:
            alike = [new for new in fresh if self._are_used_alike(old, new, by_order)]
            if len(alike) == 1 and alike[0] not in found.values():
                found[old] = alike[0]
        return found

    def _are_used_alike(self, old: str, new: str, others: dict[str, str]) -> bool:
        names = {k: v for k, v in others.items() if v != old} | {new: old}
        values: dict[str, ast.expr] = {k: variable(v) for k, v in names.items()}
        # `self.k = k` is usually renamed along with its keyword.
        stored = {f"self.{k}": ast.parse(f"self.{v}", mode="eval").body for k, v in names.items()}
        then = _uses(self._old, old)
        now = [_uses(folded(self._new, each), old) for each in (values, values | stored)]
        return bool(then) and any(then <= each for each in now)

    def _compare(self) -> None:
        then, now, edits = self.then, self.now, self.edits
        for name in then.names:
            new = edits.renamed.get(name, name)
            if new not in now.names:
                edits.problems.append(f"It has no parameter {name} any more.")
            elif name in then.defaults:
                self._keep_default(name, new)
        edits.problems += [
            f"It needs a new argument, {name}."
            for name, value in self.fresh.items()
            if value is None
        ]
        if (then.is_starred, then.takes_any_keyword) > (now.is_starred, now.takes_any_keyword):
            edits.problems.append("It no longer takes *args or **kwargs.")
        wanted = [edits.renamed.get(name, name) for name in then.positional]
        moved = [i for i, name in enumerate(wanted) if now.positional[i : i + 1] != [name]]
        if moved and not then.is_starred and set(wanted[moved[0] :]) <= set(now.keywords):
            edits.first_moved, edits.moved = moved[0], wanted[moved[0] :]
        elif moved and not edits.problems:
            edits.problems.append("Its positional parameters have moved.")

    def _keep_default(self, name: str, new: str) -> None:
        was, now = self.then.defaults[name], self.now.defaults.get(new)
        if now is not None and text_of(was) == text_of(now):
            return
        value = literal_value(was)
        if now is not None and type(value) in (int, float) and value == literal_value(now):
            return
        # The old body may have replaced a None, and the new one may not expect it.
        is_unexpected = value is None and _tests(self._old, name) and not _tests(self._new, new)
        if value is NOT_LITERAL or is_unexpected or new not in self.now.keywords:
            self.edits.problems.append(f"The default of {name} was {text_of(was)}.")
        else:
            position = self.then.positional.index(name) if name in self.then.positional else None
            self.edits.defaults[name] = text_of(was), position


class Parameters:
    def __init__(self, function: FunctionNode, is_method: bool) -> None:
        args = function.args
        self.positional = [each.arg for each in [*args.posonlyargs, *args.args]][is_method:]
        self.names = [*self.positional, *(each.arg for each in args.kwonlyargs)]
        self.keywords = [
            name for name in self.names if name not in {a.arg for a in args.posonlyargs}
        ]
        self.defaults = {each.arg: value for each, value in defaults_of(args) if value is not None}
        self.is_starred, self.takes_any_keyword = bool(args.vararg), bool(args.kwarg)


def _stored_in(function: FunctionNode) -> set[str]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    given = {parameter.arg for parameter in parameters(function)}
    return {node.id for node in names if isinstance(node.ctx, ast.Store)} & given


def _uses(function: FunctionNode, name: str) -> set[str]:
    """The smallest piece of code around each place that reads a parameter."""
    return {
        text_of(node.test if isinstance(node, ast.If | ast.While) else node)
        for statement in function.body
        for node in ast.walk(statement)
        if any(getattr(child, "id", None) == name for child in ast.iter_child_nodes(node))
    }


def _tests(function: FunctionNode, name: str) -> bool:
    tests = (
        part
        for node in ast.walk(function)
        for part in (getattr(node, "test", None), node if isinstance(node, ast.BoolOp) else None)
        if part is not None
    )
    return any(getattr(node, "id", None) == name for test in tests for node in ast.walk(test))
