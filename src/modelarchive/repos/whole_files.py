"""The files that an archive's modules were cut from, for an old stack to import whole."""

from __future__ import annotations

from collections.abc import Iterable

from modelarchive.contents import SourceFiles
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.modules import RepoModule, TrainingScript


def files_of(sources: Iterable[RepoModule], folders: SourceFolders) -> SourceFiles:
    files = SourceFiles(folders.roots, holder=folders.unpacked)
    given = set()
    for source in sources:
        found, top = source.found, source.name.partition(".")[0]
        if found.origin == "carried":
            continue
        # Importing a script would train.
        is_whole = found.origin != "quoted" and not isinstance(source, TrainingScript)
        files.modules[source.name] = found.file if is_whole else None
        if found.file and not folders.is_library(top):
            given.add(top)
    files.spare = {name.partition(".")[0] for name in files.modules} - given
    return files
