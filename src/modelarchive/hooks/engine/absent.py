"""The nodes of migrated contents that name something which is not there. None is imported."""

from __future__ import annotations

from functools import cache

from modelarchive.contents import Contents
from modelarchive.graph.nodes import Global, Name, Object
from modelarchive.graph.walk import walk
from modelarchive.hooks.engine.missing import is_missing
from modelarchive.hooks.objects.graph import member_named
from modelarchive.hooks.registry import FRAMEWORKS, registered
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.report import Report


def absent_nodes(contents: Contents) -> dict[Global | Object, Name]:
    framework = contents.origin if contents.origin in FRAMEWORKS else None
    run = Run(list(registered()), Report(), framework)
    codebases = Codebases(contents, run)
    is_absent = cache(lambda name: is_missing(name, run, codebases))
    found: dict[Global | Object, Name] = {}
    for graph in contents.graphs():
        for node in walk(graph):
            if type(node) is Global or type(node) is Object:
                name = node.name if type(node) is Global else member_named(node)
                if name and is_absent(name):
                    found[node] = name
    return found
