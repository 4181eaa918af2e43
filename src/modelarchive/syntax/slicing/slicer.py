"""Finds the statements that some names need, across modules, so that the rest can be left out.

Code is *core* if importing the modules or running a model's `forward` can reach it. The other
methods of a needed class are kept too, but what only they import is not needed for loading.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

from modelarchive.environment.installed import ALWAYS_INSTALLED
from modelarchive.syntax.imports import Import, lineage
from modelarchive.syntax.nodes import DefinitionNode
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.statements import AccessPath, CodeUses, Statement

#: Ends a path of which only the rest has to exist: a module there is not needed as a whole.
EXISTS = "__name__"


class Need(NamedTuple):
    source: SlicedModule
    #: Empty for the module itself, as a value.
    path: AccessPath
    core: bool
    #: Whether a function reads it when called, rather than a module when imported.
    deferred: bool


class OutsideImport(NamedTuple):
    """An import that leaves the user's code."""

    importer: SlicedModule
    entry: Import
    #: The first of its candidates that is not the user's.
    module: str
    core: bool


def comes_with_modelarchive(module: str) -> bool:
    top = module.partition(".")[0]
    bundled = top in sys.stdlib_module_names or top in ALWAYS_INSTALLED
    return bundled and not module.startswith("torch.utils.tensorboard")


def _is_entry_point(method: str) -> bool:
    special = method.startswith("__") and method.endswith("__") and method != "__init__"
    return special or method in ("", "forward", "backward", "setup_context")


