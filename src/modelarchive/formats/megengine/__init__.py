"""MegEngine's pickles. Tensors become torch's, and traced modules become source.

That source still calls MegEngine's functions, and its stock layers keep their names: hooks
translate both, so that users can add what the built-in pack lacks.
"""

from __future__ import annotations

from modelarchive.environment.installed import distributions
from modelarchive.errors import MigrationError
from modelarchive.formats.generated import add_traced_module
from modelarchive.formats.megengine.modules import Modules, is_module
from modelarchive.formats.megengine.values import LIBRARY, converted, is_megengines
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.graph.nodes import Graph, Object
from modelarchive.graph.walk import globals_in, rewrite, walk

#: The first release that could trace, and the only one that did not say so in its files.
_UNVERSIONED = "1.6"


def _release(graph: Graph) -> str | None:
    for node in walk(graph):
        if type(node) is Object and is_megengines(node.maker_name):
            match node.state:
                case {"dump_info": {"version": str(version)}}:
                    return version
                case {"argdef_graph_map": _}:
                    return _UNVERSIONED
    return None


def normalise(graph: Graph, reading: Reading) -> None:
    if not any(is_megengines(node.name) for node in globals_in(graph)):
        return
    reading.origin = LIBRARY
    if release := _release(graph):
        reading.evidence.recorded[LIBRARY] = release
    # What it becomes is written for this torch, and later hooks go on from there.
    if torch := distributions().get("torch"):
        reading.evidence.recorded["torch"] = torch.version
    modules = Modules(reading.input.limits.nesting)
    try:
        rewrite(graph, lambda node: converted(node, reading))
        modules.convert([node for node in walk(graph) if type(node) is Object and is_module(node)])
    except NODE_ERRORS as error:
        raise reading.damaged(f"an object of MegEngine's is misdescribed ({error!r})") from None
    if modules.problems and reading.finds_source:
        raise MigrationError(
            f"The MegEngine module in {reading.input.name} cannot be translated:",
            dict.fromkeys(modules.problems),
            "Save it again in MegEngine, after megengine.traced_module.trace_module. "
            "modelarchive.open() gives the tensors in any case.",
        )
    if modules.classes:
        modules.bind(add_traced_module(reading.codebase, "traced_megengine", modules.text()))
