"""What no hook covers: names that are gone, and libraries that are absent or have moved on."""

from __future__ import annotations

import re
from collections import defaultdict

from modelarchive.carried import requirements
from modelarchive.contents import Contents
from modelarchive.environment.installed import is_platform
from modelarchive.environment.pandas_moves import as_pandas_reads
from modelarchive.environment.well_known import WELL_KNOWN, can_be_fetched, fetch_argument
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Graph, Name, Object, reductions_in
from modelarchive.graph.places import places
from modelarchive.graph.walk import globals_in, walk
from modelarchive.hooks.engine.evidence import Mention
from modelarchive.hooks.engine.suggestions import Suggestions
from modelarchive.hooks.objects.graph import member_named
from modelarchive.hooks.objects.succession import dotted
from modelarchive.hooks.registry import FOUNDATIONS, registered
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.targets import OPS, last_part, op_spelling, top_level
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.releases import Stack, library_name
from modelarchive.report import add_once
from modelarchive.report.doubts import Doubt
from modelarchive.syntax.imports import lineage
from modelarchive.util.text import closest

_NOT_FETCHED = re.compile(r"\S+ was not fetched|Nothing of .* was fetched")


def remedy(run: Run, contents: Contents) -> str:
    names = (node.name for graph in contents.graphs() for node in globals_in(graph))
    outside = (n for n in names if n.codebase is None and n.module != FORMAT_MODULE)
    tops = [
        top_level(name.module)
        for name in outside
        if not is_platform(name.module) and name.module != "__main__"
        if run.libraries.is_gone(dotted(name)) or run.libraries.lacks_module(name.module)
    ]
    known = [
        top
        for top in tops
        if top in WELL_KNOWN or (run.libraries.library_of(top) and can_be_fetched(top))
    ]
    # A module of the user's own may have a stranger's namesake on the index.
    fetch = fetch_argument(known) if known else 'fetch=["<its name>"]'
    advice = (
        "Register a hook that translates each to torch."
        if run.framework
        else "For your own code, pass source= with the folder, script or notebook that defines "
        f"it.\nFor a library, install it, or pass {fetch} to download and archive the release "
        "that fits. If the name has changed, register a hook that says what it has become."
    )
    tensors = (
        'To go on without it, load(missing="keep") gives everything else, and '
        "modelarchive.open() gives the tensors."
    )
    unfetched = [s for s in [*run.report.warnings, *run.report.notes] if _NOT_FETCHED.match(s)]
    return "\n".join(filter(None, [*unfetched, advice, tensors, requirements.advice(contents)]))


def is_missing(name: Name, run: Run, codebases: Codebases) -> bool:
    if name.module == FORMAT_MODULE:
        return False
    if name.codebase is None:
        name = as_pandas_reads(name)
        return run.libraries.is_gone(dotted(name)) or run.libraries.lacks_module(name.module)
    return codebases.lacks(name.codebase, str(name))


def check_graph(graph: Graph, names: list[Name], run: Run, codebases: Codebases) -> list[str]:
    """A problem for each of `names` that the graph still needs and that nothing provides."""
    missing = {name for name in names if is_missing(name, run, codebases)}
    if not missing:
        return []
    instances, held = defaultdict(list), set()
    where = places(graph)
    # What a reducer made of an object is not used while its library's copy is.
    unused = set(reductions_in(graph))
    for node in walk(graph, stop=lambda node: type(node) is Object and node in unused):
        if type(node) is Object and node.maker_name in missing:
            instances[node.maker_name].append(where.get(node) or "(root)")
        held.add(node.name if type(node) is Global else member_named(node))
    problems = []
    for name in sorted(missing & held, key=str):
        found = instances[name]
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        at = f" (at {found[0]}{more})" if found else ""
        if run.framework:
            problems.append(f"{name}{at} has no translation.")
        else:
            problems.append(f"{name}{at} cannot be found: {_reason(name, run)}.")
        if name.codebase is None and (run.framework or run.libraries.find(dotted(name)).module):
            Suggestions(run).for_a_lost_name(dotted(name), is_class=bool(found))
    return problems


def _reason(name: Name, run: Run) -> str:
    if name.codebase is not None:
        is_carried = top_level(name.module) in run.libraries.carried
        return f"the {'release that was taken' if is_carried else 'source'} does not define it"
    top = top_level(name.module)
    if top == "__main__":
        return "it was defined in the script or notebook that saved the file"
    if not run.libraries.find(dotted(name)).module:
        return f"there is no module named {top}"
    library = run.libraries.library_of(top)
    version = library and run.libraries.version(library)
    return (
        f"it is not in {library} {version}" if version else f"it is not in the {top} that is found"
    )


def doubt_about(mention: Mention, run: Run, contents: Contents, is_archived: bool) -> Doubt:
    """Say what is gone, and suggest a hook for it."""
    if mention.compiled:
        advice = "That line fails if it runs. A hook can replace it."
        return Doubt(mention.place, f"{mention.compiled}, which no archive can carry. {advice}")
    home = run.libraries.find(mention.name).module
    # Name the first part that is gone, unless that is a module whose members went apart.
    parts = lineage(mention.name)[-1 if home and mention.is_called else 0 :]
    name = next(filter(run.libraries.is_gone, parts), mention.name)
    if is_archived:
        message = f"{mention.name} is not in the source. Pass a source= that has it"
    elif not run.libraries.find(name).module:
        saved = requirements.saved_release(contents, name)
        action = f"Install {saved}" if saved else "Install it, or pass its folder as source="
        if saved or top_level(name) in WELL_KNOWN:
            action += f", or migrate with {fetch_argument([top_level(name)])}"
        message = f"{name} is not installed. {action}"
    elif name.startswith(OPS) and not run.libraries.is_gone(name):
        message = f"{op_spelling(name)} is not registered. Import its library before you load"
    else:
        message = f"{op_spelling(name)} is gone, and nothing is known to replace it"
        if saved := requirements.saved_release(contents, name):
            message += f". It was saved with {saved}"
        if not is_platform(name) and can_be_fetched(top_level(name)):
            message += f". {fetch_argument([top_level(name)])} carries a release that has it"
        Suggestions(run).for_a_lost_name(name, last_part(name)[0].isupper(), mention.is_called)
    return Doubt(mention.place, f"{message}. That line fails if it runs.")


def untranslated(gone: list[Mention], run: Run) -> list[str]:
    """A problem for each call that is left of another framework. A traced graph runs them all."""
    calls = {mention.name: mention.place for mention in reversed(gone) if mention.is_called}
    for name in calls:
        Suggestions(run).for_a_lost_name(name, is_class=False, is_called=True)
    return [f"{place}: {op_spelling(name)} has no translation." for name, place in calls.items()]


def check_pins(pins: Stack, contents: Contents, run: Run) -> None:
    """Warn of a pin that names no library, since the release that it meant is then a guess."""
    known = {*FOUNDATIONS, *contents.requirements}
    known.update(*(codebase.libraries for codebase in contents.codebases.values()))
    known |= {hook.boundary.library for hook in registered() if hook.boundary}
    known |= {library_name(top_level(module.name)) for module in contents.modules()}
    unknown = [name for name in pins if name not in known and not run.libraries.version(name)]
    if unknown:
        listed = ", ".join(f"{name}=={pins[name].version}" for name in unknown)
        alike = next(filter(None, (closest(name, known - pins.keys()) for name in unknown)), "")
        add_once(
            run.report.warnings,
            f"These pins had no effect, since no hook, archived module or installed library has "
            f"their name: {listed}.{alike} Correct them or leave them out.",
        )
