"""`base=`, for the verbs that write: opens the base, and guards it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

from modelarchive import container
from modelarchive.api.dependents import require_unneeded
from modelarchive.api.destination import Options
from modelarchive.api.overwrites import Destination, local_path
from modelarchive.container.bases.chain import Blobs
from modelarchive.container.bases.finding import LONGEST_CHAIN
from modelarchive.container.bases.matching import match_all
from modelarchive.container.members import ZipMembers
from modelarchive.container.plan import Base
from modelarchive.contents import Contents
from modelarchive.errors import ArchiveError, UnsupportedFormatError
from modelarchive.files import pending
from modelarchive.files.faults import TransferError
from modelarchive.files.inputs import File, Input, open_input
from modelarchive.files.outputs import Approve
from modelarchive.report import Report, add_once
from modelarchive.util.paths import is_relative
from modelarchive.util.urls import is_url, is_web, links_of, shown, split_query


class _BaseChanged(Exception):
    """Its argument is the base's name."""


class Footing:
    """The archives that a new one is to rest on, the nearest first. There may be none."""

    def __init__(self, input: Input | None = None, storage_options: Options = None) -> None:
        self._links: list[Blobs] = []
        self._storage_options = storage_options
        if input is None:
            return
        if not container.is_archive(input):
            raise UnsupportedFormatError(
                f"The base {input.name} is not an archive.",
                remedy="Migrate it first, and give the new archive as base=.",
            )
        blobs = Blobs(ZipMembers(input))
        self._links = [blobs, *blobs.links()]

    def by_seal(self) -> dict[str, Input]:
        return {link.members.manifest["seal"]: link.members.opened for link in self._links}

    def write(
        self,
        contents: Contents,
        destination: Destination,
        report: Report,
        approve: Approve | None,
        **options: Any,
    ) -> None:
        """`options` are those of `write_archive`."""
        pending.wait_to_write(destination.file)
        inputs, base = list(self.by_seal().values()), None
        for input in inputs:
            if destination.may_be(input, self._storage_options):
                raise ValueError(
                    f"Nothing was written, since the destination is {input.name}, which the new "
                    "archive would need as a base. Give it another name."
                )
        if 0 < len(inputs) <= LONGEST_CHAIN:
            base = Base(self._entry(destination), partial(match_all, self._links[0]))
        try:
            is_needed = self._publish(contents, destination, base, approve, options)
        except _BaseChanged as change:
            Footing().write(contents, destination, report, approve, **options)
            note = f"It stands alone, since {change} was replaced or removed during the save."
            add_once(report.warnings, note)
            return
        if not inputs:
            return
        name = inputs[0].name
        if is_needed:
            report.bases = [input.name for input in inputs]
            note = f"It needs its base, {name}. Keep that file, and never write over it."
        elif base:
            note = f"It stands alone, since nothing in {name} makes it smaller."
        else:
            note = (
                f"It stands alone, since {name} already depends on a chain of {LONGEST_CHAIN} "
                "bases."
            )
        add_once(report.notes, note)

    def _publish(
        self,
        contents: Contents,
        destination: Destination,
        base: Base | None,
        approve: Approve | None,
        options: dict[str, Any],
    ) -> bool:
        """Returns whether the new archive needs the base."""
        file, storage_options = destination.file, destination.storage_options
        path = local_path(file, storage_options) if isinstance(file, str | os.PathLike) else None
        existing = path if path and os.path.isfile(path) else None

        def require_bases() -> None:
            if base and (changed := self._changed()):
                raise _BaseChanged(changed)

        def approve_draft(draft: str) -> None:
            try:
                if approve:
                    approve(draft)
            except (OSError, ArchiveError):
                # A replay reads the bases by their paths, and may have failed for that reason.
                require_bases()
                raise
            require_bases()
            if existing:
                require_unneeded(existing, draft)

        # A file object gets its bytes as they come, unless there are examples to replay.
        has_draft = approve or existing or (base and isinstance(file, str | os.PathLike))
        is_needed = container.write_archive(
            contents,
            file,
            base=base,
            approve=approve_draft if has_draft else None,
            storage_options=storage_options,
            **options,
        )
        if is_needed and not has_draft and (changed := self._changed()):
            raise TransferError(
                f"The base {changed} was replaced or removed during the save, so what was written "
                "cannot be loaded. Save again."
            )
        return is_needed

    def _changed(self) -> str | None:
        """The name of a base that is no longer where it was opened."""
        for seal, input in self.by_seal().items():
            try:
                input.confirm()
            except TransferError:
                if not self._is_at(str(input.location), seal):
                    return input.name
        return None

    def _is_at(self, location: str, seal: str) -> bool:
        with (
            suppress(OSError, ArchiveError),
            open_input(location, storage_options=self._storage_options) as input,
        ):
            return bool(container.read_manifest(input)["seal"] == seal)
        return False

    def _entry(self, destination: Destination) -> dict[str, Any]:
        members = self._links[0].members
        entry, location = {"seal": members.manifest["seal"]}, members.opened.location
        here = local_path(destination.file, destination.storage_options)
        there = local_path(location, self._storage_options) if location else None
        path = None
        if here and there:
            path = _local_route(here, there)
        elif location and not there:
            path = _remote_route(destination.file, location)
            entry |= {} if path else {"url": shown(location)}
        names = [path, _last_name(there or members.opened.name)]
        return entry | {"path": next((n for n in names if n and is_relative(n)), "base.marz")}


@contextmanager
def footing_on(base: File | None, compression: str | None, **access: Any) -> Iterator[Footing]:
    """`access` are the arguments of `open_input`."""
    if base is None:
        yield Footing()
        return
    if compression is None:
        raise ValueError("base= stores compressed differences. Leave compression=None out.")
    with open_input(base, **access) as input:
        yield Footing(input, access["storage_options"])


def _local_route(file: str, base: str) -> str | None:
    """Past any links, which may come to name other files."""
    try:
        route = os.path.relpath(os.path.realpath(base), os.path.dirname(os.path.realpath(file)))
    except ValueError:  # They are on two drives.
        return None
    return route.replace(os.sep, "/")


def _remote_route(file: File, base: str) -> str | None:
    """None unless both are in one bucket."""
    if not is_url(file) or "::" in f"{file}{base}":
        return None
    here, there = (split_query(str(url))[0].split("/", 3) for url in (file, base))
    if here[:3] != there[:3] or len(here) < 4 or len(there) < 4:
        return None
    return posixpath.relpath("/" + there[3], posixpath.dirname("/" + here[3]))


def _last_name(location: str) -> str:
    if not is_url(location):
        return os.path.basename(location)
    link = next(link for link in links_of(location) if link.partition("://")[2])
    name = posixpath.basename(split_query(link)[0])
    return unquote(name) if is_web(link) else name
