"""What an archive says of its libraries, and what the report says of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from modelarchive.capture.libraries.carrying import Carrying
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.state.changes import StateChange
from modelarchive.contents import Codebase, Contents, LibraryPart, text_digest
from modelarchive.environment.installed import distributions, is_platform
from modelarchive.environment.provenance import license_files, license_of, provenance_of
from modelarchive.report import Report
from modelarchive.report.summary import library_line
from modelarchive.syntax.slicing.reach import reached_names
from modelarchive.syntax.slicing.rings import Ring


def record_libraries(
    program: LiveCodebase,
    codebase: Codebase,
    stored: Collection[StateChange],
    operators: Mapping[str, set[str]],
) -> None:
    """Mark the modules that are parts of libraries, and list those libraries."""
    reached = reached_names(program.slicer, Ring.PUBLIC)
    for source in program.reached():
        module = codebase.modules.get(source.name)
        if module is None or source.library is None:
            continue
        part = module.part or LibraryPart(source.library, text_digest(source.text))
        names = {*part.reached, *reached.get(source, ())}
        module.part = replace(part, reached=tuple(sorted(names)))
    for name, distribution in sorted(program.ownership.carried.items()):
        modules = codebase.modules_of(name)
        if not modules or name in codebase.libraries:
            continue
        library = codebase.add_library(
            name, distribution.version, license_of(distribution), license_files(distribution)
        )
        library.provenance = provenance_of(distribution)
        library.operators = tuple(sorted(operators.get(name, ())))
    for name, library in codebase.libraries.items():
        altered = (str(each) for each in stored if each.source.library == name and is_altered(each))
        library.altered = tuple(sorted({*library.altered, *altered}))


def is_altered(change: StateChange) -> bool:
    """Whether the process made it, and not the library's own import, which fills its registries."""
    entries = dict.values(change.value) if isinstance(change.value, dict) else [None]
    is_registry = all(callable(each) or isinstance(each, dict) for each in entries)
    return change.is_certain and not is_registry


def report_libraries(contents: Contents, carrying: Carrying, report: Report) -> None:
    carried = {n: each for c in contents.codebases.values() for n, each in c.libraries.items()}
    for name, library in carried.items():
        report.libraries[name] = "archived"
        line = library_line(name, library.version, library.license, library.provenance)
        report.notes.append(f"Carries {line}.")
    for name in carrying.named.keys() - carried.keys() - carrying.refused.keys():
        report.warnings.append(f"The model uses nothing of {name}, so nothing of it is carried.")
    if others := sorted(carrying.on_request - carried.keys() - contents.requirements.keys()):
        report.notes.append(
            f"Only methods off the forward path use {', '.join(others)}. To carry what they need, "
            "give an example that calls them."
        )
    for name, tops in contents.requirements.items():
        if not all(map(is_platform, tops)):
            report.libraries[name] = "installed"
            release = contents.history.written_for.get(name)
            reason = carrying.refused.get(name, "").rstrip(".")
            needs = f"Needs {name}{f' {release.version}' if release else ''} where it is loaded"
            if name in carrying.failed:
                report.warnings.append(f"{needs}, since it could not be carried: {reason}.")
            else:
                report.notes.append(f"{needs}{reason and f', since {reason}'}.")
            report.warnings += _about_provenance(name)


def _about_provenance(name: str) -> Iterator[str]:
    distribution = distributions().get(name)
    if distribution and (provenance := provenance_of(distribution)):
        yield (
            f"{name} {distribution.version} was {provenance}, so its code cannot be downloaded "
            "again, and the archive does not carry it. Keep a copy of it with the archive."
        )
