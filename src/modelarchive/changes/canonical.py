"""Code in a form that is equal where two releases do the same, however they spell it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from modelarchive.changes.library import Definition, Library
from modelarchive.syntax.nodes import DefinitionNode, FunctionNode, is_docstring, parameters
from modelarchive.syntax.scopes import Scopes

Respell = Callable[[ast.AST], ast.AST | None]


def plain(node: Any, respell: Respell = lambda node: None) -> Any:
    """A copy without docstrings and annotations. `respell` may replace any node."""
    if isinstance(node, list):
        return [copy for each in node if (copy := plain(each, respell)) is not _DROPPED]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.stmt) and (is_docstring(node) or isinstance(node, ast.Pass)):
        return _DROPPED
    if (other := respell(node)) is not None:
        return other
    if isinstance(node, ast.AnnAssign):
        return (
            plain(ast.Assign([node.target], node.value, lineno=0), respell)
            if node.value
            else _DROPPED
        )
    fields: dict[str, Any] = {
        name: None if name in ("annotation", "returns", "type_comment") else plain(value, respell)
        for name, value in ast.iter_fields(node)
    }
    if fields.get("body") == []:
        fields["body"] = [ast.Pass()]
    return type(node)(**fields, lineno=0) if isinstance(node, ast.stmt) else type(node)(**fields)


_DROPPED = object()


def canonical(
    node: Any, library: Library, module: Scopes, label: Callable[[Definition], str]
) -> Any:
    """`plain`, with each global's full name, and without the wording of errors.

    `label` gives one name to a definition and to what it has become.
    """

    def respell(part: ast.AST) -> ast.AST | None:
        match part:
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                if _is_local(module, part) or (found := library.meaning(module, part)) is None:
                    return None
                start, rest = found
                name = label(start) if isinstance(start, Definition) else _public(start)
                return variable(".".join([name, *rest]))
            case ast.Call(func=ast.Name(id="super"), args=[ast.Name(id=cls), _]):
                around = module.enclosing_class(part)
                is_own = around is not None and around[0].name == cls
                return ast.Call(variable("builtins.super"), [], []) if is_own else None
            case ast.Raise(exc=ast.Call()):
                return ast.Raise(variable("error"), lineno=0)
            case ast.Assert(test=test):
                return ast.Assert(plain(test, respell), lineno=0)
            case ast.Import() | ast.ImportFrom():
                return _DROPPED  # type: ignore[return-value]
            case ast.ClassDef(body=body) if is_a_record(part):
                # A field with no default is only an annotation.
                fields = [variable(ast.unparse(e.target)) for e in body if type(e) is ast.AnnAssign]
                parts = {name: plain(value, respell) for name, value in ast.iter_fields(part)}
                return ast.ClassDef(**parts | {"bases": parts["bases"] + fields}, lineno=0)
        return None

    return plain(node, respell)


def is_a_record(cls: ast.ClassDef) -> bool:
    marks = " ".join(map(ast.unparse, [*cls.bases, *cls.decorator_list]))
    return "NamedTuple" in marks or "dataclass" in marks


def _is_local(module: Scopes, node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    if not isinstance(node, ast.Name):
        return True
    bindings = module.reaching(node.id, node)
    return any(not b.imported and _scope(module, b.node) is not module.tree for b in bindings)


def _scope(module: Scopes, node: ast.AST) -> ast.AST:
    return node if isinstance(node, ast.arg) else module.scope_of(node)


def _public(name: str) -> str:
    """torch offers its layers in two places."""
    parts = name.split(".")
    return (
        f"torch.nn.{parts[-1]}" if name.startswith("torch.nn.modules.") and len(parts) > 4 else name
    )


def body_text(function: FunctionNode) -> str:
    """Its decorators and body, with its local variables numbered."""
    given = {parameter.arg for parameter in parameters(function)}
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    stored = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    numbers = {
        name: f"_{i}" for i, name in enumerate(dict.fromkeys(n for n in stored if n not in given))
    }

    def numbered(node: ast.AST) -> ast.AST | None:
        is_local = isinstance(node, ast.Name) and node.id in numbers
        return variable(numbers[vars(node)["id"]]) if is_local else None

    return text_of([*function.decorator_list, *plain(function.body, numbered)])


def variable(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def text_of(nodes: Any) -> str:
    return "\n".join(map(ast.unparse, nodes if isinstance(nodes, list | tuple) else [nodes]))


def nameless(node: ast.AST) -> ast.AST:
    """So that a definition can be compared with one of another name."""
    if isinstance(node, DefinitionNode):
        node.name = "_"
    elif isinstance(node, ast.Assign):
        node.targets = [ast.Name("_", ast.Store())]
    return node
