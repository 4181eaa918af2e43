"""Packs that claim a library name by name.

Such a pack marks the library's whole package as `unchecked`, and each name that it was proved on as
`checked`. Its hooks mend what they can, but only those marks say what is covered.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from modelarchive.contents import Contents
from modelarchive.environment.installed import distribution_of, is_platform
from modelarchive.hooks.registry import USER, Hook, Review, reviews
from modelarchive.hooks.targets import is_under, last_part, top_level
from modelarchive.releases import Release, release_numbers
from modelarchive.syntax.imports import lineage


@dataclass(frozen=True)
class Selective:
    """The packs that claim a library by name."""

    #: The library's top-level module, by the pack and the library.
    packages: dict[tuple[str, str], str]

    @classmethod
    def in_force(cls) -> Selective:
        whole = (each for each in reviews() if not each.is_checked and "." not in each.name)
        return cls({(each.pack, each.boundary.library): each.name for each in whole})

    def has(self, entry: Hook | Review) -> bool:
        return bool(self.package_of(entry))

    def package_of(self, entry: Hook | Review) -> str:
        return self.packages.get((entry.pack, entry.boundary.library), "") if entry.boundary else ""

    def has_id(self, applied: str, library: str) -> bool:
        return (applied.partition(":")[0], library) in self.packages

    def has_library(self, library: str) -> bool:
        return any(name == library for _, name in self.packages)


def without_idle(hooks: list[Hook], contents: Contents) -> list[Hook]:
    """Less the selective packs' hooks, unless the file runs on their library as it is installed."""
    selective = Selective.in_force()
    modules = [module for code in contents.codebases.values() for module in code.modules.values()]
    required = {top for tops in contents.requirements.values() for top in tops}

    def is_in_use(top: str) -> bool:
        is_named = top in required or any(top in module.text for module in modules)
        is_archived = any(top_level(module.name) == top for module in modules)
        return is_named and not is_archived and distribution_of(top) is not None

    idle = {top for top in set(selective.packages.values()) if not is_in_use(top)}
    return [hook for hook in hooks if selective.package_of(hook) not in idle]


class Claims:
    """What is proved of the move to the installed release, from any that may have been used."""

    def __init__(self, library: str, written_for: Release, installed: str) -> None:
        selective = Selective.in_force()

        def is_on_the_way(mark: Review) -> bool:
            boundary, since = mark.boundary.version, mark.since
            return (
                mark.boundary.numbers <= release_numbers(installed)
                and (written_for.precedes(boundary) or written_for.straddles(boundary))
                and (not written_for.precedes(since) or written_for.straddles(since))
            )

        self._marks = [
            each
            for each in (reviews() if selective.has_library(library) else ())
            if each.boundary.library == library and (selective.has(each) or each.pack == USER)
            if is_on_the_way(each)
        ]
        self._proofs = [each for each in self._marks if _is_proof_for(each, installed)]

    def __bool__(self) -> bool:
        return bool(self._proofs)

    def covers(self, name: str, are_same: Callable[[str, str], bool] = str.__eq__) -> bool:
        def is_about(mark: Review) -> bool:
            prefixes = (each for each in lineage(name) if last_part(each) == last_part(mark.name))
            return any(are_same(mark.name, prefix) for prefix in prefixes)

        if not any(map(is_about, self._proofs)):
            return False
        proofs = [each for each in self._marks if each.is_checked and is_about(each)]
        spellings = {name, *(each.name for each in proofs)}
        return all(
            any(_overrides(proof, mark) for proof in proofs)
            for mark in self._marks
            if not mark.is_checked
            if is_about(mark) or any(is_under(mark.name, each) for each in spellings)
        )

    def lacking(
        self, names: Iterable[str], are_same: Callable[[str, str], bool] = str.__eq__
    ) -> list[str]:
        return sorted(name for name in names if not self.covers(name, are_same))


def _is_proof_for(mark: Review, installed: str) -> bool:
    """Zeros count: what is proved on 2.0 holds for 2.0.5, and not for 2.1."""
    series = release_numbers(installed)[: mark.boundary.version.count(".") + 1]
    return mark.is_checked and release_numbers(".".join(map(str, series))) == mark.boundary.numbers


def _overrides(proof: Review, doubt: Review) -> bool:
    """The more specific mark wins. A pack's says nothing of the changes at another boundary."""
    is_narrower = proof.name != doubt.name and is_under(proof.name, doubt.name)
    return is_narrower and (proof.boundary == doubt.boundary or proof.pack != doubt.pack)


def is_released_text(name: str, text: str) -> bool:
    """Whether a class that a file quotes is one that a pack has proved on the installed release."""
    if is_platform(name) or (found := distribution_of(top_level(name))) is None:
        return False
    digest = quote_digest(text)
    marks = (each for each in reviews() if each.name == name and digest in each.quoted)
    return any(_is_proof_for(each, found.version) for each in marks)


def quote_digest(text: str) -> str:
    """Of a class statement without its white space. Some Pythons quote decorators, some do not."""
    start = re.search(r"(?m)^[ \t]*class ", text)
    statement = "".join(text[start.start() if start else 0 :].split())
    return hashlib.sha256(statement.encode(errors="surrogatepass")).hexdigest()[:16]
