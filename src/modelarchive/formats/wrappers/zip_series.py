"""A zip that shares its file, as when `torch.save` is called twice on one file object.

`zipfile` reads a file from its end, so it would see only the last.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import CHUNK, part_of
from modelarchive.files.zips import END_MAGIC, MEMBER_MAGIC
from modelarchive.formats.reading import Format, Reading, Serial
from modelarchive.formats.wrappers.series import read_series, warn_of_loss

#: The directory's size and offset, and the comment's length.
_END = struct.Struct("<12xIIH")
#: The ZIP64 end record with the same size and offset, then its locator.
_END64 = struct.Struct("<4s36xQQ20x")
_END64_MAGIC = b"PK\x06\x06"


def _end_records(input: Input, start: int) -> Iterator[int]:
    size = 1 << 12
    while input.size - start >= _END.size:
        data = input.read(start, min(size, input.size - start))
        at = -1
        while 0 <= (at := data.find(END_MAGIC, at + 1)) <= input.size - start - _END.size:
            yield start + at
        start, size = start + len(data) - len(END_MAGIC) + 1, min(size * 2, CHUNK)


def _end_of(input: Input, start: int) -> int | None:
    """Where the zip at `start` ends. One that is among its data counts from another place."""
    for at in _end_records(input, start):
        size, offset, comment = _END.unpack(input.read(at, _END.size))
        end = min(at + _END.size + comment, input.size)
        if at - start >= _END64.size:
            magic, *wide = _END64.unpack(input.read(at - _END64.size, _END64.size))
            if magic == _END64_MAGIC:
                at, (size, offset) = at - _END64.size, wide
        # torch counts from the zip's start, and Python from the file's.
        if size and offset + size in (at - start, at):
            return end
    return None


def _recognises(reading: Reading) -> bool:
    input = reading.input
    if not reading.head.startswith(MEMBER_MAGIC):
        return False
    try:
        zip = reading.zip
    except CorruptArchiveError:
        if _end_of(input, 0) in (None, input.size):
            raise
        return True
    assert zip is not None
    if zip.start == 0 and zip.ends_its_file():
        return False
    if _end_of(input, 0) not in (None, input.size):
        return True
    if zip.start > 0:
        # As when a save was cut short, and another was added to the file.
        warn_of_loss(reading, "first", zip.start)
    return False


def _read_at(reading: Reading, start: int) -> tuple[Input, int]:
    input = reading.input
    end = _end_of(input, start) or input.size
    return part_of(input, start, end - start, input.name), end


FORMAT = Format("zips", _recognises, lambda reading: read_series(reading, _read_at))
SERIAL = Serial(lambda head: head.startswith(MEMBER_MAGIC), _read_at)
