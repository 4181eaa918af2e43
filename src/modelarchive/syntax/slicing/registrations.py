"""Finds statements that nothing names but that matter, since they alter what the model reads.

They fill a registry, patch a class or set a module's variable, often in a module that was imported
only for that. A statement is taken to do so unless the code that it runs only reads the state.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from modelarchive.environment.installed import locate
from modelarchive.syntax.imports import Import, lineage
from modelarchive.syntax.nodes import (
    AssignmentNode,
    DefinitionNode,
    decorator_names,
    dotted_name,
    in_scope,
    names_bound,
)
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.order import ImportOrder
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer, comes_with_modelarchive
from modelarchive.syntax.slicing.statements import CodeUses, Statement, Use

_PART_OF_TORCH = re.compile(r"torch\.(?!backends\.)")
#: What these make holds nothing that another statement could add to.
_MAKES_NO_STATE = re.compile(
    r"(logging|re|typing|os|pathlib)\..*|collections\.namedtuple|torch\.device"
    r"|(.*\.)?get_?[lL]ogger|(builtins\.)?(bool|float|frozenset|int|len|object|str|tuple)"
)
_ONLY_READS = (".get", ".items", ".keys", ".values", ".index", ".count", ".copy", ".format")
#: A decorator, a call or a subscript at the margin, or else the bases of a class there.
_TOP_LEVEL_USE = re.compile(r"\n(?:(@[\w.]+|[\w.]+(?=[(\[])|\w+\.[\w.]+)|class \w+\((.*))")
#: The parts of a text that may assign into something, call its methods, hand it on or rename it.
_ALTERING_TEXT = re.compile(
    r"\n(?: {4})?@?(?=([\w.]*\.\w+|))[\w.]+\((.*)|(?:\n[ \t]*|: +)(?!self\.)@?(\w+[.\[][\w.]*)"
    r"|\n(for .*|.* as .*)|(?:global |del |setattr\()(.*)"
)
_CONFIGURES = re.compile(
    r"set_default_|\.library\b|load_library|\n {0,4}(?!self\.)\w+\.[\w.]+ *=[^=]"
)
_CLASS_NAME = re.compile(r"_?[A-Z]\w*|(default|e)?dict|list|set|deque")
#: A library's module for this, which makes no difference to outputs.
_LOGGING = re.compile(r".*\.logging")
#: What may alter the state, but more likely reads it, is kept in this ring, which is not watched.
_UNSURE = Ring.CONSTRUCTOR
_FLAG_OR_VERSION = re.compile(r"(?i)_(available|version)$")
_IS_METACLASS = re.compile(r"type|\w*Meta")
_ONLY_WRITES = {("add",), ("append",), ("extend",), ("insert",), ("update",)}
_MUTABLE = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp


class _Effects(NamedTuple):
    """Full names, each with those that it is a part of."""

    assigned: set[str]
    #: Those of which it calls a member for its effect.
    owners: set[str]
    #: Those that it assigns into or calls.
    touched: set[str]
    #: These are whole.
    passed: set[str]


class Registrations:
    """Each table has full dotted names, with the highest ring that depends on them."""

    def __init__(self, slicer: Slicer, leaves_libraries: bool = False) -> None:
        """If it `leaves_libraries`, their own statements are left to `LibraryEffects`."""
        self._slicer, self._leaves_libraries = slicer, leaves_libraries
        #: What the rings use. Assigning to one of these, or into it, alters it.
        self._watched: dict[str, Ring] = {}
        #: Mutable state that the rings use, and whatever can lead to it when it runs.
        self._state: dict[str, Ring] = {}
        #: The part of the state that was made full, as a table of constants is.
        self._tables: set[str] = set()
        #: The classes and libraries that the rings use. A call of one's member may alter it.
        self._owners: dict[str, Ring] = {}
        #: Classes that notice their subclasses.
        self._bases: dict[str, Ring] = {}
        self._effects: dict[CodeUses, _Effects] = {}
        self.order = ImportOrder(slicer)
        #: The statements that were found to alter what the outputs rest on.
        self.altering: dict[Statement, SlicedModule] = {}

    def keep_all(self) -> None:
        """Keep those statements, and the imports that lead to them."""
        self._watch()
        self.order.follow()
        if self._leaves_libraries and all(each.is_rationed for each in self.order.importers):
            return
        known, may_alter = None, self._may_alter()
        while known != (known := sum(self._state.values()) + sum(self._bases.values())):
            words = last_words(self._state | self._bases)
            for source in self.order.importers:
                if self._leaves_libraries and source.is_rationed:
                    for statement in source.statements if source in self._slicer.reached else ():
                        self._spread(source, statement)
                elif not words.isdisjoint(source.words) or may_alter(source):
                    for statement in source.statements:
                        if ring := self.ring_altered_by(source, statement):
                            self._keep(source, statement, ring)
                        self._spread(source, statement)

    def ring_altered_by(self, source: SlicedModule, statement: Statement) -> Ring:
        """The highest ring that running `statement` may make a difference to."""
        if changes_torch(source, statement) and source.configures_torch(statement):
            return Ring.FORWARD
        if source.defines_operators(statement):
            return self._slicer.attributes.get("ops", Ring.NONE)
        eager, is_definition = statement.eager, isinstance(statement.node, DefinitionNode)
        handed = [self._full_name(source, name) for name in eager.passed]
        if not (
            source.is_imported or is_definition or any(map(source.is_definition, eager.passed))
        ):
            return Ring.NONE  # It is a script's own work.
        rings = [self._ring_touched_by(source, eager)] if _acts(statement) else [Ring.NONE]
        for (path, _), use in statement.frame.items():
            if Use.INHERITED in use or getattr(statement.node, "keywords", None):
                rings.append(self._bases.get(self._full_name(source, ".".join(path)), Ring.NONE))
        for call in (call for call in eager.calls if not call.endswith(_ONLY_READS)):
            name = self._full_name(source, call)
            is_global = source.binders(call.partition(".")[0]) or source.stars()
            is_own = is_global and self._slicer.find(name.partition(".")[0])
            if "." in call and ("regist" in call or (is_own and is_definition)):
                rings.append(_highest(self._watched, name.rpartition(".")[0]))
            # `patch(Net)` may do anything to `Net`.
            given = max((self._watched.get(each, Ring.NONE) for each in handed), default=Ring.NONE)
            if "regist" in call or (is_own and isinstance(statement.node, ast.Expr)):
                rings.append(given)
            elif call in decorator_names(statement.node):
                rings.append(min(given, _UNSURE))
        if isinstance(statement.node, ast.For) and eager.changes:
            # A loop may set an attribute of each class that it goes through.
            named = (self._full_name(source, ".".join(path)) for path, _ in statement.frame)
            rings += [min(self._owners.get(name, Ring.NONE), _UNSURE) for name in named]
        # `if is_available(): import library` only asks.
        return Ring.NONE if max(rings) is _UNSURE and statement.imports else max(rings)

    def plain_registration_test(self) -> Callable[[str], bool]:
        """Tells from a module's text whether it may plainly add to the state at its top level."""
        state, bases = (
            last_words(name for name, ring in table.items() if ring >= Ring.PUBLIC)
            for table in (self._state, self._bases)
        )

        def test(text: str) -> bool:
            return any(
                not (state.isdisjoint(words_of(name)) and bases.isdisjoint(words_of(inherited)))
                for name, inherited in _TOP_LEVEL_USE.findall(f"\n{text}")
            )

        return test

    def _may_alter(self) -> Callable[[SlicedModule], bool]:
        """Tells from its text whether a module can alter what is watched without naming state."""
        words = last_words(self._watched)

        def test(source: SlicedModule) -> bool:
            text = source.raw_text
            lines = " ".join(map(" ".join, _ALTERING_TEXT.findall(f"\n{text}")))
            return bool(_CONFIGURES.search(text)) or not words.isdisjoint(words_of(lines))

        return cache(test)

    def _watch(self) -> None:
        slicer = self._slicer
        for each in slicer.outside:
            top = each.entry.top_level
            is_library = not (comes_with_modelarchive(top) or slicer.find(top))
            # A function that imports an absent library is for other machines, or other inputs.
            if (
                each.ring is Ring.FORWARD
                and is_library
                and (not each.entry.deferred or locate(top))
            ):
                self._watched[top] = self._owners[top] = each.ring
        for source, path, ring, _, _ in slicer.needs:
            if ring < Ring.PUBLIC or not path or source.imports_binding(path[0]):
                continue
            if (
                path[0] == "__all__"
                or path[1:] in _ONLY_WRITES
                or slicer.submodule(source, path[0])
            ):
                continue
            name = f"{source.name}.{path[0]}"
            if self._watched.get(name, Ring.NONE) >= ring or _LOGGING.fullmatch(source.name):
                continue
            self._watched[name] = ring
            nodes = list(in_scope(binder.node for binder in source.binders(path[0])))
            is_flag = _FLAG_OR_VERSION.search(path[0])
            is_plain = is_flag or any(_sets_a_constant(node, path[0]) for node in nodes)
            for node in nodes:
                if isinstance(node, ast.ClassDef):
                    self._watch_class(source, node, name, ring)
                elif not is_plain and _makes_state(source, node) and path[0] in _targets(node):
                    self._state[name] = ring
                    self._tables |= set() if _starts_empty(node) else {name}

    def _watch_class(self, source: SlicedModule, node: ast.ClassDef, name: str, ring: Ring) -> None:
        self._owners[name] = ring
        if self._slicer.attributes.get("__subclasses__", Ring.NONE) >= Ring.PUBLIC:
            self._bases[name] = ring
        for member in node.body:
            if _makes_state(source, member):
                for attribute in _targets(member):
                    self._state[f"{name}.{attribute}"] = ring

    def _keep(self, source: SlicedModule, statement: Statement, ring: Ring) -> None:
        # The model may never call what is registered, so the libraries of that stay optional.
        registers = statement.bodies or statement.imports or statement.eager.passed
        self._slicer.keep(source, statement, min(ring, Ring.PUBLIC) if registers else ring)
        self.order.keep_way_to(source)
        if ring >= Ring.PUBLIC:
            self.altering[statement] = source

    def _spread(self, source: SlicedModule, statement: Statement) -> None:
        """Note the names that `statement` binds, if using them can lead to the state."""
        rings = {
            method: self._ring_touched_by(source, body, self._tables)
            for method, body in statement.bodies.items()
        }
        for bound in statement.binds - {entry.binds for entry in statement.imports}:
            name = f"{source.name}.{bound}"
            for method, body in statement.bodies.items():
                # A method reaches its class's own attributes through `self` or `cls`.
                own = (self._state.get(f"{name}.{each}", Ring.NONE) for each in body.attributes)
                rings[method] = max([rings[method], *own])
            ring = max([Ring.NONE, *rings.values()])
            inherited = rings.get("__init_subclass__", Ring.NONE)
            if any(_IS_METACLASS.fullmatch(path[-1]) for path, _ in statement.frame):
                inherited = max(
                    inherited, *(rings.get(m, Ring.NONE) for m in ("__new__", "__init__"))
                )
            for (path, _), use in statement.frame.items():
                used = self._full_name(source, ".".join(path))
                if used not in self._tables or not statement.eager.calls:
                    ring = max(ring, _highest(self._state, used))
                elif ".".join(path) in statement.eager.passed:
                    ring = max(ring, _UNSURE)
                if Use.INHERITED in use or getattr(statement.node, "keywords", None):
                    inherited = max(inherited, self._bases.get(used, Ring.NONE))
            for table, found in ((self._state, ring), (self._bases, inherited)):
                if found > table.get(name, Ring.NONE):
                    table[name] = found

    def _ring_touched_by(
        self, source: SlicedModule, code: CodeUses, unsure: Collection[str] = ()
    ) -> Ring:
        if code not in self._effects:
            self._effects[code] = self._effects_of(source, code)
        effects, state = self._effects[code], self._state
        rings = [
            *(self._watched[name] for name in effects.assigned & self._watched.keys()),
            *(self._owners[name] for name in effects.owners & self._owners.keys()),
            *(state[name] for name in effects.touched & state.keys()),
            *(_UNSURE if name in unsure else state[name] for name in effects.passed & state.keys()),
        ]
        return max(rings, default=Ring.NONE)

    def _effects_of(self, source: SlicedModule, code: CodeUses) -> _Effects:
        starts = {path[0]: via for path, via in code.uses}

        def full(dotted: str) -> str:
            return self._full_name(source, dotted, starts.get(dotted.partition(".")[0]))

        def is_global(dotted: str) -> bool:
            return dotted.partition(".")[0] in starts

        effects = _Effects(set(), set(), set(), set(map(full, filter(is_global, code.passed))))
        for changed in code.changes:
            if changed not in code.calls:
                effects.assigned.update(lineage(full(changed)))
            elif not changed.endswith(".__init__"):
                effects.owners.update(lineage(full(changed))[:-1])
        calls = (call for call in code.calls if is_global(call) and not call.endswith(_ONLY_READS))
        effects.touched.update(*map(lineage, map(full, [*code.changes, *calls])))
        return effects

    def _full_name(self, source: SlicedModule, dotted: str, via: Import | None = None) -> str:
        return full_name(self._slicer, source, dotted, via)


