"""An archive's blobs, among them those that rest on its base."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from functools import partial

from modelarchive.container.bases.finding import LONGEST_CHAIN, find_base
from modelarchive.container.members import Members, Piece
from modelarchive.container.names import MANIFEST
from modelarchive.container.schema import borrowed_by, lent_bytes
from modelarchive.container.storages import NpyBlob, StoredBlob, ZstdBlob
from modelarchive.container.zip_reader import damaged
from modelarchive.errors import CorruptArchiveError
from modelarchive.graph.nodes import Storage


class Blobs:
    """One link of a chain. Its base is opened only when a tensor needs it."""

    def __init__(self, members: Members, dependent: Blobs | None = None) -> None:
        self.members, self.borrowed = members, borrowed_by(members.manifest)
        self._first: Members = dependent._first if dependent else members
        self._depth: int = dependent._depth + 1 if dependent else 0
        self._base: Blobs | None = None
        self._opening = threading.Lock()

    def storage(self, name: str, is_copy: bool = False) -> Storage:
        if name in self.borrowed:
            entry = self.borrowed[name]
            return BorrowedBlob(self, entry.get("blob", name), entry["nbytes"])
        member = self.members.table[name]
        if member["codec"] == "delta":
            return DeltaBlob(self, name)
        # A copy must not share a mapping with the storage that it equals.
        kind = ZstdBlob if member["codec"] == "zstd" else StoredBlob if is_copy else NpyBlob
        return kind(self.members, name, member["nbytes"])

    def sizes(self) -> dict[str, int]:
        listed = self.members.table | self.borrowed
        return {name: entry["nbytes"] for name, entry in listed.items() if "nbytes" in entry}

    @property
    def base(self) -> Blobs:
        with self._opening:
            if self._base is None:
                if self._depth == LONGEST_CHAIN:
                    fault = f"{MANIFEST}: it rests on more than {LONGEST_CHAIN} bases"
                    raise damaged(self._first.input, fault)
                base = Blobs(find_base(self.members, self._first.opened), self)
                base.members.input.limit_expansion(base.own_bytes())
                self._base = base
            return self._base

    def links(self) -> Iterator[Blobs]:
        """Its base, then the base of that, and so on."""
        if "base" in self.members.manifest:
            yield self.base
            yield from self.base.links()

    def own_bytes(self) -> int:
        """What it expands to, less what its base answers for."""
        return sum(self.sizes().values()) - lent_bytes(self.borrowed)

    def of_the_base(self, name: str, nbytes: int | None = None) -> Storage:
        members = self.base.members
        entry = self.base.borrowed.get(name) or members.table.get(name, {})
        if "nbytes" not in entry or nbytes not in (None, entry["nbytes"]):
            raise damaged(self.members.input, f"{name}: {members.input.name} has no such blob")
        return self.base.storage(name, is_copy=True)

    def read_base(self, storage: Storage, start: int, target: memoryview) -> None:
        base = self.base.members.input
        if start + len(target) > storage.nbytes:
            raise damaged(self.members.input, f"a blob is longer than that of {base.name}")
        try:
            storage.read_into(target, start)
        except CorruptArchiveError as error:
            summary = f"{self.members.input.name} needs its base, and {error.summary}"
            raise CorruptArchiveError(summary, error.problems, error.remedy) from None


class BorrowedBlob(Storage):
    """A blob of the base, as it is."""

    __slots__ = ("_blobs", "_lent", "against")
    reads_in_parts = True

    def __init__(self, blobs: Blobs, against: str, nbytes: int) -> None:
        self._blobs, self.against, self.nbytes = blobs, against, nbytes
        self._lent: Storage | None = None

    def require(self) -> Storage:
        if self._lent is None:
            self._lent = self._blobs.of_the_base(self.against, self.nbytes)
        self._lent.require()
        return self._lent

    def expect(self) -> None:
        self.require().expect()

    def read_into(self, target: memoryview, start: int = 0) -> None:
        self._blobs.read_base(self.require(), start, target)

    def identity(self) -> Hashable:
        return self._blobs.members.manifest["base"]["seal"], self.against


class DeltaBlob(ZstdBlob):
    """A member whose pieces may be differences from a blob of the base."""

    __slots__ = ("_blobs", "_counterpart", "against")

    def __init__(self, blobs: Blobs, name: str) -> None:
        member = blobs.members.table[name]
        super().__init__(blobs.members, name, member["nbytes"])
        self._blobs, self.against = blobs, member["against"]
        self._counterpart: Storage | None = None

    def require(self) -> Storage:
        if self._counterpart is None:
            self._counterpart = self._blobs.of_the_base(self.against)
        self._counterpart.require()
        return self._counterpart

    def identity(self) -> Hashable:
        return self.members.manifest["base"]["seal"], self.against, super().identity()

    def _read_chunk(self, piece: Piece, start: int, chunk: memoryview) -> None:
        self._decode(piece, chunk, partial(self._blobs.read_base, self.require(), start))
