"""What `pkg_resources` said of the installed distributions. A carried library counts as one."""

import importlib.metadata
import re
from typing import Any

from ._registration import stand_in
from .requirements import Requirement, parse_requirements
from .versions import parse_version


@stand_in
class ResolutionError(Exception):
    """A requirement is not met."""


@stand_in
class DistributionNotFound(ResolutionError):
    """No release of it is installed."""

    def __init__(self, req: Any = None, requirers: Any = None) -> None:
        super().__init__(req, requirers)
        self.req, self.requirers = req, requirers

    def __str__(self) -> str:
        by = ", ".join(self.requirers or ["the application"])
        return f"The '{self.req}' distribution was not found and is required by {by}"


@stand_in
class VersionConflict(ResolutionError):
    """Another release of it is installed."""

    def __init__(self, dist: Any = None, req: Any = None) -> None:
        super().__init__(dist, req)
        self.dist, self.req = dist, req


class Distribution:
    """A distribution's name and release. Raises `PackageNotFoundError` if there is none."""

    def __init__(self, name: str) -> None:
        stated = importlib.metadata.version(name)
        self.parsed_version = parse_version(stated)
        self.version = str(self.parsed_version)
        # A carried release has no metadata, and that of another release does not describe it.
        found = next(iter(importlib.metadata.distributions(name=name)), None)
        found = found if found and found.version == stated else None
        self.project_name = re.sub(r"[^A-Za-z0-9.]+", "-", found.name if found else name)
        self.key = self.project_name.lower()
        self.location = str(found.locate_file("")) if found else None
        self._needs = (found.requires or []) if found else []

    def requires(self, extras: Any = ()) -> list[Requirement]:
        settings = [{"extra": extra} for extra in ("", *extras)]
        needs = map(Requirement, self._needs)
        return [n for n in needs if not n.marker or any(map(n.marker.evaluate, settings))]

    def __repr__(self) -> str:
        return f"{self.project_name} {self.version}"


def meeting(requirement: Requirement) -> Distribution:
    try:
        found = Distribution(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        raise DistributionNotFound(requirement) from None
    if found.version not in requirement:
        raise VersionConflict(found, requirement)
    return found


@stand_in
def get_distribution(dist: Any) -> Distribution:
    """The distribution that meets a requirement. What that requires in turn is not checked."""
    return dist if isinstance(dist, Distribution) else meeting(Requirement(str(dist)))


@stand_in
def require(*requirements: Any) -> list[Distribution]:
    """The distributions that meet some requirements, and all that those require."""
    given = parse_requirements(requirements)
    pending = [each for each in given if not each.marker or each.marker.evaluate({"extra": ""})]
    found: dict[str, Distribution] = {}
    seen = set()
    for requirement in pending:
        if (text := str(requirement)) not in seen:
            seen.add(text)
            distribution = meeting(requirement)
            found.setdefault(distribution.key, distribution)
            pending += distribution.requires(requirement.extras)
    return list(found.values())
