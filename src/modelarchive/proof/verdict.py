"""What a replay of examples found."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Verdict:
    mismatches: list[str] = field(default_factory=list)
    #: Examples that could be judged neither way.
    inconclusive: list[str] = field(default_factory=list)
    #: The libraries whose installed release would not do after all, each with the reason.
    fell_back: dict[str, str] = field(default_factory=dict)

    @property
    def verified(self) -> bool:
        return not self.mismatches and not self.inconclusive
