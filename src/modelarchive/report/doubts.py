"""Turns the doubts about a model's outputs into warnings: one for each cause, with its places."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

#: Starts the part of a message that only gives advice, and that may differ from place to place.
ADVICE = " To settle it"
HERE = "\0"
_MOST_OBJECTS = 12


class Doubt(NamedTuple):
    #: A file and line, or a path in the object graph. Empty for the whole file.
    place: str
    #: It follows the place, unless it has `HERE` for that.
    message: str

    @property
    def cause(self) -> str:
        return self.message.partition(ADVICE)[0]

    def __str__(self) -> str:
        if HERE in self.message:
            return self.message.replace(HERE, self.place)
        return f"{self.place}: {self.message}" if self.place else self.message


def _in_order(place: str) -> list[object]:
    """Line 9 comes before line 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", place)]


def as_warnings(doubts: Iterable[Doubt]) -> list[str]:
    by_cause: dict[str, list[Doubt]] = {}
    for doubt in doubts:
        by_cause.setdefault(doubt.cause, []).append(doubt)
    warnings = []
    for alike in by_cause.values():
        places = sorted({doubt.place for doubt in alike} - {""}, key=_in_order)
        # Each line of source is worth a look, but a thousand layers of one class are not.
        if len(places) > _MOST_OBJECTS + 1 and not any(":" in place for place in places):
            places[_MOST_OBJECTS:] = [f"and {len(places) - _MOST_OBJECTS} more"]
        warnings.append(str(Doubt(", ".join(places), alike[0].message)))
    return warnings
