"""Where members may lie in a damaged copy. These are guesses: a digest or checksum settles them."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from zlib_ng.zlib_ng import crc32

from modelarchive.container.labels import read_label
from modelarchive.container.manifest import SEAL_START
from modelarchive.container.zip_reader import LONGEST_ENTRY, Entry, entry_at
from modelarchive.container.zip_writer import (
    CENTRAL_MAGIC,
    LABEL_FIELD,
    LOCAL,
    LOCAL_MAGIC,
    PADDING_FIELD,
    ZIP64_FIELD,
)
from modelarchive.files.inputs import Input
from modelarchive.tensors.chunks import CHUNK
from modelarchive.util.progress import Advance

#: How many finds of one name, or of the manifest's start, are tried.
MOST_REPEATS = 4


class Copy:
    def __init__(self, input: Input, advance: Advance) -> None:
        self.input = input
        #: Where the signature of a local header, and the start of a manifest, were seen.
        self.signatures: list[int] = []
        self.seals: list[int] = []
        self._entries: list[int] = []
        marks = {LOCAL_MAGIC: self.signatures, SEAL_START: self.seals, CENTRAL_MAGIC: self._entries}
        for start in range(0, input.size, CHUNK):
            block = self.read(start, CHUNK + len(SEAL_START))
            for mark, seen in marks.items():
                seen += (start + at for at in _occurrences(block, mark))
                input.limits.require("members", len(seen), f"The number of members in {input.name}")
            advance(min(len(block), CHUNK))
        self._headers = self._read_headers()
        self.directory = self._read_entries()

    def _read_headers(self) -> dict[str, list[int]]:
        """A data file can be an archive itself, so what was seen inside a file is passed over."""
        headers, end = defaultdict(list), 0
        for header in self.signatures:
            size = self._number(header + 26, "<H")
            if header < end or not 0 < size <= LONGEST_ENTRY:
                continue
            name = self.read(header + LOCAL.size, size).decode("utf-8", "replace")
            headers[name].append(header)
            entries = read_label(name, self.label(name, header) or b"")
            if entries and "size" in entries[0]:
                end = min(self.starts(name, header)) + entries[0]["size"]
                for seen in (self.seals, self._entries):
                    del seen[bisect_left(seen, header) : bisect_left(seen, end)]
        return headers

    def _read_entries(self) -> dict[str, Entry]:
        """Each entry of the directory is read alone, so that damage to one costs no other."""
        found = (entry_at(self.read(at, LONGEST_ENTRY), 0) for at in self._entries)
        return {name: entry for name, entry, _ in filter(None, found)}

    def read(self, start: int, size: int) -> bytes:
        """As much of the range as there is."""
        start = min(start, self.input.size)
        return self.input.read(start, min(max(size, 0), self.input.size - start))

    def _number(self, start: int, format: str) -> int:
        size = struct.calcsize(format)
        number: int = struct.unpack(format, self.read(start, size).ljust(size, b"\0"))[0]
        return number

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._headers, *self.directory]))

    def headers(self, name: str) -> list[int]:
        listed = [self.directory[name].header] if name in self.directory else []
        return listed + self._headers.get(name, [])[:MOST_REPEATS]

    def _fields(self, name: str, header: int) -> Iterator[tuple[int, int, int]]:
        """The kind, start and end of each extra field, found without the header's own lengths."""
        position = header + LOCAL.size + len(name.encode("utf-8", "replace"))
        yield 0, position, position
        for kind in (ZIP64_FIELD, LABEL_FIELD, PADDING_FIELD):
            if self._number(position, "<H") == kind:
                start, position = position + 4, position + 4 + self._number(position + 2, "<H")
                yield kind, start, position

    def starts(self, name: str, header: int) -> list[int]:
        """Where the data begins: by the header's lengths, and by those of its fields."""
        lengths = self._number(header + 26, "<H") + self._number(header + 28, "<H")
        return [header + LOCAL.size + lengths, [*self._fields(name, header)][-1][2]]

    def sizes(self, name: str, header: int) -> list[int]:
        listed = [self.directory[name].size] if name in self.directory else []
        return [*listed, self._number(header + 18, "<I"), self._number(header + 22, "<I")]

    def listed_checksum(self, name: str, header: int) -> int | None:
        """The directory's CRC-32, if the header agrees on the name, which a flip can change."""
        encoded = name.encode("utf-8", "replace")
        is_named = self.read(header + LOCAL.size, len(encoded)) == encoded
        return self.directory[name].crc if is_named and name in self.directory else None

    def own_checksum(self, header: int, end: int = 0, is_streamed: bool = False) -> int | None:
        """The CRC-32 in a member's header, or in the descriptor after its `end`."""
        at = end + 4 if is_streamed else header + 14
        return self._number(at, "<I") if at + 4 <= self.input.size else None

    def label(self, name: str, header: int) -> bytes | None:
        """The member's label, if its checksum vouches for it and for the name."""
        for kind, start, end in self._fields(name, header):
            if kind == LABEL_FIELD and end > start + 4:
                label = self.read(start + 4, end - start - 4)
                if crc32(name.encode("utf-8", "replace") + label) == self._number(start, "<I"):
                    return label
        return None


def _occurrences(block: bytes, mark: bytes) -> Iterator[int]:
    at = -1
    while 0 <= (at := block.find(mark, at + 1)) < CHUNK:
        yield at
