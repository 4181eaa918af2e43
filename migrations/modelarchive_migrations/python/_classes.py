"""The class statements around a call, and in the rest of its codebase."""

import ast
from collections.abc import Iterator

from modelarchive.hooks import Call

_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")


def statements_in(node: ast.AST, *, nested: bool = True) -> Iterator[ast.AST]:
    """Without `nested`, only those that run in the scope of `node` itself."""
    for block in _BLOCKS:
        for statement in getattr(node, block, ()):
            yield statement
            if nested or not isinstance(statement, ast.ClassDef | ast.FunctionDef):
                yield from statements_in(statement, nested=nested)


def classes_in(*trees: ast.Module | None) -> list[ast.ClassDef]:
    statements = (node for tree in trees if tree for node in statements_in(tree))
    return [node for node in statements if isinstance(node, ast.ClassDef)]


def decorated_class(call: Call) -> ast.ClassDef | None:
    return next((cls for cls in classes_in(call.tree) if call.node in cls.decorator_list), None)


def derived_class(call: Call) -> ast.ClassDef | None:
    return next((cls for cls in classes_in(call.tree) if call.node in cls.bases), None)


def last_name(node: ast.AST) -> str:
    """The `b` of `b`, `a.b` and `a.b()`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return getattr(node, "id", "") or getattr(node, "attr", "")


def with_subclasses(call: Call, root: ast.ClassDef) -> list[ast.ClassDef]:
    """By their bare names, so a namesake's subclasses are among them."""
    found, others = [root], classes_in(*call.trees.values())
    for parent in found:
        found += [
            cls
            for cls in others
            if cls not in found
            if any(last_name_of_meaning(call, base) == parent.name for base in cls.bases)
        ]
    return found


def last_name_of_meaning(call: Call, node: ast.expr) -> str:
    return (call.resolve(node) or last_name(node)).rpartition(".")[2]


def is_enum(call: Call, cls: ast.ClassDef) -> bool:
    pending = [cls]
    for each in pending:
        if any((call.resolve(base) or "").startswith("enum.") for base in each.bases):
            return True
        names = {last_name_of_meaning(call, base) for base in each.bases}
        if names:
            others = classes_in(*call.trees.values())
            pending += [other for other in others if other.name in names and other not in pending]
    return False
