"""Decides which libraries to fetch, and lays each out where the search for source finds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from modelarchive.environment.installed import distribution_of, is_platform
from modelarchive.environment.provenance import has_binaries, provenance_of
from modelarchive.environment.well_known import WELL_KNOWN, likely_distribution
from modelarchive.errors import MigrationError
from modelarchive.releases import Release
from modelarchive.report import Report
from modelarchive.repos.expectations import Expectation, Shown, uses_of
from modelarchive.repos.fetching.choice import ReleaseChoice, requirements_of
from modelarchive.repos.fetching.index import Index
from modelarchive.repos.folders import SourceFolders
from modelarchive.repos.hints import Hints
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Find, OutsideImport, Slicer
from modelarchive.util.text import closest

#: What a distribution's name often has, and its module's lacks.
_AFFIX = re.compile(r"^(python|pytorch|torch|py)-?|-(python|pytorch|torch|py)$")


class Fetcher:
    def __init__(self, hints: Hints, shown: Shown, folders: SourceFolders) -> None:
        self._hints, self._shown, self._folders = hints, shown, folders
        self._named = sorted(hints.fetch) if isinstance(hints.fetch, frozenset) else []
        self._index = Index(hints.progress)
        self.choices: dict[str, ReleaseChoice] = {}
        self._considered: set[str] = set()
        self._warnings: list[str] = []
        #: What the releases so far require. True for those that only an extra does.
        self._required: dict[str, tuple[SpecifierSet, bool]] = {}
        self._peeked: dict[str, set[str]] = {}

    def fetch_next(self, slicer: Slicer, own: set[str]) -> bool:
        """Fetch one more library, if one is needed. `own` are the user's top-level modules."""
        for top, is_direct in self._needed(slicer):
            if top in self._considered or top in own or is_platform(top) or top == "__main__":
                continue
            if self._folders.locate(top) is None and (name := self._allowed(top, is_direct)):
                self._considered.add(top)
                if self._fetch(name, top, slicer, is_direct):
                    return True
        return False

    def _needed(self, slicer: Slicer) -> Iterator[tuple[str, bool]]:
        """Top-level modules, and whether the file or the user's own code names each."""
        yield from ((name.module.partition(".")[0], True) for name in self._shown.names)
        imports = [each for each in slicer.outside if each.ring >= Ring.PUBLIC]
        for each in sorted(imports, key=lambda each: (each.importer.is_rationed, each.module)):
            if not each.importer.is_rationed:
                yield each.entry.top_level, True
            elif each.ring is Ring.FORWARD and not (each.entry.optional or _is_backport(each)):
                yield each.entry.top_level, False

    def _allowed(self, top: str, is_direct: bool) -> str | None:
        """The distribution of a module, if it may be downloaded."""
        installed, likely = distribution_of(top), likely_distribution(top)
        is_named = any(name.module.partition(".")[0] == top for name in self._shown.names)
        required = [n for n, (_, is_extra) in self._required.items() if is_named or not is_extra]
        for names in (self._named, required):
            if likely in names:
                return likely
            if alike := [name for name in names if _AFFIX.sub("", name) == canonicalize_name(top)]:
                return alike[0]
        if self._hints.fetch is True:
            # An index may have a stranger's package under the name of one that came from elsewhere.
            is_plain = (
                is_direct
                and installed
                and not (has_binaries(installed) or provenance_of(installed))
            )
            return likely if is_plain or likely == WELL_KNOWN.get(top) else None
        is_unknown = installed is None and top not in WELL_KNOWN
        return next((n for n in self._named if is_unknown and top in self._modules_of(n)), None)

    def _modules_of(self, name: str) -> set[str]:
        """Of a distribution that the user named, and that is not called after its module."""
        if name not in self._peeked and name not in (*self.choices, *WELL_KNOWN.values()):
            nothing = Expectation(self._shown, lambda module: False, lambda module: None)
            choice = ReleaseChoice(name, self._index, nothing, SpecifierSet())
            self._peeked[name] = {
                t for last in choice.offers[-1:] for t in choice.bundle(last).tops
            }
        return self._peeked.get(name, set())

    def _fetch(self, name: str, top: str, slicer: Slicer, is_direct: bool) -> bool:
        if name in self.choices or self._must_stay_installed(name, top):
            return False
        uses, others = uses_of(slicer, top), _without_quotes(slicer.find)
        expected = Expectation(self._shown, lambda m: m.partition(".")[0] == top, others, uses)
        allowed = self._required.get(name, (SpecifierSet(), False))[0]
        choice = ReleaseChoice(name, self._index, expected, allowed)
        is_asked_for = name in self._named or name == WELL_KNOWN.get(top)
        if not choice.offers:
            fault = MigrationError(
                f"No index that pip is set up for has {name}.{closest(name, WELL_KNOWN.values())}",
                remedy="Check what `pip config list` shows, or pass its code as source=.",
            )
            return self._give_up(fault, name)
        if not is_asked_for and any(offer.is_compiled for offer in choice.offers[-3:]):
            return False
        if pin := self._pin(name):
            choice.take_pinned(pin)
        else:
            versions = self._shown.versions
            stated = [
                versions[key]
                for key in dict.fromkeys([name, canonicalize_name(top)])
                if key in versions
            ]
            stated += [versions[""]] if "" in versions and not (stated or self.choices) else []
            choice.search(stated, is_quick=not is_direct)
        if choice.has_failed:
            return self._give_up(choice.failure(), name)
        bundle = choice.bundle(choice.offer)
        self._folders.add_release(bundle)
        self.choices[name] = choice
        for other, wanted, is_extra in requirements_of(bundle):
            known, was_extra = self._required.get(other, (SpecifierSet(), True))
            self._required[other] = (known if is_extra else known & wanted, was_extra and is_extra)
        return True

    def _pin(self, name: str) -> Release | None:
        known = self._shown.contents.history.written_for | self._hints.saved_with
        return known[name] if name in known and known[name].basis != "inferred" else None

    def _must_stay_installed(self, name: str, top: str) -> bool:
        """An archive's library may be needed for its compiled code, or hooks have moved it on."""
        contents, pin, installed = self._shown.contents, self._pin(name), distribution_of(top)
        histories = [contents.history, *(module.history for module in contents.modules())]
        words = {w for h in histories for hook in h.applied for w in re.findall(r"[\w-]+", hook)}
        if {name, top} & words or any(name in c.libraries for c in contents.codebases.values()):
            self._warnings.append(
                f"{name} was not fetched, since hooks have moved the model to another release of "
                "it. Migrate the first file again."
            )
            return True
        return bool(
            pin and installed and pin.is_exactly(installed.version) and has_binaries(installed)
        )

    def _give_up(self, fault: MigrationError, name: str) -> bool:
        """What the user did not name may still be installed, quoted or translated by a hook."""
        if name in self._named:
            raise fault
        self._warnings.append(f"{name} was not fetched. {fault}")
        return False

    def conclude(self, slicer: Slicer, report: Report) -> list[str]:
        """Record and report each choice. Returns the doubts."""
        contents, doubts = self._shown.contents, list[str]()
        report.warnings += self._warnings
        for name, choice in self.choices.items():
            release, rivals = choice.release(), choice.rivals(slicer)
            if self._pin(name) is None:
                contents.history.written_for[name] = release
            contents.rivals[name] = list(rivals)
            unchecked = "" if choice.offer.sha256 else " Its index gives no SHA-256 for it."
            report.notes.append(
                f"Fetched {name} {release.version}: {'; '.join(release.evidence)}.{unchecked}"
            )
            doubts += filter(None, [choice.doubt(rivals)])
        if unused := [name for name in self._named if name not in self.choices]:
            report.notes.append(f"Nothing of {', '.join(unused)} had to be fetched.")
        return doubts


def _is_backport(found: OutsideImport) -> bool:
    """Whether it is imported only on some Pythons, which today's is seldom among."""
    tests = (
        statement.node.test
        for statement in found.importer.statements
        if isinstance(statement.node, ast.If) and found.entry in statement.imports
    )
    return any(re.search(r"version_info|\bPY\d", ast.unparse(test)) for test in tests)


def _without_quotes(find: Find) -> Find:
    """A class that is only quoted would stand in for a library that is yet to be fetched."""
    return lambda name: (
        source if (source := find(name)) and vars(source)["found"].origin != "quoted" else None
    )
