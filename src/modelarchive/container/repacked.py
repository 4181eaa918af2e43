"""Reads an archive that was unpacked, and packed again by a tool that deflates.

`zipfile` is not used. It would refuse the whole archive for one member's bad CRC, and it reads
names as CP437 where the tool left out the flag for UTF-8.
"""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator

from zlib_ng import zlib_ng

from modelarchive.container.zip_reader import Directory, Entry, damaged, data_start
from modelarchive.container.zip_writer import COMMENT_PREFIX, ZipWriter
from modelarchive.errors import UnsupportedFormatError
from modelarchive.files.inputs import Input
from modelarchive.tensors.chunks import CHUNK

_DEFLATED = 8


def is_deflated(input: Input, directory: Directory) -> bool:
    """Under the archive's own comment, a method other than "stored" is damage."""
    if not any(entry.method for entry in directory.entries.values()):
        return False
    size = min(len(COMMENT_PREFIX), input.size - directory.comment)
    return input.read(directory.comment, size) != COMMENT_PREFIX


def inflated(input: Input, directory: Directory) -> Input:
    """The same members, stored in a temporary file that lasts as long as the result does."""
    if sum(entry.size for entry in directory.entries.values()) > input.size:
        raise damaged(input, "its members overlap")
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    out = ZipWriter(spool.write)
    try:
        for name, entry in directory.entries.items():
            out.begin(name, b"", aligned=True)
            for data in _data_of(input, name, entry):
                out.append(data)
                input.limit_expansion(out.position)
            out.end()
        out.finish()
        spool.seek(0)
    except BaseException:
        spool.close()
        raise
    result = Input(spool, input.name, limits=input.limits)
    weakref.finalize(result, spool.close)
    return result


def _data_of(input: Input, name: str, entry: Entry) -> Iterator[bytes]:
    start = data_start(input, name, entry)
    stored = input.chunks(start, start + entry.size)
    if not entry.method:
        yield from stored
        return
    if entry.method != _DEFLATED:
        raise UnsupportedFormatError(
            f"{input.name} was packed again by the zip method {entry.method}.",
            remedy="Unpack it with another tool, and zip it again with deflate.",
        )
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    try:
        for data in stored:
            while data and not inflater.eof:
                yield inflater.decompress(data, CHUNK)
                data = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib_ng.error:  # type: ignore[misc]
        raise damaged(input, f"{name}: it cannot be inflated") from None
