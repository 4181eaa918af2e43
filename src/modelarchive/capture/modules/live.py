"""The source of a module together with what it has become in this process."""

from __future__ import annotations

import ast
import copy
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from modelarchive.capture.modules.definitions import (
    definitions_in,
    functions_in,
    is_wrapped_further,
    methods_of,
    settable_values,
    undecorated,
)
from modelarchive.capture.modules.expectations import UNKNOWN, Expectations
from modelarchive.capture.modules.fingerprints import compiled, is_same_code, nested_code
from modelarchive.capture.modules.literals import literal, narrowed
from modelarchive.capture.modules.pins import StoredGlobals
from modelarchive.contents import SourceModule
from modelarchive.environment.installed import Location, locate
from modelarchive.restore.importer import Namespace
from modelarchive.restore.importer.redirects import redirected
from modelarchive.syntax.imports import Import
from modelarchive.syntax.nodes import DefinitionNode, FunctionNode, first_line
from modelarchive.syntax.parse import parse
from modelarchive.syntax.slicing.analysis import analyse
from modelarchive.syntax.slicing.modules import SlicedModule, reads_outside, words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.scripts import Script
from modelarchive.syntax.slicing.statements import AccessPath, Statement


@dataclass
class Origin:
    """Where a module's text is from."""

    #: Empty if the module has not been imported.
    globals: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None
    encoding: str = "utf-8"
    #: For a module that is stored whole: one that came from an archive, or was generated.
    stored: SourceModule | None = None
    namespace: Namespace | None = None
    #: The carried library that it is a part of.
    library: str | None = None


