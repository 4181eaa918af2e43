"""One release of a library, read as text."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

from modelarchive.contents import decode_source
from modelarchive.fit import classes
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import DefinitionNode, FunctionNode
from modelarchive.syntax.python2 import python_3_copy
from modelarchive.syntax.scopes import Binding, Scopes

_DEFINES = re.compile(r"(?m)^[ \t]*(?:class|def)[ \t]+(\w+)|^(\w+)[ \t]*[:=]")
_MOST_ALIASES = 20


@dataclass(frozen=True)
class Definition:
    """A class, a function or a value at the top level of a module."""

    name: str
    module: Scopes = field(compare=False)
    #: The statements that may bind it.
    nodes: tuple[ast.AST, ...] = field(compare=False)

    @property
    def node(self) -> ast.AST:
        return self.nodes[-1]

    @property
    def word(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def kind(self) -> Literal["class", "function", "value"]:
        if isinstance(self.node, ast.ClassDef):
            return "class"
        return "function" if isinstance(self.node, FunctionNode) else "value"


class Library:
    """`files` has a function that reads each file, by its path from where imports start."""

    def __init__(self, name: str, version: str, files: Mapping[str, Callable[[], bytes]]) -> None:
        self.name, self.version = name, version
        self._files = {
            re.sub(r"(/__init__)?\.py$", "", path).replace("/", "."): (read, path)
            for path, read in sorted(files.items(), key=lambda item: "__init__" in item[0])
            if path.endswith(".py") and all(map(str.isidentifier, path[:-3].split("/")))
        }
        self.modules = {part for module in self._files for part in lineage(module)}
        #: The modules that no Python accepts.
        self.unreadable: list[str] = []
        self.scopes, self.shape = cache(self._scopes), cache(self._shape)
        self._aliases = cache(self._aliases_in)
        self.names = NameResolver(self.scopes)

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    def text(self, module: str) -> str:
        return decode_source(self._files[module][0]())[0] if module in self._files else ""

    def is_package(self, module: str) -> bool:
        return module not in self._files or self._files[module][1].endswith("/__init__.py")

    def _scopes(self, module: str) -> Scopes | None:
        if module not in self.modules:
            return None
        package = module if self.is_package(module) else module.rpartition(".")[0]
        try:
            return Scopes(module, python_3_copy(self.text(module)).text, package)
        except SyntaxError:
            self.unreadable.append(module)
            return Scopes(module, "", package)

    def _shape(self, cls: Definition) -> classes.ClassShape:
        assert isinstance(cls.node, ast.ClassDef)
        return classes.ClassShape(self.names, classes.Definition(cls.module, cls.node))

    def definitions(self) -> Iterator[Definition]:
        for module in filter(None, map(self.scopes, sorted(self.modules))):
            for word in module.table[module.tree]:
                found = self.at(f"{module.name}.{word}") if word[:2] != "__" else None
                if isinstance(found, Definition) and found.name == f"{module.name}.{word}":
                    yield found

    def called(self, word: str) -> list[Definition]:
        """Those of one name. Only the modules whose text has it are parsed."""
        found = (self.at(f"{module}.{word}") for module in self._definers.get(word, ()))
        return list(dict.fromkeys(each for each in found if isinstance(each, Definition)))

    @property
    def words(self) -> set[str]:
        return set(self._definers)

    @cached_property
    def _definers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for module in sorted(self._files):
            for word in {"".join(pair) for pair in _DEFINES.findall(self.text(module))}:
                found.setdefault(word, []).append(module)
        return found

    def at(self, path: str, depth: int = _MOST_ALIASES) -> Definition | str | None:
        """What `from module import name` gives: a definition, another name, or nothing."""
        home, _, word = path.rpartition(".")
        if path.partition(".")[0] not in self.modules:
            return path
        module = self.scopes(home)
        bindings = self.names.globals_named(module, word) if module and depth else []
        if module is None or not bindings:
            return path if path in self.modules else None
        # Of `try: import x / except: x = None`, it is the import that counts.
        own = [each for each in bindings if isinstance(each.node, DefinitionNode)]
        binding = ([each for each in bindings if each.imported] + own or bindings)[-1]
        if (target := self._target(module, binding)) and target != path:
            return self.at(target, depth - 1)
        if binding.imported:
            return path if path in self.modules else None
        nodes = [each.node for each in own or bindings]
        return Definition(path, module, tuple(nodes)) if isinstance(nodes[-1], ast.stmt) else None

    def _target(self, module: Scopes, binding: Binding) -> str | None:
        if binding.imported:
            return binding.imported.target
        if isinstance(binding.value, ast.Name) and binding.value.id in module.table[module.tree]:
            return f"{module.name}.{binding.value.id}"
        return None

    def paths(self, definition: Definition) -> list[str]:
        """Its own name, and those under which its module and the packages above it offer it."""
        home = definition.module
        words = [definition.word, *self._aliases(home).get(definition.word, ())]
        places = (f"{module}.{word}" for module in lineage(home.name)[::-1] for word in words)
        return [path for path in places if self.at(path) == definition]

    @staticmethod
    def _aliases_in(module: Scopes) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for word, bindings in module.table[module.tree].items():
            if isinstance(value := bindings[-1].value, ast.Name):
                found.setdefault(value.id, []).append(word)
        return found

    def meaning(self, module: Scopes, node: ast.AST) -> tuple[Definition | str, list[str]] | None:
        """What a name or an attribute starts from, and the attributes after that."""
        found = self.names.meaning(module, node)
        if found is None or found.ambiguous:
            return None
        home, rest = self.names.split(found.name)
        if home is None:
            return found.name, []
        # A package may hide a submodule behind the function of its name.
        start = self.at(".".join([home.name, *rest[:1]]))
        return (start, rest[1:]) if isinstance(start, Definition) else (found.name, [])
