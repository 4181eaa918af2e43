"""Finds, in a few tries, the best fit among releases that are in order of age."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from modelarchive.fit.misfits import Kind, Misfit, cost

#: How many releases are tried once one fits, while the best has flaws, and while none will do.
_TRIES_IF_FITTING, _TRIES_IF_FLAWED, _MOST_TRIES = 9, 12, 20
_UNLIKELY = 0.03


class ReleaseSearch:
    """`chances` says how likely each release is before any is seen. `look` tries one."""

    def __init__(
        self, chances: Sequence[float], look: Callable[[int], set[Misfit]], patience: int = 1
    ) -> None:
        """`patience` multiplies the number of tries, for when they cost no download."""
        self._chances, self._look, self._patience = chances, look, patience
        self.tried: dict[int, set[Misfit]] = {}

    def try_one(self, index: int) -> set[Misfit]:
        if index not in self.tried:
            self.tried[index] = self._look(index)
        return self.tried[index]

    def run(self, more: int = 0) -> None:
        """With `more`, make just so many more tries."""
        most = len(self.tried) + more if more else None
        if not self.tried:
            self.try_one(self._middle(range(len(self._chances))))
        while len(self.tried) < (most or self._allowance() * self._patience):
            if (index := self._next()) is None:
                break
            self.try_one(index)
        if not self.has_failed:
            self.try_one(max(range(self.best[0], self.best[-1] + 1), key=self._chances.__getitem__))

    @property
    def best(self) -> list[int]:
        least = min(map(cost, self.tried.values()))
        return sorted(index for index, found in self.tried.items() if cost(found) == least)

    @property
    def flaws(self) -> set[Misfit]:
        return self.tried[self.best[0]]

    @property
    def has_failed(self) -> bool:
        return any(each.kind is Kind.UNDEFINED for each in self.flaws)

    def span(self) -> range:
        """The releases that have not been ruled out."""
        best = self.best
        before = max((index for index in self.tried if index < best[0]), default=-1)
        after = min((i for i in self.tried if i > best[-1]), default=len(self._chances))
        return range(before + 1, after)

    def _allowance(self) -> int:
        if cost(self.flaws) >= Kind.NEEDED.weight:
            return _MOST_TRIES
        return _TRIES_IF_FLAWED if self.flaws else _TRIES_IF_FITTING

    def _next(self) -> int | None:
        best, ends = self.best, [-1, *sorted(self.tried), len(self._chances)]
        gaps = [range(low + 1, high) for low, high in pairwise(ends) if high - low > 1]
        if not self.flaws:
            return self._next_at_an_edge(gaps)
        near = [gap for gap in gaps if gap.start - 1 in best or gap.stop in best]
        gaps = near or (gaps if self.has_failed else [])
        likeliest = max(gaps, key=lambda gap: self._mass(gap) * self._promise(gap), default=None)
        return None if likeliest is None else self._middle(likeliest)

    def _next_at_an_edge(self, gaps: list[range]) -> int | None:
        """Most ranges are short, so the steps away from one start small."""
        first, last = self.best[0], self.best[-1]
        outward = [gap for gap in gaps if gap.start == last + 1]
        outward += [gap[::-1] for gap in gaps if gap.stop == first]
        if not outward:
            # The code may have changed within the range, and changed back.
            inner = [gap for gap in gaps if first < gap.start < last]
            return self._middle(max(inner, key=self._mass)) if inner else None
        gap = max(outward, key=lambda gap: self._mass(gap[: last - first + 3]))
        is_closed = gap.stop in self.tried
        return gap[min(2 * (last - first), len(gap) // 2 if is_closed else len(gap) - 1)]

    def _promise(self, gap: range) -> float:
        """The share of the best release's flaws that one in `gap` can be hoped to lack."""
        near, far, direction = gap.start - 1, gap.stop, 1
        if near not in self.best:
            near, far, direction = far, near, -1
        if not (flaws := self.tried.get(near)):
            return _UNLIKELY
        behind = [found for index, found in self.tried.items() if (near - index) * direction > 0]

        def hope(flaw: Misfit) -> float:
            if far in self.tried and (
                flaw in self.tried[far] or _is_free_of(self.tried[far], flaw)
            ):
                return _UNLIKELY if flaw in self.tried[far] else 1
            if any(_is_free_of(found, flaw) for found in behind):
                return _UNLIKELY
            return {direction: 0.9, 0: 0.5}.get(flaw.kind.direction, 2 * _UNLIKELY)

        return sum(hope(flaw) * flaw.kind.weight for flaw in flaws) / cost(flaws)

    def _mass(self, gap: range) -> float:
        return sum(self._chances[index] for index in gap)

    def _middle(self, gap: range) -> int:
        totals = list(accumulate(self._chances[index] for index in gap))
        return next(i for i, total in zip(gap, totals, strict=True) if 2 * total >= totals[-1])


def _is_free_of(found: set[Misfit], flaw: Misfit) -> bool:
    """A release that lacks a class says nothing of that class's attributes."""
    return flaw not in found and Misfit(Kind.UNDEFINED, flaw.subject) not in found
