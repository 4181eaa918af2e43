"""Reads the text of `build=`."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from modelarchive.graph.nodes import Name


class Recipe(NamedTuple):
    module: str
    #: A call, or what leads to a variable, a class or a function.
    expression: ast.expr

    @classmethod
    def parse(cls, build: str) -> Recipe:
        module, _, text = build.partition(":")
        module = re.sub(r"[/\\]", ".", re.sub(r"^\./|\.(py|ipynb)$", "", module.strip()))
        try:
            expression = ast.parse(text.strip(), mode="eval").body
        except SyntaxError:
            expression = None
        is_module = re.fullmatch(r"[\w-]+(\.[\w-]+)*", module)
        if is_module and isinstance(
            expression, ast.Call | ast.Name | ast.Attribute | ast.Subscript
        ):
            return cls(module, expression)
        raise ValueError(
            f'build={build!r} is not a module and a call, as "models.net:Net(depth=50)", nor a '
            'module and a variable, as "models.net:encoder".'
        )

    def names(self) -> list[Name]:
        """What the expression reads from its module, beginning with the name that it starts at."""
        start = self.expression
        while isinstance(start, ast.Call | ast.Attribute | ast.Subscript):
            start = start.func if isinstance(start, ast.Call) else start.value
        nodes = [*ast.walk(start), *ast.walk(self.expression)]
        return [Name(self.module, node.id) for node in nodes if isinstance(node, ast.Name)]

    def strings(self) -> list[str]:
        constants = (getattr(node, "value", None) for node in ast.walk(self.expression))
        return [value for value in constants if isinstance(value, str)]
