"""From Python 3.9 to 3.12, `classmethod` passed the class on to a descriptor such as `property`."""

import ast
from typing import Any

from modelarchive.hooks import Call, register_functional_loader
from modelarchive_migrations.python._classes import (
    classes_in,
    last_name_of_meaning,
    statements_in,
)


class ChainedClassmethod(classmethod):  # type: ignore[type-arg]
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        cls = type(instance) if owner is None else owner
        if hasattr(type(self.__func__), "__get__"):
            return self.__func__.__get__(cls, cls)
        return super().__get__(instance, owner)


@register_functional_loader("builtins.classmethod", saved_with="python<3.13", harmless=True)
def chain_descriptors(call: Call) -> None:
    """Over a `property`, it makes a property of the class."""
    if (inner := _wrapped_by(call)) is None:
        return
    name = last_name_of_meaning(call, inner.func if isinstance(inner, ast.Call) else inner)
    is_known = name.lower().endswith("property") or name == "staticmethod"
    if is_known or any(cls.name == name for cls in classes_in(*call.trees.values())):
        call.target = ChainedClassmethod


def _wrapped_by(call: Call) -> ast.expr | None:
    """The next decorator, or the call that makes the argument."""
    match call.node:
        case ast.Call(args=[ast.Call() as argument]):
            return argument
    for statement in statements_in(call.tree) if call.tree else ():
        if isinstance(statement, ast.FunctionDef) and call.node in statement.decorator_list[:-1]:
            return statement.decorator_list[statement.decorator_list.index(call.node) + 1]
    return None
