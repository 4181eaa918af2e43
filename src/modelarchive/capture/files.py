"""Puts the data files that a codebase's modules read into it."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from modelarchive.capture.assembly import Assembly
from modelarchive.capture.choices import Choices, files_matching
from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.program import LiveCodebase, NeedsBinaries
from modelarchive.capture.strings import Strings
from modelarchive.capture.watching import Observed
from modelarchive.environment.provenance import is_binary
from modelarchive.report.doubts import as_warnings
from modelarchive.repos.data_files import DataFiles


def place_files(
    program: LiveCodebase,
    assembly: Assembly,
    choices: Choices,
    observed: Observed,
    strings: Strings,
) -> None:
    loaded, codebase, problems = program.namespace, assembly.codebase, assembly.imports.problems
    assembly.placed = {loaded.folder / path: path for path in codebase.files} if loaded else {}
    if loaded and not any(isinstance(source, LibrarySource) for source in program.reached()):
        return
    libraries = {
        source.folder: source.library
        for source in program.reached()
        if source.library and source.is_package and source.folder and "." not in source.name
    }

    def is_wanted(file: Path) -> bool:
        """A library's modules are stored as excerpts, and never as data."""
        is_module = file.suffix in (".py", ".pyc", ".pyi") and any(
            map(file.is_relative_to, libraries)
        )
        return choices.wants(file) and not is_module

    remedy = "Name it in include= if the loaded model needs it, and in exclude= if not."
    data = DataFiles(program.slicer, is_wanted, remedy)
    roots = data.roots()
    folders = [source.file.parent for source in program.reached() if source.file]
    for pattern in () if loaded else choices.included_files:
        files = files_matching(pattern, [Path.cwd(), *roots, *folders])
        if files and roots:
            data.add(files)
        else:
            reason = "has no code to read it" if files else "is neither a module nor a file"
            problems.append(f"include={pattern!r} {reason}. Correct or remove it.")
    data.add_spelled(cache(strings.everywhere))
    data.add_opened(observed.files(libraries))
    assembly.placed |= data.place(codebase)
    for file in assembly.placed:
        for folder, library in libraries.items():
            if is_binary(file.name) and file.is_relative_to(folder):
                raise NeedsBinaries(library)  # It is opened by its path, as with ctypes.
    problems += data.problems
    assembly.doubts += as_warnings(data.doubts)
