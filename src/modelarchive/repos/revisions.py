"""Finds the commit of a repo that fits a file, when its working tree does not."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from modelarchive.environment.installed import is_platform
from modelarchive.fit.misfits import Kind, Misfit, cost, inexactness, worst
from modelarchive.fit.saved import stated_commits
from modelarchive.fit.search import ReleaseSearch
from modelarchive.report import Report
from modelarchive.repos.expectations import Acting, Shown, changed_in, month_of
from modelarchive.repos.hints import Hints
from modelarchive.repos.modules import FoundModule, RepoModule
from modelarchive.repos.snapshots import Snapshot
from modelarchive.repos.working_tree import WorkingTree
from modelarchive.syntax.slicing.slicer import Slicer

if TYPE_CHECKING:
    from modelarchive.repos.git import Commit, History

#: So many states of the code are compared with the one that runs.
_MOST_RIVALS = 40
#: A date gives a commit a chance of up to 2. A tag multiplies it; the file's word outweighs it.
_LEAST_CHANCE, _IF_TAGGED, _IF_STATED = 0.02, 10, 1e9


def better_revision(folder: Path, shown: Shown, hints: Hints, report: Report) -> Revision | None:
    """None unless `folder` is in a git checkout, and some commit may be what wrote the file."""
    top = next((each for each in [folder, *folder.parents] if (each / ".git").exists()), None)
    if top is None or all(is_platform(name.module) for name in shown.names):
        return None
    tree = WorkingTree(folder, top, shown, hints)
    misfits = tree.misfits(tree.module)
    if all(each.is_slight for each in misfits) and not stated_commits(shown.contents.graph):
        return None
    from modelarchive.repos.git import History

    history = History(top)
    revision = Revision(tree, history, shown, misfits)
    if revision.is_taken:
        reason = worst(misfits - revision.flaws, 1)[0]
        report.notes.append(f"Took {revision.label}, since in the working tree {reason}.")
    elif history.faults and tree.paths and any(map(_is_grave, misfits)):
        report.warnings.append(
            f"Only some of the history of {top} was searched: {history.faults[0]}"
        )
    return revision


def _is_grave(misfit: Misfit) -> bool:
    """The right code may well set an attribute that was deleted, or that it has gained since."""
    return not misfit.is_slight and misfit.kind not in (Kind.UNREAD, Kind.UNUSED_MEMBER)


class Revision:
    """The commit that fits best. It is taken only if the working tree is plainly wrong."""

    def __init__(
        self, tree: WorkingTree, history: History, shown: Shown, misfits: set[Misfit]
    ) -> None:
        self._tree, self._history, self._shown = tree, history, shown
        self._stated = tuple(stated_commits(shown.contents.graph))
        self._modules: dict[tuple[str, str], RepoModule] = {}
        #: The folder that the code is read from, and how far that falls short.
        self.folder, self.flaws = tree.folder, misfits
        self._taken: Commit | None = None
        #: The other commits that may fit as well.
        self._rivals: list[Commit] = []
        if states := self._states(misfits):
            self._choose(states)

    @property
    def is_taken(self) -> bool:
        return self._taken is not None

    @property
    def label(self) -> str:
        return (
            self._label(self._taken)
            if self._taken
            else f"the working tree of {self._tree.top.name}"
        )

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

    def _choose(self, states: list[list[Commit]]) -> None:
        tree, misfits = self._tree, self.flaws
        chances = [sum(map(self._chance, alike)) for alike in states]
        search = ReleaseSearch(chances, lambda i: tree.misfits(self._finder(states[i][0])), 5)
        search.run()
        # Branches run side by side, so the commit that fits may lie among ones that do not.
        for index in sorted(range(len(states)), key=chances.__getitem__, reverse=True):
            if all(each.is_slight for each in search.flaws):
                break
            search.try_one(index)
        search.run()
        likeness = {index: tree.likeness(self._finder(states[index][0])) for index in search.best}
        ranks = {
            commit: (commit.id.startswith(self._stated), likeness[index], self._chance(commit))
            for index in search.best
            for commit in states[index]
        }
        chosen = max(ranks, key=ranks.__getitem__)
        flaws = next(search.tried[index] for index in search.best if chosen in states[index])
        # A class that the working tree has must not be lost for the sake of another.
        is_worse = any(each.kind is Kind.UNDEFINED for each in flaws - misfits)
        is_better, is_stated = cost(flaws) < cost(misfits) and not is_worse, ranks[chosen][0]
        if is_better and any(map(_is_grave, misfits - flaws)):
            self._taken, self.flaws = chosen, flaws
            alike = states[search.best[0] : search.best[-1] + 1]
            self._rivals = [] if is_stated else [commit for state in alike for commit in state]
        elif is_stated or (is_better and not all(each.is_slight for each in misfits - flaws)):
            self._rivals = [chosen]

    def doubt(self, slicer: Slicer, acting: Acting) -> str:
        reasons = [inexactness(self.flaws) * self.is_taken, self._rivalry(slicer, acting)]
        return " ".join(filter(None, reasons)) and (
            f"The model runs on {self.label}, which may not be the one that wrote it. "
            f"{' '.join(filter(None, reasons))} To settle it, pass as source= a copy of the right "
            "code that is outside the checkout."
        )

    def _rivalry(self, slicer: Slicer, acting: Acting) -> str:
        """A sentence on the first other commit that fits, and that differs on the forward path."""
        tree = self._tree
        own = {
            s.name: s.file for s in slicer.reached if s.file and s.file.is_relative_to(self.folder)
        }
        tree.paths |= {
            n: tree.prefix + f.relative_to(self.folder).as_posix() for n, f in own.items()
        }
        distinct = {tuple(self._file(commit, n)[1] for n in own): commit for commit in self._rivals}
        for commit in list(distinct.values())[:: len(distinct) // _MOST_RIVALS + 1]:
            find = self._finder(commit)
            # A file that no commit has is the same for all of them.
            changed = changed_in(slicer, acting, lambda n: n in own and self._is_in_git(n), find)
            if changed and cost(tree.misfits(find)) <= cost(self.flaws):
                return f"{self._label(commit)} fits too, with other code in {changed[0]}."
        return ""

    def _is_in_git(self, module: str) -> bool:
        is_in_it = self._taken and self._file(self._taken, module)[1]
        return bool(is_in_it) or self._history.is_tracked(self._tree.paths[module])

    def _label(self, commit: Commit) -> str:
        return f"commit {commit.id[:12]} of {self._tree.top.name} ({commit.day})"

    def snapshot(self) -> Snapshot:
        """With the files that git does not track, such as a script of the user's own."""
        tree, history = self._tree, self._history
        assert self._taken is not None
        files = {
            file.relative_to(tree.folder).as_posix(): file.read_bytes
            for file in tree.files()
            if not history.is_tracked(file.relative_to(tree.top).as_posix())
        }
        return Snapshot(files | history.files(self._taken, tree.prefix))
