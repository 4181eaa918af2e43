"""`draft`: a pack of hooks from two releases of a library."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelarchive.api import pipeline
from modelarchive.api.pipeline import Knowledge
from modelarchive.carried.uncovered import reached_past
from modelarchive.changes import writing
from modelarchive.changes.attributes import AttributeEdits
from modelarchive.changes.comparison import Change, Comparison
from modelarchive.changes.library import Library
from modelarchive.changes.moves import moved_packages
from modelarchive.changes.signatures import CallEdits
from modelarchive.contents import MAIN_CODEBASE, Codebase, LibraryPart, SourceModule, module_path
from modelarchive.files.inputs import open_input
from modelarchive.hooks.registry import Boundary, Hook, registered, reviews
from modelarchive.hooks.targets import is_under
from modelarchive.releases import release_numbers
from modelarchive.report import Report
from modelarchive.repos import bind_names
from modelarchive.repos.named_releases import open_release
from modelarchive.syntax.parse import words_of
from modelarchive.util.collector import collector_paused


@dataclass
class Draft:
    text: str
    #: The renames of modules, and the definitions that have a hook or need one.
    moved: dict[str, str]
    mended: list[str]
    open: list[str]
    notes: list[str]

    def __bool__(self) -> bool:
        return bool(self.moved or self.mended or self.open)


@collector_paused()
def draft(
    old: str,
    new: str,
    *,
    saved_with: str | None = None,
    models: Sequence[str] = (),
    known: Knowledge | None = None,
    only_lacking: bool = False,
    **access: Any,
) -> Draft:
    """`models` narrow it to what they reach. `only_lacking` leaves out what hooks already cover."""
    known = known or Knowledge()
    then, now = (Library(*open_release(each, known.progress)) for each in (old, new))
    if then.modules.isdisjoint(now.modules) and then.words.isdisjoint(now.words):
        raise ValueError(
            f"{then} and {now} have no module in common. Give two releases of one library."
        )
    boundary = _boundary(then, now, saved_with, only_lacking)
    comparison = Comparison(then, now)
    definitions = list(then.definitions())
    notes = []
    if models:
        reached = {name for model in models for name in _reached(model, then, known, access)}
        notes += [f"The models use nothing of {then}."] * (not reached)
    changes = [comparison.change(each) for each in definitions]
    packages = moved_packages(changes, comparison)
    if models:
        changes = [_without_constructor(c, reached) for c in changes if c.old.name in reached]
        paths = [path for change in changes for path in change.paths]
        packages = {a: b for a, b in packages.items() if any(is_under(path, a) for path in paths)}
    if only_lacking:
        coverage = _Coverage(then, now, boundary)
        packages = {a: b for a, b in packages.items() if not coverage.renames_all_of(a, changes)}
        changes = [coverage.lacking(change) for change in changes]
    changes = list(filter(None, changes))
    notes += [
        f"{module} of {library} does not parse in any version of Python, and counts as empty."
        for library in (then, now)
        for module in library.unreadable
    ]
    return Draft(
        writing.pack(str(then), str(now), str(boundary), packages, changes),
        packages,
        [change.old.name for change in changes if writing.mending([change], "")],
        [name for change in changes for name in change.open],
        notes,
    )


def _boundary(old: Library, new: Library, given: str | None, may_be_open: bool) -> Boundary:
    if given is not None:
        return Boundary.parse(given)
    then, now = release_numbers(old.version), release_numbers(new.version)
    if now > then:
        return Boundary.parse(f"{old.name}<{'.'.join(map(str, (*now, 0, 0)[: max(2, len(now))]))}")
    if now and now < then:
        raise ValueError(f"{old} is later than {new}. Give the older release first.")
    if may_be_open:
        # A working tree often has the number of its last release, and any later hook is for it.
        return Boundary(old.name, "NEXT", (sys.maxsize,))
    raise ValueError(
        f"Their versions do not show which release is later ({old}; {new}). Name the first "
        f'release that has the changes, as --saved-with "{old.name}<2".'
    )


def _reached(model: str, library: Library, known: Knowledge, access: dict[str, Any]) -> set[str]:
    """The definitions that a model's outputs rest on, had it been saved with all of `library`."""
    with open_input(model, **access) as input:
        contents = pipeline.read(input, known, Report(), find_source=bool(known.source))
    contents.graph = contents.original_graph or contents.graph
    own = contents.codebases.get(MAIN_CODEBASE, Codebase()).modules
    modules = {name: replace(each, text=each.original or each.text) for name, each in own.items()}
    for name in library.modules:
        path, part = module_path(name, library.is_package(name)), LibraryPart(library.name, "")
        text = scopes.text if (scopes := library.scopes(name)) else ""
        modules[name] = SourceModule(name, path, text, part=part)
    bind_names(contents, Codebase(modules))
    found = reached_past(contents, lambda name: False)
    words = words_of(" ".join(modules[name].text for name in modules.keys() - library.modules))
    # Source that names a class may construct it. A saved instance is made without that.
    return found | {f"{name}.__init__" for name in found if name.rpartition(".")[2] in words}


