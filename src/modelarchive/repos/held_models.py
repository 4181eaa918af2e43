"""A module whose variable is the model that `build=` names. A state dict has its weights."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from functools import cached_property

from modelarchive.report.doubts import HERE, Doubt
from modelarchive.repos.modules import RepoModule, TrainingScript, trains
from modelarchive.syntax.imports import is_main_guard
from modelarchive.syntax.nodes import DefinitionNode, dotted_name, in_scope
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, Statement

#: What a training loop does to a model, and loading a state dict undoes or repeats.
_TRAINING_METHODS = frozenset(
    {"train", "eval", "zero_grad", "load_state_dict", "to", "cuda", "cpu"}
)


def is_variable(source: RepoModule, name: str) -> bool:
    return bool(source.binders(name)) and not (
        source.is_definition(name) or source.imports_binding(name)
    )


def is_bound_only_when_run(module: RepoModule, script: TrainingScript, name: str) -> bool:
    """Whether `name` gets its value under `if __name__ == "__main__"`, and nowhere else."""
    return is_variable(script, name) and all(is_main_guard(s.node) for s in module.binders(name))


class HoldingModule(RepoModule):
    variable: str

    def _analyse(self, node: ast.stmt) -> list[Statement]:
        """Weights that the source loads would be replaced, and their file may be gone."""
        return [Statement(node, node)] if self._loads_weights(node) else super()._analyse(node)

    def is_harmless(self, statement: Statement, own: Collection[str]) -> bool:
        return super().is_harmless(statement, own) and not self._loads_weights(statement.node)

    def _loads_weights(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(value=ast.Call(func=function)):
                return dotted_name(function) == f"{self.variable}.load_state_dict"
        return False


class HoldingScript(HoldingModule, TrainingScript):
    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        kept = super().providers(path, ring, deferred)
        if path[0] == self.variable and self.variable in self.unsettled:
            del self.unsettled[self.variable]
            setting = [*self.binders(path[0]), *filter(self._alters, self.changers(path[0]))]
            if left_out := [each for each in setting if each not in kept]:
                self.unsettled[self.variable] = left_out[0]
        return kept

    def _alters(self, statement: Statement) -> bool:
        """Whether it does more to the model than to train it."""
        return _assigns_into(statement, {self.variable}) or any(
            name == self.variable and rest and rest.rpartition(".")[2] not in _TRAINING_METHODS
            for changed in statement.changes
            for name, _, rest in [changed.partition(".")]
        )

    def doubts_about_edits(self, kept: Collection[Statement]) -> Iterator[Doubt]:
        """What edits the model under another name is left out, with the rest of the script."""
        names = {self.variable}
        for statement in self.statements:
            if isinstance(statement.node, DefinitionNode) or trains(self, statement):
                continue
            if names.isdisjoint(path[0] for path, _ in statement.eager.uses):
                continue
            if _takes_a_part(statement):
                names |= statement.binds
            is_handed_on = any(each.partition(".")[0] in names for each in statement.eager.passed)
            is_edit = _assigns_into(statement, names) or (
                is_handed_on and any(map(self._may_edit, statement.eager.calls))
            )
            if is_edit and statement not in kept:
                yield Doubt(
                    self.place(statement.node.lineno),
                    f"{HERE} may change the model in {self.variable}, and is not run. If it does, "
                    "make the model in a function, and give build= a call of that.",
                )

    def _may_edit(self, called: str) -> bool:
        is_own = called.partition(".")[0] in self._own_functions
        return is_own or self.resolve(called).startswith("torch.nn.utils.")

    @cached_property
    def _own_functions(self) -> set[str]:
        return {
            name
            for name in self.names()
            if self.is_definition(name)
            or any(self._exists(entry.top_level) for entry in self.imports_binding(name))
        }


def _takes_a_part(statement: Statement) -> bool:
    """Whether what it binds may be a layer, as `for layer in net` and `head = net[2]` do."""
    node = statement.node
    return not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Call))


def _assigns_into(statement: Statement, names: Collection[str]) -> bool:
    return any(
        isinstance(part, ast.Name) and part.id in names
        for node in in_scope([statement.node])
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        for part in ast.walk(node.value)
    )
