"""Chooses the release of one library that a file was most likely written with."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from itertools import pairwise

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from modelarchive.errors import MigrationError
from modelarchive.fit.misfits import Kind, Misfit, inexactness, worst
from modelarchive.fit.search import ReleaseSearch
from modelarchive.releases import RELEASED, Release, public, release_numbers
from modelarchive.repos.bundles import ReleaseBundle, open_bundle
from modelarchive.repos.expectations import Expectation, changed_in, month_of
from modelarchive.repos.fetching.cache import Offer
from modelarchive.repos.fetching.index import Index
from modelarchive.syntax.slicing.slicer import Slicer

#: The share of all chances that is spread evenly, since dates can mislead.
_EVEN_SHARE = 0.15
#: Releases that were not tried are worth a warning once they have this share of the chances.
_NOTABLE_SHARE = 0.1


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


def _is_same(offer: Offer, version: str) -> bool:
    with suppress(InvalidVersion):
        return Version(offer.version) == Version(public(version))
    return False


class ReleaseChoice:
    """`allowed` is what the libraries that need this one ask of its release."""

    def __init__(
        self, name: str, index: Index, expected: Expectation, allowed: SpecifierSet
    ) -> None:
        self.name, self._index, self._expected, self._allowed = name, index, expected, allowed
        self._all = index.offers(name)
        self.offers = [o for o in self._all if not Version(o.version).is_prerelease] or self._all
        self.bundle = cache(self._bundle)
        self._likeness: dict[int, int] = {}
        #: Why no search was needed.
        self._settled_by = ""

    def _bundle(self, offer: Offer) -> ReleaseBundle:
        bundle = open_bundle(self._index.file(self.name, offer))
        if not isinstance(bundle, ReleaseBundle):
            bundle = ReleaseBundle({}, {})
        return bundle

    @property
    def offer(self) -> Offer:
        return self.offers[self._chosen]

    def take_pinned(self, pin: Release) -> None:
        """A pin such as "0.4" stands for the last release that starts so, if none is just that."""
        depth = public(pin.version).count(".") + 1
        within = [
            offer
            for offer in self.offers
            if release_numbers(".".join(offer.version.split(".")[:depth]))
            == release_numbers(pin.version)
        ]
        exact = [offer for offer in self._all if _is_same(offer, pin.version)]
        if not (exact or within):
            older = [o.version for o in self.offers if not _is_later(o.version, pin.version)]
            near = [*older[-2:], *(o.version for o in self.offers[len(older) :][:2])]
            raise MigrationError(
                f"No index has {self.name} {pin.version}. The nearest are {', '.join(near)}.",
                remedy="Give one of them in saved_with=, or pass that very code as source=.",
            )
        self.offers = (exact or within)[-1:]
        self._start()
        self._search.try_one(0)
        self._chosen, self._settled_by = 0, "it was saved with that release"

    def search(self, stated: list[str], is_quick: bool) -> None:
        """If `is_quick`, the likeliest release that has all the names will do."""
        self.offers = [
            offer
            for offer in self._all
            if offer in self.offers or any(_is_same(offer, version) for version in stated)
        ]
        self._start()
        search, indices = self._search, range(len(self.offers))
        allowed = [i for i in indices if self.offers[i].version in self._allowed]
        firsts = {
            i: "the file states it" for i in indices for v in stated if _is_same(self.offers[i], v)
        }
        if len(allowed) == 1 and len(self.offers) > 1:
            firsts.setdefault(allowed[0], "the library that needs it pins it")
        if is_quick:
            firsts.setdefault(max(indices, key=self._chances.__getitem__), "it is of that time")
        for index, reason in firsts.items():
            if all(each.is_slight for each in search.try_one(index)) and (
                is_quick or not search.tried[index] or self._has_no_better_neighbour(index)
            ):
                self._chosen, self._settled_by = index, reason
                return
        search.run()
        self._chosen = max(search.best, key=lambda i: (self._likeness[i], self._chances[i]))

    def _has_no_better_neighbour(self, index: int) -> bool:
        """A config keeps the release that first wrote it, and a later one adds attributes."""
        later = {min(index + step, len(self.offers) - 1) for step in (4, len(self.offers) // 5)}
        own = self._search.tried[index]
        return all(own <= self._search.try_one(other) for other in sorted(later))

    def _start(self) -> None:
        shown, offers = self._expected.shown, self.offers
        weights = [1.0] * len(offers)
        if all(offer.uploaded for offer in offers):
            months = [month_of(date.fromisoformat(offer.uploaded)) for offer in offers]
            # Most people have whichever release stayed the newest for longest.
            weights = [
                sum(shown.chance(first + span * step / 8) for step in range(1, 8, 2)) * span
                for first, last in pairwise([*months, months[-1] + 12])
                for span in [min(max(last - first, 0.1), 12)]
            ]
        total = sum(weights) or 1
        self._chances = [
            (weight / total + _EVEN_SHARE / len(offers))
            * (0.3 if offer.is_yanked else 1)
            * (1 if offer.version in self._allowed else 0.02)
            for weight, offer in zip(weights, offers, strict=True)
        ]
        self._search = ReleaseSearch(self._chances, self._look)

    def _look(self, index: int) -> set[Misfit]:
        expected, bundle = self._expected, self.bundle(self.offers[index])
        check = expected.check(bundle.module, lambda name: name in bundle.set_outside)
        self._likeness[index] = check.likeness(expected.instances(check))
        found = expected.misfits(bundle.module, check) | set(self._against_torch(bundle))
        if not any(map(expected.is_its, bundle.tops)):
            found.add(Misfit(Kind.UNDEFINED, "its package"))
        return found

    def _against_torch(self, bundle: ReleaseBundle) -> Iterator[Misfit]:
        torch = self._expected.shown.contents.history.written_for.get("torch")
        for name, allowed, is_extra in requirements_of(bundle):
            if name != "torch" or is_extra or torch is None:
                continue
            minors = [v for v in RELEASED["torch"] if torch.straddles(v)]
            minors += [(torch.earliest or "0") if torch.basis == "inferred" else torch.version]
            possible = [".".join([*v.split(".")[:2], str(p)]) for v in minors for p in range(3)]
            asked = max((each.version for each in allowed), key=release_numbers, default="0")
            is_later = _is_later(asked, max(minors, key=release_numbers))
            is_open = torch.basis == "inferred" and torch.before is None and is_later
            if not (is_open or any(map(allowed.contains, filter(_is_version, possible)))):
                yield Misfit(Kind.TOO_NEW if is_later else Kind.TOO_OLD, "it", "another torch")

    @property
    def flaws(self) -> set[Misfit]:
        return self._search.tried[self._chosen]

    @property
    def has_failed(self) -> bool:
        return not self._settled_by and self._search.has_failed

    def failure(self) -> MigrationError:
        tried = ", ".join(self.offers[index].version for index in sorted(self._search.tried))
        return MigrationError(
            f"No release of {self.name} that was tried fits the file ({tried}). "
            f"In the nearest, {self.offer.version}:",
            worst(self.flaws, 12),
            f'If you know the release, pass saved_with="{self.name}==<release>". If it was a fork '
            "or a commit between releases, pass its folder or clone as source=.",
        )

    def release(self) -> Release:
        """What the history records, unless it was pinned."""
        search, offers = self._search, self.offers
        span = range(self._chosen, self._chosen + 1) if self._settled_by else search.span()
        evidence = [self._settled_by] if self._settled_by else self._evidence(span)
        before = offers[span.stop].version if span.stop < len(offers) else None
        earliest = offers[span.start].version
        return Release(self.offer.version, "inferred", earliest, before, tuple(evidence))

    def _evidence(self, span: range) -> list[str]:
        tried, best = self._search.tried, self._search.best
        fits = " to ".join(dict.fromkeys(self.offers[i].version for i in (best[0], best[-1])))
        found = [f"of {len(tried)} releases tried, the best fit is {fits}"]
        for index in (span.start - 1, span.stop):
            if index in tried:
                reason = worst(tried[index] - self.flaws, 1)[0]
                found.append(f"with {self.offers[index].version}, {reason}")
        return found + [f"even so, {each}" for each in worst(self.flaws, 3)]

    def rivals(self, slicer: Slicer) -> dict[str, str]:
        """The other releases that fit as well, each with a name whose code it has otherwise."""
        others = [] if self._settled_by else [self.offers[i] for i in self._search.best]
        is_its = self._expected.is_its
        return {
            offer.version: changed[0]
            for offer in others
            if offer != self.offer
            if (changed := changed_in(slicer, is_its, self.bundle(offer).module))
        }

    def doubt(self, rivals: dict[str, str]) -> str:
        """Empty if there is none."""
        reasons = list(filter(None, [inexactness(self.flaws)]))
        if rivals:
            reasons.append(
                f"{', '.join(rivals)} would fit as well, with other code where the model goes, as "
                f"in {next(iter(rivals.values()))}."
            )
        elif untried := self._untried():
            reasons.append(f"{untried} may fit as well, and were not tried.")
        return " ".join(reasons) and (
            f"The model runs on {self.name} {self.offer.version}, which may not be the release "
            f"that wrote it. {' '.join(reasons)} To settle it, migrate the first file again with "
            f'saved_with="{self.name}==<release>", or with examples= that have its old outputs.'
        )

    def _untried(self) -> str:
        if self._settled_by:
            return ""
        span, best = self._search.span(), self._search.best
        outer = [index for index in span if not best[0] <= index <= best[-1]]
        share = sum(self._chances[i] for i in outer) / sum(self._chances[i] for i in span)
        ends = (self.offers[index].version for index in (span[0], span[-1]))
        return "Some from {} to {}".format(*ends) if share > _NOTABLE_SHARE else ""


def _is_later(version: str, other: str) -> bool:
    return release_numbers(version) > release_numbers(other)


def _is_version(text: str) -> bool:
    return re.fullmatch(r"[\d.]+", text) is not None
