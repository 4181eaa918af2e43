"""Which libraries are carried. Each capture shows more of them, until one changes nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from modelarchive.capture.choices import Choices
from modelarchive.environment.installed import (
    Distribution,
    distribution_of,
    distributions,
    is_platform,
    locate,
    owner_of,
)
from modelarchive.environment.provenance import provenance_of
from modelarchive.errors import CaptureError
from modelarchive.restore.importer import Namespace
from modelarchive.util.text import closest

Carry = bool | str | Iterable[str]


_REMEMBERED = 8
_settled: dict[Hashable, Carrying] = {}


class Unstorable(Exception):
    """The library's variable that is its argument holds code which cannot be stored."""


@dataclass
class Findings:
    """What one capture has learnt about libraries."""

    #: The installed modules that the forward path needs.
    required: set[str] = field(default_factory=set)
    #: Those that only the other public methods of the user's classes need.
    on_request: set[str] = field(default_factory=set)
    #: Which loaded archives import each module. None stands for the live code.
    importers: dict[str, set[Namespace | None]] = field(default_factory=dict)
    #: The modules of the classes that reducers stored, and of those reducers.
    reduced: set[str] = field(default_factory=set)
    #: What went wrong when the carried copies were imported.
    faults: list[str] = field(default_factory=list)


class Carrying:
    def __init__(self, carry: Carry, choices: Choices) -> None:
        self._is_automatic = carry is True
        self._choices = choices
        is_several = isinstance(carry, Iterable) and not isinstance(carry, str)
        listed: Any = carry if is_several else () if isinstance(carry, bool) else [carry]
        #: Those that the user asked for, by name.
        self.named = {each.name: each for each in map(_distribution_named, listed)}
        included = filter(None, map(_library_of, choices.included_modules))
        self.named |= {each.name: each for each in included}
        self.carried = dict(self.named)
        #: Why each of these stays a requirement.
        self.refused: dict[str, str] = {}
        #: Those of them for which that is a fault, and not a rule.
        self.failed: set[str] = set()
        #: The capture in which each of the others was found.
        self._rounds: dict[str, int] = {}
        self._signature: Hashable = None
        self.on_request: set[str] = set()
        self.unstorable: set[str] = set()
        self.host: Namespace | None = None
        #: Set once a copy has failed to import for want of something that no name leads to.
        self.is_thorough = False

    def recall(self, signature: Callable[[], Hashable]) -> None:
        """Start from where an earlier save of the like model ended, as a run's checkpoints do."""
        if self._signature is not None:
            return
        self._signature = (signature(), self._is_automatic, *self.named, *distributions().values())
        if earlier := _settled.get(self._signature):
            self.carried, self.refused = dict(earlier.carried), dict(earlier.refused)
            self._rounds = dict(earlier._rounds)
            self.unstorable, self.is_thorough = set(earlier.unstorable), earlier.is_thorough

    def remember(self) -> None:
        if self._signature is not None and self.host is None and not self.failed:
            _settled[self._signature] = self
            for old in list(_settled)[:-_REMEMBERED]:
                _settled.pop(old, None)

    def own_modules(self) -> list[str]:
        """The modules that count as the user's, whether or not they are installed."""
        own = [name for name in self._choices.included_modules if _library_of(name) is None]
        return own + self._choices.adopted_packages

    def revise(self, found: Findings) -> bool:
        """Whether the capture must be made again, with other libraries."""
        before = (set(self.carried), self.host)
        if found.faults and not self.is_thorough:
            self.is_thorough = True
            return True
        for each in _libraries_of(found.reduced):
            if each.name not in self.named:
                self._refuse(each.name, "a reducer stores its objects")
        if self._is_automatic and before[0] == self.carried.keys():
            now = max(self._rounds.values(), default=0) + 1
            # One that no index has could not be installed again.
            unlisted = filter(provenance_of, _libraries_of(found.on_request))
            for each in [*_libraries_of(found.required), *unlisted]:
                is_new = each.name not in self.refused and each.name not in self.carried
                if is_new and not self._is_chosen_otherwise(each):
                    self.carried[each.name], self._rounds[each.name] = each, now
        self.on_request = {each.name for each in _libraries_of(found.on_request)}
        self._choose_host(found)
        return before != (set(self.carried), self.host)

    def refuse_compiled(self, name: str) -> None:
        self._refuse(name, "the model runs its compiled code")

    def give_up(self, problems: list[str]) -> bool:
        """Leave out the libraries that these problems may come from. False if there are none."""
        unasked = [each for name, each in self.carried.items() if name not in self.named]
        blamed = {
            each.name: problem
            for problem in reversed(problems)
            for each in unasked
            if not each.modules.isdisjoint(re.findall(r"\w+", problem))
        }
        for name, problem in (blamed or {each.name: problems[0] for each in unasked}).items():
            self._refuse(name, problem, is_fault=True)
        return bool(unasked)

    def _is_chosen_otherwise(self, library: Distribution) -> bool:
        modules = [*self._choices.excluded_modules, *self._choices.adopted_packages]
        return library in _libraries_of(modules)

    def _refuse(self, name: str, reason: str, is_fault: bool = False) -> None:
        if name in self.refused:
            return
        included = [each.name for each in _libraries_of(self._choices.included_modules)]
        if name in included:
            raise CaptureError(
                f"{name} cannot be archived, since {reason}.",
                remedy="Take it out of include=, and install it wherever the model is loaded.",
            )
        self.refused[name] = reason
        if is_fault or name in self.named:
            self.failed.add(name)
        if name in self.carried:
            # Those that were found after it may have been reached only through it.
            last = self._rounds.get(name, 0)
            self.carried = {
                other: each
                for other, each in self.carried.items()
                if other != name and self._rounds.get(other, 0) <= last
            }

    def _choose_host(self, found: Findings) -> None:
        """Each library joins the code that imports it, since codebases cannot import another's."""
        hosts: dict[Namespace | None, list[str]] = {}
        for module, importers in sorted(found.importers.items()):
            if (library := _library_of(module)) and library.name in self.carried:
                for importer in sorted(importers, key=lambda each: each is not None):
                    hosts.setdefault(importer, []).append(library.name)
        if hosts and self.host not in hosts:
            self.host = next(iter(hosts))
        clashing = [
            name for host, names in hosts.items() if host is not self.host for name in names
        ]
        archived = {n.partition(".")[0] for n in (self.host.codebase.modules if self.host else ())}
        clashing += [name for name, each in self.carried.items() if each.modules & archived]
        for name in clashing:
            reason = "the object joins code from several sources, which cannot share one copy"
            self._refuse(name, reason, is_fault=True)


def _library_of(module: str) -> Distribution | None:
    return None if is_platform(module) else distribution_of(module)


def _libraries_of(modules: Iterable[str]) -> list[Distribution]:
    return list(dict.fromkeys(filter(None, map(_library_of, sorted(modules)))))


def _distribution_named(name: str) -> Distribution:
    if not isinstance(name, str):
        raise TypeError(f'carry takes True, False or names, as carry=["timm"], not {name!r}.')
    installed, location = distributions(), locate(name)
    found = installed.get(canonicalize_name(name)) or (location and owner_of(location))
    if not found:
        raise ValueError(f"carry names {name!r}, which is not installed.{closest(name, installed)}")
    if any(map(is_platform, found.modules)):
        raise ValueError(f"{name} is never carried: hooks update a model to its later releases.")
    return found
