"""Finds the members of a ZIP by range reads.

`zipfile` would do, but it takes five times as long on a large directory and cannot be bounded.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from modelarchive.container.zip_writer import (
    CENTRAL,
    CENTRAL_MAGIC,
    END,
    END64,
    END64_MAGIC,
    END_MAGIC,
    LOCAL,
    LOCAL_MAGIC,
    LOCATOR,
    LOCATOR_MAGIC,
    OVERFLOW,
    ZIP64_FIELD,
)
from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import PADDING, Input

SALVAGE = "Fetch or copy the file again, or recover what is intact with `modelarchive salvage`."

LONGEST_ENTRY = CENTRAL.size + 1024


def damaged(input: Input, *problems: str) -> CorruptArchiveError:
    """Raises instead if the file was written over, which is no damage."""
    input.require_unchanged()
    return CorruptArchiveError(f"{input.name} is damaged.", problems, SALVAGE)


class Entry(NamedTuple):
    #: Where the local header is.
    header: int
    size: int
    crc: int
    #: Zero for a stored member.
    method: int = 0


class Directory(NamedTuple):
    entries: dict[str, Entry]
    #: Where the comment starts. It runs to the end of the file.
    comment: int


def read_directory(input: Input) -> Directory:
    count, start, size, _, comment, _ = _read_end(input)
    input.limits.require("members", count, f"The number of members in {input.name}")
    if start + size > comment or size > count * LONGEST_ENTRY:
        raise damaged(input, "the end record misplaces the ZIP directory")
    data = input.read_and_keep(start, size)
    entries: dict[str, Entry] = {}
    position = 0
    while position < size:
        found = entry_at(data, position)
        if found is None:
            raise damaged(input, f"the ZIP directory is unreadable at byte {start + position:,}")
        name, entry, position = found
        if entries.setdefault(name, entry) is not entry:
            raise damaged(input, f"{name!r} is in the ZIP directory twice")
    return Directory(entries, comment)


def entry_at(data: bytes, position: int) -> tuple[str, Entry, int] | None:
    """A directory entry's name and fields, and where the next one is. None if it is unreadable."""
    try:
        fields = CENTRAL.unpack_from(data, position)
        name_end = position + CENTRAL.size + fields[10]
        stored, header = fields[8], fields[16]
        if stored == OVERFLOW or header == OVERFLOW:
            extra = data[name_end : name_end + fields[11]]
            _, stored, header = _widened([fields[9], stored, header], extra)
    except struct.error:
        return None
    if fields[0] != CENTRAL_MAGIC:
        return None
    name = data[position + CENTRAL.size : name_end].decode("utf-8", "replace")
    return name, Entry(header, stored, fields[7], fields[4]), name_end + fields[11] + fields[12]


def require_one_zip(input: Input) -> None:
    """The last ZIP of several counts from its own start, so its offsets lead into the first."""
    end = _read_end(input)
    shift = end.records - end.size - end.start
    if shift > 0 and input.read(shift, len(LOCAL_MAGIC)) == LOCAL_MAGIC:
        raise UnsupportedFormatError(
            f"{input.name} holds an archive and something else, written one after another.",
            remedy=f"Split it at byte {shift:,}, and pass each part.",
        )


def bytes_after(input: Input) -> int:
    """How many follow the ZIP, unless they are only padding."""
    end = _read_end(input).whole
    return input.size - end if input.read(end, input.size - end).strip(PADDING) else 0


def shares_its_file(input: Input) -> bool:
    """Whether other data comes before or after the ZIP. A damaged one may hide that."""
    try:
        end = _read_end(input)
    except CorruptArchiveError:
        # So much may follow that the end is out of reach, but a truncated file has no end at all.
        return any(END_MAGIC in piece for piece in input.chunks(0, input.size))
    return end.records - end.size != end.start or bytes_after(input) > 0


class _End(NamedTuple):
    members: int
    #: The directory's start and size, as the end record gives them.
    start: int
    size: int
    #: Where the end records start, where the comment does, and where that ends.
    records: int
    comment: int
    whole: int


def _read_end(input: Input) -> _End:
    # Most comments are short, and a remote file should not pay for the longest.
    for reach in (512, END64.size + LOCATOR.size + END.size + 0xFFFF):
        base = max(input.size - reach, 0)
        tail = input.read_and_keep(base, input.size - base)
        at = tail.rfind(END_MAGIC, 0, max(len(tail) - END.size + len(END_MAGIC), 0))
        if at >= END64.size + LOCATOR.size:
            break
    if at < 0 or at + END.size + END.unpack_from(tail, at)[7] > len(tail):
        raise damaged(input, "it is truncated, or the ZIP directory at its end is lost")
    count, size, start, comment_size = END.unpack_from(tail, at)[4:]
    comment = base + at + END.size
    wide = at - LOCATOR.size - END64.size
    if wide >= 0 and tail.startswith(LOCATOR_MAGIC, at - LOCATOR.size):
        magic, *_, count, size, start = END64.unpack_from(tail, wide)
        if magic != END64_MAGIC or count * CENTRAL.size > input.size:
            raise damaged(input, "the ZIP64 end record is unreadable")
        at = wide
    return _End(count, start, size, base + at, comment, comment + comment_size)


def _widened(values: list[int], extra: bytes) -> list[int]:
    """`values`, with each that overflowed taken from the ZIP64 field."""
    position = 0
    while (field := struct.unpack_from("<HH", extra, position))[0] != ZIP64_FIELD:
        position += 4 + field[1]
    wide = struct.unpack_from(f"<{values.count(OVERFLOW)}Q", extra, position + 4)
    taken = iter(wide)
    return [next(taken) if value == OVERFLOW else value for value in values]


def data_start(input: Input, name: str, entry: Entry) -> int:
    """Where a member's data is."""
    if entry.header + LOCAL.size <= input.size:
        magic, *_, name_size, extra_size = LOCAL.unpack(input.read(entry.header, LOCAL.size))
        start: int = entry.header + LOCAL.size + name_size + extra_size
        if magic == LOCAL_MAGIC and start + entry.size <= input.size:
            return start
    raise damaged(input, f"{name}: its ZIP header is unreadable")
