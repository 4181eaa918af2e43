"""Which distributions may be downloaded. A name in a file is never enough."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from modelarchive.environment.installed import distribution_of
from modelarchive.environment.provenance import has_binaries, provenance_of
from modelarchive.environment.well_known import WELL_KNOWN, likely_distribution
from modelarchive.repos.bundles import ReleaseBundle
from modelarchive.repos.fetching.needs import Need
from modelarchive.repos.fetching.requirements import requirements_of

#: What a distribution's name often has, and its module's lacks.
_AFFIX = re.compile(r"^(python|pytorch|torch|py)-?|-(python|pytorch|torch|py)$")


class Allowed:
    """`modules_of` looks into a distribution, which takes a download."""

    def __init__(self, fetch: bool | frozenset[str], modules_of: Callable[[str], set[str]]) -> None:
        self.named = sorted(fetch) if isinstance(fetch, frozenset) else []
        self._is_open, self._modules_of = fetch is True, cache(modules_of)
        #: What the releases so far require, and those of them that not only an extra does.
        self._required: dict[str, SpecifierSet] = {}
        self._always: set[str] = set()

    def add_requirements(self, bundle: ReleaseBundle) -> None:
        for name, wanted, is_extra in requirements_of(bundle):
            self._required[name] = self.releases(name) & ("" if is_extra else wanted)
            self._always.update([] if is_extra else [name])

    def releases(self, name: str) -> SpecifierSet:
        return self._required.get(name, SpecifierSet())

    def distribution(self, need: Need) -> str | None:
        """That of a module, if it may be downloaded."""
        top, plain = need.top, canonicalize_name(need.top)
        installed, likely = distribution_of(top), likely_distribution(top)
        required = sorted(self._required if need.is_certain else self._always)
        for names in (self.named, required):
            if likely in names:
                return likely
            if alike := [name for name in names if _AFFIX.sub("", name) == plain]:
                return alike[0]
        # An index may have a stranger's package under the name of one that came from elsewhere.
        is_plain = installed and not (has_binaries(installed) or provenance_of(installed))
        if self._is_open and ((is_plain and need.is_direct) or likely == WELL_KNOWN.get(top)):
            return likely
        if installed or top in WELL_KNOWN:
            return None
        others = [name for name in self.named if name not in WELL_KNOWN.values()]
        others += [name for name in required if plain in name]
        return next((name for name in others if top in self._modules_of(name)), None)
