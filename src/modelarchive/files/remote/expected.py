"""The parts of a remote file that a caller has said it will read."""

from __future__ import annotations

from bisect import bisect_right
from operator import itemgetter

#: A start and an end.
Span = tuple[int, int]


class Expected:
    """Hands each part out once, in blocks of at most `block` bytes that bridge gaps up to `gap`."""

    def __init__(self, block: int, gap: int) -> None:
        self._block, self._gap = block, gap
        self._added: list[Span] = []
        self._blocks: list[Span] = []

    def add(self, start: int, end: int) -> None:
        self._added.append((start, end))

    def take(self, start: int, end: int) -> list[Span]:
        """The blocks that overlap this range."""
        if self._added:
            self._blocks, self._added = self._in_blocks(self._blocks + self._added), []
        first = last = bisect_right(self._blocks, start, key=itemgetter(1))
        while last < len(self._blocks) and self._blocks[last][0] < end:
            last += 1
        taken = self._blocks[first:last]
        del self._blocks[first:last]
        return taken

    def _in_blocks(self, spans: list[Span]) -> list[Span]:
        runs: list[Span] = []
        for start, end in sorted(spans):
            if runs and start <= runs[-1][1] + self._gap:
                start, end = runs[-1][0], max(runs.pop()[1], end)
            runs.append((start, end))
        step = self._block
        return [(at, min(at + step, end)) for start, end in runs for at in range(start, end, step)]
