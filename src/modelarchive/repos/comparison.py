"""Whether source that was found is the text that a file quotes."""

from __future__ import annotations

import ast

from modelarchive.repos.hints import ClassText
from modelarchive.repos.modules import FoundModule
from modelarchive.syntax.nodes import DefinitionNode, in_scope


def class_statement(text: str) -> str:
    """A quoted class at the margin. It was indented if it stood under an `if`."""
    margin = text[: len(text) - len(text.lstrip(" \t"))]
    lines = text.splitlines(keepends=True)
    return "".join(line.removeprefix(margin) for line in lines).rstrip() + "\n"


def _meanings(found: FoundModule, name: str) -> list[str]:
    """Each definition of a class, less its docstrings and what old Pythons did not quote."""
    try:
        tree = FoundModule(found.text, found.origin).tree
    except SyntaxError:
        return []
    classes = [n for n in in_scope(tree.body) if isinstance(n, ast.ClassDef) and n.name == name]
    for cls in classes:
        cls.decorator_list = []
        for node in ast.walk(cls):
            if isinstance(node, DefinitionNode) and ast.get_docstring(node) is not None:
                del node.body[0]
    return list(map(ast.dump, classes))


def differing(found: FoundModule, quoted: dict[str, ClassText]) -> list[str]:
    """The quoted classes that `found` defines otherwise, or not at all."""
    return [
        name
        for name, (_, text) in quoted.items()
        for then in _meanings(FoundModule(class_statement(text), "quoted"), name)
        if then not in _meanings(found, name)
    ]


def is_redefined(found: FoundModule, name: str) -> bool:
    return len(set(_meanings(found, name))) > 1
