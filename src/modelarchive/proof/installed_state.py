"""Goes over to the installed libraries whose code is unchanged, if their state is the same too."""

from __future__ import annotations

import importlib
from collections.abc import Collection

from modelarchive.carried import switching
from modelarchive.carried.choice import Choice
from modelarchive.contents import DETACHED, Codebase, Contents
from modelarchive.errors import ArchiveError
from modelarchive.graph.nodes import Graph, Name
from modelarchive.graph.walk import copy_graph, globals_in
from modelarchive.restore.build import Builder
from modelarchive.restore.importer.warning_filters import our_warnings_kept
from modelarchive.restore.likeness import are_alike, value_at


def settle(contents: Contents, choice: Choice) -> list[str]:
    """This imports them, so it needs trust. Returns the doubts about those that were forced."""
    reasons = {
        name: reason
        for name in choice.unchanged
        if (reason := _reason_against(contents, name, choice.unchanged))
    }
    if not choice.is_forced:
        same = switching.closed(contents, set(choice.unchanged) - reasons.keys())
        others = "a library that it imports is the archived one"
        choice.fall_back({n: reasons.get(n, others) for n in choice.unchanged if n not in same})
    for name in choice.unchanged:
        switching.use_installed(contents, name)
    return [
        f'The installed {name} is used although {reason}. Pass libraries="archived" for the same '
        "outputs."
        for name, reason in reasons.items()
        if choice.is_forced
    ]


def _reason_against(contents: Contents, name: str, installed: Collection[str]) -> str:
    keys = switching.carried_in(contents)[name]
    try:
        with our_warnings_kept():
            for module in _imported_by_loading(contents, name, keys):
                importlib.import_module(module)
    except Exception as error:
        return f"the installed one cannot be imported ({type(error).__name__}: {error})"
    for _, target, values in switching.settings_of(contents, name):
        for attribute, value in values.items():
            if not _holds(contents, installed, target, str(attribute), Graph(value)):
                return f"{target}.{attribute!s} has another value than it was saved with"
    return ""


def _imported_by_loading(contents: Contents, name: str, keys: list[str]) -> list[str]:
    """Its packages, and the modules that the graph names."""
    parts = {m.name for key in keys for m in contents.codebases[key].modules_of(name)}
    named = (node.name.module for node in globals_in(contents.graph) if node.name.codebase in keys)
    tops = contents.codebases[keys[0]].libraries[name].modules
    return list(dict.fromkeys([*tops, *(module for module in named if module in parts)]))


def _holds(
    contents: Contents, installed: Collection[str], target: Name, attribute: str, saved: Graph
) -> bool:
    saved, needed = copy_graph(saved), dict[str, Codebase]()
    for node in globals_in(saved):
        if (key := node.name.codebase) is not None:
            module = contents.codebases[key].modules.get(node.name.module)
            if module and module.name.startswith(DETACHED):
                needed.setdefault(key, Codebase()).modules[module.name] = module
            elif module and module.part and module.part.library in installed:
                node.name = node.name._replace(codebase=None)
            else:
                return False
    try:
        live = value_at(importlib.import_module(target.module), target.qualname, attribute)
        return are_alike(Builder(needed, map_location="cpu").build(saved), live)
    except (ArchiveError, AttributeError, ImportError, TypeError):
        return False
