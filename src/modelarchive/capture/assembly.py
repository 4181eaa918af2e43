"""A solved `LiveCodebase` -> the `Codebase` that is stored, and what it needs from outside."""

from __future__ import annotations

import copy
import sys
from dataclasses import dataclass, field, replace

from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.program import LiveCodebase, compiled_error
from modelarchive.contents import Codebase, SourceModule, module_path
from modelarchive.environment.installed import locate
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.syntax.slicing.spares import sliced_texts


@dataclass
class Assembly:
    codebase: Codebase = field(default_factory=Codebase)
    #: The installed modules that loading needs, and all those that the source names.
    required: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)
    #: The modules that lost statements.
    pruned: list[str] = field(default_factory=list)


def assemble(program: LiveCodebase) -> Assembly:
    assembly = Assembly()
    codebase = assembly.codebase
    if program.namespace is not None:
        loaded = program.namespace.codebase
        codebase = assembly.codebase = copy.deepcopy(loaded)
    _sort_imports(program, assembly)
    needed = {module.partition(".")[0] for module in assembly.required}

    def is_available(module: str) -> bool:
        is_imported = module in sys.modules or module.rpartition(".")[0] in sys.modules
        return comes_with_modelarchive(module) or (
            module.partition(".")[0] in needed - {"torch"} and is_imported
        )

    for source, text in sliced_texts(program.slicer, is_available).items():
        assert isinstance(source, LiveSource)
        codebase.absent |= source.absent
        program.problems += [
            f"{source.name}.{name} is needed to define a class or function, and it takes the "
            "script's own work to make. Use it inside a method, or pass it to __init__."
            for name in source.pins.unavailable
        ]
        location = source.origin.location
        if source.origin.stored is not None:
            stored = replace(source.origin.stored, text=text)
            codebase.modules[source.name] = copy.deepcopy(stored)
        elif location is not None and (location.kind != "namespace" or _is_leaf(program, source)):
            path = module_path(source.name, source.is_package)
            encoding = source.origin.encoding if source.is_imported else "utf-8"
            codebase.modules[source.name] = SourceModule(source.name, path, text, encoding=encoding)
            if source.is_imported and not text.startswith(source.text.rstrip("\r\n")):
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


def _sort_imports(program: LiveCodebase, assembly: Assembly) -> None:
    """Decide of each import that leaves the user's code whether loading needs it."""
    optional: set[str] = set()
    was_optional = set(assembly.codebase.optional)
    for importer, entry, name, ring in program.slicer.outside:
        assert isinstance(importer, LiveSource)
        top = name.partition(".")[0]
        location = locate(name)
        is_inside = program.find(top) is not None
        if location is None and name not in sys.modules:
            if not is_inside and name in was_optional:
                optional.add(name)
            elif not is_inside and not importer.globals and not entry.deferred:
                # If this module is ever imported, it must fail as it would have here.
                assembly.codebase.absent.add(name)
            continue
        has_run = name in sys.modules
        if location and location.kind == "compiled" and program.ownership.is_users(location):
            if ring is Ring.FORWARD and (has_run or entry.deferred):
                error = compiled_error(location)
                where = f"{importer.name}:{entry.line}"
                program.problems.append(f"{where}: {error.summary}. {error.remedy}")
            continue
        if is_inside and program.namespace is not None and name not in was_optional:
            continue
        assembly.named.add(entry.module if not is_inside else name)
        if is_inside:
            # A part of the user's package that is installed or excluded is found in the host.
            assembly.codebase.optional.add(name)
        is_reached = has_run or entry.deferred or not importer.globals
        if ring is Ring.FORWARD and is_reached and name not in was_optional:
            assembly.required.add(entry.module if not is_inside else name)
        elif not entry.optional and not comes_with_modelarchive(entry.module):
            optional.add(name)
    needed = {module.partition(".")[0] for module in assembly.required}
    assembly.codebase.optional |= optional - needed - assembly.required
