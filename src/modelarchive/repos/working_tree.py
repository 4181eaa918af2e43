"""A folder of `source=` as git sees it: where the file's modules are, and whether they fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from modelarchive.environment.installed import is_platform, locate
from modelarchive.fit.misfits import Misfit
from modelarchive.repos.expectations import Expectation, Shown
from modelarchive.repos.folders import SourceFolders, code_files, comes_installed, library_of
from modelarchive.repos.hints import Hints
from modelarchive.repos.modules import FoundModule, RepoModule
from modelarchive.repos.snapshots import assigned_outside

#: A larger file beside the code is taken for a data set or a checkpoint.
_LARGEST_SETTINGS = 1 << 20


class WorkingTree:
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

    def files(self) -> Iterator[Path]:
        """Its code, and the small files that lie beside that."""
        code = list(code_files(self.folder))
        beside = (
            f for folder in dict.fromkeys(each.parent for each in code) for f in folder.iterdir()
        )
        yield from code
        yield from (f for f in beside if f.is_file() and f.stat().st_size <= _LARGEST_SETTINGS)

    def misfits(self, find: Callable[[str], RepoModule | None]) -> set[Misfit]:
        check = self._expected.check(find, lambda name: name in self._set_outside())
        return self._expected.misfits(find, check)

    def likeness(self, find: Callable[[str], RepoModule | None]) -> int:
        check = self._expected.check(find, lambda name: True)
        return check.likeness(self._expected.instances(check))
