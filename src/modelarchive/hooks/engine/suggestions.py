"""The hooks that an error offers. They are what `draft` would write."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from modelarchive.contents import Contents, SourceModule
from modelarchive.environment.installed import is_platform
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.targets import OPS, class_of_method, last_part, op_spelling, top_level
from modelarchive.releases import release_numbers
from modelarchive.report import add_once

if TYPE_CHECKING:
    from modelarchive.changes.comparison import Change, Comparison


class Suggestions:
    """The releases are read only once something has gone wrong."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def for_a_lost_name(self, name: str, is_class: bool, is_called: bool = False) -> None:
        from modelarchive.changes import writing

        library, boundary = self._library_and_boundary(name)
        change = self._change(library, name)
        if change is not None and change.new is not None and boundary:
            change.lost, change.paths = [name], list(dict.fromkeys([name, *change.paths]))
            add_once(self._run.report.suggestions, writing.suggestion(change, boundary))
            return
        kind = "functional" if is_called or class_of_method(name) else None
        kind = "op" if name.startswith(OPS) else "module" if is_class else kind
        candidates = change.candidates if change else self._namesakes(library, name)
        notes = [f"It may have become {' or '.join(candidates[:3])}."] * bool(candidates)
        notes += ["saved_with names the first release that lacks it."] * (not self._run.framework)
        text = writing.to_fill_in(kind, op_spelling(name), boundary, notes if boundary else [])
        add_once(self._run.report.suggestions, text)

    def for_misfits(self, contents: Contents, warnings: list[str]) -> None:
        """What the classes in these warnings have gained since the archive's copy."""
        from modelarchive.changes import writing

        names = {str(node.name) for node in globals_in(contents.graph) if not node.name.codebase}
        for name in sorted(names):
            library, boundary = self._library_and_boundary(name)
            if library in self._run.moved_from_a_copy and any(f"{name} " in w for w in warnings):
                change = self._change(library, name)
                if change is not None and change.attributes and boundary:
                    add_once(self._run.report.suggestions, writing.suggestion(change, boundary))

    def _library_and_boundary(self, name: str) -> tuple[str | None, str | None]:
        run = self._run
        if run.framework:
            return None, f"{run.framework}<2"
        top = name.split(".")[2] if name.startswith(OPS) and "aten" not in name else top_level(name)
        library = run.libraries.library_of(top)
        version = library and run.libraries.version(library)
        numbers = ".".join(map(str, release_numbers(version or "")[:2]))
        return None if is_platform(name) else library, f"{library}<{numbers}" if numbers else None

    def _comparison(self, library: str) -> Comparison | None:
        if library not in self._run.comparisons:
            self._run.comparisons[library] = self._compare(library)
        return self._run.comparisons[library]

    def _compare(self, library: str) -> Comparison | None:
        from modelarchive.changes.comparison import Comparison
        from modelarchive.changes.library import Library
        from modelarchive.repos.named_releases import installed_release

        if (installed := installed_release(library)) is None:
            return None
        copy = {
            m.path: partial(_first_text, m) for m in self._run.moved_from_a_copy.get(library, ())
        }
        return Comparison(Library(library, "", copy), Library(*installed), is_partial=True)

    def _change(self, library: str | None, name: str) -> Change | None:
        from modelarchive.changes.library import Definition

        comparison = self._comparison(library) if library else None
        old = comparison and comparison.old.at(name)
        return comparison.change(old) if comparison and isinstance(old, Definition) else None

    def _namesakes(self, library: str | None, name: str) -> list[str]:
        comparison = self._comparison(library) if library else None
        return [each.name for each in comparison.new.called(last_part(name))] if comparison else []


def _first_text(module: SourceModule) -> bytes:
    return module.encode(module.original or module.text)
