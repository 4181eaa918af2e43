"""Any file inside gzip, bz2, xz, zstd, or the bare zlib and lzma that joblib writes."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from modelarchive.errors import CorruptArchiveError
from modelarchive.formats.reading import Format, Reading
from modelarchive.formats.streams import CHUNK, chunks_of, spooled, stream_of
from modelarchive.inputs import Input

#: Until 0.10, joblib put "ZF" and a padded hexadecimal length before zlib's stream.
_JOBLIB_HEADER = rb"ZF0x[0-9a-f]+ +"


def _unpacked(open_file: Callable[[IO[bytes]], Any], stream: IO[bytes]) -> Iterator[bytes]:
    with open_file(stream) as file:
        yield from chunks_of(file)


def _inflated(stream: IO[bytes]) -> Iterator[bytes]:
    header = re.match(_JOBLIB_HEADER, stream.read(64))
    stream.seek(header.end() if header else 0)
    inflater = zlib.decompressobj()
    while not inflater.eof:
        data = inflater.unconsumed_tail or stream.read(1 << 16)
        chunk = inflater.decompress(data, CHUNK)
        if not (data or chunk):
            raise EOFError
        yield chunk


def _unzstd(stream: IO[bytes]) -> Iterator[bytes]:
    import zstandard

    # Its stream reader would end a truncated frame in silence. Small feeds bound the output.
    frame = None
    try:
        while data := stream.read(1 << 10):
            while data:
                frame = frame or zstandard.ZstdDecompressor().decompressobj()
                yield frame.decompress(data)
                data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    except zstandard.ZstdError as error:
        raise ValueError(error) from None
    if frame is not None:
        raise EOFError


_CODECS: dict[str, tuple[bytes, Callable[[IO[bytes]], Iterator[bytes]]]] = {
    "gzip": (rb"\x1f\x8b\x08", partial(_unpacked, gzip.open)),
    "bz2": (rb"BZh[1-9]", partial(_unpacked, bz2.open)),
    "xz": (rb"\xfd7zXZ\0|\x5d\0\0", partial(_unpacked, lzma.open)),
    "zlib": (rb"\x78[\x01\x5e\x9c\xda]|" + _JOBLIB_HEADER, _inflated),
    "zstd": (rb"\x28\xb5\x2f\xfd", _unzstd),
}


def _codec_of(input: Input) -> str | None:
    head = input.head(64)
    return next((name for name, (magic, _) in _CODECS.items() if re.match(magic, head)), None)


def decompressed(input: Input) -> Input:
    """What a compressed file holds. Any other file is given back as it is."""
    codec = _codec_of(input)
    if codec is None:
        return input
    try:
        return spooled(_checked(codec, input), input)
    except EOFError:
        raise CorruptArchiveError(
            f"{input.name} is truncated: its {codec} stream ends after {input.size:,} bytes, "
            "unfinished.",
            remedy="Fetch or copy the file again.",
        ) from None


def _checked(codec: str, input: Input) -> Iterator[bytes]:
    """Kept apart from spooling, whose OSError is a full disk and not a damaged file."""
    try:
        yield from _CODECS[codec][1](stream_of(input))
    except (OSError, ValueError, zlib.error, lzma.LZMAError) as error:
        input.raise_failed_transfer()
        raise CorruptArchiveError(
            f"{input.name} is damaged: its {codec} stream cannot be unpacked ({error}).",
            remedy="Fetch or copy the file again.",
        ) from None


def _recognises(reading: Reading) -> bool:
    return _codec_of(reading.input) is not None


FORMAT = Format("compressed", _recognises, lambda reading: decompressed(reading.input), order=70)
