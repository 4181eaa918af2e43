"""The libraries that a model needs, as far as its code has been gathered."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from modelarchive.repos.expectations import Shown
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import OutsideImport, Slicer


class Need(NamedTuple):
    top: str
    #: The file or the user's own code names it, and not only another library.
    is_direct: bool
    #: The model cannot do without it, although a library may list it only as an extra.
    is_certain: bool = False


def needs_of(shown: Shown, slicer: Slicer) -> Iterator[Need]:
    layers = {alike.cls for alike in shown.instances if alike.are_modules}
    for name in [*shown.built, *shown.names]:
        yield Need(name.module.partition(".")[0], True, name in layers)
    imports = [each for each in slicer.outside if each.ring >= Ring.PUBLIC]
    for each in sorted(imports, key=lambda each: (each.importer.is_rationed, each.module)):
        if not each.importer.is_rationed:
            yield Need(each.entry.top_level, True)
        elif each.ring is Ring.FORWARD and not _is_backport(each):
            yield Need(each.entry.top_level, False)
    yield from (Need(top, False, True) for top in _imported_by_helpers(slicer))


def _imported_by_helpers(slicer: Slicer) -> Iterator[str]:
    """As in `rearrange, _ = optional_import("einops", name="rearrange")`."""
    for statement, source in list(slicer.kept.items()):
        match statement.node:
            case ast.Assign(
                value=ast.Call(func=ast.Name(id=helper), args=[ast.Constant(str(name)), *_])
            ):
                is_used = slicer.ring_of(statement.eager) is Ring.FORWARD
                if source.is_rationed and is_used and "import" in helper.lower():
                    yield name.partition(".")[0]


def _is_backport(found: OutsideImport) -> bool:
    """Whether it is imported only on some Pythons, which today's is seldom among."""
    tests = (
        statement.node.test
        for statement in found.importer.statements
        if isinstance(statement.node, ast.If) and found.entry in statement.imports
    )
    return any(re.search(r"version_info|\bPY\d", ast.unparse(test)) for test in tests)
