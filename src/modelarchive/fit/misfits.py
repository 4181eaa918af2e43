"""The ways in which code can differ from what wrote a file."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field

from modelarchive.graph.nodes import Object


class Kind(enum.Enum):
    """Each with its weight, and where better code is likelier: 1 for later, -1 for earlier."""

    UNDEFINED = (100, 0, "is not defined")
    KEYWORD = (30, 0, "takes no argument {}")
    #: The instance lacks an attribute, and calling it is sure to read that.
    NEEDED = (10, -1, "lacks {}")
    READ = (4, -1, "lacks {}")
    QUOTE = (4, 0, "is not the text that the file quotes")
    UNUSED_MEMBER = (3, 1, "has {}, which the code never uses")
    UNREAD = (2, -1, "lacks {}, which its constructor sets")
    #: The code needs another torch than the one that wrote the file.
    TOO_NEW = (2, -1, "needs {}")
    TOO_OLD = (2, 1, "needs {}")
    MOVED = (2, 0, "is defined elsewhere")
    #: Only code off the forward path asks for the name.
    UNOFFERED = (1, 0, "is not defined")
    UNKNOWN = (1, 1, "has {}, which the code never sets")

    def __init__(self, weight: int, direction: int, wording: str) -> None:
        self.weight, self.direction, self.wording = weight, direction, wording


@dataclass(frozen=True)
class Misfit:
    kind: Kind
    #: A dotted name.
    subject: str
    member: str = ""
    #: The module whose code expects otherwise, and its method.
    module: str = field(default="", compare=False)
    method: str = field(default="", compare=False)
    nodes: tuple[Object, ...] = field(default=(), compare=False)

    @property
    def is_slight(self) -> bool:
        """Whether the right code has such misfits too, as when a user has added an attribute."""
        return self.kind.weight == 1

    @property
    def is_felt(self) -> bool:
        """Whether some method of the instance fails for it, or leaves out one of its layers."""
        return self.kind in (Kind.NEEDED, Kind.READ, Kind.UNUSED_MEMBER)

    def __str__(self) -> str:
        return f"{self.subject} {self.kind.wording.format(self.member)}"


def cost(misfits: Iterable[Misfit]) -> int:
    return sum(each.kind.weight for each in misfits)


def worst(misfits: Iterable[Misfit], most: int) -> list[str]:
    ordered = sorted(misfits, key=lambda each: (-each.kind.weight, str(each)))
    return list(map(str, ordered[:most]))


def inexactness(misfits: Iterable[Misfit]) -> str:
    """A sentence on those that are neither slight nor reported after the hooks. It may be empty."""
    listed = worst((each for each in misfits if not (each.is_slight or each.is_felt)), 3)
    return f"It does not fit exactly: {'; '.join(listed)}." if listed else ""
