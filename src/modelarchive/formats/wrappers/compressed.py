"""Any file inside gzip, bz2, xz, zstd, or the bare zlib and lzma that joblib writes."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from modelarchive.errors import UnsupportedFormatError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import CHUNK, spooled
from modelarchive.formats.reading import Reading, Serial
from modelarchive.formats.wrappers.series import after_padding, series_format

#: Until 0.10, joblib put "ZF" and a padded hexadecimal length before zlib's stream.
_JOBLIB_HEADER = rb"ZF0x[0-9a-f]+ +"
#: What the libraries say of a sound stream that they cannot unpack.
_BEYOND_THE_LIBRARY = re.compile(r"(?i)unsupported (options|integrity)|dictionary|too much memory")


class _Codec(NamedTuple):
    magic: bytes
    #: Makes a decompressor of one stream. The libraries' file objects would drop what follows
    #: it, or end a truncated one, in silence.
    start: Callable[[], Any]
    #: Yields what it makes of some bytes, a bounded piece at a time.
    feed: Callable[[Any, bytes], Iterator[bytes]]


# Python can be built without these two, and then reads every other file.
def _bz2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor()


def _zstd() -> Any:
    import zstandard

    # `zstd --long` asks for more than the default. Only the part that is used takes memory.
    return zstandard.ZstdDecompressor(max_window_size=1 << zstandard.WINDOWLOG_MAX).decompressobj()


def _feed_zlib(stream: Any, data: bytes) -> Iterator[bytes]:
    yield (chunk := stream.decompress(data, CHUNK))
    while not stream.eof and (stream.unconsumed_tail or len(chunk) == CHUNK):
        yield (chunk := stream.decompress(stream.unconsumed_tail, CHUNK))


def _feed_buffering(stream: Any, data: bytes) -> Iterator[bytes]:
    yield stream.decompress(data, CHUNK)
    while not (stream.eof or stream.needs_input):
        yield stream.decompress(b"", CHUNK)


def _feed_zstd(stream: Any, data: bytes) -> Iterator[bytes]:
    yield stream.decompress(data)


_CODECS = {
    "gzip": _Codec(rb"\x1f\x8b\x08", lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), _feed_zlib),
    "bz2": _Codec(rb"BZh[1-9]", _bz2, _feed_buffering),
    "xz": _Codec(rb"\xfd7zXZ\0|\x5d\0\0", _xz, _feed_buffering),
    # One of zlib's starts is "x^", as a line of text may be.
    "zlib": _Codec(
        rb"\x78[\x01\x5e\x9c\xda](?![ -~\s]+\Z)|" + _JOBLIB_HEADER, zlib.decompressobj, _feed_zlib
    ),
    # pzstd starts with a frame that is to be skipped.
    "zstd": _Codec(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd, _feed_zstd),
}


def _codec_of(head: bytes) -> str | None:
    return next((name for name, codec in _CODECS.items() if re.match(codec.magic, head)), None)


class _Streams:
    """Those of one codec that follow one another. Parallel compressors cut a file anywhere."""

    def __init__(self, input: Input, start: int) -> None:
        self._input, self.end = input, start
        self._name = _codec_of(after_padding(input, start)[1]) or ""

    def __iter__(self) -> Iterator[bytes]:
        start, head = after_padding(self._input, self.end)
        while _codec_of(head) == self._name:
            header = re.match(_JOBLIB_HEADER, head)
            self.end = start + (header.end() if header else 0)
            yield from self._one(_CODECS[self._name])
            start, head = after_padding(self._input, self.end)

    def _one(self, codec: _Codec) -> Iterator[bytes]:
        input, stream = self._input, codec.start()
        size = 1 << 10
        while not stream.eof:
            if self.end == input.size:
                raise input.corrupt(
                    f"is truncated: its {self._name} stream ends after {input.size:,} bytes, "
                    "unfinished"
                )
            data = input.read(self.end, min(size, input.size - self.end))
            self.end += len(data)
            # Neither reading nor spooling is in here, so a failing disk is not taken for damage.
            try:
                yield from codec.feed(stream, data)
            except MemoryError:
                raise
            except Exception as error:
                raise self._refusal(error) from None
            # Only small feeds bound what zstandard gives back.
            size = size if self._name == "zstd" else min(size * 2, 1 << 16)
        self.end -= len(stream.unused_data)

    def _refusal(self, error: Exception) -> Exception:
        name = self._input.name
        if "Allocation error" in str(error):
            return MemoryError(f"There is too little memory to unpack {name}.")
        if _BEYOND_THE_LIBRARY.search(str(error)):
            return UnsupportedFormatError(
                f"{name} uses a feature of {self._name} that cannot be read here ({error}).",
                remedy="Unpack it with the program that packed it, and pass the result.",
            )
        return self._input.corrupt(
            f"is damaged: its {self._name} stream cannot be unpacked ({error})"
        )


def _read_at(reading: Reading, start: int) -> tuple[Input, int]:
    streams = _Streams(reading.input, start)
    return spooled(streams, reading.input), streams.end


def decompressed(input: Input) -> Input:
    """What a compressed part of a checkpoint holds. Any other file is given back as it is."""
    if _codec_of(input.head(512)) is None:
        return input
    streams = _Streams(input, 0)
    inner = spooled(streams, input)
    if after_padding(input, streams.end)[1]:
        raise input.corrupt("has other data after its compressed stream")
    return inner


SERIAL = Serial(lambda head: _codec_of(head[:512]) is not None, _read_at)
FORMAT = series_format("compressed", SERIAL)
