"""Signs of the releases that wrote a file, and the range that they leave."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from modelarchive.graph.reader import Pickle
from modelarchive.releases import release_numbers

_FIRST_PYTHON_OF_PROTOCOL = {3: "3", 4: "3.4", 5: "3.8"}


class Sign(NamedTuple):
    """Something in a file that only releases from `earliest` and short of `before` wrote."""

    reason: str
    earliest: str | None = None
    before: str | None = None

    def allows(self, version: str) -> bool:
        numbers = release_numbers(version)
        return (self.earliest is None or release_numbers(self.earliest) <= numbers) and (
            self.before is None or numbers < release_numbers(self.before)
        )

    @property
    def range(self) -> str:
        if self.earliest and self.before:
            return f"from {self.earliest}, before {self.before}"
        return f"{self.earliest} or later" if self.earliest else f"before {self.before}"

    def __str__(self) -> str:
        return f"{self.reason} ({self.range})"


@dataclass
class Evidence:
    """By canonical distribution name. Python itself is "python"."""

    signs: dict[str, list[Sign]] = field(default_factory=dict)
    suggestions: dict[str, list[Sign]] = field(default_factory=dict)
    #: Versions that the file states.
    recorded: dict[str, str] = field(default_factory=dict)
    python2: bool = False
    pickled: bool = False

    def add(
        self, library: str, reason: str, earliest: str | None = None, before: str | None = None
    ) -> None:
        """Rule out the releases outside a range. `reason` is a clause: "it names numpy.core"."""
        _keep(self.signs, library, Sign(reason, earliest, before))

    def suggest(
        self, library: str, reason: str, earliest: str | None = None, before: str | None = None
    ) -> None:
        """Make a range likelier, without ruling anything out."""
        _keep(self.suggestions, library, Sign(reason, earliest, before))

    def add_trait(self, holder: str, trait: str, is_present: bool, since: str) -> None:
        """Date the file by a trait that torch has written ever since one release."""
        if is_present:
            self.add("torch", f"{holder} has {trait}", since)
        else:
            self.add("torch", f"{holder} has no {trait.removeprefix('a ')}", before=since)

    def add_pickle(self, parsed: Pickle) -> None:
        self.pickled = True
        self.python2 |= parsed.python2
        if first := _FIRST_PYTHON_OF_PROTOCOL.get(parsed.protocol):
            self.add("python", f"it uses pickle protocol {parsed.protocol}", first)


def _keep(signs: dict[str, list[Sign]], library: str, sign: Sign) -> None:
    known = signs.setdefault(library, [])
    if not any(other[1:] == sign[1:] for other in known):
        known.append(sign)
