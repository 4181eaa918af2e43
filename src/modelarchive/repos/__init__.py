"""Finds the source of what a graph names, without running any of it, and binds the names to it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from modelarchive.contents import MAIN_CODEBASE, Codebase, Contents
from modelarchive.environment.installed import distribution_of, locate
from modelarchive.environment.well_known import likely_distribution
from modelarchive.errors import MigrationError
from modelarchive.graph.nodes import FORMAT_MODULE, Name
from modelarchive.graph.walk import globals_in
from modelarchive.releases import Stack
from modelarchive.report import Report, add_once
from modelarchive.report.doubts import as_warnings
from modelarchive.repos.carrying import lacked_libraries
from modelarchive.repos.finding import Finding
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.hints import ClassText, Hints
from modelarchive.repos.search import Search, read_nearby
from modelarchive.repos.whole_files import files_of
from modelarchive.util.collector import collector_paused

_SUPPLY = "Pass source= with the folder, script or notebook that the model was made from."


def incomplete(problems: list[str]) -> MigrationError:
    remedy = f'{_SUPPLY} Without it, `open` gives the tensors, and load(missing="keep") the rest.'
    return MigrationError("The model's source is incomplete.", dict.fromkeys(problems), remedy)


def source_texts(hints: Hints, module: str, filename: str = "") -> list[str]:
    """The whole texts that may be a module, the likeliest first. Each parses, line for line.

    `filename` is the path that the file records for it.
    """
    found = SourceFolders(hints.source, []).candidates(module, filename)
    if not found and (location := locate(module)) and (nearby := read_nearby(location)):
        found = [nearby]
    texts = []
    for each in found:
        with suppress(SyntaxError):
            texts.append(each.copy.text)
    return texts


def bind_names(contents: Contents, code: Codebase) -> None:
    """Make `code` the main codebase, and point the graphs' names in its modules at it."""

    def bound(name: Name) -> Name:
        is_ours = name.codebase is None and name.module in code.modules
        return name._replace(codebase=MAIN_CODEBASE) if is_ours else name

    for module in code.modules.values():
        module.history.written_for = contents.history.written_for | module.history.written_for
    for graph in filter(None, [*contents.graphs(), contents.original_graph]):
        for node in globals_in(graph):
            node.name = bound(node.name)
    contents.classes = {bound(c): tuple(map(bound, bases)) for c, bases in contents.classes.items()}
    if code.modules:
        contents.codebases[MAIN_CODEBASE] = code


@collector_paused()
def find_source(
    contents: Contents,
    hints: Hints,
    report: Report,
    *,
    model_file: str = "",
    class_texts: dict[Name, ClassText] | None = None,
    modules: Iterable[str] = (),
    building: Sequence[Name] = (),
    strings: Iterable[str] = (),
) -> None:
    """Add the source of the graph's names, of `modules`, and of the names in a `building` call.

    A name whose source is nowhere stays unbound, since a hook may yet rename it. Modules that
    are imported by a computed name are looked for among the graph's strings and `strings`.
    """
    finding = Finding(contents, hints, report, model_file, class_texts or {})
    finding.gather(modules, building, strings)
    _add(finding, contents, hints, report)


@collector_paused()
def fetch_requirements(contents: Contents, hints: Hints, report: Report) -> None:
    """Make an archive carry the libraries that it only names."""
    finding = Finding(contents, replace(hints, source=()), report, "", {}, looks_around=False)
    finding.gather((), (), ())
    if finding.fetcher and finding.fetcher.choices:
        _add(finding, contents, hints, report)
    else:
        finding.conclude()


def _add(finding: Finding, contents: Contents, hints: Hints, report: Report) -> None:
    code, search, gathering, folders = (
        finding.code,
        finding.search,
        finding.gathering,
        finding.folders,
    )
    before = set(code.modules)
    search.problems += [
        f"The file only imports {name}, and it was not found." for name in gathering.lacking(code)
    ]
    gathering.add_to(code, contents.graph)
    if search.problems:
        raise incomplete(list(map(folders.unpacked.labelled, search.problems)))
    # These doubts go with the archive, so that every load repeats them.
    doubts = [*finding.conclude(), *search.doubts, *as_warnings(gathering.doubts)]
    for doubt in map(folders.without_paths, doubts):
        add_once(contents.history.doubts, doubt)
        add_once(report.warnings, doubt)
    said = Report(warnings=search.warnings, notes=gathering.notes)
    _report(search, finding.stack, bool(hints.source_for), said)
    report.warnings += map(folders.unpacked.labelled, said.warnings)
    report.notes += map(folders.unpacked.labelled, said.notes)
    for module in code.modules.values():
        # What the user has ported is their own source.
        for name in hints.source_for if module.part and module.name not in before else ():
            module.history.written_for.pop(name, None)
    contents.source_files = files_of(gathering.reached(), folders)
    bind_names(contents, code)
    contents.classes |= gathering.ancestry(node.name for node in globals_in(contents.graph))
    outside = [node.name.module for node in globals_in(contents.graph) if not node.name.codebase]
    _require(contents, [*outside, *gathering.required()])
    for top in sorted(lacked_libraries(gathering.slicer)):
        contents.requirements.setdefault(likely_distribution(top), (top,))
    for name in code.libraries if len(contents.codebases) == 1 else ():
        contents.requirements.pop(name, None)


def _report(search: Search, stack: Stack, is_dated: bool, report: Report) -> None:
    if is_dated:
        report.notes += search.suspicions
    elif search.suspicions:
        report.warnings.append(
            f"{' '.join(search.suspicions)} That source is assumed to be written for the releases "
            "that saved the file. If it was ported to later ones, name them, as in "
            'source_for="torch==2.1".'
        )
    for module, made in search.reconstructions.items():
        assumed = f" Assumed: {'; '.join(made.assumed)}." if made.assumed else ""
        report.notes.append(f"Made {module} from the classes that the file quotes.{assumed}")
        if made.in_forward:
            report.warnings.append(
                f"The forward pass in {module} reads {', '.join(made.in_forward)}, which the file "
                f"does not quote, and will raise NameError there. {_SUPPLY}"
            )
        if unknown := [name for name in made.elsewhere if name not in made.in_forward]:
            report.notes.append(
                f"In {module}, code that the forward pass does not reach reads "
                f"{', '.join(unknown)}, which the file does not quote."
            )
        if made.divides and stack["python"].precedes("3"):
            report.warnings.append(
                f"{module} uses `/`, and the file does not show whether it had `from __future__ "
                f"import division`. It is assumed not to, so `/` rounds integers down. {_SUPPLY}"
            )


def _require(contents: Contents, modules: Iterable[str]) -> None:
    """Record the installed distributions of `modules`. Hooks account for the others."""
    for module in dict.fromkeys(modules):
        top = module.partition(".")[0]
        if module == FORMAT_MODULE or top in sys.stdlib_module_names:
            continue
        if (distribution := distribution_of(module)) is not None:
            known = contents.requirements.get(distribution.name, ())
            contents.requirements[distribution.name] = tuple(sorted({*known, top}))
