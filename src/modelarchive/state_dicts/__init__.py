"""`build=`: a whole model from a state dict and the source that made it.

`add_source` runs before the hooks, so that they migrate the source. `build_model` runs after.
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import NamedTuple

from modelarchive.contents import Contents
from modelarchive.environment.installed import locate
from modelarchive.errors import MigrationError
from modelarchive.graph.nodes import Global, Graph, Name
from modelarchive.report import Report
from modelarchive.repos import find_source
from modelarchive.repos.hints import Hints
from modelarchive.state_dicts.candidates import Place, spelled, state_dicts_in
from modelarchive.util.text import counted


@dataclass(frozen=True)
class Built:
    """A model that `build=` made, and what it takes to make the same one elsewhere."""

    contents: Contents
    module: str
    #: Its value in the namespace of `module` is the model. A bare class has gained its `()`.
    expression: str
    #: Where the chosen state dict is in the checkpoint.
    place: Place
    #: Each of its keys, without the prefixes that were dropped, and before any hook.
    keys: dict[str, str]


class _Recipe(NamedTuple):
    module: str
    call: ast.Call

    @classmethod
    def parse(cls, build: str) -> _Recipe:
        module, _, expression = build.partition(":")
        module = re.sub(r"[/\\]", ".", re.sub(r"^\./|\.(py|ipynb)$", "", module.strip()))
        try:
            call = ast.parse(expression.strip(), mode="eval").body
        except SyntaxError:
            call = None
        if isinstance(call, ast.Name | ast.Attribute):
            call = ast.copy_location(ast.Call(call, [], []), call)
        if not isinstance(call, ast.Call) or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", module):
            raise ValueError(
                f'build={build!r} is not a module and a call, as "models.net:Net(depth=50)".'
            )
        return cls(module, call)

    def names(self) -> list[Name]:
        """What the call reads from its module, the thing called first."""
        nodes = [*ast.walk(self.call.func), *ast.walk(self.call)]
        return [Name(self.module, node.id) for node in nodes if isinstance(node, ast.Name)]


def add_source(contents: Contents, build: str, hints: Hints, report: Report) -> None:
    """Reduce `contents` to its state dicts and the source of `build`. Nothing runs."""
    recipe = _Recipe.parse(build)
    candidates = state_dicts_in(contents.graph)
    if not candidates:
        raise MigrationError(
            "build= needs a state dict, and the file holds none.",
            remedy="If it holds a whole model, leave build= out.",
        )
    places = contents.checkpoint_places = {spelled(place): place for place in candidates}
    contents.graph = Graph({name: candidates[place] for name, place in places.items()})
    contents.original_graph = None
    constants = (getattr(node, "value", None) for node in ast.walk(recipe.call))
    strings = [value for value in constants if isinstance(value, str)]
    find_source(contents, hints, report, building=recipe.names(), strings=strings)
    home = next((key for key, c in contents.codebases.items() if recipe.module in c.modules), None)
    if home is None and locate(recipe.module) is None:
        raise MigrationError(
            f"build= names the module {recipe.module}, which is not in source= or on sys.path.",
            remedy="Pass source= with the folder from which that module was imported.",
        )
    contents.graph.root = [Global(Name(recipe.module, "", home)), contents.graph.root]


def build_model(contents: Contents, build: str, report: Report) -> Built:
    """Run the call, load the weights into what it makes, and capture that."""
    from modelarchive.capture import capture
    from modelarchive.hooks.engine import module_hooks_due
    from modelarchive.restore.build import Builder
    from modelarchive.state_dicts.making import differing_between, make
    from modelarchive.state_dicts.weights import load_best

    module, candidates = Builder(contents.codebases, map_location="cpu").build(contents.graph)
    recipe = _Recipe.parse(build)
    call = recipe.call
    model = make(module, call, seed=0)
    if drawn := differing_between(model, lambda: make(module, call, seed=1)):
        doubt = (
            f"The constructor draws {', '.join(drawn)} at random, and no state dict holds "
            f"{'it' if len(drawn) == 1 else 'them'}. Outputs that depend on that are not the old."
        )
        contents.history.doubts.append(doubt)
        report.warnings.append(doubt)
    skipped = [
        f"The hook {hook.id} was not given the state dict, which holds no instance of its class. "
        "If it renames or changes weights, convert them in the same way first."
        for hook in module_hooks_due(contents.history, {type(m) for m in model.modules()})
    ]
    try:
        fit = load_best(model, candidates, report)
    except MigrationError as error:
        raise MigrationError(error.summary, [*error.problems, *skipped], error.remedy) from None
    contents.history.doubts += skipped
    report.warnings += skipped
    model.eval()
    place = fit.place
    report.notes.append(
        f"Built {build} with {counted(len(candidates[place]), 'tensor')} from "
        f"{place or 'the file'}, in evaluation mode."
        + (" The rest of the checkpoint is left out." if place else "")
    )
    built = capture(model, carry=True, report=report)
    built.origin, built.metadata = contents.origin, contents.metadata
    built.history.doubts += contents.history.doubts
    return Built(
        built, recipe.module, ast.unparse(call), contents.checkpoint_places[place], fit.keys
    )
