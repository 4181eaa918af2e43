"""Tries a pack's module hooks on a copy of the graph, before a carried library is left."""

from __future__ import annotations

from modelarchive.contents import Contents
from modelarchive.graph.nodes import Name, Object
from modelarchive.graph.walk import copy_graph, walk
from modelarchive.hooks.objects.drafts import Draft
from modelarchive.hooks.objects.succession import dotted
from modelarchive.hooks.objects.weights import Ties
from modelarchive.hooks.registry import Boundary, Hook
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.subjects.calls import Context, Refused
from modelarchive.hooks.targets import name_of
from modelarchive.hooks.uses.codebases import Codebases


def meets_objection(contents: Contents, run: Run, hooks: list[Hook]) -> bool:
    """Whether a hook warns of an instance or refuses it. A class's name cannot tell that."""
    if not hooks:
        return False
    graph, codebases = copy_graph(contents.graph), Codebases(contents, run)
    by_class: dict[str, list[Hook]] = {}
    for hook in sorted(hooks, key=lambda hook: hook.order):
        by_class.setdefault(hook.name, []).append(hook)

    def predates(text: str) -> bool:
        boundary = Boundary.parse(text)
        release = contents.history.written_for.get(boundary.library)
        return release is not None and release.precedes(boundary.version)

    def objects(hook: Hook, node: Object) -> bool:
        assert hook.function is not None
        context = Context("", predates)
        # The copy is thrown away, so what a hook names need not be archived.
        draft = Draft(context, _placeholder, Ties(), root=graph.root, in_use=run.attributes_in_use)
        module = draft.module(node, hook.target)
        try:
            hook.function(module)
        except (Refused, Exception):  # The copy is right after a fault in a hook, too.
            return True
        draft.close(module)
        draft.commit()
        return bool(context.warnings)

    return any(
        objects(hook, node)
        for node in walk(graph)
        if type(node) is Object and node.maker_name
        for name in codebases.lineage(node.maker_name)
        for hook in by_class.get(dotted(name), ())
    )


def _placeholder(value: object, old: Name | None) -> Name:
    module, _, name = name_of(getattr(value, "name", value)).rpartition(".")
    return Name(module, name)