def full_name(slicer: Slicer, source: SlicedModule, dotted: str, via: Import | None = None) -> str:
    """What a module's name stands for, with imports followed. `via` binds it in a function."""
    first, dot, rest = dotted.partition(".[")[0].partition(".")
    if via is None and not source.imports_binding(first) and not source.stars():
        return f"{source.name}.{first}{dot}{rest}"
    start = via.target if via else f"{source.name}.{first}"
    return slicer.names.follow(start + dot + rest).name


def changes_torch(source: SlicedModule, statement: Statement) -> bool:
    """Whether it replaces a part of torch or its default dtype."""
    if isinstance(statement.node, AssignmentNode):
        return any(_PART_OF_TORCH.match(source.resolve(name)) for name in statement.changes)
    return isinstance(statement.node, ast.Expr) and any(
        re.search(r"\.set_default_(dtype|tensor_type)$", name) for name in statement.changes
    )


def _acts(statement: Statement) -> bool:
    """False if it only gives things other names."""
    calls = {call for call in statement.eager.calls if not call.endswith((".setter", "property"))}
    return bool(calls - {"classmethod", "staticmethod"} or statement.changes)


def _targets(assignment: ast.AST) -> list[str]:
    return [name for part in in_scope([assignment]) for name in names_bound(part)]


