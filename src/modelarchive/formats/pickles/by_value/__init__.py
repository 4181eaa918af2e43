"""dill and cloudpickle, which store functions and classes as the bytecode of one Python.

That bytecode is never run. It only picks out the definition in the user's source, which is copied
to a module of its own and given the defaults, closure and globals that the file holds.
"""

from __future__ import annotations

from modelarchive.formats.pickles.by_value.conversion import Conversion
from modelarchive.formats.pickles.by_value.helpers import plainly, tool_of
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.graph.nodes import Graph, Name
from modelarchive.graph.walk import globals_in, rewrite


def normalise(graph: Graph, reading: Reading) -> None:
    tool = next(filter(None, (tool_of(node.name) for node in globals_in(graph))), None)
    if tool is None:
        return
    reading.origin = tool
    try:
        rewrite(graph, plainly)
        Conversion(graph, reading).run()
    except (*NODE_ERRORS, StopIteration) as error:
        raise reading.damaged(f"a function or class is not as {tool} writes them") from error
    # With the tool installed, what is left would be run, and may hold bytecode.
    reading.missing += [
        f"The file holds a value that only {tool} can rebuild, by {name}."
        for name in leftover_names(graph)
    ]


def leftover_names(graph: Graph) -> list[Name]:
    """What is left of dill's or cloudpickle's own, which only they can rebuild."""
    return [
        name
        for name in dict.fromkeys(node.name for node in globals_in(graph))
        if tool_of(name) or name == Name("types", "CodeType")
    ]
