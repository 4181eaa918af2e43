"""Finds what a library does on import to the things that the forward path reads.

The rest is left out: its checks of versions and extensions, its telemetry, its patches of the host.
A library has too much state to keep whatever might alter it, as is done for the user's own code.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache

from modelarchive.syntax.imports import lineage
from modelarchive.syntax.nodes import DefinitionNode, decorator_names, parameters
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import changes_torch, full_name, last_words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import CodeUses, Statement, Use

_ALWAYS_CALLED = {"forward", "__call__", "__getattr__", "__setstate__", "__torch_function__"}
#: Calls that write files, start programs or use the network.
_REACHES_OUT = re.compile(
    r"mkdir|makedirs|write_(text|bytes)|unlink|rmtree|(safe_)?dump|system|Popen|check_output"
    r"|create_connection|socket|urlopen|urlretrieve|post"
)


class LibraryEffects:
    def __init__(self, slicer: Slicer) -> None:
        self._slicer = slicer
        #: The modules that must be imported for what they do.
        self.acting: dict[SlicedModule, None] = {}
        self._own_writes, self._callees = cache(self._find_writes), cache(self._find_callees)
        self._top_level_words = cache(_top_level_words)

    def keep_all(self, imported: Iterable[SlicedModule]) -> None:
        """`imported` are the modules that importing the whole library runs."""
        slicer, imported = self._slicer, [each for each in imported if each.is_rationed]
        if not imported:
            return
        self._watch()
        words = last_words([*self._variables, *self._classes]) | {"torch", "nn", "F", "Tensor"}
        for source in [each for each in slicer.reached if each.is_rationed]:
            for statement in source.statements:
                bodies = statement.bodies.values()
                if any(self._matters(w) for body in bodies for w in self._writes(source, body)):
                    words |= statement.binds
        for source in imported:
            if source in slicer.reached or not words.isdisjoint(self._top_level_words(source)):
                for statement in source.statements:
                    if self._alters(source, statement):
                        slicer.reach(source)
                        slicer.keep(source, statement, self._ring_of(statement))
                        self.acting[source] = None

    def reaches_out(self, source: SlicedModule, statement: Statement) -> bool:
        """Whether running it would touch the user's files or the network, as for settings."""
        if isinstance(statement.node, DefinitionNode) or not statement.eager.calls:
            return False
        starts = [(source, statement.eager)] + [
            (home, body)
            for name in self._resolved(source, statement.eager, statement.eager.calls)
            for home, definition in self._definitions(name)
            if isinstance(definition.node, ast.ClassDef) and "__init__" in definition.bodies
            for method, body in definition.bodies.items()
            if method == "__init__" or method in definition.bodies["__init__"].attributes
        ]
        run = [body for _, body in starts] + [
            b for each in starts for _, _, b in self._reach(*each)
        ]
        return any(map(_REACHES_OUT.fullmatch, last_words(c for body in run for c in body.calls)))

    def _ring_of(self, statement: Statement) -> Ring:
        """The model may never call what is registered, unless it spells its name."""
        slicer = self._slicer
        words = statement.binds | statement.strings | last_words(statement.changes)
        is_meant = any(
            slicer.is_spelled(word) or slicer.attributes.get(word) is Ring.FORWARD for word in words
        )
        is_base = "__subclasses__" in self._read and isinstance(statement.node, ast.ClassDef)
        return Ring.FORWARD if is_meant or is_base else Ring.PUBLIC

    def _watch(self) -> None:
        slicer = self._slicer
        self._variables: set[str] = set()
        self._classes: set[str] = set()
        running = slicer.running(Ring.FORWARD)
        self._read = _ALWAYS_CALLED.union(*(code.attributes for code, _, _ in running))
        for source, path, ring, _, _ in slicer.needs:
            if ring is Ring.FORWARD and path and not source.imports_binding(path[0]):
                nodes = [binder.node for binder in source.binders(path[0])]
                is_class = any(isinstance(node, ast.ClassDef) for node in nodes)
                if nodes and path[0] != "__all__" and not source.name.endswith(".logging"):
                    (self._classes if is_class else self._variables).add(f"{source.name}.{path[0]}")

    def _matters(self, written: str) -> bool:
        owner, _, attribute = written.rpartition(".")
        if attribute in ("__doc__", "__module__"):
            return False
        return any(
            name in self._variables
            or (name == written and name in self._classes)
            or (name in self._classes and written[len(name) + 1 :].split(".")[0] in self._read)
            for name in lineage(written)
        ) or (owner.partition(".")[0] == "torch" and self._reads_of_torch(owner, attribute))

    def _reads_of_torch(self, owner: str, attribute: str) -> bool:
        """A method may be called on anything, but a function is taken from its module."""
        if owner.rpartition(".")[2][:1].isupper():
            return attribute in self._read
        return attribute in self._read and any(
            full_name(self._slicer, source, ".".join(path), via).startswith("torch.")
            for code, source, _ in self._slicer.running(Ring.FORWARD)
            for path, via in code.uses
            if path[-1] == attribute
        )

    def _alters(self, source: SlicedModule, statement: Statement) -> bool:
        if source.defines_operators(statement):
            return "ops" in self._read
        if isinstance(statement.node, ast.Expr) and changes_torch(source, statement):
            return True
        if any(map(self._matters, self._writes(source, statement.eager))):
            return True
        return self._is_noticed_heir(source, statement) or self._patches(source, statement)

    def _is_noticed_heir(self, source: SlicedModule, statement: Statement) -> bool:
        """A class may keep a list of its subclasses, or ask Python for them."""
        bases = (path for (path, _), use in statement.frame.items() if Use.INHERITED in use)
        for base in (full_name(self._slicer, source, ".".join(path)) for path in bases):
            for home, definition in self._definitions(base) if base in self._classes else ():
                hook = definition.bodies.get("__init_subclass__")
                if self._is_asked_for_heirs(base) or (hook and self._writes(home, hook)):
                    return True
        return False

    def _is_asked_for_heirs(self, cls: str) -> bool:
        name = cls.rpartition(".")[2]
        return "__subclasses__" in self._read and any(
            "__subclasses__" in code.attributes and any(name in path for path, _ in code.uses)
            for code, _, _ in self._slicer.running(Ring.FORWARD)
        )

    def _patches(self, source: SlicedModule, statement: Statement) -> bool:
        """As `add_methods(Net)` does, or `@patch` above `def norm(self: Net)`."""
        node = statement.node
        if isinstance(node, DefinitionNode):
            if isinstance(node, ast.ClassDef) or node.name not in self._read:
                return False
            calls, given = decorator_names(node), [".".join(p) for p, _ in statement.eager.uses]
        else:
            calls = sorted(statement.changes & statement.eager.calls)
            given = sorted(statement.eager.passed)
        targets = (full_name(self._slicer, source, name) for name in given if calls)
        is_torch_s = isinstance(node, DefinitionNode)
        if not any(
            each in self._classes
            or each in self._variables
            or (is_torch_s and each.startswith("torch."))
            for each in targets
        ):
            return False
        called = self._reach(source, statement.eager)
        return any("regist" in call for call in calls) or any(
            "setattr" in code.calls or _assigns_to_a_parameter(definition)
            for _, definition, code in called
        )

    def _writes(self, source: SlicedModule, code: CodeUses) -> set[str]:
        """The full names that it assigns into or adds to, itself or through what it calls."""
        others = (self._own_writes(home, body) for home, _, body in self._reach(source, code))
        return self._own_writes(source, code).union(*others)

    def _reach(
        self, source: SlicedModule, code: CodeUses
    ) -> list[tuple[SlicedModule, Statement, CodeUses]]:
        found = dict.fromkeys(self._callees(source, code))
        for home, _, body in (pending := list(found)):
            fresh = [each for each in self._callees(home, body) if each not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
        return list(found)

    def _resolved(
        self, source: SlicedModule, code: CodeUses, names: Iterable[str]
    ) -> Iterator[str]:
        starts = {path[0]: via for path, via in code.uses}
        for name in sorted(names):
            first = name.partition(".")[0]
            if first in starts or source.binders(first):
                yield full_name(self._slicer, source, name, starts.get(first))

    def _find_callees(
        self, source: SlicedModule, code: CodeUses
    ) -> list[tuple[SlicedModule, Statement, CodeUses]]:
        return [
            (home, definition, definition.bodies[""])
            for name in self._resolved(source, code, code.calls)
            for home, definition in self._definitions(name)
            if isinstance(definition.node, ast.FunctionDef) and "" in definition.bodies
        ]

    def _find_writes(self, source: SlicedModule, code: CodeUses) -> set[str]:
        assigned = set(self._resolved(source, code, code.changes - code.calls))
        adding = {call for call in code.calls if call in code.changes or "regist" in call}
        owners = (call.rpartition(".")[0] for call in adding if not call.endswith(".__init__"))
        added_to = self._resolved(source, code, filter(None, owners))
        return assigned | {name for name in added_to if self._slicer.find(name.partition(".")[0])}

    def _definitions(self, name: str) -> list[tuple[SlicedModule, Statement]]:
        module, _, last = name.rpartition(".")
        home = self._slicer.find(module) if module else None
        return [(home, binder) for binder in home.binders(last)] if home else []


def _top_level_words(source: SlicedModule) -> set[str]:
    """The names in the statements that can act on import. This costs less than analysing them."""
    acting: list[ast.AST] = []
    for node in source.tree.body:
        if isinstance(node, DefinitionNode):
            acting += [*node.decorator_list, *getattr(node, "bases", ())]
            acting += (
                [node.args] if isinstance(node, ast.FunctionDef) and node.decorator_list else []
            )
        elif not isinstance(node, ast.Assign) or not isinstance(node.targets[0], ast.Name):
            acting.append(node)
    parts = (part for node in acting for part in ast.walk(node))
    words = {getattr(part, "id", None) or getattr(part, "attr", "") for part in parts}
    calls_its_own = any(
        isinstance(n, ast.FunctionDef) and n.name in words for n in source.tree.body
    )
    return source.words if calls_its_own else words


def _assigns_to_a_parameter(function: Statement) -> bool:
    node = function.node
    names = {each.arg for each in parameters(node)} if isinstance(node, ast.FunctionDef) else set()
    return any(
        isinstance(part, ast.Attribute | ast.Subscript)
        and isinstance(part.ctx, ast.Store)
        and getattr(part.value, "id", None) in names
        and getattr(part, "attr", "") != "__doc__"
        for part in ast.walk(node)
    )