def _sets_a_constant(node: ast.AST, name: str) -> bool:
    """A variable that may be a number, a flag or a string is no registry."""
    match node:
        case ast.Assign(targets=[ast.Name(id=target)], value=ast.Constant(value=value)):
            return target == name and value is not None
    return False


def _makes_state(source: SlicedModule, node: ast.AST) -> bool:
    def parts(value: ast.expr) -> Iterator[ast.AST]:
        yield value
        yield from value.elts if isinstance(value, ast.Tuple) else ()

    return isinstance(node, AssignmentNode) and any(
        isinstance(part, _MUTABLE)
        or (
            isinstance(part, ast.Call)
            and not _MAKES_NO_STATE.fullmatch(source.resolve(_called(part)))
        )
        for part in (parts(node.value) if node.value else ())
    )


def _starts_empty(assignment: ast.AST) -> bool:
    """Whether it makes an empty container, or an instance of a class such as a registry."""
    match getattr(assignment, "value", None):
        case ast.Call(args=arguments) as call:
            is_class = _CLASS_NAME.fullmatch(_called(call).rpartition(".")[2])
            return bool(is_class) and not any(isinstance(each, _MUTABLE) for each in arguments)
        case ast.Dict(keys=[]) | ast.List(elts=[]) | ast.Tuple():
            return True
    return False


def _called(call: ast.Call) -> str:
    """The first function in a chain such as `os.getenv(name).upper()`."""
    while isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
        call = call.func.value
    return dotted_name(call.func) or ""


def _highest(table: dict[str, Ring], name: str) -> Ring:
    """The ring of `name`, or of what it is a part of."""
    return max(table.get(prefix, Ring.NONE) for prefix in lineage(name))


def last_words(names: Iterable[str]) -> set[str]:
    return {name.rpartition(".")[2] for name in names}
