"""What a release requires of other distributions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from modelarchive.fit.misfits import Kind, Misfit
from modelarchive.releases import RELEASED, Release, release_numbers
from modelarchive.repos.bundles import ReleaseBundle


def requirements_of(bundle: ReleaseBundle) -> Iterator[tuple[str, SpecifierSet, bool]]:
    """Each with its allowed releases, and whether only an extra asks for it."""
    for line in bundle.requirements:
        if match := re.match(r"\s*([\w.-]+)\s*(?:\[.*?\])?\s*\(?([^;)]*)\)?(.*)", line):
            allowed = SpecifierSet()
            with suppress(InvalidSpecifier):
                allowed = SpecifierSet(match[2], prereleases=True)
            marker = match[3].partition(";")[2]
            with suppress(ValueError):
                # A backport for an older Python is not needed on this one.
                if "python_version" in marker and not Marker(marker).evaluate({"extra": ""}):
                    continue
            yield canonicalize_name(match[1]), allowed, "extra" in marker


def against_torch(bundle: ReleaseBundle, torch: Release | None) -> Iterator[Misfit]:
    """A misfit if it requires none of the releases of torch that may have written the file."""
    for name, allowed, is_extra in requirements_of(bundle):
        if name != "torch" or is_extra or torch is None:
            continue
        minors = [v for v in RELEASED["torch"] if torch.straddles(v)]
        minors += [(torch.earliest or "0") if torch.basis == "inferred" else torch.version]
        possible = [".".join([*v.split(".")[:2], str(p)]) for v in minors for p in range(3)]
        asked = max((each.version for each in allowed), key=release_numbers, default="0")
        is_later = release_numbers(asked) > max(map(release_numbers, minors))
        is_open = torch.basis == "inferred" and torch.before is None and is_later
        if not (is_open or any(map(allowed.contains, filter(_is_version, possible)))):
            yield Misfit(Kind.TOO_NEW if is_later else Kind.TOO_OLD, "it", "another torch")


def _is_version(text: str) -> bool:
    return re.fullmatch(r"[\d.]+", text) is not None
