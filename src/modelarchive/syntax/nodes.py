"""Small questions about syntax nodes."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator
from typing import TypeVar

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
AssignmentNode = ast.Assign | ast.AnnAssign | ast.AugAssign

#: Lambdas too.
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_Function = TypeVar("_Function", bound=FunctionNode | ast.Lambda)

NOT_LITERAL = object()


def literal_value(node: ast.expr) -> object:
    """The value of a literal, or `NOT_LITERAL`."""
    if isinstance(node, ast.Constant | ast.UnaryOp | ast.Tuple | ast.List):
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            pass
    return NOT_LITERAL


def dotted_name(node: ast.AST) -> str | None:
    """`a.b.c` for that expression; None for anything but attributes of a name."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(attributes)]) if isinstance(node, ast.Name) else None


def first_line(node: ast.AST) -> int:
    """That of its first decorator, if it has any."""
    return min(vars(part)["lineno"] for part in [node, *getattr(node, "decorator_list", ())])


def futures_of(tree: ast.Module) -> frozenset[str]:
    return frozenset(
        alias.name
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        for alias in node.names
    )


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope, in order: the functions and classes in it are not entered."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, *COMPREHENSIONS)):
            pending += list(ast.iter_child_nodes(node))[::-1]


def names_bound(node: ast.AST) -> list[str]:
    """The names that this node, leaving its children aside, binds."""
    if isinstance(node, ast.Name):
        return [node.id] if isinstance(node.ctx, ast.Store) else []
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]] if node.name != "*" else []
    if isinstance(node, DefinitionNode | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    return []


def parameters(function: FunctionNode | ast.Lambda) -> list[ast.arg]:
    args = function.args
    starred = filter(None, [args.vararg, args.kwarg])
    return [*args.posonlyargs, *args.args, *args.kwonlyargs, *starred]


def defaults_of(arguments: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    return [
        *zip(positional[::-1], arguments.defaults[::-1], strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]


def local_names(function: FunctionNode | ast.Lambda) -> set[str]:
    body = list(in_scope(function.body if isinstance(function.body, list) else [function.body]))
    names = {arg.arg for arg in parameters(function)}
    names.update(name for node in body for name in names_bound(node))
    return names - {name for node in body if isinstance(node, ast.Global) for name in node.names}


def bare(function: _Function) -> _Function:
    """A copy without what defining it evaluates: its defaults, annotations and decorators."""
    function = copy.deepcopy(function)
    function.args.defaults, function.args.kw_defaults = [], [None] * len(function.args.kwonlyargs)
    for parameter in parameters(function):
        parameter.annotation = None
    if not isinstance(function, ast.Lambda):
        function.decorator_list, function.returns = [], None
    return function


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    """The lists of statements that a node holds directly."""
    fields = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
    return [block for block in fields if block and isinstance(block, list)]


def is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def decorator_names(node: ast.AST) -> list[str]:
    """The dotted name of each decorator, or of the function that it calls."""
    decorators = getattr(node, "decorator_list", ())
    return [name for each in decorators if (name := dotted_name(getattr(each, "func", each)))]
