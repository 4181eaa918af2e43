"""Decides how much of a library is taken beyond the forward path.

In a large library, some method that saves or converts a model leads to all the rest. So such
functions are followed nearest first, until they have brought in a set amount of source.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from modelarchive.syntax.nodes import AssignmentNode, decorator_names, dotted_name, is_docstring
from modelarchive.syntax.parse import split_lines
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import Registrations
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Postponed, Slicer
from modelarchive.syntax.slicing.statements import (
    AccessPath,
    CodeUses,
    Statement,
    Use,
    definitions_of,
)

#: The characters in the modules that only code off the forward path leads to.
RATION = 400_000
_LEFT_OUT = "raise RuntimeError({!r})"
_ADVICE = "{} was left out of the archive. Save with an example that calls it."

#: Python calls these as a class is defined, and the others as an instance is made or called.
_DEFINING = ("__init_subclass__", "__class_getitem__", "__set_name__", "__prepare__")
_MAKING = ("__new__", "__init__", "__post_init__", "__call__", "__setattr__", "__setitem__")
_IS_SPECIAL_BASE = re.compile(r"type|\w*(Meta|Enum|Flag|ModuleType)")


class Rationing:
    def __init__(self, slicer: Slicer) -> None:
        self._slicer, self._spent = slicer, 0
        #: The last words of all that importing the kept code calls, however deep.
        self._called_at_import: set[str] = set()
        self._read_at_import: set[str] = set()
        self._registrations = Registrations(slicer)
        self._seen: set[CodeUses] = set()
        self._only_at_import: tuple[object, set[CodeUses]] = (None, set())

    def follow(self, is_thorough: bool = False) -> None:
        """To be thorough is to read every module that importing the library runs, which is slow."""
        slicer = self._slicer
        if is_thorough:
            self._registrations.keep_all()
            slicer.solve()
        self._follow_imports()
        while chosen := self._next():
            for body in chosen:
                if self._spent < RATION or self._is_free(body):
                    before = len(slicer.reached)
                    slicer.resume(body)
                    self._spent += sum(len(s.text) for s in list(slicer.reached)[before:])
            self._follow_imports()

    def run_only_at_import(self) -> set[CodeUses]:
        """The library's functions that nothing calls once their modules are imported."""
        slicer = self._slicer
        if self._only_at_import[0] != (size := (len(slicer.needs), len(slicer.code))):
            self._only_at_import = (size, self._find_run_only_at_import())
        return self._only_at_import[1]

    def _find_run_only_at_import(self) -> set[CodeUses]:
        slicer = self._slicer
        # One that defines a function may return it, as a decorator does.
        candidates = {
            statement.bodies[""]: statement.node.name
            for statement, source in slicer.kept.items()
            if source.is_rationed and isinstance(statement.node, ast.FunctionDef)
            if not statement.node.decorator_list and not statement.bodies[""].defines_functions
        }
        eager = {statement.eager: source for statement, source in slicer.kept.items()}
        held = {
            word
            for code, source in eager.items()
            for path, _ in code.uses
            if ".".join(path) not in code.calls
            for word in _words_of_use(source, path)
        }
        needs = (n for n in slicer.needs if Use.HELD in n.use and n.path)
        held.update(need.path[0] for need in needs)
        pending = [code for code in slicer.code if code not in eager and code not in candidates]
        later: set[str] = set()
        while fresh := pending or [c for c, name in candidates.items() if name in later | held]:
            for code in fresh:
                candidates.pop(code, None)
                if slicer.ring_of(code) >= Ring.PUBLIC:
                    for path, via in code.uses:
                        later.update(_words_of_use(slicer.code[code][0], path))
                        later.update([via.name] if via and via.name else [])
            pending = []
        return set(candidates)

    def _next(self) -> list[CodeUses]:
        """The postponed functions of the highest ring that can be afforded, in a fixed order."""
        waiting = self._slicer.postponed
        affordable = [b for b in waiting if self._spent < RATION or self._is_free(b)]
        ring = max((waiting[body].ring for body in affordable), default=Ring.NONE)

        def place(body: CodeUses) -> tuple[str, int, str]:
            source, statement, method, _ = waiting[body]
            return source.name, statement.node.lineno, method

        return sorted((body for body in affordable if waiting[body].ring is ring), key=place)

    def _is_free(self, body: CodeUses) -> bool:
        """Whether it takes nothing more from another module."""
        slicer = self._slicer
        if body not in slicer.postponed or body.is_reflective:
            return False
        source = slicer.postponed[body].source
        entries = list(body.imports)
        for path, via in body.uses:
            is_module = len(path) > 1 and source.imports_binding(path[0])
            for binder in [] if via else source.binders(path[0]):
                entries += binder.imports if is_module or binder not in slicer.kept else []
        return not any(slicer.find(entry.top_level) for entry in entries)

    def _follow_imports(self) -> None:
        """What runs as a module is imported cannot wait."""
        slicer, size = self._slicer, None
        while size != (size := (len(self._seen), len(slicer.code))):
            for statement, source in list(slicer.kept.items()):
                if source.is_rationed:
                    self._note_calls(source, statement.eager)
                    self._follow_called(source, statement)

    def _follow_called(self, source: SlicedModule, statement: Statement) -> None:
        called, node = self._called_at_import, statement.node
        # A lazy package's `__getattr__` serves the imports of other modules.
        is_called = not called.isdisjoint(statement.binds) or "__getattr__" in statement.binds
        bases = _last_words(map(dotted_name, getattr(node, "bases", ())))
        if is_called:
            called |= bases
            if isinstance(node, AssignmentNode):
                called |= {path[-1] for path, _ in statement.eager.uses}
        is_special = any(map(_IS_SPECIAL_BASE.fullmatch, bases))
        for method, body in statement.bodies.items():
            is_dunder = method.startswith("__")
            if body not in self._seen and (
                (is_called and method in ("", *_MAKING))
                or (method in called and not is_dunder)
                or (method in self._read_at_import and _is_property(statement, method))
                or method in _DEFINING
                or (is_special and is_dunder)
            ):
                self._slicer.resume(body)
                self._note_calls(source, body)

    def _note_calls(self, source: SlicedModule, code: CodeUses) -> None:
        if code not in self._seen:
            self._seen.add(code)
            self._read_at_import |= code.attributes
            self._called_at_import |= _last_words([*code.calls, *map(source.resolve, code.calls)])


