"""The bound methods that a graph holds, and what it shows of their objects."""

from __future__ import annotations

from dataclasses import dataclass

from modelarchive.environment.installed import is_platform
from modelarchive.graph.nodes import Graph, Name, Node, Object, attributes_of, mapping_of
from modelarchive.graph.walk import walk

_GETATTR = Name("builtins", "getattr")
_REGISTRIES = ("_parameters", "_buffers", "_modules")


@dataclass
class SavedMethod:
    #: The call `getattr(owner, name)`.
    node: Object
    owner: Object
    #: Its function's `__name__`.
    name: str
    #: The object that has it as an attribute, which is its owner if that has it.
    holder: Object | None = None
    attribute: str = ""

    @property
    def hides_its_namesake(self) -> bool:
        """No object needs its class's own method as an attribute of the same name."""
        return self.holder is self.owner and self.attribute == self.name


def bound_name(node: Node) -> str | None:
    """The name in `getattr(instance, name)`, if that is what `node` is."""
    if type(node) is Object and node.maker_name == _GETATTR:
        match node.args:
            case (Object() as owner, str(name)) if owner.maker_name and attributes_of(owner):
                return name
    return None


def methods_in(graph: Graph) -> list[SavedMethod]:
    objects = [node for node in walk(graph) if type(node) is Object]
    found = {
        node: SavedMethod(node, owner, name)
        for node in objects
        if (name := bound_name(node)) and type(owner := node.args[0]) is Object
    }
    for holder in objects if found else ():
        for attribute, value in attributes_of(holder).items():
            method = found.get(value) if type(value) is Object else None
            if method and not method.hides_its_namesake:
                is_better = method.holder is not method.owner or attribute == method.name
                if method.holder is None or (holder is method.owner and is_better):
                    method.holder, method.attribute = holder, str(attribute)
    return [each for each in found.values() if not _is_the_platforms(each)]


def _is_the_platforms(method: SavedMethod) -> bool:
    """What torch's own objects keep of their methods, as a scheduler does, is left to hooks."""
    is_on_a_layer = method.holder is method.owner and "_modules" in attributes_of(method.owner)
    name = method.owner.maker_name
    is_hidden = method.name in attributes_of(method.owner) and method.holder is not method.owner
    return name is not None and is_platform(name.module) and not (is_on_a_layer or is_hidden)


def members_of(instance: Object) -> dict[Node, Node]:
    """Its attributes, parameters, buffers and children."""
    state = attributes_of(instance)
    return state | {
        k: v for key in _REGISTRIES for k, v in (mapping_of(state.get(key)) or {}).items()
    }


def children_of(instance: Object) -> list[Node]:
    """Their names, in the order in which they were first set."""
    return list(mapping_of(attributes_of(instance).get("_modules")) or ())
