"""Finds the statements that some names need, across modules, and the ring that each is in."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from modelarchive.environment.installed import ALWAYS_INSTALLED
from modelarchive.syntax.imports import Import, lineage
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.inert import is_inert
from modelarchive.syntax.slicing.methods import CONSTRUCTORS, Methods
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import (
    EXISTS,
    AccessPath,
    CodeUses,
    Statement,
    Use,
    Uses,
    definitions_of,
)

Find = Callable[[str], SlicedModule | None]

_FEW_NAMES = 50


class Need(NamedTuple):
    source: SlicedModule
    #: Empty for the module itself, as a value.
    path: AccessPath
    ring: Ring
    #: Whether a function reads it when called, rather than a module when imported.
    deferred: bool
    use: Use


class OutsideImport(NamedTuple):
    """An import that leaves the user's code."""

    importer: SlicedModule
    entry: Import
    #: The first of its candidates that is not the user's.
    module: str
    ring: Ring


class Postponed(NamedTuple):
    source: SlicedModule
    statement: Statement
    #: Empty for a function at the top level.
    method: str
    ring: Ring


def comes_with_modelarchive(module: str) -> bool:
    top = module.partition(".")[0]
    bundled = top in sys.stdlib_module_names or top in ALWAYS_INSTALLED
    return bundled and not module.startswith("torch.utils.tensorboard")


