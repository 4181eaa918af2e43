"""`build=`: a whole model from a state dict and the source that made it.

`add_source` runs before the hooks, so that they migrate the source. `build_model` runs after.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelarchive.contents import Contents
from modelarchive.environment.installed import locate
from modelarchive.errors import MigrationError
from modelarchive.graph.nodes import Global, Graph, Name, expect_items
from modelarchive.report import Report
from modelarchive.repos import find_source
from modelarchive.repos.hints import Hints
from modelarchive.state_dicts.candidates import Place, spelled, state_dicts_in
from modelarchive.state_dicts.recipe import Recipe
from modelarchive.util.text import counted

if TYPE_CHECKING:
    from modelarchive.hooks.engine import Guess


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
    #: The guesses about releases that made a difference to the weights.
    guesses: tuple[Guess, ...] = ()


def add_source(contents: Contents, build: str, hints: Hints, report: Report) -> None:
    """Reduce `contents` to its state dicts and the source of `build`. Nothing runs."""
    recipe = Recipe.parse(build)
    candidates = state_dicts_in(contents.graph)
    if not candidates:
        raise MigrationError(
            "build= needs a state dict, and the file holds none.",
            remedy="If it holds a whole model, leave build= out.",
        )
    places = contents.checkpoint_places = {spelled(place): place for place in candidates}
    contents.graph = Graph({name: candidates[place] for name, place in places.items()})
    contents.original_graph = None
    find_source(contents, hints, report, building=recipe.names(), strings=recipe.strings())
    home = next((key for key, c in contents.codebases.items() if recipe.module in c.modules), None)
    if home is None and locate(recipe.module) is None:
        raise MigrationError(
            f"build= names the module {recipe.module}, which is not in source= or on sys.path.",
            remedy="Pass source= with the folder from which that module was imported.",
        )
    contents.graph.root = [Global(Name(recipe.module, "", home)), contents.graph.root]


def build_model(contents: Contents, build: str, report: Report) -> Built:
    """Make the model, load the weights into it, and capture it."""
    from modelarchive.capture import capture
    from modelarchive.restore.build import Builder
    from modelarchive.state_dicts.hooked.classes import Classes
    from modelarchive.state_dicts.loading import load
    from modelarchive.state_dicts.making import Making
    from modelarchive.state_dicts.weights import choose

    def new_builder() -> Builder:
        return Builder(contents.codebases, map_location="cpu")

    recipe, builder = Recipe.parse(build), new_builder()
    home, state_dicts = expect_items(contents.graph.root)
    importing = Graph(home, contents.graph.setup)
    making = Making(
        recipe, lambda: builder.build(importing), lambda: new_builder().build(importing)
    )
    model, candidates = making.model, builder.build(Graph(state_dicts))
    doubts = making.doubts()
    report.warnings += doubts
    classes = Classes(contents)
    fit = choose(model, candidates, classes, report)
    loaded = load(model, fit, classes, report)
    contents.history.doubts += [*doubts, *loaded.doubts]
    model.eval()
    place = fit.place
    report.notes.append(
        f"Built {build} with {counted(len(candidates[place]), 'tensor')} from "
        f"{place or 'the file'}, in evaluation mode."
        + (" The rest of the checkpoint is left out." if place else "")
    )
    built = capture(model, carry=True, report=report)
    built.origin, built.metadata = contents.origin, contents.metadata
    built.history.applied |= loaded.applied
    built.history.doubts += contents.history.doubts
    steps, guesses = contents.checkpoint_places[place], tuple(classes.run.guesses)
    return Built(built, recipe.module, making.expression, steps, fit.keys, guesses)
