"""Gets the model that `build=` names: by a call, or from a variable."""

from __future__ import annotations

import ast
import copy
import traceback
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Any

import torch

from modelarchive.errors import MigrationError
from modelarchive.state_dicts.draws import differing_between, seeded, streams, unsaved_numbers
from modelarchive.state_dicts.recipe import Recipe


class Making:
    """`import_again` runs the archived modules anew, apart from those of `first_import`."""

    def __init__(
        self,
        recipe: Recipe,
        first_import: Callable[[], ModuleType],
        import_again: Callable[[], ModuleType],
    ) -> None:
        self._import_again = import_again
        #: Its value in the module is the model.
        self.expression = ast.unparse(recipe.expression)
        with seeded(0):
            before = streams()
            self._module = first_import()
            self._import_draws = streams() != before
        found, is_call = self._value(self._module, 0), isinstance(recipe.expression, ast.Call)
        if not is_call and not isinstance(found, torch.nn.Module) and callable(found):
            self.expression, is_call = f"{self.expression}()", True
            found = self._value(self._module, 0)
        if not isinstance(found, torch.nn.Module):
            raise MigrationError(
                f"{self.expression} {'makes' if is_call else 'is'} a {type(found).__name__}, "
                "not a torch.nn.Module.",
                remedy="Give build= a call that returns the model alone, or a variable that "
                "holds it.",
            )
        self._found = found
        # A variable that outlives our imports is the caller's too, and must keep its weights.
        is_callers = not is_call and self._other is found
        self.model: torch.nn.Module = copy.deepcopy(found) if is_callers else found

    def _value(self, module: ModuleType, seed: int) -> Any:
        try:
            with seeded(seed):
                return eval(self.expression, dict(vars(module)))
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{frame.name}, line {frame.lineno}: " if frame.line else ""
            raise MigrationError(
                f"{self.expression} failed.",
                [f"{where}{type(error).__name__}: {error}"],
                "Give build= the call that made the model, with the arguments that it had, or "
                "the variable that holds it.",
            ) from error

    def doubts(self) -> list[str]:
        """What is lost for having been drawn at random. Ask before the weights are loaded."""
        if not (unsaved := unsaved_numbers(self._found)):
            return []
        other = self._other
        doubts = []
        if drawn := differing_between(self._found, other):
            doubts.append(
                f"The constructor draws {', '.join(drawn)} at random, and no state dict holds "
                f"{'it' if len(drawn) == 1 else 'them'}. Outputs that depend on that will differ "
                "from the old ones."
            )
        shared = self._shared_with(other)
        if untested := [name for name in unsaved if name.rpartition(".")[0] in shared]:
            doubts.append(
                f"No state dict holds {', '.join(untested)}, and {self.expression} cannot be made "
                "a second time to see whether that is drawn at random. If it is, outputs that "
                "depend on it will differ from the old ones."
            )
        return doubts

    @cached_property
    def _other(self) -> torch.nn.Module:
        """The model under another seed. What an import made takes a second import."""
        other: torch.nn.Module = self._value(self._module, 1)
        if not self._import_draws and not self._shared_with(other):
            return other
        try:
            with seeded(1):
                module = self._import_again()
            other = self._value(module, 1)
        except MigrationError:
            pass  # It may register a name with a library, which takes each only once.
        return other

    def _shared_with(self, other: torch.nn.Module) -> set[str]:
        """The submodules that are the very same objects in `other`."""
        others = set(map(id, other.modules()))
        return {name for name, layer in self._found.named_modules() if id(layer) in others}