class LiveSource(SlicedModule):
    def __init__(self, name: str, text: str, is_package: bool, origin: Origin) -> None:
        super().__init__(name, text, is_package)
        self.origin, self.library = origin, origin.library
        if not self.is_imported:
            self.tree = parse(text, name)  # A script's is edited, and so cannot be shared.
        self.globals = origin.globals
        if (location := origin.location) is not None:
            self.file = location.file
            self.folder = next(iter(location.folders), self.file and self.file.parent)
        self.pins = StoredGlobals(self)
        self.expectations = Expectations(self)
        #: Optional imports that fail in this process.
        self.absent: set[str] = set()
        #: The definitions that were added to the text.
        self._appended: dict[Statement, str] = {}
        self._stand_ins: set[Statement] = set()

    def live_value(self, name: str) -> object:
        return self.globals.get(name)

    def full_name(self, module: str) -> str:
        """What this module's imports of `module` are called in `sys.modules`."""
        return self.origin.namespace.redirect(module) if self.origin.namespace else module

    def plain_name(self, module: str) -> str:
        return self.origin.namespace.plain_name(module) if self.origin.namespace else module

    def imported(self, entry: Import) -> Any:
        """What one of this module's imports would bind now; `UNKNOWN` if it would have to run."""
        found = sys.modules.get(self.full_name(entry.target), UNKNOWN)
        if entry.name is not None:
            found = getattr(sys.modules.get(self.full_name(entry.module)), entry.name, found)
        return self.origin.namespace.stand_in(found) if self.origin.namespace else found

    def append(self, text: str) -> None:
        [statement] = self.add(parse(text).body[0])
        self._appended[statement] = text

    def add_stand_in(self, name: str) -> Statement:
        """A statement to write in place of those that gave `name` its value."""
        binders = self.binders(name)
        node = ast.Pass()
        statement = Statement(node, binders[0].written if binders else node, {name})
        self.statements.insert(self.statements.index(binders[0]) if binders else 0, statement)
        self._stand_ins.add(statement)
        return statement

    def depends_on(self, name: str, wanted: Collection[str]) -> bool:
        """Whether the statements that make `name`, or make what they read, have such a word."""
        names = [name]
        for current in names:
            for binder in self.binders(current):
                if not isinstance(binder.node, DefinitionNode):
                    if not words(binder).isdisjoint(wanted):
                        return True
                    names += {path[0] for path, _ in binder.eager.uses}.difference(names)
        return False

    def is_pinned(self, name: str) -> bool:
        binders = self.binders(name)
        return (
            self.origin.stored is None
            and name in self.globals
            and not any(binder.imports or definitions_in([binder.node], name) for binder in binders)
            and any(map(reads_outside, binders))
            and not self.depends_on(name, {"__file__", "resources", "pkgutil"})
        )

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        if self.is_pinned(path[0]):
            return self.pins.providers(path, ring, deferred)
        return super().providers(path, ring, deferred)

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        if self.origin.stored is not None and statement.imports:
            return True
        return super().is_essential(statement, own)

    def is_harmless(self, statement: Statement, own: Collection[str]) -> bool:
        return statement not in self._stand_ins and super().is_harmless(statement, own)

    def skips(self, entry: Import) -> bool:
        if self.origin.namespace is not None:
            return self.origin.namespace.is_absent(entry.module)
        if not entry.optional:
            return False
        has_run = bool(self.globals) and not entry.deferred
        for name in entry.candidates():
            if sys.modules.get(name) is not None:
                continue
            exists = name not in sys.modules and locate(name) is not None
            if name != entry.module and entry.name is not None and name == entry.target:
                parent = sys.modules.get(entry.module)
                if not exists or hasattr(parent, entry.name):
                    continue
            if has_run or not exists:
                self.absent.add(name)
                return True
        return False

    def text_of(self, statement: Statement) -> str | None:
        return self.pins.text_of(statement)

    def render(self, kept: Collection[Statement]) -> str:
        own = [statement for statement in kept if statement not in self._appended]
        text = self.text if self.origin.stored else super().render(set(own))
        for appended in self._appended.values():
            text = (text.rstrip("\r\n") + "\n\n\n" if text.strip() else "") + appended + "\n"
        return text

    def compile(self, tree: ast.Module, flags: int = 0) -> CodeType:
        """As this module's own code was compiled."""
        namespace = self.origin.namespace
        if namespace is not None:
            tree = redirected(namespace.with_warnings(copy.deepcopy(tree), self.package), namespace)
        return compiled(tree, flags)

    @cached_property
    def _compiled(self) -> dict[tuple[str, int], list[CodeType]]:
        # A notebook may import from `__future__` in any cell, but a module only at its start.
        body = sorted(self.tree.body, key=lambda node: getattr(node, "module", "") != "__future__")
        found: dict[tuple[str, int], list[CodeType]] = {}
        for code in nested_code(self.compile(ast.Module(body, []))):
            found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        return found

    def compiles_to(self, node: FunctionNode | ast.Lambda, live: CodeType) -> bool:
        candidates = self._compiled.get((live.co_name, first_line(node)), ())
        return any(is_same_code(live, candidate) for candidate in candidates)

    def own_functions(self, value: object, name: str) -> list[FunctionType]:
        """The functions of this module and this name that `value` is or wraps."""
        return [
            function
            for function in functions_in(value)
            if function.__globals__ is self.globals and function.__code__.co_name == name
        ]

    def defines(self, node: DefinitionNode, value: Any) -> bool:
        """Whether running `node` could have given `value`."""
        if isinstance(node, ast.ClassDef):
            return isinstance(value, type) and self._defines_class(node, value)
        own = self.own_functions(value, node.name)
        if not node.decorator_list:
            return own[:1] == [value] and self.compiles_to(node, value.__code__)
        if not own:
            # Some decorators keep no trace of the function, but a patch is a plain function.
            patch = value.fget if isinstance(value, property) else value
            if isinstance(patch, FunctionType) and patch is not value:
                return patch.__name__ != "<lambda>" and patch.__module__ != "__main__"
            return not isinstance(value, FunctionType) or value.__name__ == node.name
        return not is_wrapped_further(node, value) and any(
            self.compiles_to(node, function.__code__) for function in own
        )

    def _defines_class(self, node: ast.ClassDef, cls: type) -> bool:
        if node.decorator_list:
            cls = undecorated(cls, self.globals)
        elif cls.__name__ != node.name or cls.__module__ != self.globals.get("__name__"):
            return False
        return all(
            any(
                isinstance(member, FunctionNode) and self.compiles_to(member, method.__code__)
                for member in definitions_in(node.body, method.__code__.co_name)
            )
            for method in methods_of(cls, self.globals)
        )

    def has_bases(self, node: ast.ClassDef, cls: type) -> bool:
        """Whether the names of the bases in `node` still lead to those of `cls`."""
        if self.origin.stored is not None:
            return True
        ancestors = cls.__mro__[1:]
        for base in node.bases:
            value = self.expectations.of(base, self.globals)
            # In `class Net(Net)`, the base's name has come to stand for the class itself.
            if isinstance(value, type) and value is not cls and value not in ancestors:
                return False
        return True

    def recreates(self, qualname: str, value: Any) -> bool:
        """Whether importing this again defines `qualname` with the same code as `value`."""
        block = [binder.node for binder in self.binders(qualname.partition(".")[0])]
        if not block:
            return False
        nodes: list[DefinitionNode] = []
        for part in qualname.split("."):
            nodes = definitions_in(block, part)
            block = [child for node in nodes for child in node.body]
        if not nodes:
            # An assignment: `Point = namedtuple(...)`, or a function that the source wraps.
            return self.is_imported or isinstance(value, type)
        return any(
            self.defines(node, value)
            and (not isinstance(node, ast.ClassDef) or self.has_bases(node, value))
            for node in nodes
        )


