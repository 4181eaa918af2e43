"""Finds an archive's base, which is known by its seal."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from functools import partial

from modelarchive.container.manifest import Manifest
from modelarchive.container.members import Members, ZipMembers
from modelarchive.errors import ArchiveError, CorruptArchiveError, error_as_dict
from modelarchive.files.inputs import Input
from modelarchive.util.urls import beside, is_url, shown

#: How many bases an archive may rest on, one upon the other.
LONGEST_CHAIN = 8

_Place = Callable[[], Input]


def find_base(dependent: Members, first: Input) -> Members:
    """`first` is the file that the user opened, at the start of the chain."""
    entry, input = dependent.manifest["base"], dependent.input
    if known := first.bases.get(entry["seal"]):
        return ZipMembers(known)
    faults = []
    for place in _places(dependent, first):
        try:
            found = ZipMembers(candidate := place())
        except (OSError, ArchiveError) as error:
            described = error_as_dict(error)
            faults.append(" ".join([described["summary"], *described["problems"][:1]]))
            continue
        if found.manifest["seal"] == entry["seal"]:
            first.bases[entry["seal"]] = candidate
            first.companions += [candidate] * (candidate not in first.companions)
            return found
        faults.append(f"{candidate.name} is another archive, or has been written over since.")
    raise CorruptArchiveError(
        f"{input.name} needs its base, {shown_base(dependent.manifest)}, which is missing or has "
        "changed.",
        dict.fromkeys(faults),
        "Put that file beside it. Or, except for migrate, say where it is with base=. "
        f"Its seal is {entry['seal']}. `modelarchive salvage` may repair a damaged one.",
    )


def shown_base(manifest: Manifest) -> str:
    return str(manifest["base"].get("url") or manifest["base"]["path"])


def _places(dependent: Members, first: Input) -> Iterator[_Place]:
    """A file never leads to another host. Only the user does."""
    yield from first.given_bases
    if first.given_bases and dependent.opened is first:
        return
    path = dependent.manifest["base"]["path"]
    names = dict.fromkeys([path, posixpath.basename(path)])
    for input in dict.fromkeys([dependent.opened, first]):
        if input.path is not None:
            # A link such as `latest.marz` may be far from the file that it names.
            folder = os.path.dirname(os.path.realpath(input.path))
            is_linked = os.path.islink(input.path)
            for name in [*(os.path.join(folder, name) for name in names if is_linked), *names]:
                yield partial(_open_regular, input, name)
        elif is_url(input.location) and "::" not in path:
            yield from (partial(_open_on_the_same_host, input, name) for name in names)


def _open_regular(input: Input, name: str) -> Input:
    """Opening a pipe or a device could wait for ever."""
    path = beside(str(input.path), name)
    if os.path.exists(path) and not os.path.isfile(path):
        raise CorruptArchiveError(f"{path} is not a file.")
    return input.open_beside(name)


def _open_on_the_same_host(input: Input, name: str) -> Input:
    url = shown(beside(str(input.location), name))
    if "/../" in url:
        raise CorruptArchiveError(f"{name} leads out of the store that holds {input.name}.")
    return input.open_beside(name)
