"""Modules that hold the definitions found, with the globals that they read."""

from __future__ import annotations

import ast
import builtins
import copy
import keyword
import math
from dataclasses import dataclass, field
from typing import Any

from modelarchive.formats.generated import unused_name
from modelarchive.formats.pickles.by_value.code import CompiledNode
from modelarchive.formats.pickles.by_value.matching import Home
from modelarchive.graph.nodes import Global, Name, Node, Object
from modelarchive.syntax.nodes import bare, names_bound
from modelarchive.syntax.slicing.analysis import analyse


def is_literal(node: Node) -> bool:
    if type(node) is tuple:
        return len(node) < 100 and all(
            type(item) is not tuple and is_literal(item) for item in node
        )
    if type(node) is float:
        return math.isfinite(node)
    return node is None or type(node) in (bool, int) or (type(node) is str and node.isascii())


def import_of(name: str, value: Node) -> str | None:
    """The statement that binds `name` to a module, class or function, so that hooks can see it."""
    if type(value) is not Global:
        return None
    module, qualname, _ = value.name
    if not all(map(str.isidentifier, [name, qualname or name, *module.split(".")])):
        return None
    statement = f"from {module} import {qualname}" if qualname else f"import {module}"
    return statement if name == (qualname or module) else f"{statement} as {name}"


@dataclass
class Bindings:
    """How each global that a module's definitions read gets its value."""

    imports: list[str]
    constants: list[str] = field(default_factory=list)
    #: Those that no text can spell, which the graph must set.
    values: dict[str, Node] = field(default_factory=dict)
    #: Those that importing the module needs, and that nothing gives.
    unknown: list[str] = field(default_factory=list)
    #: Those that are imported and then assigned to.
    split: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Extract:
    name: str
    #: None for a module of named tuples, which need no source.
    home: Home | None
    #: The globals that the file holds.
    saved: dict[str, Node] = field(default_factory=dict)
    #: A class's bases, and the variables of the function that made it.
    locals: dict[str, Node] = field(default_factory=dict)
    #: The saved values that the graph sets, since a text cannot spell them.
    supplied: set[str] = field(default_factory=set)
    #: The text of each class and factory, and its statement, by name.
    definitions: dict[str, tuple[str, ast.stmt]] = field(default_factory=dict)
    _factories: dict[str, str] = field(default_factory=dict)

    def add_factory(self, function: CompiledNode, free: dict[str, Node]) -> str:
        """Define `function` inside a factory, whose parameters are its closure, and name that."""
        assert self.home is not None
        if not all(name.isidentifier() and not keyword.iskeyword(name) for name in free):
            raise ValueError("a closure's variable has no name")
        imports = {name: line for name, value in free.items() if (line := import_of(name, value))}
        variables = [name for name in free if name not in imports and name != "__class__"]
        inner = bare(function)
        statement = ast.Return(inner) if isinstance(inner, ast.Lambda) else inner
        text = ast.unparse(statement)
        defined = getattr(inner, "name", "lambda")
        factory = _statement(f"def factory({', '.join(variables)}): pass", *imports.values())
        owner = next((s for s in self.home.scopes(function) if isinstance(s, ast.ClassDef)), None)
        if owner is not None and any(map(_needs_class, ast.walk(inner))):
            # `super()` and private names take their meaning from the class around them.
            statement = _statement(f"class {owner.name}: pass", text.removeprefix("return "))
        outermost = getattr(statement, "name", None)
        mentioned = {node.id for node in ast.walk(inner) if isinstance(node, ast.Name)}
        if outermost in mentioned - free.keys():
            factory.body.append(ast.Global([outermost]))
        factory.body.append(statement)
        key = ast.dump(factory)
        if key not in self._factories:
            factory.name = unused_name(f"_define_{defined.strip('_')}", self.definitions)
            text = ast.unparse(factory).replace(":\n\n", ":\n", 1)
            self.definitions[factory.name] = (text, ast.parse(text).body[0])
            self._factories[key] = factory.name
        return self._factories[key]

    def _reads(self, *, eagerly: bool = False) -> list[str]:
        """The globals that the definitions read: all, or those needed to import the module."""
        names = {
            path[0]: None
            for _, node in self.definitions.values()
            for statement in analyse(node, "")
            for code in ([statement.eager] if eagerly else statement.code())
            for path, via in code.uses
            if via is None
        }
        return [name for name in names if name not in self.definitions]

    def _imports_at_home(self, name: str) -> list[str]:
        """The home's imports that bind `name`; or those of "*" or of "__future__"."""
        found = []
        for node in self.home.tree.body if self.home else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                is_future = getattr(node, "module", None) == "__future__"
                for alias in node.names:
                    if name in (["__future__"] if is_future else names_bound(alias) or ["*"]):
                        single = copy.copy(node)
                        single.names = [alias]
                        found.append(ast.unparse(single))
        return found

    def bindings(self) -> Bindings:
        """A value that the file holds counts before one that the source would make anew."""
        bound = Bindings(self._imports_at_home("__future__"))
        held, eager = self.saved | self.locals, self._reads(eagerly=True)
        assigned = {
            name
            for _, statement in self.definitions.values()
            for node in ast.walk(statement)
            if isinstance(node, ast.Global) and node not in getattr(statement, "body", ())
            for name in node.names
        }
        for name in self._reads():
            own = [] if name in self.locals else self._imports_at_home(name)
            if own and (name not in held or _is_by_name(held[name])):
                bound.imports += own
            elif name in held and is_literal(held[name]):
                bound.constants.append(f"{name} = {held[name]!r}")
            elif line := import_of(name, held.get(name)):
                bound.imports.append(line)
            elif name in held and name not in eager:
                bound.values[name] = held[name]
            elif self.home is not None and name in self.home.globals:
                bound.imports += own or [f"from {self.home.name} import {name}"]
                bound.split += [name] * (name in assigned)
            elif not hasattr(builtins, name) and not name.startswith("__"):
                stars = self._imports_at_home("*")
                bound.imports += stars
                bound.unknown += [name] * (name in eager and not stars)
        return bound

    def text(self, bindings: Bindings) -> str:
        parts = ["\n".join(dict.fromkeys([*bindings.imports, *bindings.constants]))]
        parts += [text.rstrip() for text, _ in self.definitions.values()]
        return "\n\n\n".join(filter(None, parts)) + "\n"


def _statement(header: str, *body: str) -> Any:
    statement: Any = ast.parse(header).body[0]
    statement.body = ast.parse("\n".join(body)).body
    return statement


def _is_by_name(value: Node) -> bool:
    """Whether the file only names `value`. It names torch's functions by `getattr`."""
    is_getattr = type(value) is Object and value.maker_name == Name("builtins", "getattr")
    return is_getattr or type(value) is Global


def _needs_class(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return name in ("super", "__class__") or (name.startswith("__") and not name.endswith("__"))