class LiveScript(LiveSource, Script):
    def __init__(self, name: str, text: str, is_package: bool, origin: Origin) -> None:
        super().__init__(name, text, is_package, origin)
        # Their values are stored after import, so what computed them need not run again.
        for holder, key in [slot for s in self.statements for slot in settable_values(s.node)]:
            if self._reads_data(holder[key]):
                holder[key] = ast.copy_location(ast.Constant(None), holder[key])
        del self._index

    def _reads_data(self, expression: ast.expr) -> bool:
        """Whether it reads a variable that cannot be written into the text."""
        [statement] = analyse(ast.Expr(expression), self.package)
        return any(
            self.is_pinned(path[0])
            and not isinstance(value := self.globals[path[0]], type | ModuleType)
            and literal(narrowed(value, [path])) is None
            for path, _ in statement.eager.uses
        )

    def _makers(self, name: str) -> list[Statement]:
        """The imports or the definition that the live value of `name` is from."""
        value = self.globals.get(name, UNKNOWN)
        imports: dict[str, Statement] = {}
        for binder in reversed(self.binders(name)):
            node = binder.node
            if isinstance(node, DefinitionNode):
                if self.defines(node, value) or binder in self._appended:
                    return [binder]
            elif isinstance(node, ast.Try | ast.If) and self._stays_whole(node):
                if binder.imports or definitions_in([node], name):
                    return [binder]
            elif any(self.imported(entry) is value for entry in binder.imports):
                imports[ast.dump(node)] = binder
        return list(imports.values())

    def is_pinned(self, name: str) -> bool:
        if name not in self.globals or name.startswith("__") or self._makers(name):
            return False
        return bool(self.binders(name)) or not any(self.may_take(name, s) for _, s in self.stars())

    def may_take(self, name: str, star: Import) -> bool:
        # A script's imports are lifted out of their branches, so one that never ran must go.
        value = getattr(sys.modules.get(star.module), name, UNKNOWN)
        return value is not UNKNOWN and value is self.globals.get(name, UNKNOWN)

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        name = path[0]
        if self.is_pinned(name):
            return self.pins.providers(path, ring, deferred)
        makers = self._makers(name)
        if name not in self.globals and not makers:
            # The script has not got that far, or has deleted the name.
            makers = [
                b for b in self.binders(name) if isinstance(b.node, DefinitionNode) or b.imports
            ]
        return makers + [s for s in self.changers(name) if isinstance(s.node, DefinitionNode)]

    def reflected(self) -> Iterable[str]:
        return [name for name in self.names() if self._makers(name)]
