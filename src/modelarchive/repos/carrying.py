"""Marks the modules that were taken from a library's release as a carried copy of it."""

from __future__ import annotations

import ast

from modelarchive.contents import Codebase, LibraryPart, text_digest
from modelarchive.environment.installed import is_platform, locate
from modelarchive.environment.provenance import license_files, license_of
from modelarchive.environment.well_known import WELL_KNOWN
from modelarchive.repos.modules import ReleaseModule
from modelarchive.syntax.slicing.reach import reached_names
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import OutsideImport, Slicer


def carry_libraries(slicer: Slicer, code: Codebase) -> None:
    """Compiled code is warned of later, since hooks may replace it."""
    sources = [s for s in slicer.reached if isinstance(s, ReleaseModule) and s.name in code.modules]
    if not sources:
        return
    reached = reached_names(slicer, Ring.PUBLIC)
    for source in sources:
        name, names = source.distribution.name, tuple(sorted(reached[source]))
        code.modules[source.name].part = LibraryPart(name, text_digest(source.raw_text), names)
    for each in {source.distribution.name: source.distribution for source in sources}.values():
        library = code.add_library(each.name, each.version, license_of(each), license_files(each))
        library.untried = True
    for found in slicer.outside:
        if not isinstance(found.importer, ReleaseModule) or is_platform(found.module):
            continue
        if slicer.find(found.entry.top_level) is None:
            # A library has branches for inputs that this model may never get, such as PIL's images.
            code.optional.update([found.module] * (not found.entry.optional))
        elif _has_no_source(slicer, found):
            # The binaries of whatever release is installed would not fit the carried source.
            is_own = found.entry.top_level in found.importer.distribution.modules
            code.absent.update([found.module] * is_own)
            code.optional.update([found.module] * (not found.entry.optional))


def lacked_libraries(slicer: Slicer) -> set[str]:
    """The top-level modules that carried libraries always import for the forward path."""
    return {
        found.entry.top_level
        for found in slicer.outside
        if isinstance(found.importer, ReleaseModule) and found.ring is Ring.FORWARD
        if slicer.find(top := found.entry.top_level) is None
        and not (is_platform(top) or locate(top))
        for binder in found.importer.binders(found.entry.binds or "")
        if isinstance(binder.node, ast.Import | ast.ImportFrom)
    }


def _has_no_source(slicer: Slicer, found: OutsideImport) -> bool:
    """Most names that are imported from a module are its attributes."""
    origin, name = slicer.find(found.entry.module), found.entry.name or ""
    if origin is None:
        return True
    is_open = origin.stars() or origin.lazy_loaders or origin.scopes.has_hidden_names
    is_bound = any(found.entry not in binder.imports for binder in origin.binders(name))
    return origin.is_package and not (is_bound or is_open)


def compiled_doubts(code: Codebase) -> list[str]:
    """The well-known libraries have their models in Python. Others may be compiled at the core."""
    lacking = sorted(code.absent & code.optional)
    return [
        f"{name} {library.version} has compiled parts, such as {compiled[0]}, which no archive "
        f"can carry, so its copy may not load. If so, install {name}=={library.version} and "
        "migrate the original file without fetching it."
        for name, library in code.libraries.items()
        if library.untried and name not in WELL_KNOWN.values()
        if len(compiled := [m for m in lacking if m.partition(".")[0] in library.modules]) > 1
    ]
