"""Import hooks for an instance of a persistent class that plain `pickle` is loading."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from modelarchive.contents import Codebase, History
from modelarchive.errors import ArchiveWarning, MigrationError
from modelarchive.hooks.engine.import_hooks import call_with
from modelarchive.hooks.registry import registered
from modelarchive.hooks.run import doubts
from modelarchive.hooks.run.units import Applicability, MigrationUnit, Run
from modelarchive.hooks.subjects.calls import Context, Refused
from modelarchive.hooks.subjects.meta import Meta
from modelarchive.hooks.targets import is_under
from modelarchive.report import Report


def edit_live_instance(
    codebase: Codebase, module_name: str, class_name: str, state: Any
) -> tuple[str, str, Any]:
    """The module's text, the class's name and the state, as the hooks leave them."""
    hooks = [hook for hook in registered() if hook.kind == "import" and not hook.per_module]
    module = replace(codebase.modules[module_name])
    run = Run(hooks, Report())
    unit = MigrationUnit(run, History(module.history.written_for, module.history.applied))
    for hook in filter(unit.is_due, hooks):
        applies = unit.applicability(hook, "")
        is_named = not hook.name or is_under(f"{module_name}.{class_name}", hook.name)
        if applies is Applicability.ASSUME_NEW or not is_named:
            continue
        context = Context(module.path, partial(unit.predates, hook=hook, place=module.path))
        meta = Meta(context, module, frozenset(codebase.modules), 1, _no_use, class_name, state)
        with unit.blaming(hook, module.path, applies):
            try:
                meta = call_with(hook, meta)
            except Refused as refusal:
                unit.problem(f"{module.path}: {refusal}", hook, is_refusal=True)
        module.text, class_name, state = meta.module_src, str(meta.class_name), meta.state
        for message, _ in context.warnings:
            unit.doubt(module.path, message, hook)
    if run.problems:
        raise MigrationError(
            f"An instance of {module_name}.{class_name} cannot be loaded.",
            run.problems,
            "\n\n".join(run.remedies()),
        )
    for doubt in doubts.warnings_of(each.doubt for each in unit.raised):
        warnings.warn(doubt, ArchiveWarning, stacklevel=2)
    return module.text, class_name, state


def _no_use(adapter: object) -> NoReturn:
    raise TypeError('under plain pickle, meta.use needs a hook with per="module"')
