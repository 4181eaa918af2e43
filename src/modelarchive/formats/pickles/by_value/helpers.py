"""The small functions that dill and cloudpickle name in place of what pickle cannot write."""

from __future__ import annotations

import builtins
import types

from modelarchive.graph.idioms import called
from modelarchive.graph.nodes import Global, Name, Node, Object, installed

#: The tools' own names for types, where neither `builtins` nor `types` has them.
_TYPES = {
    "AttrGetterType": ("operator", "attrgetter"),
    "ClassType": ("builtins", "type"),
    "ItemGetterType": ("operator", "itemgetter"),
    "PartialType": ("functools", "partial"),
    "StringType": ("builtins", "str"),
    "UnicodeType": ("builtins", "str"),
    "LongType": ("builtins", "int"),
}


def tool_of(name: Name) -> str | None:
    """ "dill" or "cloudpickle" for a name in either, also in another library's copy of it."""
    return next((tool for tool in ("dill", "cloudpickle") if tool in name.module.split(".")), None)


def helper_called(node: Node) -> str | None:
    """The name of the tool's function that `node` is a call of."""
    name = node.maker_name if type(node) is Object else None
    return name.qualname if name is not None and tool_of(name) else None


def _type_named(name: str) -> Global | None:
    if name in _TYPES:
        return installed(*_TYPES[name])
    if isinstance(getattr(types, name, None), type):
        return installed("types", name)
    for spelling in (name, name.removesuffix("Type").lower()):
        if isinstance(getattr(builtins, spelling, None), type):
            return installed("builtins", spelling)
    return None


def _attribute(owner: Node, name: str) -> Node:
    if type(owner) is Global and not owner.name.qualname:
        return installed(owner.name.module, name)
    return Object(installed("builtins", "getattr"), (owner, name))


def plainly(node: Node) -> Node:
    """`node` as pickle would spell it, if it is a call of one of those functions."""
    if type(node) is not Object:
        return node
    match helper_called(node) or node.maker_name, node.args:
        case "_load_type" | "_builtin_type", (str(name),):
            return _type_named(name) or node
        case "_import_module" | "subimport" | "dynamic_subimport", (str(module), *_):
            return installed(module, "")
        case "_get_attr" | "_getattr", (owner, str(name), *_):
            return _attribute(owner, name)
        case ("builtins", "getattr", _), (Global(name=owner), "_setattr", fallback) if tool_of(
            owner
        ):
            return fallback
        case ("builtins", "getattr", _), (Global(name=(_, "", _)) as module, str(name)):
            return _attribute(module, name)
        case "_eval_repr", ("Ellipsis" | "NotImplemented" as name,):
            return installed("builtins", name)
        case "_eval_repr", ("None",):
            return None
        case "_gen_ellipsis", ():
            return installed("builtins", "Ellipsis")
        case "_create_ftype", (maker, function, args, kwargs):
            return Object(maker, (function,), state=(function, args or (), kwargs or {}, None))
        case "_create_array", (maker, tuple(args), state, *_):
            return Object(maker, args, state=state)
        case "_create_dtypemeta", (scalar_type,):
            dtype = Object(installed("numpy", "dtype"), (scalar_type,))
            return Object(installed("builtins", "type"), (dtype,))
        case "_create_lock", _:
            return Object(installed("threading", "Lock"))
        case "_create_rlock", _:
            return Object(installed("threading", "RLock"))
        case "_create_weakref", (Object() | Global() as target, *_):
            return Object(installed("weakref", "ref"), (target,))
        case ("types", "MethodType", _), (function, instance, _):  # Python 2 gave the class too.
            return function if instance is None else Object(node.maker, (function, instance))
        case ("_codecs", "encode", _), _:  # dill may have named it in one of the ways above.
            return called(node.maker, node.args)
    return node
