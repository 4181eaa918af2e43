"""Until Python 3.12, `isinstance` with a protocol saw what `__getattr__` gives, which is how a
module holds its parameters, buffers and submodules."""

import abc
import ast
import typing
from typing import Any

from modelarchive.hooks import Call, register_functional_loader
from modelarchive_migrations.python._classes import decorated_class, last_name


def runtime_checkable_by_hasattr(protocol: Any) -> Any:
    protocol = typing.runtime_checkable(protocol)
    if not hasattr(protocol, "__protocol_attrs__"):
        return protocol

    def has(cls: Any, instance: Any, name: str) -> bool:
        is_method = callable(getattr(cls, name, None))
        return hasattr(instance, name) and not (is_method and getattr(instance, name) is None)

    def is_instance(cls: Any, instance: Any) -> bool:
        names = cls.__protocol_attrs__ if cls._is_protocol else ()
        if names and all(has(cls, instance, name) for name in names):
            return True
        # Today a property counts even if it raises.
        if names and all(hasattr(type(instance), name) for name in names):
            return cls in type(instance).__mro__
        return abc.ABCMeta.__instancecheck__(cls, instance)

    protocol.__class__ = type("ByHasattr", (type(protocol),), {"__instancecheck__": is_instance})
    return protocol


@register_functional_loader("typing.runtime_checkable", saved_with="python<3.12")
def check_by_hasattr(call: Call) -> None:
    """A module's parameters, buffers and submodules count as its attributes."""
    cls = decorated_class(call)
    if cls and any(map(_is_data_member, cls.body)):
        call.target = runtime_checkable_by_hasattr


def _is_data_member(node: ast.stmt) -> bool:
    decorators = map(last_name, getattr(node, "decorator_list", ()))
    return isinstance(node, ast.AnnAssign) or "property" in decorators