class Slicer:
    """`find` gives the user's module of a name, or None for an installed or missing one.

    With `builds`, the model is yet to be made, so it may hold any class that is constructed.
    """

    def __init__(
        self,
        find: Find,
        builds: bool = False,
        on_outside: Callable[[OutsideImport], None] = lambda found: None,
    ) -> None:
        self.find, self._on_outside = find, on_outside
        self._entries = Methods(self, builds)
        #: Whether the saved object has a string from which this name could be computed.
        self.is_spelled: Callable[[str], bool] = lambda name: False
        self.reached: dict[SlicedModule, None] = {}
        self.needs: dict[Need, None] = {}
        #: Each needed statement, with its module.
        self.kept: dict[Statement, SlicedModule] = {}
        #: The code of those statements, with its module and its ring.
        self.code: dict[CodeUses, tuple[SlicedModule, Ring]] = {}
        self.outside: dict[OutsideImport, None] = {}
        #: Any method of such a name may be called, from this ring.
        self.attributes: dict[str, Ring] = {}
        #: A library's functions off the forward path, whose needs are followed only on request.
        self.postponed: dict[CodeUses, Postponed] = {}
        #: The modules that a library takes from `sys.modules`, and so something else must import.
        self.looked_up: dict[SlicedModule, None] = {}
        self._resumed: set[CodeUses] = set()
        self._pending: list[Callable[[], None]] = []
        self._turned_on: set[object] = set()
        self._awaiting: dict[object, list[Callable[[], None]]] = {}
        self._kept_as: set[tuple[Statement, Ring, Use]] = set()
        self._methods: dict[str, dict[tuple[SlicedModule, Statement, Ring], None]] = {}
        self._stars: dict[tuple[SlicedModule, str], list[tuple[Statement, Import]]] = {}

    @cached_property
    def names(self) -> NameResolver:
        def scopes_of(name: str) -> Scopes | None:
            source = self.find(name)
            return source.scopes if source and source.may_have_run else None

        return NameResolver(scopes_of)

    def want(
        self,
        source: SlicedModule,
        path: AccessPath,
        ring: Ring = Ring.FORWARD,
        deferred: bool = False,
        use: Use = Use.RUNS | Use.HELD,
    ) -> None:
        need = Need(source, path, ring, deferred, use)
        if need not in self.needs:
            self.needs[need] = None
            self._pending.append(lambda: self._satisfy(need))

    def call(self, attributes: Iterable[str], ring: Ring = Ring.FORWARD) -> None:
        """Note that methods of these names may be called."""
        for name in sorted(attributes):
            if name not in CONSTRUCTORS and self.attributes.get(name, Ring.NONE) < ring:
                self.attributes[name] = ring
                self._pending.append(partial(self._call, name))

    def solve(self) -> None:
        while self._pending:
            self._pending.pop()()

    def resume(self, body: CodeUses) -> None:
        """Follow the needs of a function that was postponed."""
        if body in self.postponed:
            self._resumed.add(body)
            self._run_method(*self.postponed[body])
            self.solve()

    def running(self, least: Ring) -> list[tuple[CodeUses, SlicedModule, Ring]]:
        """The code in this ring and those above it."""
        return [(code, source, ring) for code, (source, ring) in self.code.items() if ring >= least]

    def ring_of(self, code: CodeUses | None) -> Ring:
        return self.code[code][1] if code is not None and code in self.code else Ring.NONE

    def reach(self, source: SlicedModule) -> None:
        """Note that `source` gets imported."""
        if source not in self.reached:
            self.reached[source] = None
            self._pending.append(lambda: self._keep_essentials(source))

    def _keep_essentials(self, source: SlicedModule) -> None:
        for parent in filter(None, map(self.find, lineage(source.name)[:-1])):
            self.reach(parent)
        own = self.own_names(source)
        for statement in list(source.statements):
            if source.is_essential(statement, own):
                if source.configures_torch(statement):
                    self.keep(source, statement, Ring.FORWARD)
                elif not is_inert(self.names, self.find, source, statement):
                    self.keep(source, statement, Ring.NONE)

    def own_names(self, source: SlicedModule) -> set[str]:
        """The names that stand for the user's modules, functions and classes."""
        return {
            name
            for name in source.names()
            if source.is_definition(name)
            or any(self.find(entry.top_level) for entry in source.imports_binding(name))
        }

    def keep(
        self,
        source: SlicedModule,
        statement: Statement,
        ring: Ring = Ring.FORWARD,
        use: Use = Use.VALUE,
    ) -> None:
        if (statement, ring, use) in self._kept_as:
            return
        self._kept_as.add((statement, ring, use))
        self.kept[statement] = source
        for entry in statement.imports:
            self._import(source, entry, ring)
        self._want_all(source, dict.fromkeys(statement.eager.uses, Use.NAMED), Ring.NONE, False)
        inherited = {
            key: use | (own & ~Use.INHERITED)
            for key, own in statement.frame.items()
            if Use.INHERITED in own
        }
        self._run(source, statement.eager, statement.frame | inherited, ring, deferred=False)
        for body in source.called_by(statement.eager):
            self._want_all(source, dict.fromkeys(body.uses, Use.NAMED), Ring.NONE, False)
        # A library's class that is only named has no instances, so none of its methods can run.
        ring = Ring.NONE if source.is_rationed and not use else ring
        for method in statement.bodies:
            self._methods.setdefault(method, {})[source, statement, ring] = None
            called = self.attributes.get(method, Ring.NONE)
            reach = max(self._entries.entry_ring(source, statement, method, use), called)
            self._run_method(source, statement, method, min(reach, ring))

    def _call(self, method: str) -> None:
        for source, statement, ring in list(self._methods.get(method, ())):
            self._run_method(source, statement, method, min(ring, self.attributes[method]))

    def _run_method(
        self, source: SlicedModule, statement: Statement, method: str, ring: Ring
    ) -> None:
        body = statement.bodies[method]
        if body in self.code and self.ring_of(body) >= ring:
            return
        self._want_all(source, body.header, ring, deferred=False)
        if source.is_rationed:
            self.call((p[-1] for p, _ in body.header if ".".join(p) in statement.eager.calls), ring)
        earlier = self.postponed.pop(body, None)
        ring = max(ring, earlier.ring) if earlier else ring
        may_wait = source.is_rationed and ring < Ring.FORWARD and body not in self._resumed
        if may_wait and body not in self.code and definitions_of(statement, method):
            self.postponed[body] = Postponed(source, statement, method, ring)
            return
        self._run(source, body, body.uses, ring, deferred=True)
        if body.constructs_own_class and method not in ("", *CONSTRUCTORS):
            # A method such as `clone` makes another model, as a constructor does.
            is_called = ring is Ring.FORWARD or body.is_class_method
            made = ring if is_called else min(ring, Ring.CONSTRUCTOR)
            self.keep(source, statement, made, Use.VALUE)

    def _run(
        self, source: SlicedModule, code: CodeUses, uses: Uses, ring: Ring, deferred: bool
    ) -> None:
        self.code[code] = (source, max(ring, self.ring_of(code)))
        # A caller who turns a flag on uses the model as one who calls another method does.
        lesser = min(ring, Ring.PUBLIC)
        on_request = code.on_request() if self._turned_on.isdisjoint(code.flags) else set()
        if ring is Ring.FORWARD:
            for flag in code.flags if on_request else ():
                again = partial(self._run, source, code, uses, ring, deferred)
                self._awaiting.setdefault(flag, []).append(again)
            self._turned_on |= code.turns_on
            for flag in code.turns_on:
                self._pending += self._awaiting.pop(flag, ())
        for entry in code.imports:
            own = min(lesser if entry in on_request else ring, source.nearest_ring(entry))
            self._import(source, entry, own)
            if entry.binds is None:
                self._follow(Need(source, (), own, deferred, Use.VALUE), entry)
        for key, use in uses.items():
            self._want_all(source, {key: use}, lesser if key in on_request else ring, deferred)
        for path, _ in uses if source.is_rationed else ():
            is_a_module = path[:2] == ("sys", "modules") and path[2:3] and path[2][0] == "["
            if is_a_module and (other := self.find(path[2][1:-1])):
                self.want(other, path[3:], ring, deferred, Use.VALUE)
                self.looked_up[other] = None
        if code.is_reflective and (not source.is_rationed or _may_look_at_itself(code)):
            self.want(source, (), ring, deferred, Use.VALUE)
        # `Net.show = wrap(Net.show)` at the top level is no call of `show`.
        replaced = () if deferred else ".".join(code.changes - code.calls).split(".")
        attributes = (
            self._methods_named(source, code, uses) if source.is_rationed else code.attributes
        )
        self.call(attributes.difference(on_request, replaced), ring)
        self.call(attributes & on_request, lesser)

    def _methods_named(self, source: SlicedModule, code: CodeUses, uses: Uses) -> set[str]:
        """In a library, `torch.load` must not count as a call of every method named `load`."""
        found = set(code.attributes_of_values)
        for path, via in uses:
            imports = [via] if via else source.imports_binding(path[0])
            if not (imports and all(comes_with_modelarchive(entry.module) for entry in imports)):
                found.update(path[1:])
        if code.is_defining:
            # It looks its class over, and calls little of what it sees.
            self.call(found, Ring.CONSTRUCTOR)
            found &= {call.rpartition(".")[2] for call in code.calls}
        return found

    def _want_all(self, source: SlicedModule, uses: Uses, ring: Ring, deferred: bool) -> None:
        for (path, via), use in uses.items():
            if via is None:
                self.want(source, path, ring, deferred, use)
            else:
                own = min(ring, source.nearest_ring(via))
                self._follow(Need(source, path[1:], own, deferred, use), via)

    def _import(self, source: SlicedModule, entry: Import, ring: Ring) -> None:
        """Make the import itself succeed."""
        if source.skips(entry):
            return
        for name in entry.candidates():
            found = self.find(name)
            if found is None:
                self.outside[leaving := OutsideImport(source, entry, name, ring)] = None
                self._on_outside(leaving)
                break
            self.reach(found)
        if entry.name is not None and (origin := self.find(entry.module)):
            name = "__all__" if entry.name == "*" else entry.name
            if not (self.find(f"{entry.module}.{name}") and not origin.binders(name)):
                self.want(origin, (name, EXISTS), ring, use=Use.NAMED)

    def _follow(self, need: Need, entry: Import) -> None:
        """Pass on a need, whose path starts at what the import binds, to where that is from."""
        origin, path = self.origin_of(entry, need.path)
        if origin is not None and not need.source.skips(entry):
            self.want(origin, path, need.ring, need.deferred, need.use)

    def origin_of(self, entry: Import, rest: AccessPath) -> tuple[SlicedModule | None, AccessPath]:
        if entry.name in (None, "*"):
            return self.find(entry.target), rest
        return self.find(entry.module), (entry.name, *rest)

    def _satisfy(self, need: Need) -> None:
        source, path, ring, deferred, use = need
        self.reach(source)
        if not path:
            self._satisfy_whole(need)
            return
        name, rest = path[0], path[1:]
        # Taking a member of a class, as in `Function.apply`, makes no instance of it.
        is_member = rest not in ((), (EXISTS,))
        for statement in serving(source.providers(path, ring, deferred), path):
            makes_none = is_member and not self._entries.may_construct(source, statement, rest[0])
            self.keep(source, statement, ring, use & ~Use.CONSTRUCTS if makes_none else use)
            for entry in statement.imports:
                if entry.binds == name:
                    self._follow(need._replace(path=rest), entry)
        submodule = self.submodule(source, name)
        if submodule is not None:
            self.want(submodule, rest, ring, deferred, use)
            for statement in source.statements:
                if any(submodule.name in entry.candidates() for entry in statement.imports):
                    self.keep(source, statement, ring)
                    break
        for statement, entry in self.stars_giving(source, name):
            self.keep(source, statement, ring)
            self._follow(need, entry)
        is_bound = any(not isinstance(each.node, ast.If | ast.Try) for each in source.binders(name))
        if not (is_bound or hasattr(builtins, name) or name.startswith("__")):
            self._satisfy_lazily(need, is_submodule=submodule is not None)

    def _satisfy_whole(self, need: Need) -> None:
        source, _, ring, deferred, use = need
        if ring < Ring.FORWARD and source.is_facade:
            return
        if source.is_rationed:
            self._satisfy_likely(need)
            return
        for name in source.reflected():
            # A computed name seldom means a library, which would then be required.
            reach = min(ring, Ring.PUBLIC) if source.imports_binding(name) else ring
            self.want(source, (name, EXISTS), reach, deferred, use)
        for statement, entry in source.stars() if source.is_imported else ():
            self.keep(source, statement, ring)
            self._follow(need, entry)

    def _satisfy_likely(self, need: Need) -> None:
        """A lookup by a computed name in a library most likely comes to what the model spells."""
        source, _, ring, deferred, use = need
        takes_imports = ring is Ring.FORWARD and len(source.names()) <= _FEW_NAMES
        for name in source.names():
            if self.is_spelled(name):
                self.want(source, (name, EXISTS), ring, deferred, use)
            elif takes_imports or not source.imports_binding(name):
                self.want(source, (name, EXISTS), min(ring, Ring.PUBLIC), deferred, use)
        for statement, entry in source.stars() if ring is Ring.FORWARD else ():
            self.keep(source, statement, ring)
            self._follow(need, entry)

    def _satisfy_lazily(self, need: Need, is_submodule: bool) -> None:
        """A name that the module does not bind may be imported when it is first asked for."""
        source, (name, *rest) = need.source, need.path
        for statement in source.lazy_loaders:
            self.keep(source, statement, need.ring)
        if source.lazy_loaders and not is_submodule:
            for entry in source.declared(name) or self._guessed_homes(source, name):
                path = need.path if entry.name == "*" else tuple(rest)
                is_open = entry.name == "*" and not source.binders(name)
                if entry.name != "*" or (is_open and self._gives(source, entry, name)):
                    self._follow(need._replace(path=path), entry)

    def _guessed_homes(self, package: SlicedModule, name: str) -> Iterator[Import]:
        """The submodules that a package names in its strings, and that have `name`."""
        for word in sorted({word.strip(".") for word in package.strings()}):
            home = self.find(f"{package.name}.{word}") if package.is_package else None
            if home and home.may_bind(name) and (home.binders(name) or home.declared(name)):
                yield Import(home.name, name, name, f"{home.name}.{name}", 0)

    def submodule(self, source: SlicedModule, name: str) -> SlicedModule | None:
        """The submodule that `name` stands for in a package, unless something else took it."""
        full = f"{source.name}.{name}"
        found = self.find(full) if source.is_package else None
        if found is None or not source.binders(name):
            return found
        return found if any(i.target == full for i in source.imports_binding(name)) else None

    def stars_giving(self, source: SlicedModule, name: str) -> list[tuple[Statement, Import]]:
        """The module's star imports through which `name` may come."""
        if (source, name) not in self._stars:
            self._stars[source, name] = [
                (statement, entry)
                for statement, entry in source.stars()
                if source.may_take(name, entry) and self._gives(source, entry, name)
            ]
        return self._stars[source, name]

    def _gives(self, importer: SlicedModule, star: Import, name: str) -> bool:
        pending, seen = [(importer, star.module)], {importer.name}
        for source, module in pending:
            origin = self.find(module)
            if origin is None:
                is_unbound = not source.binders(name) and not name.startswith("__")
                if is_unbound and (comes_with_modelarchive(module) or not hasattr(builtins, name)):
                    return True
            elif module not in seen:
                seen.add(module)
                may_bind = origin.may_bind(name)
                if self.submodule(origin, name) or (may_bind and origin.binders(name)):
                    return True
                pending += [(origin, e.module) for _, e in origin.stars()] if may_bind else []
        return False


def _may_look_at_itself(code: CodeUses) -> bool:
    """Libraries mostly read `sys.modules` to see what else has been imported."""
    words = {path[0] for path, _ in code.uses} | (code.attributes & {"__module__"})
    return not words.isdisjoint({"globals", "eval", "exec", "__name__", "__module__"})


def serving(statements: Iterable[Statement], path: AccessPath) -> list[Statement]:
    """Of `import a.b` and `import a.c`, which both bind `a`, only the first serves `a.b.f`."""
    statements = list(statements)
    on_the_way = lineage(".".join(path))
    found = [
        statement
        for statement in statements
        if not isinstance(statement.node, ast.Import)
        or statement.node.names[0].asname
        or statement.node.names[0].name in on_the_way
    ]
    return found if found and len(path) > 1 else statements
