"""Going back to the original, when what an earlier migration rested on has changed."""

from __future__ import annotations

import re
from collections.abc import Mapping

from modelarchive.contents import Contents, History, Library, SourceModule
from modelarchive.errors import MigrationError
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.adapters.store import drop_unused
from modelarchive.hooks.objects.graph import GraphMigration
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run import doubts, history
from modelarchive.hooks.run.index import trigger_of
from modelarchive.hooks.run.units import Applicability, MigrationUnit, Run
from modelarchive.hooks.targets import is_under
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.releases import Stack, public
from modelarchive.report import add_once
from modelarchive.report.doubts import Doubt
from modelarchive.syntax.parse import words_of


def rewind_if_needed(
    contents: Contents,
    run: Run,
    saved_with: Stack,
    source_for: Stack,
    wanted_back: Mapping[str, Library],
) -> bool:
    """Go back to the original if a release, a revision or the set of hooks is new.

    The same is done for the libraries in `wanted_back`, which hooks have moved the model off.
    Returns whether it went back.
    """
    modules = contents.modules()
    given = [(m.history, {**saved_with, **source_for}) for m in modules if m.role != "adapter"]
    restated = [
        h for h, pins in [(contents.history, saved_with), *given] if history.restate(h, pins)
    ]
    for record in restated:
        if not record.applied:
            history.withdraw_doubts(record)
    records = [h for h in (contents.history, *(m.history for m in modules)) if h.applied]
    is_restated = any(record.applied for record in restated)
    is_outdated = any(history.is_outdated(record, run) for record in records)
    returned = _returned_to(contents, run)
    is_outdated = is_outdated or bool(returned)
    if not (
        is_restated or is_outdated or wanted_back or (records and _has_new_hooks(contents, run))
    ):
        return False
    undone = {word for name, each in wanted_back.items() for word in (name, *each.modules)}
    undone |= returned
    unavailable = {name for record in records for name in history.unavailable(record, run.hooks)}
    lost = sorted(name for name in unavailable if undone.isdisjoint(re.findall(r"[\w-]+", name)))
    if lost and (is_restated or wanted_back):
        cause = (
            "Naming another release" if is_restated else f"Running the archived {min(wanted_back)}"
        )
        raise MigrationError(
            f"{cause} means migrating again from the original, and that needs hooks that are "
            "absent.",
            lost,
            "Install their pack or load their file, and try again.",
        )
    if lost:
        if is_outdated:
            run.report.warnings.append(
                "A hook that migrated this archive has been revised, but it cannot be migrated "
                f"again without these, which are absent or older: {', '.join(lost)}."
            )
        return False
    run.report.notes.append("Migrated again from the original.")
    lasting = _had_by_state_dict(contents, run)
    unreached = _revised_since_saving(contents, records, run)
    unreached += [hook for hook in lasting if contents.history.applied[hook.id] < hook.revision]
    if contents.original_graph is not None:
        contents.graph, contents.original_graph = contents.original_graph, None
    run.examples_settled = frozenset(contents.history.applied)
    history.forget(contents.history)
    contents.history.applied = {hook.id: hook.revision for hook in lasting}
    for hook in unreached:
        message = (
            "This was loaded with an earlier revision of a hook and saved again, so the new one "
            "reaches its source but not its weights. Migrate the original file again."
        )
        add_once(contents.history.doubts, doubts.stored(Doubt("", message), hook.id))
    for module in modules:
        if module.role != "adapter" or module.original is not None:
            history.forget(module.history)
        module.text, module.original = module.original or module.text, None
    drop_unused_adapters(contents)
    return True


def _returned_to(contents: Contents, run: Run) -> set[str]:
    """The libraries that hooks led away from the very release that is installed again."""
    written_for = contents.history.written_for
    return {
        name
        for name, brought_to in contents.history.brought_to.items()
        if name in written_for and (installed := run.libraries.version(name))
        if brought_to != public(installed) == public(written_for[name].version)
    }


def _had_by_state_dict(contents: Contents, run: Run) -> list[Hook]:
    """Under `build=` there is no original graph, and only the history holds these hooks back."""
    is_built = contents.origin is not None and contents.original_graph is None
    unbounded = (hook for hook in run.hooks if hook.kind == "module" and hook.boundary is None)
    return [hook for hook in unbounded if is_built and hook.id in contents.history.applied]


def _revised_since_saving(contents: Contents, records: list[History], run: Run) -> list[Hook]:
    """The revised module hooks whose work is in a graph that was captured from live objects."""
    graph = MigrationUnit(run, contents.history)
    return [
        hook
        for hook in run.hooks
        if hook.kind == "module" and graph.applicability_at(hook.boundary) is Applicability.SKIP
        if any(record.applied.get(hook.id, hook.revision) < hook.revision for record in records)
    ]


def _has_new_hooks(contents: Contents, run: Run) -> bool:
    """Whether a hook that the archive has not had may concern what others have changed."""
    for module in contents.modules():
        if module.original is not None:
            unit = MigrationUnit(run, module.history, module)
            if any(_is_pending(unit, hook) for hook in triggered(run, module)):
                return True
    if contents.original_graph is None:
        return False
    unit, codebases = MigrationUnit(run, contents.history), Codebases(contents, run)
    graphs = (contents.original_graph, contents.graph)
    due = [hook for graph in graphs for hook in GraphMigration(graph, unit, codebases).due()]
    return any(_is_pending(unit, hook) for hook in due)


def _is_pending(unit: MigrationUnit, hook: Hook) -> bool:
    return (
        unit.is_due(hook) and unit.applicability_at(hook.boundary) is not Applicability.ASSUME_NEW
    )


def triggered(run: Run, module: SourceModule) -> list[Hook]:
    words = words_of(module.text) | words_of(module.original or "") | {""}
    hooks = (h for h in run.hooks if not h.mends or is_under(module.name, h.mends))
    return [hook for hook in hooks if trigger_of(hook) in words]


def drop_unused_adapters(contents: Contents) -> None:
    if any(module.role == "adapter" for module in contents.modules()):
        graphs = [*contents.graphs(), *filter(None, [contents.original_graph])]
        names = {node.name for graph in graphs for node in globals_in(graph)}
        for key, codebase in contents.codebases.items():
            drop_unused(codebase, {name.module for name in names if name.codebase == key})
