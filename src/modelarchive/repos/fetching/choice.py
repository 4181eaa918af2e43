"""Chooses the release of one library that a file was most likely written with."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from functools import cache
from itertools import pairwise

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from modelarchive.contents import Codebase
from modelarchive.errors import MigrationError
from modelarchive.fit.misfits import Kind, Misfit, cost, inexactness, worst
from modelarchive.fit.search import ReleaseSearch
from modelarchive.releases import Release, public, release_numbers
from modelarchive.repos.bundles import ReleaseBundle, open_bundle
from modelarchive.repos.expectations import Acting, Expectation, changed_in, month_of
from modelarchive.repos.fetching.cache import Offer
from modelarchive.repos.fetching.index import Index
from modelarchive.repos.fetching.requirements import against_torch
from modelarchive.syntax.slicing.slicer import Slicer

#: The share of all chances that is spread evenly, since dates can mislead.
_EVEN_SHARE = 0.15
#: Releases that were not tried are worth a warning once they have this share of the chances.
_NOTABLE_SHARE = 0.1
_MOST_PRERELEASES = 4


def _is_same(offer: Offer, version: str) -> bool:
    with suppress(InvalidVersion):
        return Version(offer.version) == Version(public(version))
    return False


class ReleaseChoice:
    """`allowed` is what the libraries that need this one ask of its release."""

    _search: ReleaseSearch
    _chances: list[float]
    _chosen: int

    def __init__(
        self, name: str, index: Index, expected: Expectation, allowed: SpecifierSet
    ) -> None:
        self.name, self._index, self._expected, self._allowed = name, index, expected, allowed
        self._all = index.offers(name)
        self.offers = [o for o in self._all if not Version(o.version).is_prerelease] or self._all
        self.bundle = cache(self._bundle)
        self._likeness: dict[Offer, int] = {}
        self._unreadable: list[Offer] = []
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

    def pin(self, pin: Release) -> None:
        """Leave only that release. If none is just "0.4", that stands for all that start so."""
        wanted, depth = release_numbers(pin.version), public(pin.version).count(".") + 1
        within = [
            o
            for o in self.offers
            if release_numbers(".".join(o.version.split(".")[:depth])) == wanted
        ]
        exact = [offer for offer in self._all if _is_same(offer, pin.version)]
        if not (exact or within):
            older = [o.version for o in self.offers if release_numbers(o.version) <= wanted]
            near = [*older[-2:], *(o.version for o in self.offers[len(older) :][:2])]
            raise MigrationError(
                f"No index has {self.name} {pin.version}. The nearest are {', '.join(near)}.",
                remedy="Give one of them in saved_with=, or pass that very code as source=.",
            )
        self.offers = self._all = exact or within
        self._settled_by = "it was saved with that release" * (len(self.offers) == 1)

    def search(self, stated: list[str], is_dependency: bool) -> None:
        """`stated` are the releases that the file names."""
        try:
            self._choose(stated, is_dependency)
        except MigrationError as error:
            # One file that has gone from an index must not end the search, but an outage should.
            self._all = [offer for offer in self._all if offer not in self._unreadable]
            if not (self._unreadable and set(self._all) & set(self.offers)):
                raise
            self._choose(stated, is_dependency)
            if self.has_failed:
                raise error from None

    def _choose(self, stated: list[str], is_dependency: bool) -> None:
        self.offers = [
            offer
            for offer in self._all
            if offer in self.offers or any(_is_same(offer, version) for version in stated)
        ]
        self._start()
        if self._settled_by or not self._take_at_once(stated, is_dependency):
            self._search.run()
            self._try_prereleases()
            ranks = {
                i: (self._likeness.get(self.offers[i], 0), self._chances[i])
                for i in self._search.best
            }
            self._chosen = max(ranks, key=ranks.__getitem__)

    def _take_at_once(self, stated: list[str], is_dependency: bool) -> bool:
        """Whether a release that something points to fits, so that no other need be tried."""
        search, offers, indices = self._search, self.offers, range(len(self.offers))
        firsts = {
            i: "the file states it" for i in indices for v in stated if _is_same(offers[i], v)
        }
        allowed = [i for i in indices if offers[i].version in self._allowed]
        if len(allowed) == 1 and len(offers) > 1:
            firsts.setdefault(allowed[0], "the library that needs it pins it")
        for index, reason in firsts.items():
            found = search.try_one(index)
            if all(each.is_slight for each in found) and (not found or self._is_unbeaten(index)):
                self._chosen, self._settled_by = index, reason
                return True
        likeliest = max(indices, key=self._chances.__getitem__)
        if is_dependency and all(each.is_slight for each in search.try_one(likeliest)):
            # The release of a helper such as `packaging` is not worth a search, or a warning.
            texts = (
                r() for p, r in self.bundle(offers[likeliest]).files.items() if p.endswith(".py")
            )
            if not any(b"import torch" in text for text in texts):
                self._chosen = likeliest
                self._settled_by = "it was current when the file was saved, and uses no torch"
        return bool(self._settled_by)

    def _try_prereleases(self) -> None:
        """Few people install one, so they are tried only where no full release fits."""
        first, offers, chances = self._search, self.offers, self._chances
        if not first.flaws or len(offers) == len(self._all):
            return
        self.offers = self._all
        self._start()
        self._search.tried = {self._all.index(offers[i]): found for i, found in first.tried.items()}
        self._search.run(_MOST_PRERELEASES)
        if cost(self._search.flaws) >= cost(first.flaws):
            self._search, self.offers, self._chances = first, offers, chances

    def _is_unbeaten(self, index: int) -> bool:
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
        expected, offer = self._expected, self.offers[index]
        try:
            bundle = self.bundle(offer)
        except MigrationError:
            self._unreadable.append(offer)
            raise
        check = expected.check(bundle.module, lambda name: name in bundle.set_outside)
        self._likeness[offer] = check.likeness(expected.instances(check))
        torch = expected.shown.contents.history.written_for.get("torch")
        found = expected.misfits(bundle.module, check).union(against_torch(bundle, torch))
        if not any(map(expected.is_its, bundle.tops)):
            found.add(Misfit(Kind.UNDEFINED, "its package"))
        return found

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

    def rivals(self, slicer: Slicer, code: Codebase, acting: Acting) -> dict[str, str]:
        """The other releases that fit as well, each with something that it has otherwise."""
        others = [] if self._settled_by else [self.offers[i] for i in self._search.best]
        is_its, found = self._expected.is_its, dict[str, str]()
        files = {
            path: data for path, data in code.data_files().items() if is_its(path.split("/")[0])
        }
        for offer in (each for each in others if each != self.offer):
            bundle = self.bundle(offer)
            changed = changed_in(slicer, acting, is_its, bundle.module)
            changed += [p for p in files if p not in bundle.files or bundle.files[p]() != files[p]]
            found |= {offer.version: changed[0]} if changed else {}
        return found

    def untried(self) -> list[str]:
        """The releases that may fit too, the likeliest first."""
        span = () if self._settled_by else self._search.span()
        indices = sorted(set(span) - self._search.tried.keys(), key=lambda i: -self._chances[i])
        return [self.offers[index].version for index in indices]

    def doubt(self, rivals: dict[str, str]) -> str:
        """Empty if there is none."""
        reasons = list(filter(None, [inexactness(self.flaws)]))
        if rivals:
            reasons.append(
                f"{', '.join(rivals)} would fit as well, and the model would run different code "
                f"there, as in {next(iter(rivals.values()))}."
            )
        elif untried := self._open_ends():
            reasons.append(f"{untried} may fit as well, and were not tried.")
        reasons += [f"{each.version} could not be tried." for each in self._unreadable]
        return " ".join(reasons) and (
            f"The model runs on {self.name} {self.offer.version}, which may not be the release "
            f"that wrote it. {' '.join(reasons)} To settle it, migrate the original file again "
            f'with saved_with="{self.name}==<release>", or with examples= that have its old '
            "outputs."
        )

    def _open_ends(self) -> str:
        if self._settled_by:
            return ""
        span, best = self._search.span(), self._search.best
        outer = [index for index in span if not best[0] <= index <= best[-1]]
        share = sum(self._chances[i] for i in outer) / sum(self._chances[i] for i in span)
        ends = (self.offers[index].version for index in (span[0], span[-1]))
        return "Some from {} to {}".format(*ends) if share > _NOTABLE_SHARE else ""
