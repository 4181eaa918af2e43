"""The files that an archive's modules were cut from, for an old stack to import whole."""

from __future__ import annotations

from collections.abc import Iterable

from modelarchive.contents import SourceFiles
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.modules import ReleaseModule, RepoModule, TrainingScript, is_script


def files_of(sources: Iterable[RepoModule], folders: SourceFolders) -> SourceFiles:
    files = SourceFiles(folders.roots, holder=folders.unpacked)
    given = set()
    for source in sources:
        found, top = source.found, source.name.partition(".")[0]
        if found.origin == "carried":
            continue
        is_whole = found.origin != "quoted" and not _would_train(source)
        files.modules[source.name] = found.file if is_whole else None
        if found.file and not folders.is_library(top):
            given.add(top)
    files.spare = {name.partition(".")[0] for name in files.modules} - given
    return files


def _would_train(source: RepoModule) -> bool:
    is_users = not isinstance(source, ReleaseModule)
    return isinstance(source, TrainingScript) or (is_users and is_script(source))
