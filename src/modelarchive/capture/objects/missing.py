"""A `StandIn` is stored as the object that it stands for was."""

from __future__ import annotations

import copyreg
from collections.abc import Collection, Iterable

from modelarchive.capture.objects.walker import OfSubclass, Reduction
from modelarchive.contents import Contents
from modelarchive.graph.nodes import FORMAT_MODULE, Name, installed
from modelarchive.releases import Release
from modelarchive.report import Report
from modelarchive.restore.missing.stand_in import StandIn
from modelarchive.restore.missing.substitution import SPELLINGS

_NEW, _NEW_WITH_KEYWORDS = copyreg.__newobj__, copyreg.__newobj_ex__  # type: ignore[attr-defined]


class StandIns:
    def __init__(self) -> None:
        #: Those for bare names. Each of the others holds one.
        self._names: list[StandIn] = []

    def reduce(self, value: StandIn) -> Reduction:
        maker, args = value._maker, value.args
        if value._form == "name":
            self._names.append(value)
            return installed(*maker)
        if value._form == "tensor":
            return OfSubclass(args[0], maker, value.state)
        if value._form == "new" and value._kwargs:
            maker, args = _NEW_WITH_KEYWORDS, (maker, args, value._kwargs)
        elif value._form == "new":
            maker, args = _NEW, (maker, *args)
        return maker, args, value.state, value._items, value._entries, value._state_setter

    def record(self, contents: Contents, live: Collection[str], report: Report) -> None:
        """Keep the releases that their states are from, unless `live` modules are from another."""
        for library, version, modules in filter(None, (each._library for each in self._names)):
            if _tops(live).isdisjoint(modules):
                contents.requirements[library] = modules
                contents.history.written_for[library] = Release(version)
        named = {Name(*each._maker) for each in self._names}.difference(SPELLINGS)
        names = [str(name) for name in named if name.module != FORMAT_MODULE]
        if names:
            report.notes.append(
                f"Stand-ins were stored by name, with no source: {', '.join(sorted(names))}. "
                'Where those are not installed, the archive needs missing="keep".'
            )


def _tops(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}
