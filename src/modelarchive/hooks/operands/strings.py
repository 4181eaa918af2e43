"""Which strings an expression may be, as its source and the saved objects show.

Values are graph nodes, in which a list, a dict and a string stand for themselves. So a name is
followed through the source's literals and a saved configuration alike.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable
from itertools import islice, product

from modelarchive.contents import ADAPTERS
from modelarchive.graph.nodes import Node, Object, Set, mapping_of
from modelarchive.hooks.operands.saved import members_of, strings_under
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Binding, Scopes

_CASES = ("lower", "upper", "title", "capitalize", "strip")
_READING = ("get", "items", "keys", "values", "index", "count", "copy")
_GATHERING = ("dict", "enumerate", "list", "reversed", "set", "sorted", "tuple", "zip")
_MOST_JOINED = 100_000


class _Unknown:
    """In place of a value that cannot be followed."""


Values = list[Node | _Unknown]
_UNKNOWN = _Unknown()


class Strings:
    """`saved` gives what an attribute of `self` holds, and nothing where the file cannot tell."""

    def __init__(
        self,
        module: Scopes,
        names: NameResolver,
        saved: Callable[[ast.Attribute], list[Node]],
        is_changed: Callable[[str], bool],
        guesses: Callable[[], Collection[str]],
    ) -> None:
        self._module, self._names, self._saved = module, names, saved
        self._is_changed, self._guesses = is_changed, guesses
        self._known: dict[ast.AST, Values] = {}

    def of(self, node: ast.expr) -> set[str]:
        """A part that cannot be followed, such as a parameter, may be any of the guesses."""
        try:
            values = self._values(node)
        except RecursionError:
            values = [_UNKNOWN]
        found = {value for value in values if isinstance(value, str)}
        return found.union(self._guesses()) if any(v is _UNKNOWN for v in values) else found

    def _values(self, node: ast.AST) -> Values:
        if node not in self._known:
            self._known[node] = [_UNKNOWN]  # It stays so for whatever a loop leads back here.
            self._known[node] = self._computed(node)
        return self._known[node]

    def _each(self, nodes: Iterable[ast.AST | None]) -> Values:
        return [value for node in nodes if node for value in self._values(node)]

    def _computed(self, node: ast.AST) -> Values:
        match node:
            case ast.Constant(value=value):
                return [value] if isinstance(value, str | int) else []
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return [self._each(items)]  # type: ignore[list-item]
            case ast.Dict(keys=keys, values=items) if all(keys):
                pairs = zip(keys, items, strict=True)
                return [{k: v} for key, item in pairs for k, v in self._entries(key, item)]  # type: ignore[dict-item]
            case ast.IfExp(body=body, orelse=other):
                return self._each([body, other])
            case ast.BoolOp(values=options):
                return self._each(options)
            case ast.Name(id=name):
                bindings = self._names.bindings(self._module, name, node)
                return [value for b in bindings for value in self._bound(b)] or [_UNKNOWN]
            case ast.Attribute(value=ast.Name(id="self")):
                return [*self._saved(node)] or [_UNKNOWN]
            case ast.Attribute(value=owner, attr=name) if not self._is_changed(name):
                found = [_members(each).get(name, _UNKNOWN) for each in self._values(owner)]
                return found or [_UNKNOWN]
            case ast.Subscript(value=owner, slice=index) if not isinstance(index, ast.Slice):
                return self._items(owner, index)
            case ast.JoinedStr(values=parts):
                return _joined(map(self._formatted, parts))
            case ast.FormattedValue(value=value):
                return self._values(value)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                held = [each for each in self._each([left, right]) if not isinstance(each, str)]
                return [*held, *_joined([self.of(left), self.of(right)])]
            case ast.BinOp(left=ast.Constant(value=str() as form), op=ast.Mod(), right=right):
                return self._filled(re.split("%[sd]", form), getattr(right, "elts", [right]))
            case ast.Call():
                return self._result(node)
        return [_UNKNOWN]

    def _entries(self, key: ast.expr | None, item: ast.expr) -> Iterable[tuple[object, object]]:
        keys = [k if isinstance(k, str) else _UNKNOWN for k in self._each([key])]
        return product(keys or [""], self._values(item) or [None])

    def _bound(self, binding: Binding) -> Values:
        node, parents = binding.node, self._module.parents
        is_global = self._module.scope_of(node) is self._module.tree
        if is_global and self._is_changed(binding.name):
            return [_UNKNOWN]
        if binding.value is not None:
            values = self._values(binding.value)
            is_mutable = any(isinstance(value, list | dict) for value in values)
            return [*values, _UNKNOWN] if is_mutable and self._is_filled(binding.name) else values
        if isinstance(node, ast.arg):
            function = parents[parents[node]]
            match function, parents[function]:
                case ast.Lambda(), ast.Call(func=called, args=[given]) if called is function:
                    return self._values(given)
            return [_UNKNOWN]
        if isinstance(node, ast.Assign):
            return _all_within(self._values(node.value))
        for parent, child in self._module.ancestors(node):
            if isinstance(parent, ast.For | ast.comprehension) and child is parent.target:
                items = self._values(parent.iter)
                return _elements(items) if child is node else _all_within(items)
            if not isinstance(parent, ast.Tuple):
                break
        return [_UNKNOWN]

    def _is_filled(self, variable: str) -> bool:
        """Whether the module may put something into a list or dict of that name."""
        for node in self._module.nodes:
            if isinstance(node, ast.Name) and node.id == variable:
                match self._module.parents[node]:
                    case ast.Attribute(attr=method) if method not in _READING:
                        return True
                    case ast.Subscript(ctx=ast.Store(), value=owner) if owner is node:
                        return True
        return False

    def _items(self, owner: ast.expr, index: ast.expr) -> Values:
        key = index.value if isinstance(index, ast.Constant) else None
        found: Values = []
        for each in self._values(owner):
            if entries := _members(each):
                is_named = isinstance(key, str) and _UNKNOWN not in entries
                found += [v for k, v in entries.items() if not is_named or k == key]
            else:
                found += _elements([each])
        return found

    def _result(self, call: ast.Call) -> Values:
        function = self._names.name(self._module, call.func) or ""
        if function == "builtins.str" and call.args:
            return [*self._formatted(call.args[0])]
        if function.startswith(f"{ADAPTERS}."):
            return self._each(call.args[:1])
        if function.removeprefix("builtins.") in _GATHERING and not call.keywords:
            return [*self._each(call.args), _all_within(self._each(call.args))]  # type: ignore[list-item]
        match call.func, call.args:
            case ast.Attribute(value=owner, attr=method), [] if method in _CASES:
                return [getattr(text, method)() for text in self.of(owner)]
            case ast.Attribute(value=owner, attr="items" | "keys" | "values" as method), []:
                return [_view(each, method) for each in self._values(owner)]  # type: ignore[misc]
            case ast.Attribute(value=owner, attr="get"), [key, *default]:
                return [*self._items(owner, key), *self._each(default)]
            case ast.Attribute(value=ast.Constant(value=str() as form), attr="format"), given:
                return self._filled(re.split(r"\{0?\}", form), given)
            case (
                ast.Attribute(value=owner, attr="split" | "rsplit" | "partition" | "rpartition"),
                [ast.Constant(value=str() as mark), *_],
            ) if mark:
                cuts = (
                    (*t.split(mark), *t.split(mark, 1), *t.rsplit(mark, 1)) for t in self.of(owner)
                )
                return [[part for parts in cuts for part in parts]]
        return [_UNKNOWN]

    def _filled(self, pieces: list[str], given: list[ast.expr]) -> Values:
        if len(pieces) != len(given) + 1:
            return [_UNKNOWN]
        gaps = zip(map(self._formatted, given), pieces[1:], strict=True)
        return _joined([{pieces[0]}, *(o for gap, piece in gaps for o in (gap, {piece}))])

    def _formatted(self, node: ast.expr) -> set[str]:
        """With the numbers that it may be. An unknown one is likely the 2 of "max_pool2d"."""
        values = self._values(node)
        numbers = [1, 2, 3] if any(value is _UNKNOWN for value in values) else values
        return self.of(node) | {str(number) for number in numbers if type(number) is int}


def _joined(parts: Iterable[set[str]]) -> Values:
    return ["".join(each) for each in islice(product(*map(sorted, parts)), _MOST_JOINED)]


def _members(value: Node | _Unknown) -> dict[object, Node]:
    return {} if isinstance(value, _Unknown) else dict(members_of(value).items())


def _view(value: Node | _Unknown, method: str) -> Values | _Unknown:
    if isinstance(value, _Unknown) or not (members_of(value) or mapping_of(value) == {}):
        return _UNKNOWN
    return [*getattr(members_of(value), method)()]


def _elements(values: Values) -> Values:
    """What a loop over each gives."""
    found: Values = []
    for value in values:
        if isinstance(value, list | tuple | dict):
            found += value
        elif isinstance(value, Set):
            found += value.items
        elif isinstance(value, Object):
            # A container of modules gives its keys or its modules.
            inner = [*value.args, *(value.items or ()), *members_of(value).values()]
            found += [*inner, *strings_under(value)]
        elif value is not None:
            found.append(_UNKNOWN)
    return found


def _all_within(values: Values) -> Values:
    """What unpacking may give, whatever the position."""
    containers: Values = [value for value in values if not isinstance(value, str)]
    once = _elements(containers)
    return [*once, *_elements([each for each in once if isinstance(each, list | tuple)])]
