"""Which methods of a class can run although no code names them."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import Statement, Use

if TYPE_CHECKING:
    from modelarchive.syntax.slicing.slicer import Slicer

_COSMETIC = ("__repr__", "__str__", "__format__", "__dir__")
CONSTRUCTORS = ("__init__", "__post_init__")
#: These bases call no private method of a subclass that it would have a reason to define.
_PLAIN_BASES = re.compile(
    r"(.*\.)?(Module(List|Dict)?|Sequential|Function|ABC|object|Generic|Enum|\w*[dD]ict)"
)


class Methods:
    def __init__(self, slicer: Slicer, builds: bool) -> None:
        self._slicer, self._builds = slicer, builds
        self._ancestries: dict[Statement, list[Statement | str]] = {}

    def entry_ring(self, source: SlicedModule, statement: Statement, method: str, use: Use) -> Ring:
        """The ring from which a method is entered although no code names it as an attribute."""
        if source.is_rationed and use and method == "__post_init__" and Use.CONSTRUCTS not in use:
            return Ring.PUBLIC  # `dataclasses.replace` runs it.
        if method in CONSTRUCTORS:
            return Ring.FORWARD if Use.CONSTRUCTS in use else Ring.CONSTRUCTOR if use else Ring.NONE
        if source.is_rationed and method in _COSMETIC:
            return Ring.PUBLIC if use else Ring.NONE
        is_special = method.startswith("__") and method.endswith("__")
        if is_special or method in ("", "forward", "backward", "setup_context"):
            return Ring.FORWARD if use else Ring.NONE
        # The class body may give it another name, as in `forward = _forward`.
        if ((method,), None) in statement.frame and use:
            return Ring.FORWARD
        is_held = Use.HELD in use or (self._builds and Use.CONSTRUCTS in use)
        ring = Ring.CONSTRUCTOR if statement.bodies[method].is_class_method else Ring.PUBLIC
        if is_held and not method.startswith("_"):
            return ring
        if source.is_rationed and use and self._slicer.is_spelled(method):
            return ring
        # A decorator, a library's base class or `getattr(self, name)` may call any method.
        is_hidden = use and (
            self._is_open(source, statement)
            or any(
                self._slicer.find(source.resolve(path[0]).partition(".")[0])
                or source.is_definition(path[0])
                for path, _ in statement.bodies[method].header
                if method.startswith("_")
            )
        )
        return ring if is_hidden else Ring.NONE

    def _ancestry(self, source: SlicedModule, statement: Statement) -> list[Statement | str]:
        """A class and its ancestors: the user's by their statements, and any others by name."""
        if statement not in self._ancestries:
            found = self._ancestries[statement] = [statement]
            node = statement.node
            for base in (
                self._slicer.names.bases(source.scopes, node) if type(node) is ast.ClassDef else ()
            ):
                module, _, name = base.rpartition(".")
                if home := source if module == source.name else self._slicer.find(module):
                    found += [each for s in home.binders(name) for each in self._ancestry(home, s)]
                else:
                    found.append(base)
        return self._ancestries[statement]

    def _is_open(self, source: SlicedModule, statement: Statement) -> bool:
        return any(
            not _PLAIN_BASES.fullmatch(each)
            if isinstance(each, str)
            else any(body.picks_methods for body in each.bodies.values())
            for each in self._ancestry(source, statement)
        )

    def may_construct(self, source: SlicedModule, statement: Statement, member: str) -> bool:
        own = [each for each in self._ancestry(source, statement) if not isinstance(each, str)]
        return any(
            each.bodies[member].constructs_own_class for each in own if member in each.bodies
        )
