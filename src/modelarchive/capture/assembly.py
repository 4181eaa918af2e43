"""A solved `LiveCodebase` -> the `Codebase` that is stored, and what it needs from outside."""

from __future__ import annotations

import copy
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.program import LiveCodebase, compiled_error
from modelarchive.contents import Codebase, SourceModule, module_path
from modelarchive.environment.installed import is_platform, locate
from modelarchive.syntax.slicing.rationing import without_bodies
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.syntax.slicing.spares import sliced_texts


@dataclass
class Imports:
    """The imports that leave a codebase."""

    #: The installed modules that the forward path needs, and all those that the source names.
    required: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)
    #: What the user's own code imports on the forward path, from libraries that are carried or not.
    by_the_user: set[str] = field(default_factory=set)
    #: The required names that only carried libraries import.
    indirect: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)
    #: Those of the optional names that the public methods of the user's classes import.
    on_request: set[str] = field(default_factory=set)
    #: The parts of archived packages that are found in the host.
    borrowed: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


@dataclass
class Assembly:
    codebase: Codebase
    imports: Imports
    #: The user's modules that lost statements.
    pruned: list[str] = field(default_factory=list)
    #: Where each data file is in the codebase.
    placed: dict[Path, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def assemble(program: LiveCodebase, certain: Collection[str]) -> Assembly:
    """`certain` are installed modules that the model is known to need."""
    loaded, imports = program.namespace, sort_imports(program)
    codebase = copy.deepcopy(loaded.codebase) if loaded else Codebase()
    codebase.ran_on_a_gpu = loaded is not None and loaded.devices.is_from_a_gpu()
    assembly = Assembly(codebase, imports)
    needed = _tops(imports.required)
    # A library has branches for inputs that this model may never get, such as PIL's images.
    sure = _tops([*certain, *imports.by_the_user])
    doubtful = {name for name in imports.indirect if name.partition(".")[0] not in sure}
    codebase.optional |= (
        (imports.optional - needed - imports.required) | imports.borrowed | doubtful
    )
    codebase.absent |= imports.absent

    def is_available(module: str) -> bool:
        is_imported = module in sys.modules or module.rpartition(".")[0] in sys.modules
        return comes_with_modelarchive(module) or (
            module.partition(".")[0] in needed - {"torch"} and is_imported
        )

    for source, text in sliced_texts(program.slicer, is_available).items():
        assert isinstance(source, LiveSource)
        codebase.absent |= source.absent
        imports.problems += [
            f"{source.name}.{name} is needed to define a class or function, and computing it "
            "would mean running the script. Use it inside a method, or pass it to __init__."
            for name in source.pins.unavailable
        ]
        location = source.origin.location
        if source.origin.stored is not None:
            stored = replace(source.origin.stored, text=text)
            codebase.modules[source.name] = copy.deepcopy(stored)
        elif location is not None and (location.kind != "namespace" or _is_leaf(program, source)):
            path = module_path(source.name, source.is_package)
            left_out = [each for each in program.slicer.postponed.values() if each.source is source]
            text = without_bodies(text, left_out) if left_out else text
            encoding = source.origin.encoding if source.is_imported else "utf-8"
            codebase.modules[source.name] = SourceModule(source.name, path, text, encoding=encoding)
            if (
                source.is_imported
                and not source.library
                and not text.startswith(source.text.rstrip("\r\n"))
            ):
                assembly.pruned.append(source.name)
    for alias, source in program.aliases.items():
        if source.name in codebase.modules:
            text = f"import sys\n\nimport {source.name} as real\n\nsys.modules[__name__] = real\n"
            codebase.modules[alias] = SourceModule(alias, module_path(alias), text)
    codebase.modules = dict(sorted(codebase.modules.items()))
    return assembly


def _is_leaf(program: LiveCodebase, package: LiveSource) -> bool:
    """A namespace package is implied by its modules, so one that has none needs a file."""
    return not any(other.name.startswith(package.name + ".") for other in program.reached())


def _tops(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}


def sort_imports(program: LiveCodebase) -> Imports:
    """Decide of each import that leaves the archived code whether loading needs it."""
    found, ownership = Imports(), program.ownership
    was_optional = program.namespace.codebase.optional if program.namespace else set()
    located = cache(locate)
    for importer, entry, name, ring in program.slicer.outside:
        assert isinstance(importer, LiveSource)
        location = located(name)
        is_inside = program.find(name.partition(".")[0]) is not None
        if location is None and name not in sys.modules:
            if not is_inside and name in was_optional:
                found.optional.add(name)
            elif not is_inside and not importer.globals and not entry.deferred:
                # If this module is ever imported, it must fail as it would have here.
                found.absent.add(name)
            continue
        has_run = name in sys.modules
        if location and location.kind == "compiled" and ownership.is_archived(location):
            if ring is Ring.FORWARD and (has_run or entry.deferred):
                error = compiled_error(location)
                found.problems.append(
                    f"{importer.name}:{entry.line}: {error.summary}. {error.remedy}"
                )
            continue
        if is_inside and importer.origin.stored and name not in was_optional:
            continue
        module = name if is_inside else entry.module
        found.named.add(module)
        if is_inside:
            found.borrowed.add(name)
            if location and ownership.library_at(location):
                # The binaries of whatever release is installed would not fit the carried source.
                found.absent.add(name)
        is_reached = has_run or entry.deferred or not importer.globals
        if ring is Ring.FORWARD and is_reached and name not in was_optional:
            found.required.add(module)
            if not importer.library:
                found.by_the_user.add(module)
            elif not is_platform(name):
                found.indirect.add(name)
        elif not entry.optional and not comes_with_modelarchive(entry.module):
            found.optional.add(name)
            if ring is Ring.PUBLIC and not importer.library:
                found.on_request.add(name)
    for statement, source in program.slicer.kept.items():
        if isinstance(source, LiveSource) and not source.library:
            entries = [*statement.imports, *(i for code in statement.code() for i in code.imports)]
            inside = (
                program.find(entry.top_level) for entry in entries if entry.module in sys.modules
            )
            found.by_the_user.update(s.name for s in inside if isinstance(s, LibrarySource))
    return found
