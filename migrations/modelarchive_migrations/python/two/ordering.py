"""Python 2 sorted by comparison functions, and ordered None before everything."""

import ast
from collections.abc import Callable
from functools import cmp_to_key
from typing import Any

from modelarchive.hooks import Source


def by_comparison(compare: Callable[[Any, Any], int]) -> Callable[[Any], Any]:
    """The sort key that orders as a comparison function does."""
    return cmp_to_key(compare)


def sort_by_key(source: Source) -> None:
    for call in source.nodes(ast.Call):
        if source.is_builtin(call.func, "sorted"):
            positional = call.args[1:2]
        elif isinstance(call.func, ast.Attribute) and call.func.attr == "sort":
            # A tensor's or an array's `sort` takes a dimension there.
            positional = [arg for arg in call.args[:1] if _is_function(source, arg)]
        else:
            continue
        keywords = {keyword.arg: keyword for keyword in call.keywords}
        if "key" in keywords or len(call.args) > 1 + isinstance(call.func, ast.Name):
            continue
        if "cmp" in keywords:
            start = source.span(keywords["cmp"])[0]
            source.splice(start, start + len("cmp"), "key")
            source.wrap(keywords["cmp"].value, f"{source.meta.use(by_comparison)}(", ")")
        elif positional:
            source.wrap(positional[0], f"key={source.meta.use(by_comparison)}(", ")")


def _is_function(source: Source, node: ast.expr) -> bool:
    definitions = source.definitions(node.id, node) if isinstance(node, ast.Name) else [node]
    return any(isinstance(found, ast.Lambda | ast.FunctionDef) for found in definitions)


def order_none_first(source: Source) -> None:
    """Guard `limit > 0` where `limit` defaults to None and the code never tests for that."""
    optional = _optional_names(source)
    for node in source.nodes(ast.Compare):
        if len(node.ops) > 1 or not isinstance(node.comparators[0], ast.Constant):
            continue
        name = ast.unparse(node.left)
        if (None if "." in name else source.scope(node), name) in optional:
            if isinstance(node.ops[0], ast.Gt | ast.GtE):
                source.wrap(node, f"({name} is not None and ", ")")
            elif isinstance(node.ops[0], ast.Lt | ast.LtE):
                source.wrap(node, f"({name} is None or ", ")")


def _optional_names(source: Source) -> set[tuple[ast.AST | None, str]]:
    """Parameters that default to None, by function, and the attributes that they are kept in."""
    optional: set[tuple[ast.AST | None, str]] = set()
    for function in source.nodes(ast.FunctionDef):
        arguments = function.args
        for parameter, default in zip(arguments.args[::-1], arguments.defaults[::-1], strict=False):
            if (
                ast.unparse(default) == "None"
                and len(source.variables(function)[parameter.arg]) == 1
            ):
                optional.add((function, parameter.arg))
    for assignment in source.nodes(ast.Assign):
        value, target = ast.unparse(assignment.value), assignment.targets[0]
        if isinstance(target, ast.Attribute) and (source.scope(assignment), value) in optional:
            optional.add((None, ast.unparse(target)))
    tested = {
        ast.unparse(node.left)
        for node in source.nodes(ast.Compare)
        if ast.unparse(node.comparators[0]) == "None"
    }
    return {entry for entry in optional if entry[1] not in tested}
