"""Finds the commit of a repo that fits a file, when its working tree does not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from modelarchive.environment.installed import is_platform, locate
from modelarchive.fit.misfits import Kind, Misfit, cost, inexactness, worst
from modelarchive.fit.saved import stated_commits
from modelarchive.fit.search import ReleaseSearch
from modelarchive.report import Report
from modelarchive.repos.expectations import Expectation, Shown, changed_in, month_of
from modelarchive.repos.folders import SourceFolders, code_files, comes_installed, library_of
from modelarchive.repos.hints import Hints
from modelarchive.repos.modules import FoundModule, RepoModule
from modelarchive.repos.snapshots import Snapshot, assigned_outside
from modelarchive.syntax.slicing.slicer import Slicer

if TYPE_CHECKING:
    from modelarchive.repos.git import Commit, History

#: Of the commits that fit alike, this many are compared with the one that is taken.
_MOST_RIVALS = 8
#: A date gives a commit a chance of up to 2. A tag multiplies it; the file's word outweighs it.
_LEAST_CHANCE, _IF_TAGGED, _IF_STATED = 0.02, 10, 1e9


@dataclass
class Revision:
    label: str
    snapshot: Snapshot
    is_its: Callable[[str], bool]
    flaws: set[Misfit]
    #: Other commits that fit as well, by their labels.
    rivals: dict[str, Callable[[str], RepoModule | None]]

    def doubt(self, slicer: Slicer) -> str:
        reasons = list(filter(None, [inexactness(self.flaws)]))
        for label, find in self.rivals.items():
            if changed := changed_in(slicer, self.is_its, find):
                reasons.append(f"{label} fits as well, with other code in {changed[0]}.")
                break
        return " ".join(reasons) and (
            f"The model runs on {self.label}, which may not be the one that wrote it. "
            f"{' '.join(reasons)} To settle it, pass a checkout of the right commit as source=."
        )


def better_revision(folder: Path, shown: Shown, hints: Hints, report: Report) -> Revision | None:
    """None unless `folder` is in a git checkout, and some commit fits better than it does."""
    top = next((each for each in [folder, *folder.parents] if (each / ".git").exists()), None)
    if top is None or not any(not is_platform(name.module) for name in shown.names):
        return None
    tree = _WorkingTree(folder, top, shown, hints)
    misfits = tree.misfits(tree.module)
    if all(each.is_slight for each in misfits):
        return None
    from modelarchive.repos.git import History

    with History(top) as history:
        revision = _Search(tree, history, shown).best(misfits)
        if revision is not None:
            reason = worst(misfits - revision.flaws, 1)[0]
            report.notes.append(f"Took {revision.label}, since in the working tree {reason}.")
        elif history.faults and any(tree.is_its(each.subject) for each in misfits if tree.paths):
            report.warnings.append(
                f"Only some of the history of {top} was searched: {history.faults[0]}"
            )
    return revision


class _WorkingTree:
    def __init__(self, folder: Path, top: Path, shown: Shown, hints: Hints) -> None:
        self.folder, self.top = folder, top
        self.prefix = "".join(f"{part}/" for part in folder.relative_to(top).parts)
        self._folders = SourceFolders([folder], [])
        others = SourceFolders(
            [p for p in hints.source if p.absolute() != folder and p.is_dir()], []
        )
        #: Where the file's own modules are in the repo, if it has them now.
        self.paths: dict[str, str] = {}
        self._tops: set[str] = set()
        for module in dict.fromkeys(name.module for name in shown.names):
            first = module.partition(".")[0]
            if is_platform(module) and module != "__main__":
                continue
            if found := self._found(module, shown):
                self.paths[module] = found.relative_to(top).as_posix()
            is_elsewhere = module == "__main__" or comes_installed(first) or others.locate(first)
            if found or (not is_elsewhere and locate(first) is None) or self._folders.locate(first):
                self._tops.add(first)
        self.module = cache(self._module)
        self._set_outside = cache(
            lambda: assigned_outside(f.read_bytes().decode("latin-1") for f in code_files(folder))
        )
        self._expected = Expectation(shown, self.is_its, lambda name: None, {}, hints.is_hooked)

    def _found(self, module: str, shown: Shown) -> Path | None:
        wanted = [name.qualname.partition(".")[0] for name in shown.names if name.module == module]
        files = [
            each
            for each in self._folders.candidates(module, "")
            if each.file and each.file.suffix == ".py" and library_of(module, each) is None
        ]
        defining = [each for each in files if any(f"class {name}" in each.text for name in wanted)]
        likely = defining if module == "__main__" else defining or files
        # Where several files may be meant, the search for source says so in its turn.
        is_clear = len(likely) == 1 or (likely and self._folders.locate(module))
        return likely[0].file if is_clear else None

    def is_its(self, module: str) -> bool:
        first = module.partition(".")[0]
        return first in self._tops or (not is_platform(first) and bool(self._folders.locate(first)))

    def paths_of(self, module: str) -> list[str]:
        stem = self.prefix + module.replace(".", "/")
        return [*filter(None, [self.paths.get(module)]), f"{stem}/__init__.py", f"{stem}.py"]

    def _module(self, name: str) -> RepoModule | None:
        files = (self.top / path for path in self.paths_of(name))
        file = next((file for file in files if file.is_file()), None)
        return RepoModule(name, FoundModule.read(file, "given")) if file else None

    def misfits(self, find: Callable[[str], RepoModule | None]) -> set[Misfit]:
        check = self._expected.check(find, lambda name: name in self._set_outside())
        return self._expected.misfits(find, check)

    def likeness(self, find: Callable[[str], RepoModule | None]) -> int:
        check = self._expected.check(find, lambda name: True)
        return check.likeness(self._expected.instances(check))


class _Search:
    def __init__(self, tree: _WorkingTree, history: History, shown: Shown) -> None:
        self._tree, self._history, self._shown = tree, history, shown
        self._stated = tuple(stated_commits(shown.contents.graph))
        self._modules: dict[tuple[str, str], RepoModule] = {}

    def _finder(self, commit: Commit) -> Callable[[str], RepoModule | None]:
        def find(name: str) -> RepoModule | None:
            path, blob = self._file(commit, name)
            if blob and (name, blob) not in self._modules:
                found = FoundModule.of(
                    self._history.read(blob), "given", path.endswith("/__init__.py")
                )
                self._modules[name, blob] = RepoModule(name, found)
            return self._modules.get((name, blob))

        return find

    def _file(self, commit: Commit, module: str) -> tuple[str, str]:
        files = ((path, self._history.blob(commit, path)) for path in self._tree.paths_of(module))
        return next(((path, blob) for path, blob in files if blob), ("", ""))

    def _states(self, misfits: set[Misfit]) -> list[list[Commit]]:
        """The commits, oldest first, in groups that have the same text for the file's modules."""
        modules = {name.module for name in self._shown.names} | {each.module for each in misfits}
        watched = sorted(filter(self._tree.is_its, modules - {""}))
        states: dict[tuple[str, ...], list[Commit]] = {}
        newest_first = sorted(self._history.commits(), key=lambda each: each.time, reverse=True)
        for commit in newest_first[::-1]:
            states.setdefault(tuple(self._file(commit, m)[1] for m in watched), []).append(commit)
        return list(states.values())

    def _chance(self, commit: Commit) -> float:
        is_stated = commit.id.startswith(self._stated)
        by_date = self._shown.chance(month_of(commit.day)) + _LEAST_CHANCE
        return by_date * (_IF_TAGGED if commit.is_tagged else 1) + _IF_STATED * is_stated

    def best(self, misfits: set[Misfit]) -> Revision | None:
        tree, states = self._tree, self._states(misfits)
        if not states:
            return None
        chances = [sum(map(self._chance, alike)) for alike in states]
        search = ReleaseSearch(chances, lambda i: tree.misfits(self._finder(states[i][0])), 5)
        search.run()
        # Branches run side by side, so the commit that fits may lie among ones that do not.
        for index in sorted(range(len(states)), key=chances.__getitem__, reverse=True):
            if all(each.is_slight for each in search.flaws):
                break
            search.try_one(index)
        search.run()
        # A class that the working tree has must not be lost for the sake of another.
        is_worse = any(each.kind is Kind.UNDEFINED for each in search.flaws - misfits)
        if is_worse or cost(search.flaws) >= cost(misfits):
            return None
        likeness = {index: tree.likeness(self._finder(states[index][0])) for index in search.best}
        ranks = {
            commit: (commit.id.startswith(self._stated), likeness[index], self._chance(commit))
            for index in search.best
            for commit in states[index]
        }
        chosen = max(ranks, key=ranks.__getitem__)
        alike = [] if ranks[chosen][0] else list(ranks)
        rivals = [*alike[:1], *alike[-1:], *alike[:: max(1, len(alike) // _MOST_RIVALS)]]
        return Revision(
            self._label(chosen),
            self._snapshot(chosen),
            tree.is_its,
            next(search.tried[index] for index in search.best if chosen in states[index]),
            {self._label(commit): self._finder(commit) for commit in rivals if commit != chosen},
        )

    def _label(self, commit: Commit) -> str:
        return f"commit {commit.id[:12]} of {self._tree.top.name} ({commit.day})"

    def _snapshot(self, commit: Commit) -> Snapshot:
        """With the files that git does not track, such as a script of the user's own."""
        tree, history = self._tree, self._history
        files = {
            file.relative_to(tree.folder).as_posix(): file.read_bytes
            for file in code_files(tree.folder)
            if not history.is_tracked(file.relative_to(tree.top).as_posix())
        }
        return Snapshot(files | history.files(commit, tree.prefix))