def _without_constructor(change: Change, reached: set[str]) -> Change:
    constructor = f"{change.old.name}.__init__"
    if constructor in reached or change.old.kind != "class":
        return change
    left = {name: lines for name, lines in change.open.items() if name != constructor}
    return replace(change, calls=CallEdits(), open=left)


class _Coverage:
    """What the registered hooks say of the way from one release to the other."""

    def __init__(self, old: Library, new: Library, last: Boundary) -> None:
        def is_on_the_way(boundary: Boundary | None) -> bool:
            return boundary is None or (
                boundary.library == last.library
                and release_numbers(old.version) < boundary.numbers <= last.numbers
            )

        self._new = new
        self._hooks = [hook for hook in registered() if hook.name and is_on_the_way(hook.boundary)]
        self._reviews = [each for each in reviews() if is_on_the_way(each.boundary)]

    def _edits_of(self, change: Change) -> list[Hook]:
        """A plain rename says where a thing is, and nothing of what it does."""
        hooks = (hook for hook in self._hooks if hook.kind != "rename" or hook.keywords)
        return [hook for hook in hooks if hook.name in change.paths]

    def _leads_on(self, path: str) -> bool:
        for _ in range(len(self._hooks) + 1):
            if self._new.at(path) is not None:
                return True
            renames = [h for h in self._hooks if h.kind == "rename" and is_under(path, h.name)]
            if not renames:
                return any(hook.name == path and _may_retarget(hook) for hook in self._hooks)
            nearest = max(renames, key=lambda hook: len(hook.name))
            path = nearest.destination + path.removeprefix(nearest.name)
        return False

    def renames_all_of(self, package: str, changes: list[Change]) -> bool:
        paths = [path for change in changes if change.new for path in change.paths]
        return all(self._leads_on(path) for path in paths if is_under(path, package))

    def lacking(self, change: Change) -> Change:
        edits = self._edits_of(change)
        words = set().union(*(words_of(_source_near(hook)) for hook in edits))
        words |= {keyword for hook in edits for keyword in hook.keywords}
        calls, attributes = change.calls, change.attributes
        wanted = {*calls.renamed, *calls.defaults, *calls.added}
        is_replaced = any(hook.kind == "adapter" for hook in edits) or any(
            self._is_marked(path, True) for path in change.paths
        )
        lost = [path for path in change.lost if not (self._leads_on(path) or is_replaced)]
        is_hooked = any(hook.kind != "rename" for hook in edits) or (
            change.new is None and not lost
        )
        return replace(
            change,
            lost=lost if change.new else [],
            calls=CallEdits() if is_replaced or (edits and wanted <= words) else calls,
            attributes=attributes
            if is_replaced is False and not {*attributes.added, *attributes.renamed} <= words
            else AttributeEdits(),
            open={
                name: lines
                for name, lines in change.open.items()
                if self._is_marked(name, False) or not (is_hooked or self._is_marked(name, True))
            },
        )

    def _is_marked(self, name: str, is_checked: bool) -> bool:
        marks = (each for each in self._reviews if each.is_checked == is_checked)
        return any(is_under(name, each.name) if is_checked else name == each.name for each in marks)


def _may_retarget(hook: Hook) -> bool:
    return hook.kind == "adapter" or "target" in words_of(_source_near(hook))


def _source_near(hook: Hook) -> str:
    """A hook cannot be run without a model, so its text is asked. A closure's is in its module."""
    function = hook.function
    if function is None:
        return ""
    uses_tables = bool(getattr(function, "__closure__", None))
    try:
        return inspect.getsource(sys.modules[hook.module] if uses_tables else function)
    except (OSError, TypeError, KeyError):
        return ""
