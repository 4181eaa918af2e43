"""Settles where all of a model's code comes from: the right commit, and each library's release."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from modelarchive.contents import MAIN_CODEBASE, Codebase, Contents
from modelarchive.environment.installed import is_platform, locate, owner_of
from modelarchive.environment.well_known import fetch_argument
from modelarchive.graph.nodes import Name
from modelarchive.graph.walk import globals_in
from modelarchive.releases import Release, public
from modelarchive.report import Report
from modelarchive.report.doubts import as_warnings
from modelarchive.repos.carrying import compiled_doubts
from modelarchive.repos.comparison import differing
from modelarchive.repos.expectations import Shown
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.gathering import Gathering
from modelarchive.repos.hints import ClassText, Hints
from modelarchive.repos.instance_methods import Recovery
from modelarchive.repos.modules import ReleaseModule
from modelarchive.repos.revisions import Revision, better_revision
from modelarchive.repos.search import Search, read_nearby
from modelarchive.syntax.slicing.rings import Ring

if TYPE_CHECKING:
    from modelarchive.repos.fetching.fetcher import Fetcher


class Finding:
    search: Search
    gathering: Gathering

    def __init__(
        self,
        contents: Contents,
        hints: Hints,
        report: Report,
        model_file: str,
        quotes: dict[Name, ClassText],
        looks_around: bool = True,
    ) -> None:
        self._contents, self._hints, self._report = contents, hints, report
        self._shown, self._looks_around = Shown(contents, quotes, hints.entry_points), looks_around
        self.code = contents.codebases.get(MAIN_CODEBASE, Codebase())
        self.stack = contents.history.written_for | hints.source_for
        self.folders = SourceFolders(hints.source, report.notes, model_file)
        self.fetcher: Fetcher | None = None
        if hints.fetch:
            from modelarchive.repos.fetching import fetcher

            self.fetcher = fetcher.Fetcher(hints, self._shown, self.folders)
        self._released = {n for n, quote in quotes.items() if hints.is_released(str(n), quote.text)}
        self._revisions: list[Revision] = []
        #: The installed libraries that are carried, so that the file's quotes can replace classes.
        self._overlaid: dict[str, str] = {}
        #: By module, the text that binds the methods which were replaced on instances.
        self._additions: dict[str, str] = {}
        self._doubts: list[str] = []

    def gather(
        self, modules: Iterable[str], building: Sequence[Name], strings: Iterable[str]
    ) -> None:
        graph, code = self._contents.graph, self.code
        named = [Name(module, "") for module in modules] + [
            Name("__main__", name)
            for module in code.modules.values()
            for imported in re.findall(r"(?m)^ *from __main__ import (.*)", module.text)
            for name in re.findall(r"(?:^|,)[ (]*(\w+)", imported)
        ]
        names = [*building[:1], *(node.name for node in globals_in(graph)), *named]
        # An archive holds its methods' functions, and a state dict has none.
        may_lack_methods = self._looks_around and not building
        analysed: dict[tuple[str, str], ReleaseModule] = {}
        self._shown.built = building[:1]
        self._go_to_fitting_commits()
        while True:
            self.search = Search(
                names, code, self._shown.quotes, self.folders, self._looks_around, self._released
            )
            self.gathering = Gathering(
                self.search, self.folders, self.stack, building, analysed, self._additions
            )
            self.gathering.slicer.call(self._hints.entry_points)
            self.gathering.gather(graph, named, list(code.modules), strings)
            if self._assume_python_2() or self._fetch_one() or self._overlay_quotes():
                continue
            if not (may_lack_methods and self._recover_methods()):
                break
            may_lack_methods = False
        self.gathering.finish()

    def _recover_methods(self) -> bool:
        """False if the graph holds no bound method."""
        recovery = Recovery(self._contents.graph, self.gathering.slicer, self.folders)
        has_methods = recovery.run()
        for name, text in recovery.additions.items():
            if name in self.code.modules:
                self.code.modules[name].text += f"\n{text}"
            else:
                self._additions[name] = text
        self._doubts += as_warnings(recovery.doubts)
        self._report.notes += as_warnings(recovery.notes)
        return has_methods

    def _go_to_fitting_commits(self) -> None:
        """Source that has been ported is not meant to fit."""
        for folder in [] if self._hints.source_for else self.folders.given:
            if revision := better_revision(folder, self._shown, self._hints, self._report):
                if revision.is_taken:
                    revision.folder = self.folders.unpacked.add(revision.snapshot(), revision.label)
                    self.folders.replace(folder, revision.folder)
                self._revisions.append(revision)

    def _assume_python_2(self) -> bool:
        python = self.stack.get("python")
        is_open = python and python.straddles("3") and not python.precedes("3")
        if is_found := bool(is_open) and self.gathering.has_python_2():
            self.stack["python"] = Release(
                "2.7", "inferred", None, "3", ("its source is Python 2",)
            )
        return is_found

    def _fetch_one(self) -> bool:
        named = self._hints.fetch if isinstance(self._hints.fetch, frozenset) else ()
        own = {
            top
            for name, found in self.search.found.items()
            for top in [name.partition(".")[0]]
            if found
            if found.origin == "carried"
            or (found.origin == "sys.path" and canonicalize_name(top) not in named)
        }
        return self.fetcher is not None and self.fetcher.fetch_next(self.gathering.slicer, own)

    def _overlay_quotes(self) -> bool:
        """Carry each installed library whose class is not as quoted. False if none is."""
        before = len(self._overlaid)
        for name, text in self._shown.quotes.items():
            top = name.module.partition(".")[0]
            if is_platform(top) or top in self._overlaid or self.search.find(top) is not None:
                continue
            is_covered = name in self._released or self._hints.is_hooked(str(name))
            location = None if is_covered else locate(name.module)
            library, found = location and owner_of(location), location and read_nearby(location)
            if library and found and differing(found, {name.qualname: text}):
                self.folders.add_library(library.path.parent, [top])
                self._overlaid[top] = library.name
        return len(self._overlaid) > before

    def conclude(self) -> list[str]:
        """Record and report where the code came from. Returns the doubts about that."""
        slicer, written_for = self.gathering.slicer, self._contents.history.written_for
        acting = self.gathering.acting
        doubts = [d for each in self._revisions if (d := each.doubt(slicer, acting))]
        doubts += (
            self.fetcher.conclude(slicer, self.code, acting, self._report) if self.fetcher else []
        )
        doubts += [*compiled_doubts(self.code), *self._doubts]
        for top, name in self._overlaid.items():
            doubts += self._about_overlay(top, name)
        for name, library in self.code.libraries.items():
            if name not in written_for and name not in self._overlaid.values():
                written_for[name] = Release(library.version, "given")
                stated = self._shown.versions.get(name, library.version)
                if public(stated) != public(library.version):
                    doubts.append(
                        f"The file states {name} {stated}, and source= has {library.version}. If "
                        f'that is right, pass saved_with="{name}=={library.version}". If not, '
                        f"leave it out and pass {fetch_argument(list(library.modules[:1]))}."
                    )
        return doubts

    def _about_overlay(self, top: str, name: str) -> list[str]:
        library, slicer = self.code.libraries.get(name), self.gathering.slicer
        if library is None:
            return []
        library.provenance = "with the classes that the file quotes"
        unquoted = sorted(
            f"{source.name}.{bound}"
            for statement, source in slicer.kept.items()
            if source.name.partition(".")[0] == top and not statement.imports
            if any(slicer.ring_of(code) is Ring.FORWARD for code in statement.code())
            for bound in statement.binds
            if Name(source.name, bound) not in self._shown.quotes
        )
        return [
            f"The file's own text of its {name} classes is used, but it does not quote "
            f"{', '.join(unquoted[:3])}{' and more' * (len(unquoted) > 3)}, taken from the "
            f"installed {library.version}. To have the code of that time, migrate the original "
            f"file with {fetch_argument([top])}."
        ][: len(unquoted)]
