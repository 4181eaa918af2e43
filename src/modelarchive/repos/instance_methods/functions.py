"""Which definition a patch binds, and what is known of the saved objects' classes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from modelarchive.environment.installed import is_platform, locate
from modelarchive.fit.classes import ClassShape, Definition, platform_class
from modelarchive.graph.nodes import Object
from modelarchive.repos.modules import RepoModule
from modelarchive.repos.search import read_nearby
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import is_docstring
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.modules import SlicedModule

#: How many variables are followed from one to the next.
_DEEPEST = 8


class Function(NamedTuple):
    module: Scopes
    node: ast.FunctionDef | ast.Lambda

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


class Program:
    """The user's modules, and the text of installed libraries. Nothing of them is run."""

    def __init__(self, find: Callable[[str], SlicedModule | None]) -> None:
        self._find, self.names = find, NameResolver(cache(self._load))
        self._shape = cache(self._shape_named)

    def _load(self, name: str) -> Scopes | None:
        source = self._find(name)
        location = None if source or is_platform(name) or name == "__main__" else locate(name)
        if location and (found := read_nearby(location)):
            source = RepoModule(name, found)
        return source.scopes if source else None

    def _shape_named(self, cls: str) -> ClassShape | None:
        found = self.names.class_named(cls)
        return ClassShape(self.names, Definition(*found)) if found else None

    def lineage(self, instance: Object) -> list[Definition]:
        """Its class and the ancestors, as far as they have source."""
        shape = self._shape(str(instance.maker_name))
        return shape.lineage if shape else []

    def has(self, instance: Object, name: str) -> bool | None:
        """Whether its class has an attribute. None if that cannot be told."""
        if (shape := self._shape(str(instance.maker_name))) is None:
            cls = platform_class(str(instance.maker_name))
            return None if cls is None else hasattr(cls, name)
        if shape.defines(name):
            return True
        # A class may be given methods after its statement.
        is_open = any(
            node.decorator_list or node.keywords or _is_given(module, node.name, name)
            for module, node in shape.lineage
        )
        return False if shape.is_whole and not (shape.redirects or is_open) else None

    def may_be(self, instance: Object, cls: ast.ClassDef) -> bool:
        """Whether it may be of that class, or of a subclass."""
        shape = self._shape(str(instance.maker_name))
        if shape is None:
            return platform_class(str(instance.maker_name)) is None
        return not shape.is_whole or any(node is cls for _, node in shape.lineage)

    def functions(
        self, module: Scopes, value: ast.expr, depth: int = 0
    ) -> Iterator[Function | None]:
        """The definitions that an expression may stand for, and None for anything else."""
        if isinstance(value, ast.Lambda):
            yield Function(module, value)
        elif isinstance(value, ast.Call) and depth < _DEEPEST:
            for maker in self.functions(module, value.func, depth + 1):
                yield maker and _made_by(maker)
        elif isinstance(value, ast.Name) and depth < _DEEPEST:
            for binding in self.names.bindings(module, value.id, value):
                if isinstance(binding.node, ast.FunctionDef):
                    yield Function(module, binding.node)
                elif binding.value is not None:
                    yield from self.functions(module, binding.value, depth + 1)
                else:
                    yield self._named(binding.imported.target) if binding.imported else None
        else:
            name = self.names.name(module, value)
            yield self._named(name) if name else None

    def _named(self, dotted: str) -> Function | None:
        module, rest = self.names.split(self.names.follow(dotted).name)
        cls = self.names.class_named(dotted.rpartition(".")[0]) if len(rest) > 1 else None
        if module is None or not rest or (len(rest) > 1 and cls is None):
            return None
        module, scope = cls or (module, module.tree)
        match [binding.node for binding in module.table[scope].get(rest[-1], ())]:
            case [ast.FunctionDef() as node]:
                return Function(module, node)
        return None


def _is_given(module: Scopes, cls: str, name: str) -> bool:
    return f"{cls}.{name} =" in module.text or f"setattr({cls}," in module.text


def _made_by(maker: Function) -> Function | None:
    """The function that `maker` returns, if defining that is all it does."""
    if isinstance(maker.node, ast.FunctionDef) and not maker.node.decorator_list:
        match [each for each in maker.node.body if not is_docstring(each)]:
            case [ast.FunctionDef() as inner, ast.Return(ast.Name(name))] if name == inner.name:
                return Function(maker.module, inner)
    return None