class Slicer:
    """`find` gives the user's module of a name, or None for an installed or missing one."""

    def __init__(self, find: Callable[[str], SlicedModule | None]) -> None:
        self.reached: dict[SlicedModule, None] = {}
        self.needs: dict[Need, None] = {}
        #: Each needed statement, with its module.
        self.kept: dict[Statement, SlicedModule] = {}
        #: The code that can run, with its module and whether it is core.
        self.code: dict[CodeUses, tuple[SlicedModule, bool]] = {}
        self.outside: dict[OutsideImport, None] = {}
        self._find = find
        self._pending: list[Need] = []
        self._core_attributes: set[str] = set()
        self._waiting: dict[str, list[tuple[SlicedModule, CodeUses]]] = {}

    def want(
        self, source: SlicedModule, path: AccessPath, core: bool = True, deferred: bool = False
    ) -> None:
        need = Need(source, path, core, deferred)
        if need not in self.needs:
            self.needs[need] = None
            self._pending.append(need)

    def solve(self) -> None:
        while self._pending:
            self._satisfy(self._pending.pop())

    def reach(self, source: SlicedModule) -> None:
        """Note that `source` gets imported."""
        if source in self.reached:
            return
        self.reached[source] = None
        for parent in filter(None, map(self._find, lineage(source.name)[:-1])):
            self.reach(parent)
        own = self._own_names(source)
        for statement in list(source.statements):
            if source.is_essential(statement, own):
                self.keep(source, statement)

    def _own_names(self, source: SlicedModule) -> set[str]:
        """The names that stand for the user's modules, functions and classes."""
        return {
            name
            for name in source.names()
            if any(isinstance(binder.node, DefinitionNode) for binder in source.binders(name))
            or any(self._find(entry.top_level) for entry in source.imports_binding(name))
        }

    def keep(self, source: SlicedModule, statement: Statement, core: bool = True) -> None:
        self.kept[statement] = source
        for entry in statement.imports:
            self._import(source, entry, core)
        self._run(source, statement.eager, core=True, deferred=False)
        for body in source.called_by(statement.eager):
            for path, via in body.uses:
                if via is None:
                    self.want(source, path)
        for method, body in statement.bodies.items():
            is_called = _is_entry_point(method) or method in self._core_attributes
            if core and not is_called:
                self._waiting.setdefault(method, []).append((source, body))
            self._run(source, body, core and is_called, deferred=True)

    def _run(self, source: SlicedModule, code: CodeUses, core: bool, deferred: bool) -> None:
        if code in self.code and self.code[code][1] >= core:
            return
        self.code[code] = (source, core)
        for entry in code.imports:
            self._import(source, entry, core)
            if entry.binds is None:
                self._follow(source, entry, (), core, deferred)
        for path, via in code.uses:
            if via is None:
                self.want(source, path, core, deferred)
            else:
                self._follow(source, via, path[1:], core, deferred)
        if code.is_reflective:
            self.want(source, (), core, deferred)
        if core:
            fresh = sorted(code.attributes - self._core_attributes)
            self._core_attributes.update(fresh)
            for attribute in fresh:
                for owner, body in self._waiting.pop(attribute, ()):
                    self._run(owner, body, core=True, deferred=True)

    def _import(self, source: SlicedModule, entry: Import, core: bool) -> None:
        """Make the import itself succeed."""
        if source.skips(entry):
            return
        for name in entry.candidates():
            found = self._find(name)
            if found is None:
                self.outside[OutsideImport(source, entry, name, core)] = None
                break
            self.reach(found)
        if entry.name is not None and (origin := self._find(entry.module)):
            name = "__all__" if entry.name == "*" else entry.name
            if not (self._find(f"{entry.module}.{name}") and not origin.binders(name)):
                self.want(origin, (name, EXISTS), core)

    def _follow(
        self, source: SlicedModule, entry: Import, rest: AccessPath, core: bool, deferred: bool
    ) -> None:
        """Need `rest` of what the import binds."""
        origin, path = self._origin(entry, rest)
        if origin is not None and not source.skips(entry):
            self.want(origin, path, core, deferred)

    def _origin(self, entry: Import, rest: AccessPath) -> tuple[SlicedModule | None, AccessPath]:
        if entry.name in (None, "*"):
            return self._find(entry.target), rest
        return self._find(entry.module), (entry.name, *rest)

    def _satisfy(self, need: Need) -> None:
        source, path, core, deferred = need
        self.reach(source)
        if not path:
            for name in source.reflected():
                is_import = bool(source.imports_binding(name))
                self.want(source, (name, EXISTS), core and not is_import, deferred)
            for statement, entry in source.stars() if source.is_imported else ():
                self.keep(source, statement, core)
                self._follow(source, entry, (), core, deferred)
            return
        name, rest = path[0], path[1:]
        for statement in _serving(source.providers(path, core, deferred), path):
            self.keep(source, statement, core)
            for entry in statement.imports:
                if entry.binds == name:
                    self._follow(source, entry, rest, core, deferred)
        submodule = self._submodule(source, name)
        if submodule is not None:
            self.want(submodule, rest, core, deferred)
            for statement in source.statements:
                if any(submodule.name in entry.candidates() for entry in statement.imports):
                    self.keep(source, statement, core)
                    break
        for statement, entry in self._stars_giving(source, name):
            self.keep(source, statement, core)
            self._follow(source, entry, path, core, deferred)
        if not source.binders(name) and not hasattr(builtins, name) and name != "__getattr__":
            self.want(source, ("__getattr__",), core)

    def _submodule(self, source: SlicedModule, name: str) -> SlicedModule | None:
        """The submodule that `name` stands for in a package, unless something else took it."""
        full = f"{source.name}.{name}"
        imports = source.imports_binding(name)
        is_free = not source.binders(name) or any(entry.target == full for entry in imports)
        return self._find(full) if source.is_package and is_free else None

    def _stars_giving(
        self, source: SlicedModule, name: str, seen: tuple[SlicedModule, ...] = ()
    ) -> list[tuple[Statement, Import]]:
        found = []
        for statement, entry in source.stars():
            origin = self._find(entry.module)
            if origin is None:
                unbound = not source.binders(name) and not name.startswith("__")
                gives = unbound and (
                    comes_with_modelarchive(entry.module) or not hasattr(builtins, name)
                )
            else:
                gives = origin not in seen and bool(
                    origin.binders(name)
                    or self._submodule(origin, name)
                    or self._stars_giving(origin, name, (*seen, source))
                )
            if gives and source.may_take(name, entry):
                found.append((statement, entry))
        return found

    def texts(self, is_available: Callable[[str], bool]) -> dict[SlicedModule, str]:
        """Each reached module's text, less what is not needed and would not be harmless.

        An unneeded statement stays if it only defines things, from what stays and from the
        installed modules that `is_available` accepts. So most modules stay as they are.
        """
        spare = {
            statement: source
            for source in self.reached
            if source.is_imported
            for own in [self._own_names(source)]
            for statement in source.statements
            if statement not in self.kept and source.is_harmless(statement, own)
        }
        staying = {*self.kept, *spare}
        while broken := [
            statement
            for statement, source in spare.items()
            if statement in staying and not self._works(source, statement, staying, is_available)
        ]:
            staying.difference_update(broken)
        return {
            source: source.render(staying.intersection(source.statements))
            for source in self.reached
        }

    def _works(
        self,
        source: SlicedModule,
        statement: Statement,
        staying: set[Statement],
        is_available: Callable[[str], bool],
    ) -> bool:
        for entry in [*statement.imports, *(i for code in statement.code() for i in code.imports)]:
            origin = self._find(entry.module)
            if origin is None:
                if not is_available(entry.candidates()[-1]):
                    return False
            elif origin not in self.reached or not self._has(*self._origin(entry, ()), staying):
                return False
        return all(
            self._has(source, path, staying)
            if via is None
            else self._has(*self._origin(via, path[1:]), staying)
            for code in statement.code()
            for path, via in code.uses
        )

    def _has(
        self,
        source: SlicedModule | None,
        path: AccessPath,
        staying: set[Statement],
        depth: int = 20,
    ) -> bool:
        """Whether `path` still leads to what it did."""
        if source is None or depth == 0:
            return True
        if source not in self.reached or not path:
            return source in self.reached
        name, rest = path[0], path[1:]
        submodule = self._submodule(source, name)
        if not self._has(submodule, rest, staying, depth - 1):
            return False
        providers = _serving([*source.binders(name), *source.changers(name)], path)
        origins = [(i, rest) for s in providers for i in s.imports if i.binds == name]
        stars = self._stars_giving(source, name)
        origins += [(entry, path) for _, entry in stars]
        return staying.issuperset([*providers, *(statement for statement, _ in stars)]) and all(
            entry.target == f"{source.name}.{name}"
            or self._has(*self._origin(entry, tail), staying, depth - 1)
            for entry, tail in origins
        )


def _serving(statements: Iterable[Statement], path: AccessPath) -> list[Statement]:
    """Of `import a.b` and `import a.c`, which both bind `a`, only the first serves `a.b.f`."""
    statements = list(statements)
    on_the_way = lineage(".".join(path))
    serving = [
        statement
        for statement in statements
        if not isinstance(statement.node, ast.Import)
        or statement.node.names[0].asname
        or statement.node.names[0].name in on_the_way
    ]
    return serving if serving and len(path) > 1 else statements
