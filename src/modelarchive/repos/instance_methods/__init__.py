"""Recovers the methods that were replaced on an instance, as by `types.MethodType`.

Pickle stores a bound method as `getattr(instance, name)`, which finds only what the class has. If
the source shows which function was bound, a factory that binds it again is added to that module.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from modelarchive.graph.nodes import Graph, Node, Object, Tensor, attributes_of, installed
from modelarchive.graph.places import places
from modelarchive.report.doubts import ADVICE, HERE, Doubt
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.instance_methods.candidates import Candidate, Candidates, class_of_self
from modelarchive.repos.instance_methods.factories import Factory, Unrecoverable
from modelarchive.repos.instance_methods.functions import Function, Program
from modelarchive.repos.instance_methods.patches import BINDS, Patch, patches_in
from modelarchive.repos.instance_methods.saved import SavedMethod, methods_in
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.slicer import Slicer

_REMEDY = (
    f"{ADVICE}, pass source= with the one place that binds it, or migrate the model's state dict "
    "with build=."
)


class Recovery:
    """Edits the graph. `slicer` has followed it, so its classes' modules are settled."""

    def __init__(self, graph: Graph, slicer: Slicer, folders: SourceFolders) -> None:
        self._graph, self._slicer, self._folders = graph, slicer, folders
        self._program = Program(slicer.find)
        #: The text to add to each module.
        self.additions: dict[str, str] = {}
        self.doubts: list[Doubt] = []
        self.notes: list[Doubt] = []
        self._factories: dict[tuple[str, str], str] = {}
        self._patches, self._namesakes = cache(self._patches_for), cache(self._functions_named)
        self._patches_in = cache(lambda module: patches_in(module, self._program.names))

    def run(self) -> bool:
        """False if the graph holds no bound method."""
        methods = methods_in(self._graph)
        # All are judged first, since each is evidence about the others.
        judged = [(method, *self._judge(method)) for method in methods]
        for method, candidates, found in judged:
            try:
                self._recover(method, candidates, found)
            except Unrecoverable as reason:
                self._give_up(method, candidates.is_lacking, str(reason))
        return bool(methods)

    def _judge(self, method: SavedMethod) -> tuple[Candidates, list[Candidate]]:
        candidates = Candidates(method, self._program)
        if not (candidates.is_suspect or method.attribute):
            return candidates, []
        return candidates, candidates.among(self._patches(method.attribute), self._namesakes)

    def _recover(self, method: SavedMethod, candidates: Candidates, found: list[Candidate]) -> None:
        if self._unmangle(method):
            return
        is_own = [each.patch.how == "own" for each in found]
        if not candidates.is_suspect and all(is_own):
            self._pin(method)
            return
        if not found:
            raise Unrecoverable("the source does not show which function that was")
        if len(found) > 1:
            listed = ", ".join(dict.fromkeys(map(self._place_of, found)))
            raise Unrecoverable(f"it may be from any of {listed}")
        patch, owner = found[0].patch, method.owner
        if patch.how != "own":
            method.node.maker, method.node.args = self._factory(method, found[0]), (owner,)
            message = f"Recovered the method {HERE} from {self._place_of(found[0])}."
            self.notes.append(Doubt(self._place(method), message))
        elif candidates.is_lacking and self._program.has(owner, vars(patch.function)["attr"]):
            method.node.args = (owner, vars(patch.function)["attr"])
        elif candidates.is_lacking or class_of_self(patch.module, patch.target) is None:
            raise Unrecoverable("the source does not show which function that was")

    def _unmangle(self, method: SavedMethod) -> bool:
        """A private method is saved under the name that its class statement spells."""
        name = method.name
        if name.startswith("__") and not name.endswith("__"):
            for module, cls in self._program.lineage(method.owner):
                if name in module.table[cls]:
                    method.node.args = (method.owner, f"_{cls.name.lstrip('_')}{name}")
                    return True
        return False

    def _pin(self, method: SavedMethod) -> None:
        """It was taken before an attribute hid it, and `getattr` may now find that attribute."""
        if method.name in attributes_of(method.owner) and method.holder is not method.owner:
            function = Object(installed("builtins", "getattr"), (method.owner.maker, method.name))
            method.node.maker = installed("types", "MethodType")
            method.node.args = (function, method.owner)

    def _factory(self, method: SavedMethod, candidate: Candidate) -> Node:
        patch, function, is_by_name = candidate
        module = function.module if function and is_by_name else patch.module
        source = self._slicer.find(module.name)
        if source is None or source.scopes is not module or (is_by_name and function is None):
            raise Unrecoverable(
                f"{self._place_of(candidate)} does not show which function that was"
            )

        def is_plain_method(name: str) -> bool:
            is_hidden = name != method.attribute and name in attributes_of(method.owner)
            return bool(self._program.has(method.owner, name)) and not is_hidden

        def text(name: str) -> str:
            instance = None if is_by_name else patch.instance
            factory = Factory(module, source.raw_text, patch.node, instance, is_plain_method)
            if patch.how == "super":
                return factory.inheriting(_class_above(patch), method.name, name)
            if function and is_by_name and isinstance(function.node, ast.FunctionDef):
                return factory.binding_definition(function.node, name)
            return factory.binding(patch.function, name)

        try:
            key = module.name, text("")
        except Unrecoverable as reason:
            raise Unrecoverable(f"it is from {self._place_of(candidate)}, but {reason}") from None
        if key not in self._factories:
            name = f"_bind_{(method.attribute or 'method').strip('_')}"
            name = name if name.isidentifier() else "_bind_method"
            while name in module.variables or name in self._factories.values():
                name += "_"
            self._factories[key] = name
            self.additions[module.name] = self.additions.get(module.name, "") + text(name)
        return installed(module.name, self._factories[key])

    def _give_up(self, method: SavedMethod, is_lacking: bool, reason: str) -> None:
        result, holder = "The class's own runs instead", method.holder
        if is_lacking:
            result = "The class has no such function, so the model cannot be loaded"
        if is_lacking and holder is not None:
            result = "The class has no such function, so it is left out"
            state = attributes_of(holder)
            for attribute in [key for key, value in state.items() if value is method.node]:
                del state[attribute]
        message = (
            f"The method {HERE} was set on the instance. The file has only its name, and {reason}. "
            f"{result}, and outputs may differ.{_REMEDY}"
        )
        self.doubts.append(Doubt(self._place(method), message))

    @cached_property
    def _places(self) -> dict[Object | Tensor, str]:
        return places(self._graph)

    def _place(self, method: SavedMethod) -> str:
        holder = self._places.get(method.holder or method.owner, "")
        return f"{holder}.{method.attribute or method.name}".lstrip(".")

    def _place_of(self, candidate: Candidate) -> str:
        patch, function, is_by_name = candidate
        module, node = function if function and is_by_name else (patch.module, patch.node)
        source = self._slicer.find(module.name)
        return source.place(vars(node)["lineno"]) if source else module.name

    def _modules(self, test: Callable[[str], object]) -> Iterator[Scopes]:
        """Those whose text passes: the model's own, and any other in the source."""
        reached = [each for each in self._slicer.reached if test(each.raw_text)]
        files = {each.file for each in self._slicer.reached}
        others = self._folders.mentioning(lambda text: bool(test(text)), in_libraries=True)
        found = [self._slicer.find(name) for name, each in others if each.file not in files]
        sources: list[SlicedModule] = [*reached, *filter(None, found)]
        return (source.scopes for source in dict.fromkeys(sources))

    def _patches_for(self, attribute: str) -> list[Patch]:
        assigns = re.compile(rf"\.{re.escape(attribute)}\s*=[^=]|{BINDS.pattern}")
        return [
            each for module in self._modules(assigns.search) for each in self._patches_in(module)
        ]

    def _functions_named(self, name: str) -> list[Function]:
        return [
            Function(module, node)
            for module in self._modules(re.compile(rf"\bdef\s+{re.escape(name)}\b").search)
            for node in module.nodes
            if isinstance(node, ast.FunctionDef) and node.name == name
            if not isinstance(module.scope_of(node), ast.ClassDef)
        ]


def _class_above(patch: Patch) -> ast.ClassDef:
    """The class that a patch's `super()` starts after."""
    around = patch.module.enclosing_class(patch.node)
    arguments = [ast.unparse(each) for each in vars(patch.function)["value"].args]
    if around is None or arguments not in ([], [around[0].name, "self"]):
        raise Unrecoverable("it calls super() for another class or object")
    return around[0]
