"""Decides which libraries to fetch, and lays each out where the search for source finds it."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from modelarchive.contents import Codebase
from modelarchive.environment.installed import distribution_of, is_platform
from modelarchive.environment.provenance import has_binaries
from modelarchive.environment.well_known import WELL_KNOWN
from modelarchive.errors import MigrationError
from modelarchive.releases import Release, release_numbers
from modelarchive.report import Report
from modelarchive.repos.expectations import Acting, Expectation, Shown, uses_of
from modelarchive.repos.fetching.allowed import Allowed
from modelarchive.repos.fetching.choice import ReleaseChoice
from modelarchive.repos.fetching.index import Index
from modelarchive.repos.fetching.needs import Need, needs_of
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.hints import Hints
from modelarchive.syntax.slicing.slicer import Find, Slicer
from modelarchive.util.text import closest

#: The numbers of a version that people give their own files seldom add up to more.
_ROUNDEST = 5


class Fetcher:
    def __init__(self, hints: Hints, shown: Shown, folders: SourceFolders) -> None:
        self._hints, self._shown, self._folders = hints, shown, folders
        self._index = Index(hints.progress)
        self._allowed = Allowed(hints.fetch, self._modules_of)
        self.choices: dict[str, ReleaseChoice] = {}
        self._considered: set[str] = set()
        self._warnings: list[str] = []

    def fetch_next(self, slicer: Slicer, own: set[str]) -> bool:
        """Fetch one more library, if one is needed. `own` are the user's top-level modules."""
        for need in needs_of(self._shown, slicer):
            top = need.top
            if top in self._considered or top in own or is_platform(top) or top == "__main__":
                continue
            if self._folders.locate(top) is None and (name := self._allowed.distribution(need)):
                self._considered.add(top)
                if self._fetch(name, need, slicer):
                    return True
        return False

    def _modules_of(self, name: str) -> set[str]:
        """Those of its newest release."""
        if name in self.choices:
            return set()
        nothing = Expectation(self._shown, lambda module: False, lambda module: None)
        choice = ReleaseChoice(name, self._index, nothing, SpecifierSet())
        return {top for last in choice.offers[-1:] for top in choice.bundle(last).tops}

    def _fetch(self, name: str, need: Need, slicer: Slicer) -> bool:
        top, shown = need.top, self._shown
        if name in self.choices or self._must_stay_installed(name, top):
            return False
        uses, others = uses_of(slicer, top), _without_quotes(slicer.find)
        uses |= {
            (str(each), True): set() for each in shown.built if each.module.split(".")[0] == top
        }
        expected = Expectation(shown, lambda module: module.split(".")[0] == top, others, uses)
        choice = ReleaseChoice(name, self._index, expected, self._allowed.releases(name))
        if not choice.offers:
            fault = MigrationError(
                f"No index that pip is set up for has {name}.{closest(name, WELL_KNOWN.values())}",
                remedy="Check what `pip config list` shows, or pass its code as source=.",
            )
            return self._give_up(fault, name)
        is_compiled = name != WELL_KNOWN.get(top) and any(o.is_compiled for o in choice.offers[-3:])
        if is_compiled and name not in self._allowed.named:
            return False
        if pin := self._pin(name):
            choice.pin(pin)
        choice.search(self._stated(name, top), is_dependency=not need.is_direct)
        if choice.has_failed:
            return self._give_up(choice.failure(), name)
        bundle = choice.bundle(choice.offer)
        self._folders.add_release(bundle)
        self._allowed.add_requirements(bundle)
        self.choices[name] = choice
        return True

    def _stated(self, name: str, top: str) -> list[str]:
        versions = self._shown.versions
        stated = [versions[key] for key in (name, canonicalize_name(top)) if key in versions]
        # A checkpoint's own `version`, such as 1.0 or 0.2.1, may be a release's too by chance.
        numbers = release_numbers(versions.get("", ""))
        is_telling = len(numbers) > 2 and sum(numbers) > _ROUNDEST
        return [versions[""]] if is_telling and not (stated or self.choices) else stated

    def _pin(self, name: str) -> Release | None:
        known = self._shown.contents.history.written_for | self._hints.saved_with
        return known[name] if name in known and known[name].basis != "inferred" else None

    def _must_stay_installed(self, name: str, top: str) -> bool:
        """An archive may have been moved on by hooks, or be right as it is."""
        contents, pin, installed = self._shown.contents, self._pin(name), distribution_of(top)
        histories = [contents.history, *(module.history for module in contents.modules())]
        words = {w for h in histories for hook in h.applied for w in re.findall(r"[\w-]+", hook)}
        if {name, top} & words or any(name in c.libraries for c in contents.codebases.values()):
            self._warnings.append(
                f"{name} was not fetched, since hooks have moved the model to another release of "
                "it. Migrate the original file again."
            )
            return True
        # A pack's reducer has stored its objects, for whichever release is installed.
        if any(
            each.module.startswith(f"modelarchive_migrations.{top}") for each in self._shown.names
        ):
            return True
        is_here = bool(pin and installed and pin.is_exactly(installed.version))
        return is_here and bool(
            name not in self._allowed.named or (installed and has_binaries(installed))
        )

    def _give_up(self, fault: MigrationError, name: str) -> bool:
        """What the user did not name may still be installed, quoted or translated by a hook."""
        if name in self._allowed.named:
            raise fault
        self._warnings.append(f"{name} was not fetched. {fault}")
        return False

    def conclude(self, slicer: Slicer, code: Codebase, acting: Acting, report: Report) -> list[str]:
        """Record and report each choice. Returns the doubts."""
        contents, doubts = self._shown.contents, list[str]()
        report.warnings += self._warnings
        for name, choice in self.choices.items():
            release, rivals = choice.release(), choice.rivals(slicer, code, acting)
            if self._pin(name) is None:
                contents.history.written_for[name] = release
            doubt = choice.doubt(rivals)
            contents.rivals[name] = [*rivals, *choice.untried()] if doubt else []
            unchecked = "" if choice.offer.sha256 else " Its index gives no SHA-256 for it."
            report.notes.append(
                f"Fetched {name} {release.version}: {'; '.join(release.evidence)}.{unchecked}"
            )
            doubts += filter(None, [doubt])
        if unused := [name for name in self._allowed.named if name not in self.choices]:
            report.notes.append(f"Nothing of {', '.join(unused)} was fetched: the model uses none.")
        return doubts


def _without_quotes(find: Find) -> Find:
    """A class that is only quoted would stand in for a library that is yet to be fetched."""
    return lambda name: (
        source if (source := find(name)) and vars(source)["found"].origin != "quoted" else None
    )
