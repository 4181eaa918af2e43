"""The requirements that `pkg_resources` read from text."""

import re
from collections.abc import Iterator
from typing import Any

from ._packaging import from_packaging
from ._registration import stand_in
from .versions import parse_version


class Requirement(from_packaging("requirements:Requirement")):  # type: ignore[misc]
    """With the attributes that `pkg_resources` added."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.unsafe_name = self.name
        self.project_name = re.sub(r"[^A-Za-z0-9.]+", "-", self.name)
        self.key = self.project_name.lower()
        self.specs = [(each.operator, each.version) for each in self.specifier]

    def __contains__(self, item: Any) -> bool:
        if getattr(item, "key", self.key) != self.key:
            return False
        version = parse_version(str(getattr(item, "version", item)))
        if isinstance(version, from_packaging("version:Version")):
            return self.specifier.contains(version, prereleases=True)
        return not self.specs


def stripped_lines(texts: Any) -> Iterator[str]:
    """The lines of a text or of nested texts, less comments and empty ones."""
    if isinstance(texts, str):
        lines = (line.partition(" #")[0].strip() for line in texts.splitlines())
        yield from (line for line in lines if line and not line.startswith("#"))
    else:
        for each in texts:
            yield from stripped_lines(each)


@stand_in
def parse_requirements(strs: Any) -> Iterator[Requirement]:
    """The requirements in a text, a file or a list of them."""
    start = ""
    for line in stripped_lines(strs):
        if line.endswith("\\"):
            start += line[:-1].rstrip()
        else:
            yield Requirement(start + line)
            start = ""