def _is_property(statement: Statement, method: str) -> bool:
    names = (name for each in definitions_of(statement, method) for name in decorator_names(each))
    return any(name.endswith("property") for name in names)


def _words_of_use(source: SlicedModule, path: AccessPath) -> list[str]:
    return [*path, source.resolve(path[0]).rpartition(".")[2]]


def _last_words(names: Iterable[str | None]) -> set[str]:
    return {name.rpartition(".")[2] for name in names if name}


def without_bodies(text: str, left_out: Iterable[Postponed]) -> str:
    """Each of these functions raises instead. Every line of `text` keeps its number."""
    lines = split_lines(text)
    for source, statement, method, _ in left_out:
        name = ".".join(filter(None, [source.name, *statement.binds, method]))
        for function in definitions_of(statement, method):
            first, end = function.body[0], function.end_lineno or 0
            if not all(isinstance(each, ast.Pass) or is_docstring(each) for each in function.body):
                # A decorator may fill in the docstring, and fail for want of one.
                if function.decorator_list and is_docstring(first):
                    first = function.body[1]
                start = min(n.lineno for n in [first, *getattr(first, "decorator_list", ())]) - 1
                head = lines[start].encode(errors="surrogateescape")[: first.col_offset]
                stub = head.decode(errors="surrogateescape") + _LEFT_OUT.format(
                    _ADVICE.format(name)
                )
                lines[start:end] = [stub + "\n", *["\n"] * (end - start - 1)]
    return "".join(lines)
