"""Whether two states of a program have the same code for some of its names."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Collection, Iterator

from modelarchive.syntax.nodes import DefinitionNode, FunctionNode, is_docstring, parameters
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.slicer import Find, Slicer
from modelarchive.syntax.slicing.statements import Statement


class Sameness:
    """`may_be_called` tells whether a method that only their class has could replace another."""

    def __init__(self, ours: Find, theirs: Find, may_be_called: Callable[[str], bool]) -> None:
        self._ours, self._theirs, self._may_be_called = Slicer(ours), Slicer(theirs), may_be_called

    def differing(self, module: str, reached: Collection[str]) -> Iterator[str]:
        """`reached` has the module's names that matter, and its methods as `Block.forward`."""
        ours, theirs = self._ours.find(module), self._theirs.find(module)
        for name in sorted(name for name in reached if "." not in name and name != "__all__"):
            methods = {each.partition(".")[2] for each in reached if each.startswith(f"{name}.")}
            if not (ours and theirs and self._is_same_name(ours, theirs, name, methods)):
                yield f"{module}.{name}"

    def _is_same_name(
        self, ours: SlicedModule, theirs: SlicedModule, name: str, methods: set[str]
    ) -> bool:
        old, new = ([*each.binders(name), *each.changers(name)] for each in (ours, theirs))
        if theirs.stars() or ours.stars():
            dotted = f"{ours.name}.{name}"
            if self._ours.names.follow(dotted).name != self._theirs.names.follow(dotted).name:
                return False
        if old and all(isinstance(each.node, ast.Import) for each in old):
            # `import a.b` and `import a.c` both bind `a`, and only those in use are ours.
            return {outline(each.node) for each in old} <= {outline(each.node) for each in new}
        return len(old) == len(new) and all(
            outline(self._without_idle(one, one, methods))
            == outline(self._without_idle(other, one, methods))
            for one, other in zip(old, new, strict=True)
        )

    def _without_idle(self, statement: Statement, ours: Statement, methods: set[str]) -> ast.stmt:
        """A class, less the methods that the model does not reach and could not come to."""
        node = statement.node
        if not isinstance(node, ast.ClassDef):
            return node

        def matters(member: ast.stmt) -> bool:
            if not isinstance(member, FunctionNode) or member.name in methods:
                return True
            is_new = member.name not in ours.bodies
            return is_new and member.name != "__init__" and self._may_be_called(member.name)

        node = copy.copy(node)
        node.body = list(filter(matters, node.body))
        return node


def outline(node: ast.stmt) -> str:
    """What a statement does: its layout, comments, docstrings and plain annotations aside."""
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, DefinitionNode):
            part.body = [
                each for each in part.body if not (is_docstring(each) or isinstance(each, ast.Pass))
            ]
        # A decorator may act on annotations.
        if isinstance(part, FunctionNode) and not part.decorator_list:
            part.returns = None
            for parameter in parameters(part):
                parameter.annotation = None
    return ast.dump(node)
