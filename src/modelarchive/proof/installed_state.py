"""Goes over to the installed libraries whose code is unchanged, if their state is the same too."""

from __future__ import annotations

import importlib
from types import ModuleType

from modelarchive.carried import switching
from modelarchive.carried.choice import Choice
from modelarchive.contents import Contents
from modelarchive.graph.walk import globals_in
from modelarchive.restore.importer.warning_filters import our_warnings_kept
from modelarchive.restore.likeness import digest_of, value_at


def settle(contents: Contents, choice: Choice) -> list[str]:
    """This imports them, so it needs trust. Returns the doubts about those that were forced."""
    reasons = {
        name: reason for name in choice.unchanged if (reason := _reason_against(contents, name))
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


def _reason_against(contents: Contents, name: str) -> str:
    keys = switching.carried_in(contents)[name]
    parts = {m.name: m.part for key in keys for m in contents.codebases[key].modules_of(name)}
    named = (node.name.module for node in globals_in(contents.graph) if node.name.codebase in keys)
    tops = contents.codebases[keys[0]].libraries[name].modules
    # In the order of loading, since a cycle of imports may work from only one side.
    for module in dict.fromkeys([*tops, *(each for each in named if each in parts), *parts]):
        part = parts.get(module)
        if part is not None and not part.values and module not in tops:
            continue
        try:
            with our_warnings_kept():
                imported = importlib.import_module(module)
        except (Exception, SystemExit) as error:
            return f"the installed one cannot be imported ({type(error).__name__}: {error})"
        for label, digest in part.values.items() if part else ():
            if _digest_at(imported, label) != digest:
                return f"{module}.{label} has another value than it was saved with"
    return ""


def _digest_at(module: ModuleType, label: str) -> str | None:
    owner, _, name = label.rpartition(".")
    try:
        return digest_of(value_at(module, owner, name))
    except (AttributeError, TypeError):
        return None
