"""Which modules are archived: the user's own, and those of the libraries that are carried."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from modelarchive.capture.modules.naming import globals_of
from modelarchive.environment.installed import (
    ALWAYS_INSTALLED,
    Distribution,
    Location,
    is_installed,
    location_of,
    owner_of,
)
from modelarchive.restore.importer import namespace_of
from modelarchive.syntax.imports import lineage


class Ownership:
    def __init__(
        self,
        included: Collection[str] = (),
        excluded: Collection[str] = (),
        carried: Collection[Distribution] = (),
    ) -> None:
        """`included` modules count as the user's own, even where they are installed."""
        self.included = {name.partition(".")[0] for name in included} - ALWAYS_INSTALLED
        self.excluded = set(excluded)
        self.carried = {distribution.name: distribution for distribution in carried}
        self._tops = {top: each for each in carried for top in each.modules - self.included}
        self._known: dict[Location, bool] = {}

    def is_excluded(self, module: str) -> bool:
        return not self.excluded.isdisjoint(lineage(module))

    def library_at(self, location: Location) -> str | None:
        """The carried library that a module is a part of, whether or not it is source."""
        sharer = self._tops.get(location.name.partition(".")[0])
        if sharer is None or self.is_excluded(location.name):
            return None
        # Several distributions may share a namespace package.
        owner = sharer if location.kind == "namespace" else owner_of(location)
        return owner.name if owner and owner.name in self.carried else None

    def may_be_carried(self, module: str) -> bool:
        return module.partition(".")[0] in self._tops

    def library_of(self, namespace: dict[str, Any]) -> str | None:
        is_near = self.may_be_carried(str(namespace.get("__name__")))
        return self.library_at(location_of(namespace)) if is_near else None

    def is_archived(self, location: Location) -> bool:
        if location not in self._known:
            self._known[location] = not self.is_excluded(location.name) and (
                location.name.partition(".")[0] in self.included
                or not is_installed(location)
                or (location.kind != "compiled" and self.library_at(location) is not None)
            )
        return self._known[location]

    def archives(self, namespace: dict[str, Any]) -> bool:
        """Whether the module with these globals is archived, or was loaded from an archive."""
        return namespace_of(str(namespace.get("__name__"))) is not None or self.owns(namespace)

    def owns(self, namespace: dict[str, Any]) -> bool:
        """Whether a live module with these globals is archived."""
        location = location_of(namespace)
        if location.name in ("__main__", "__mp_main__"):
            return True
        is_imported = globals_of(location.name) is namespace
        if location.kind == "builtin":
            # With no file, it is part of a binary library, or was made at run time.
            parent = location.name.rpartition(".")[0]
            if is_imported and parent:
                return self.owns(globals_of(parent))
            return "__builtins__" in namespace and not is_installed(location)
        return self.is_archived(location)
