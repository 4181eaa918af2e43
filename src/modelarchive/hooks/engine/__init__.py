"""`apply_hooks`: bring a file's contents from the releases that wrote it to those installed."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial

from modelarchive.carried.choice import Choice, Libraries
from modelarchive.carried.switching import carried_in
from modelarchive.contents import Contents, SourceModule
from modelarchive.hooks.adapters.store import is_pack_adapter
from modelarchive.hooks.engine import missing
from modelarchive.hooks.engine.carried import Chooser
from modelarchive.hooks.engine.fit import Fit
from modelarchive.hooks.engine.live import edit_live_instance
from modelarchive.hooks.engine.migration import Migration
from modelarchive.hooks.engine.moves import doubtful_absences, note_optional_moves, unproved_moves
from modelarchive.hooks.engine.rewinding import rewind_if_needed
from modelarchive.hooks.engine.suggestions import Suggestions
from modelarchive.hooks.engine.usage import attributes_used
from modelarchive.hooks.engine.weighing import Weighing
from modelarchive.hooks.operands.saved import strings_under
from modelarchive.hooks.registry import FRAMEWORKS, Boundary, Hook, registered
from modelarchive.hooks.run.claims import without_idle
from modelarchive.hooks.run.units import Guess, Run
from modelarchive.hooks.targets import top_level
from modelarchive.releases import Stack, release_numbers
from modelarchive.report import Report, add_once
from modelarchive.syntax.parse import split_lines
from modelarchive.util.collector import collector_paused
from modelarchive.util.text import one_line

__all__ = [
    "Guess",
    "Outcome",
    "apply_hooks",
    "edit_live_instance",
    "is_pack_adapter",
    "run_after",
]


@dataclass
class Outcome:
    #: The guesses about versions that made a difference.
    guesses: list[Guess]
    libraries: Choice
    #: The warnings in the report that a replay of the examples would settle.
    unproved: list[str]
    #: Those of them about a library that is known to be at another release than the file's.
    moved: list[str]


@collector_paused()
def apply_hooks(
    contents: Contents,
    report: Report,
    *,
    saved_with: Stack,
    source_for: Stack,
    keep_original: bool,
    keep_missing: bool = False,
    entry_points: Collection[str] = (),
    libraries: Libraries = "auto",
) -> Outcome:
    """Edit `contents` in place."""
    framework = contents.origin if contents.origin in FRAMEWORKS else None
    others = set(FRAMEWORKS) - {framework}
    hooks = [h for h in registered() if h.boundary is None or h.boundary.library not in others]
    chooser = Chooser(contents, libraries, entry_points)
    run = _start(contents, hooks, report, framework, entry_points)
    texts = {module: module.text for module in contents.modules()}
    missing.check_pins({**saved_with, **source_for}, contents, run)
    if rewind_if_needed(contents, run, saved_with, source_for, chooser.wanted_back()):
        texts |= {module: module.text for module in chooser.put_back()}
    if carried_in(contents):
        chooser.move(run, keep_original)
        run = _start(contents, chooser.hooks_for_the_rest(hooks), report, framework, entry_points)
        run.moved_from_a_copy = chooser.left
    existing = set(contents.codebases)
    migration = Migration(contents, run, keep_original, keep_missing)
    migration.apply()
    weighing = Weighing(contents, run, entry_points)
    for unit in [migration.unit, *(unit for _, unit in migration.modules.values())]:
        weighing.weigh(unit)
    weighing.weigh_gone(migration.gone)
    fit = Fit(contents, run, migration.codebases, entry_points)
    unknown = fit.store_unknown_releases()
    weighing.report()
    misfits = fit.report_misfits()
    if misfits and run.moved_from_a_copy:
        Suggestions(run).for_misfits(contents, misfits)
    for key in contents.codebases.keys() - existing:
        if not contents.codebases[key].modules:
            del contents.codebases[key]
    note_optional_moves(contents, run)
    moved = list(unproved_moves(contents, run, entry_points))
    unproved = [*chooser.unproved, *moved, *doubtful_absences(contents)]
    for warning in unproved:
        add_once(report.warnings, warning)
    unproved += [*unknown, *misfits]
    report.diff += "".join(_diff(module, texts.get(module)) for module in contents.modules())
    for name, rivals in contents.rivals.items():
        run.guesses += [Guess(name, contents.history.written_for[name].version, v) for v in rivals]
    return Outcome(run.guesses, chooser.finish(keep_original), unproved, moved)


def _start(
    contents: Contents,
    hooks: list[Hook],
    report: Report,
    framework: str | None,
    entry_points: Collection[str] = (),
) -> Run:
    hooks = without_idle(hooks, contents)
    run = Run(hooks, report, framework, strings=cache(partial(_strings, contents)))
    run.attributes_in_use = cache(partial(attributes_used, contents, run, entry_points))
    # A library that was archived with the model is still the release that wrote it.
    run.bundled = set(carried_in(contents))
    run.libraries.carried = {top_level(m.name) for m in contents.modules() if m.part}
    if contents.origin is None:
        tops = {top_level(m.name) for m in contents.modules() if m.role == "module"}
        run.bundled |= {top.replace("_", "-").lower() for top in tops}
    return run


def _strings(contents: Contents) -> set[str]:
    quoted = (re.findall(r"""["'](\w+)["']""", module.text) for module in contents.modules())
    return strings_under(contents.graph).union(*quoted)


def run_after(contents: Contents, report: Report) -> Run:
    """A new run, with the hooks that lead up to the release of each library that is now in use."""
    copies = {
        name: release_numbers(contents.codebases[keys[0]].libraries[name].version)
        for name, keys in carried_in(contents).items()
    }

    def is_passed(boundary: Boundary) -> bool:
        newest = copies.get(boundary.library, boundary.numbers)
        return boundary.library not in FRAMEWORKS and boundary.numbers <= newest

    hooks = without_idle(registered(), contents)
    return Run([h for h in hooks if h.boundary is None or is_passed(h.boundary)], report)


def _diff(module: SourceModule, before: str | None) -> str:
    path = one_line(module.path)
    old, new = (
        [s.rstrip("\r\n") for s in split_lines(text)] for text in (before or "", module.text)
    )
    source = "/dev/null" if before is None else f"a/{path}"
    lines = difflib.unified_diff(old, new, source, f"b/{path}", lineterm="")
    return "" if before == module.text else "".join(line + "\n" for line in lines)
