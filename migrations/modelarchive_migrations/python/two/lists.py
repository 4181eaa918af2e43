"""`range`, `map`, `filter`, `zip` and a dictionary's `keys`, `values` and `items` gave lists."""

import ast
import re
from collections.abc import Callable, ItemsView, Iterable, KeysView, ValuesView
from itertools import zip_longest
from typing import Any

from modelarchive.hooks import Source

#: Functions and methods that go once through an iterable argument.
_CONSUMERS = [
    "all",
    "any",
    "dict",
    "enumerate",
    "filter",
    "frozenset",
    "iter",
    "list",
    "map",
    "max",
    "min",
    "set",
    "sorted",
    "sum",
    "tuple",
    "zip",
]
_CONSUMING_NAMES = ("OrderedDict", "extend", "join", "update", "ModuleList", "ParameterList")
# A sparse tensor has `values()` too.
_SPARSE = re.compile(r"sparse|coalesce|indices\(\)")


def filter_sequence(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Any:
    """Python 2's `filter`, which gave a string for a string, a tuple for a tuple, or a list."""
    kept = list(filter(function, items))
    if isinstance(items, str):
        return "".join(kept)
    return tuple(kept) if isinstance(items, tuple) else kept


def map_longest(function: Callable[..., Any] | None, *iterables: Iterable[Any]) -> list[Any]:
    """Python 2's `map`, which padded shorter iterables with None and took None for a function."""
    if function is None:
        return list(iterables[0] if len(iterables) == 1 else zip_longest(*iterables))
    return [function(*arguments) for arguments in zip_longest(*iterables)]


def view_as_list(value: Any) -> Any:
    """A dictionary's view as a list. Anything else is left as it is."""
    return list(value) if isinstance(value, KeysView | ValuesView | ItemsView) else value


def keep_lists(source: Source) -> None:
    own_methods = {node.name for node in source.nodes(ast.FunctionDef)}
    for call in source.nodes(ast.Call):
        match call:
            case ast.Call(func=ast.Attribute(attr="keys" | "values" | "items" as name), args=[]):
                if call.keywords or _is_iterated(source, call):
                    continue
                if name in own_methods or (name == "values" and _SPARSE.search(source.text)):
                    source.wrap(call, f"{source.meta.use(view_as_list)}(", ")")
                else:
                    source.wrap(call, *_as_list(source, call))
            case ast.Call(func=function) if source.is_builtin(function, "map") and _pads(call):
                source.replace(function, source.meta.use(map_longest))
            case ast.Call(func=function) if not _is_iterated(source, call):
                if source.is_builtin(function, "filter"):
                    source.replace(function, source.meta.use(filter_sequence))
                elif source.is_builtin(function, "range", "map", "zip"):
                    source.wrap(call, *_as_list(source, call))


def _as_list(source: Source, at: ast.AST) -> tuple[str, str]:
    return ("[*", "]") if source.definitions("list", at) else ("list(", ")")


def _pads(call: ast.Call) -> bool:
    takes_none = bool(call.args) and ast.unparse(call.args[0]) == "None"
    return takes_none or len(call.args) > 2


def _is_iterated(source: Source, call: ast.Call) -> bool:
    """Whether the result is only gone through once, so that an iterator or a view will do."""
    is_sized = not source.is_builtin(call.func, "map", "filter", "zip")
    is_range = source.is_builtin(call.func, "range")
    match source.parents[call]:
        case ast.For(iter=iterable) as loop if iterable is call:
            return is_range or not _changes_operand(loop, call)
        case ast.comprehension(iter=iterable):
            return iterable is call
        case ast.Starred() | ast.Assign(targets=[ast.Tuple() | ast.List()]):
            return True
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]):
            return container is call and not source.is_builtin(call.func, "filter")
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name) as function) as outer:
            return call in outer.args and (
                name in _CONSUMING_NAMES
                or (source.is_builtin(function, *_CONSUMERS) and name != "filter")
                or (is_sized and source.is_builtin(function, "len"))
                or (is_range and source.is_builtin(function, "reversed"))
            )
    return False


def _changes_operand(loop: ast.For, call: ast.Call) -> bool:
    """Whether the loop may change a collection that `call` goes through, which was a copy."""
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    inner = [node for operand in receiver + call.args for node in ast.walk(operand)]
    operands = {ast.unparse(node) for node in inner if isinstance(node, ast.Name | ast.Attribute)}
    for node in ast.walk(loop):
        match node:
            case (
                ast.Subscript(value=changed, ctx=ast.Store() | ast.Del())
                | ast.Attribute(
                    value=changed,
                    attr="append" | "clear" | "insert" | "pop" | "remove" | "setdefault" | "update",
                )
            ) if ast.unparse(changed) in operands:
                return True
    return False
