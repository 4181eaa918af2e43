"""Matching live functions and classes to the statements that define them."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from modelarchive.syntax.nodes import DefinitionNode, FunctionNode, in_scope

_WRAPPED = ("__wrapped__", "__func__", "fget", "fset", "fdel", "func")
#: Where Python 3.14 keeps a class's annotations. The class statement makes them again.
_ANNOTATIONS = ("__annotate_func__", "__annotations_cache__")


def members_of(cls: type) -> dict[str, Any]:
    return {name: value for name, value in vars(cls).items() if name not in _ANNOTATIONS}


def definitions_in(block: list[ast.stmt], name: str) -> list[DefinitionNode]:
    """The statements of a module's or class's body that define `name`."""
    return [
        node for node in in_scope(block) if isinstance(node, DefinitionNode) and node.name == name
    ]


def mangled(name: str, owner: str) -> str:
    """What a name in the body of the class `owner` is stored as."""
    private = name.startswith("__") and not name.endswith("__") and owner
    return f"_{owner.lstrip('_')}{name}" if private else name


def functions_in(value: Any) -> Iterator[FunctionType]:
    """`value` if it is a function, and those that it wraps, outermost first."""
    found, seen = [value], {id(value)}
    for item in found:
        inner = []
        if isinstance(item, FunctionType):
            yield item
            for cell in item.__closure__ or ():
                with suppress(ValueError):
                    inner.append(cell.cell_contents)
        for attribute in _WRAPPED:
            with suppress(Exception):
                inner.append(object.__getattribute__(item, attribute))
        for candidate in inner:
            wraps = callable(candidate) or isinstance(candidate, functools.cached_property)
            if wraps and not isinstance(candidate, type) and id(candidate) not in seen:
                seen.add(id(candidate))
                found.append(candidate)


def methods_of(cls: type, home: dict[str, Any]) -> Iterator[FunctionType]:
    """The functions that the class's own statement defined."""
    for name, member in members_of(cls).items():
        for function in functions_in(member):
            code = function.__code__
            if (
                function.__globals__ is home
                and mangled(code.co_name, cls.__name__) == name
                and function.__qualname__.endswith(f"{cls.__name__}.{code.co_name}")
                and code.co_filename != "<string>"
            ) or _is_written_in_a_command(function, name, home):
                yield function


def _is_written_in_a_command(function: FunctionType, name: str, home: dict[str, Any]) -> bool:
    """`python -c` and the methods that `dataclass` generates share the file name `<string>`."""
    return (
        function.__globals__ is home
        and function.__code__.co_filename == "<string>"
        and function.__code__.co_name == name
        and not name.startswith("__")
    )


def undecorated(cls: type, home: dict[str, Any]) -> type:
    """The class that a statement defined, where a decorator gave a subclass in its place."""
    own = (c for c in cls.__mro__ if c.__name__ == cls.__name__ and any(methods_of(c, home)))
    return next(own, cls)


def is_wrapped_further(node: FunctionNode, value: Any) -> bool:
    """Whether `value` has a wrapper around it that the decorators of `node` did not put there."""
    if type(value) is not FunctionType or "_torchdynamo_orig_callable" in vars(value):
        return False
    if not hasattr(value, "__wrapped__"):
        is_bare = value.__code__.co_name == node.name
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        return not is_bare and value.__qualname__.partition(".")[0] not in decorators
    layers = 0
    while hasattr(value, "__wrapped__") and layers <= len(node.decorator_list):
        layers, value = layers + 1, value.__wrapped__
    return layers > len(node.decorator_list)


def settable_values(node: ast.stmt) -> Iterator[tuple[Any, Any]]:
    """The defaults and class attributes of a plain definition, as a container and a key in it."""
    if isinstance(node, FunctionNode) and not node.decorator_list:
        for defaults in (node.args.defaults, node.args.kw_defaults):
            yield from ((defaults, index) for index, default in enumerate(defaults) if default)
    elif isinstance(node, ast.ClassDef) and not node.decorator_list and not node.keywords:
        is_record = any(
            re.search("Enum|Flag|Tuple|Dict|Model$", ast.unparse(b)) for b in node.bases
        )
        names = (part for part in in_scope(node.body) if isinstance(part, ast.Name))
        read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        for member in node.body:
            match member:
                case ast.Assign(targets=[ast.Name(id=name)]) if not is_record and name not in read:
                    yield vars(member), "value"
                case _:
                    yield from settable_values(member)


def overloads_of(function: FunctionType) -> list[FunctionType]:
    """What has been registered with it, if it is a `singledispatch` function."""
    registry = getattr(function, "registry", {}) if hasattr(function, "dispatch") else {}
    return [each for each in registry.values() if isinstance(each, FunctionType)]
