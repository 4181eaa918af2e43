"""How old pickle protocols spell what later ones have opcodes for.

Reading each spelling as the same node spares hooks and the audit from knowing them all.
"""

from __future__ import annotations

from modelarchive.graph.nodes import Global, Name, Node, Object, Set

_OBJECT = Name("builtins", "object")
_LATIN_1 = ("latin1", "latin-1")


def called(maker: Node, args: tuple[Node, ...]) -> Node:
    """The node for `maker(*args)`."""
    if not isinstance(maker, Global) or maker.name.codebase is not None:
        return Object(maker, args)
    module, function, _ = maker.name
    if module == "builtins":
        match function, args:
            case ("set" | "frozenset", (list() as items,)):
                return Set(list(items), frozen=function == "frozenset")
            case ("bytes", ()):
                return b""
            case ("bytearray", ()):
                return bytearray()
            case ("bytearray", (bytes() as data,)):
                return bytearray(data)
            case ("bytearray", (str() as text, str() as encoding)) if encoding in _LATIN_1:
                return bytearray(text, "latin-1")
    elif module == "_codecs":
        match function, args:
            case ("encode", (str() as text, str() as encoding)) if encoding in _LATIN_1:
                return text.encode("latin-1")
    elif module == "copyreg":
        match function, args:
            case ("_reconstructor", (Global() as cls, Global(name=base), None)) if base == _OBJECT:
                return Object(cls, new=True)
            case ("__newobj__", (Global() | Object() as cls, *others)):
                return Object(cls, tuple(others), new=True)
    return Object(maker, args)


def is_same_call(first: Node, second: Object) -> bool:
    """Whether two nodes are one maker called on as many arguments."""
    return (
        type(first) is Object
        and (first.maker is second.maker or first.maker_name == (second.maker_name or False))
        and len(first.args) == len(second.args)
    )
