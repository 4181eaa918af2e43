"""What a class expects of its instances, as its text and that of its ancestors show."""

from __future__ import annotations

import ast
import importlib
import re
import sys
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from modelarchive.fit.methods import (
    ends_in_raise,
    has_context,
    loads,
    may_return,
    own_attribute,
    registered,
    strings_among,
)
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import (
    FunctionNode,
    defaults_of,
    dotted_name,
    in_scope,
    literal_value,
)
from modelarchive.syntax.scopes import Scopes

#: With one of these, an attribute need not be stored under its name.
_REDIRECTS = ("__getattr__", "__getattribute__", "__setattr__")
_CONTAINER = re.compile(r"Sequential|(Module|Parameter)(List|Dict)|RNNBase")


class Definition(NamedTuple):
    module: Scopes
    node: ast.ClassDef


class Use(NamedTuple):
    """A place that reads or sets an attribute of `self`."""

    module: str
    method: str
    #: Whether calling the instance always comes to it.
    is_certain: bool = False


class ClassShape:
    def __init__(self, names: NameResolver, definition: Definition) -> None:
        self._names = names
        #: The class, then those of its ancestors that have source.
        self.lineage: list[Definition] = []
        #: The names of the others.
        self._outside: list[str] = []
        self._add(definition, ())
        self._constructing: set[ast.AST] = set()
        constructor = self._method("__init__", 0)
        #: The attributes that every run of the constructor sets.
        self.constructed = self._set_by(*constructor) if constructor else {}

    def _add(self, definition: Definition, heirs: tuple[Definition, ...]) -> None:
        """A shared ancestor goes after all its heirs, as in Python's own order."""
        if definition in self.lineage:
            self.lineage.remove(definition)
        self.lineage.append(definition)
        bases = self._names.bases(*definition)
        self._outside += ["?"] * (len(bases) < len(definition.node.bases))
        for base in bases:
            if (found := self._names.class_named(base)) is None:
                self._outside.append(base)
            elif found not in (*heirs, definition):
                self._add(Definition(*found), (*heirs, definition))

    @cached_property
    def _platform(self) -> list[type] | None:
        """The ancestors from torch and Python. None if any other has no source."""
        classes = list(map(platform_class, self._outside))
        return None if None in classes else [c for each in classes if each for c in each.__mro__]

    @property
    def is_whole(self) -> bool:
        return self._platform is not None

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for each in self.lineage for node in ast.walk(each.node)]

    @cached_property
    def strings(self) -> set[str]:
        return strings_among(self._nodes)

    @cached_property
    def expected_absent(self) -> set[str]:
        """The attributes that it asks for by name, as `hasattr` and `__setstate__` do."""
        asking = [
            node
            for node in self._nodes
            if dotted_name(getattr(node, "func", node)) in ("hasattr", "getattr")
            or (isinstance(node, ast.Compare) and "__dict__" in ast.unparse(node))
            or (isinstance(node, FunctionNode) and node.name == "__setstate__")
        ]
        return strings_among(part for node in asking for part in ast.walk(node))

    @cached_property
    def _stored_otherwise(self) -> set[str]:
        members = [member for each in self.lineage for member in each.node.body]
        if self.redirects:
            handling = [member for member in members if member not in self._constructing]
        else:
            handling = [m for m in members if getattr(m, "name", "") == "__getstate__"]
        return strings_among(node for member in handling for node in ast.walk(member))

    @cached_property
    def _named(self) -> set[str]:
        """The attributes that it reads or sets on itself."""
        return {name for node in self._nodes if (name := own_attribute(node))}

    @cached_property
    def set_later(self) -> set[str]:
        """What it sets outside its constructor and that one's helpers."""
        return {
            node.attr
            for each in self.lineage
            for member in each.node.body
            for node in ast.walk(member)
            if isinstance(node, ast.Attribute)
            if isinstance(node.ctx, ast.Store) and member not in self._constructing
        }

    def may_set(self, name: str) -> bool:
        return name in self.strings or any(
            isinstance(node, ast.Attribute) and node.attr == name and type(node.ctx) is ast.Store
            for node in self._nodes
        )

    def knows(self, name: str) -> bool:
        """Whether its code, or that of an ancestor from torch, has a word for an attribute."""
        is_own = name in self._named or name in self.strings or self.declares(name)
        return is_own or self.knows_from_torch(name)

    def knows_from_torch(self, name: str) -> bool:
        files = {getattr(sys.modules[c.__module__], "__file__", "") for c in self._platform or ()}
        return any(name in _attributes_in(file) for file in files if file and file.endswith(".py"))

    def declares(self, name: str) -> bool:
        return any(name in module.table[node] for module, node in self.lineage)

    def may_store_otherwise(self, name: str) -> bool:
        """Whether setting an attribute may leave nothing under its name in the saved state."""
        is_deleted = any(
            own_attribute(node) == name and has_context(node, ast.Del) for node in self._nodes
        )
        return bool(self._method(name, 0) or is_deleted or name in self._stored_otherwise)

    def defines(self, name: str) -> bool:
        """Whether it is an attribute of the class itself."""
        return any(hasattr(cls, name) for cls in self._platform or ()) or any(
            binding.value is not None or not isinstance(binding.node, ast.AnnAssign)
            for module, node in self.lineage
            for binding in module.table[node].get(name, ())
        )

    @cached_property
    def redirects(self) -> bool:
        return any(self._method(name, 0) for name in _REDIRECTS)

    @cached_property
    def names_its_members(self) -> bool:
        """False if it makes up the names of its children, as a `Sequential` does."""
        if any(_CONTAINER.fullmatch(cls.__name__) for cls in self._platform or ()):
            return False
        if not self._constructing:
            return False  # With no constructor, it is filled from outside.
        given = (name for node in self._nodes if (name := registered(node)))
        return all(isinstance(name, ast.Constant) for name in given)

    @cached_property
    def defaults(self) -> dict[str, object]:
        """The literal defaults of its constructors' parameters."""
        found = (self._method("__init__", at) for at in reversed(range(len(self.lineage))))
        return {
            parameter.arg: literal_value(default)
            for _, function in filter(None, found)
            for parameter, default in defaults_of(function.args)
            if default is not None
        }

    def _method(self, name: str, start: int) -> tuple[int, FunctionNode] | None:
        """The first of this name from a place in the lineage on, with its own place."""
        for at, (module, node) in list(enumerate(self.lineage))[start:]:
            for binding in module.table[node].get(name, ())[-1:]:
                if isinstance(binding.value, ast.Name) and binding.value.id != name:
                    binding = module.table[node].get(binding.value.id, [binding])[-1]
                return (at, binding.node) if isinstance(binding.node, FunctionNode) else None
        return None

    def _method_at(self, node: ast.AST, at: int) -> tuple[int, FunctionNode] | None:
        """The method that `self.name`, `super().name` or `Base.__init__` stands for."""
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self._method(name, 0)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=given), attr=name):
                after = self._place_of(given[0], at) if given else at
                return None if after is None else self._method(name, after + 1)
            case ast.Attribute(value=owner, attr="__init__"):
                start = self._place_of(owner, at)
                return None if start is None else self._method("__init__", start)
        return None

    def _place_of(self, cls: ast.expr, at: int) -> int | None:
        found = self._names.class_named(self._names.name(self.lineage[at].module, cls) or "")
        return self.lineage.index(Definition(*found)) if found in self.lineage else None

    def _set_by(self, at: int, function: FunctionNode) -> dict[str, Use]:
        if function in self._constructing:
            return {}
        self._constructing.add(function)
        return self._set_in(function.body, at, Use(self.lineage[at].module.name, function.name))

    def _set_in(self, block: list[ast.stmt], at: int, use: Use) -> dict[str, Use]:
        found: dict[str, Use] = {}
        for statement in block:
            if isinstance(statement, ast.If):
                sides = [statement.body, statement.orelse]
                ways = [self._set_in(s, at, use) for s in sides if not ends_in_raise(s)] or [{}]
                found |= {name: ways[0][name] for name in ways[0] if name in ways[-1]}
            elif isinstance(statement, ast.With):
                found |= self._set_in(statement.body, at, use)
            elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
                if isinstance(name := registered(call), ast.Constant):
                    found[str(name.value)] = use
                elif called := self._method_at(call.func, at):
                    found |= self._set_by(*called)
            elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                stores = (n for n in in_scope([statement]) if has_context(n, ast.Store))
                found |= dict.fromkeys(filter(None, map(own_attribute, stores)), use)
            if may_return(statement):
                break
        return {name: use for name, use in found.items() if not name.startswith("__")}

    def reads(self, entries: Iterable[str]) -> dict[str, Use]:
        """The attributes that calling these methods may read."""
        found: dict[str, Use] = {}
        pending = [(*method, True) for name in entries if (method := self._method(name, 0))]
        for at, function, is_reached in pending:
            module = self.lineage[at].module
            for node, is_certain in loads(module, function):
                use = Use(module.name, function.name, is_reached and is_certain)
                if (method := self._method_at(node, at)) and function.name != "__init__":
                    if (*method, use.is_certain) not in pending:
                        pending.append((*method, use.is_certain))
                elif (name := own_attribute(node)) and (use.is_certain or name not in found):
                    found[name] = use
        return found

    def methods(self) -> set[str]:
        """All but its constructor."""
        members = (member for each in self.lineage for member in each.node.body)
        return {each.name for each in members if isinstance(each, FunctionNode)} - {"__init__"}


def platform_class(name: str) -> type | None:
    """A name in a file is no reason to import anything but torch."""
    top, *rest = name.split(".")
    if top != "torch" and top not in sys.stdlib_module_names:
        return None
    found = importlib.import_module(top) if top == "torch" else sys.modules.get(top)
    for attribute in rest:
        found = getattr(found, "__dict__", {}).get(attribute)
    return found if isinstance(found, type) else None


@cache
def _attributes_in(file: str) -> set[str]:
    """Text is searched, since parsing torch's modules would slow every load."""
    return set(re.findall(r"""(?:\bself\.|["'])(\w+)""", Path(file).read_text("utf-8")))
