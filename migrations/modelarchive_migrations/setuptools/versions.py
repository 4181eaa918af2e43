"""`parse_version` took any text until setuptools 66, and `packaging` takes only PEP 440's."""

import functools
import re
from typing import Any

from ._packaging import from_packaging
from ._registration import stand_in


@functools.total_ordering
class LegacyVersion:
    """A version that PEP 440 does not allow. It is older than any that it does."""

    is_prerelease = is_postrelease = is_devrelease = False
    release = pre = post = dev = local = None
    epoch = -1

    def __init__(self, text: str) -> None:
        self.public = self.base_version = text
        # Words sort before numbers. "dev" is the first of them, and a dash follows a release.
        spellings = {"dev": "@", "pre": "c", "preview": "c", "rc": "c", "-": "final-"}
        key: list[str] = []
        for part in [*re.findall(r"\d+|[a-z]+|-|[^\da-z.-]+", text.lower()), "final"]:
            if part.isdecimal():
                key.append(part.zfill(8))
                continue
            word = spellings.get(part, part)
            for idle in ["*final-"] * (word < "final") + ["0" * 8]:
                while key[-1:] == [idle]:
                    key.pop()
            key.append(f"*{word}")
        self._order = tuple(key)

    def __str__(self) -> str:
        return self.public

    def __repr__(self) -> str:
        return f"<LegacyVersion({self.public!r})>"

    def __hash__(self) -> int:
        return hash(self._order)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LegacyVersion) and self._order == other._order

    def __lt__(self, other: object) -> bool:
        if isinstance(other, LegacyVersion):
            return self._order < other._order
        return True if isinstance(other, from_packaging("version:Version")) else NotImplemented


@stand_in
def parse_version(v: str) -> Any:
    """Any text is a version, and one that is not PEP 440's is older than all that are."""
    try:
        return from_packaging("version:Version")(v)
    except from_packaging("version:InvalidVersion"):
        return LegacyVersion(v)
