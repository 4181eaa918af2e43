"""Gathers each member from the copies in which its pieces are intact."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from blake3 import blake3
from zlib_ng.zlib_ng import crc32

from modelarchive.container.entries import TensorEntry
from modelarchive.container.manifest import Manifest, digest_of
from modelarchive.container.members import LONGEST_PIECE, NPY_PREFIX, ROW, Members, Piece
from modelarchive.container.names import INDEX, OUTLINE
from modelarchive.container.recovery.copies import Copy
from modelarchive.container.recovery.manifests import not_copies
from modelarchive.container.recovery.mending import Mender
from modelarchive.container.zip_writer import DESCRIPTOR
from modelarchive.files.inputs import Input
from modelarchive.tensors.chunks import (
    CHUNK,
    LONGEST_HEADER,
    MalformedChunk,
    chunk_count,
    read_layout,
)
from modelarchive.util.progress import Advance


def _nbytes(member: TensorEntry) -> int:
    return int(member["nbytes"] if "nbytes" in member else member.get("size", 0))


def _trailer(member: TensorEntry) -> int:
    return DESCRIPTOR.size if _nbytes(member) > CHUNK else 0


def _digest(pieces: list[Piece]) -> str:
    """A member's digest, as the manifest has it."""
    if len(pieces) == 1:
        return "blake3:" + pieces[0].digest.hex()
    return digest_of(b"".join(ROW.pack(piece.size, piece.digest) for piece in pieces))


class RecoveredMembers(Members):
    def __init__(self, copies: Sequence[Copy], manifest: Manifest, mender: Mender) -> None:
        super().__init__(copies[0].input, manifest)
        self._copies, self._mender = copies, mender
        self.intact: dict[str, list[Piece]] = {}

    def pieces(self, name: str) -> list[Piece]:
        return self.intact[name]

    def total_bytes(self) -> int:
        return sum(map(_nbytes, self.table.values()))

    def recover(self, advance: Advance) -> None:
        """Fill `intact`. A header that cannot be found follows the member before it."""
        expected = self._ends(OUTLINE, {}, self._places(OUTLINE, [0]))
        floor = 0
        for name, member in self.table.items():
            places = self._places(name, expected)
            if "digest" not in member:
                # A checksum would also pass a namesake in a data file that is an archive itself.
                places = [(header, start) for header, start in places if header >= floor]
            pieces = self._whole(name, member, places) or self._piecewise(member, places)
            if pieces:
                self.intact[name] = pieces
                member.update(size=sum(piece.size for piece in pieces), digest=_digest(pieces))
                if member["size"] and any(pieces[0].input is c.input for c in self._copies):
                    floor = pieces[0].offset
            floor += member.get("size", 0) + _trailer(member)
            expected = [floor, *self._ends(name, member, places)]
            advance(_nbytes(member))

    def _places(self, name: str, expected: list[int]) -> list[tuple[int, int]]:
        """Where the header and the data may start. What one copy shows holds for the others."""
        headers = [header for copy in self._copies for header in copy.headers(name)]
        return list(
            dict.fromkeys(
                (header, start)
                for header in dict.fromkeys([*headers, *expected])
                for copy in self._copies
                for start in copy.starts(name, header)
            )
        )

    def _ends(self, name: str, member: TensorEntry, places: list[tuple[int, int]]) -> list[int]:
        """Where the next header may be."""
        ends = [
            start + size + _trailer(member)
            for header, start in places
            for copy in self._copies
            for size in ([member["size"]] if "size" in member else copy.sizes(name, header))
        ]
        return list(dict.fromkeys(ends))[:4]

    def _whole(
        self, name: str, member: TensorEntry, places: list[tuple[int, int]]
    ) -> list[Piece] | None:
        """The member from one copy that has all of it."""
        found: dict[Copy, list[Piece]] = {}
        for (header, start), copy in product(places, self._copies):
            walked = None if copy in found else self._walk(copy, member, start)
            if walked is None:
                continue
            pieces, crc = walked
            if "digest" in member:
                if _digest(pieces) == member["digest"]:
                    return pieces
                continue
            end, is_streamed = pieces[-1].offset + pieces[-1].size, len(pieces) > 1
            is_its_header = any(c.label(name, header) for c in self._copies)
            # Another member's header would vouch for that member, which may have the same size.
            if any(
                crc == c.listed_checksum(name, header)
                or (is_its_header and crc == c.own_checksum(header, end, is_streamed))
                for c in self._copies
            ):
                found[copy] = pieces
        # Two epochs of one run have the same outline, and their weights must not be mixed.
        if len(set(map(_digest, found.values()))) > 1:
            raise not_copies(self._copies)
        return next(iter(found.values()), None)

    def _walk(self, copy: Copy, member: TensorEntry, start: int) -> tuple[list[Piece], int] | None:
        """The pieces that lie from `start` on, by their own lengths, and their CRC-32."""
        pieces, crc, nbytes = [], 0, _nbytes(member)
        for number in range(chunk_count(nbytes)):
            size = min(CHUNK, nbytes - number * CHUNK)
            if member.get("codec") in ("zstd", "delta"):
                head, has_base = copy.read(start, LONGEST_HEADER), member["codec"] == "delta"
                try:
                    _, header, planes = read_layout(head, size, has_base)
                except MalformedChunk:
                    return None
                size = header + sum(planes)
            elif member.get("codec") == "npy" and number == 0:
                size += NPY_PREFIX + int.from_bytes(copy.read(start, NPY_PREFIX)[-2:], "little")
            if start + size > copy.input.size or not self._mender.may_check(size):
                return None
            data = copy.read(start, size)
            pieces.append(Piece(copy.input, start, size, blake3(data).digest()))
            crc, start = crc32(data, crc), start + size
        return pieces, crc

    def _piecewise(self, member: TensorEntry, places: list[tuple[int, int]]) -> list[Piece] | None:
        """The member from the best of each copy, which takes its digests."""
        rows = self._rows(member) if len(self._copies) > 1 else None
        if rows is None:
            return None
        for start in dict.fromkeys(start for _, start in places):
            pieces = list(self._mended_pieces(start, rows))
            if len(pieces) == len(rows):
                return pieces
        return None

    def _mended_pieces(self, start: int, rows: list[tuple[int, bytes]]) -> Iterator[Piece]:
        for size, digest in rows:
            if size > LONGEST_PIECE or not self._mender.may_check(size):
                return
            versions = {copy.read(start, size): copy for copy in self._copies}
            data = self._mender.mend(versions, size, _has_digest(digest))
            if data is None:
                return
            if data in versions:
                yield Piece(versions[data].input, start, size, digest)
            else:
                yield Piece(Input(io.BytesIO(data), self.input.name), 0, size, digest)
            start += size

    def _rows(self, member: TensorEntry) -> list[tuple[int, bytes]] | None:
        if "digest" not in member or "size" not in member:
            return None
        digest = bytes.fromhex(member["digest"][-64:])
        first, count = member.get("pieces", (0, 1))
        if count != chunk_count(_nbytes(member)):
            return None
        if count == 1:
            return [(member["size"], digest)]
        size = count * ROW.size
        for _, start in self._places(INDEX, []) if self._mender.may_check(size) else ():
            versions = (copy.read(start + first * ROW.size, size) for copy in self._copies)
            if rows := self._mender.mend(versions, size, _has_digest(digest)):
                return list(ROW.iter_unpack(rows))
        return None


def _has_digest(digest: bytes) -> Callable[[bytes], bool]:
    return lambda data: blake3(data).digest() == digest
