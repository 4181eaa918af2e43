"""Compresses one chunk of a storage, on its own and without loss. `spec/blobs.md` defines it.

Weights do not repeat, but their exponents are few. So a chunk is split into planes, one for
each byte of an element, and zstd codes only the planes that are not noise.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from modelarchive.tensors.chunks import CHUNK, MalformedChunk, read_layout
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.util.threads import Spare

_Array = NDArray[Any]

_WORDS = {1: "u1", 2: "<u2", 4: "<u4", 8: "<u8"}
#: Their exponent straddles the top two bytes. Moving the sign down gives it a plane of its own.
_SIGN_MOVED = frozenset({"float32", "bfloat16", "complex64"})
#: A smaller chunk costs more time to code than it can save in space.
_WORTH_CODING = 256
#: A smaller chunk would lose more to the tables of several frames than planes would gain.
_WORTH_SPLITTING = 2048
#: In a smaller chunk, looking for repeats is no quicker than matching them.
_WORTH_SAMPLING = 1 << 15
#: Next to no matching, which leaves zstd as a Huffman coder.
_ENTROPY_ONLY = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, hash_log=6, min_match=7
)
#: A plane is noise unless this many short runs of it shrink to this share of their size.
_TRIAL_RUNS, _TRIAL_RUN, _TRIAL_RATIO = 32, 64, 0.99
_MIXERS = np.array([0x9E3779B97F4A7C15**power % 2**64 for power in (1, 2, 3, 4)], "u8")


class _Workspace:
    """Contexts and buffers for one chunk at a time. Fresh buffers would cost their page faults."""

    def __init__(self) -> None:
        self.entropy_coder = zstandard.ZstdCompressor(compression_params=_ENTROPY_ONLY)
        self.matcher = zstandard.ZstdCompressor(level=2)
        self.decoder = zstandard.ZstdDecompressor()
        self.planes, self.words = np.empty((2, CHUNK), "u1")
        self.spare = np.empty(CHUNK + 8, "u1")


_workspaces = Spare(_Workspace)


def encode(chunk: memoryview, dtype: str) -> bytes:
    """The coded form of at most `CHUNK` bytes. `dtype` affects only how small it is."""
    if len(chunk) < _WORTH_CODING:
        return _pack([chunk])
    workspace = _workspaces.take()
    coded = _encode(chunk, dtype, workspace)
    _workspaces.put_back(workspace)
    return coded


def _encode(chunk: memoryview, dtype: str, workspace: _Workspace) -> bytes:
    size, matcher = len(chunk), workspace.matcher
    width = DTYPES[dtype].itemsize // (2 if dtype.startswith("complex") else 1)
    if size < _WORTH_SPLITTING or size % width:
        return _pack([_smaller(chunk, matcher)])
    sign_moved = dtype in _SIGN_MOVED
    planes = _split(chunk, width, sign_moved, workspace)
    if size < _WORTH_SAMPLING:
        return _pack([_smaller(plane.data, matcher) for plane in planes], sign_moved)
    coded = _pack(_entropy_coded(planes, workspace.entropy_coder), sign_moved)
    if len(coded) > size // 256 and _repeats(chunk):
        return min(coded, _pack([_smaller(chunk, matcher)]), key=len)
    return coded


def _smaller(plane: memoryview, coder: zstandard.ZstdCompressor) -> bytes | memoryview:
    frame = coder.compress(plane)
    return frame if len(frame) < len(plane) else plane


def _pack(planes: Sequence[bytes | memoryview], sign_moved: bool = False) -> bytes:
    header = struct.pack(f"<BB{len(planes)}I", len(planes), sign_moved, *map(len, planes))
    return b"".join([header, *planes])


def _entropy_coded(planes: _Array, coder: zstandard.ZstdCompressor) -> list[bytes | memoryview]:
    """zstd would find out for itself that a plane is noise, but only by coding it."""
    stored = []
    for plane in planes:
        trial = plane[len(plane) % _TRIAL_RUNS :].reshape(_TRIAL_RUNS, -1)[:, :_TRIAL_RUN].tobytes()
        is_noise = len(coder.compress(trial)) > len(trial) * _TRIAL_RATIO
        stored.append(plane.data if is_noise else _smaller(plane.data, coder))
    return stored


def _split(chunk: memoryview, width: int, sign_moved: bool, workspace: _Workspace) -> _Array:
    count = len(chunk) // width
    if width == 1:
        return np.frombuffer(chunk, "u1").reshape(1, count)
    planes = workspace.planes[: len(chunk)].reshape(width, count)
    # NumPy vectorizes a narrowing cast but not a strided copy. So plane k is cast from the
    # words that start k bytes in, but for the last, which would reach past the chunk.
    shifted: _Array = np.ndarray((width, count - 1), _WORDS[width], chunk, strides=(1, width))
    np.copyto(planes[:, :-1], shifted, casting="unsafe")
    planes[:, -1] = chunk[-width:]
    if sign_moved:
        low, high, bits = planes[-2], planes[-1], workspace.spare[:count]
        np.bitwise_xor(low, high, out=bits)
        bits &= 0x80
        high += high
        high |= low >> 7
        low ^= bits
    return planes


@lru_cache(maxsize=64)
def _sample_positions(words: int) -> _Array:
    """Runs of words at scattered starts, so that some pair is any given period apart."""
    steps = np.arange(int(3 * words**0.5), dtype="i8")
    starts = np.unique((steps**3 * 40503 + steps**2) % (words - len(_MIXERS)))
    return starts[:, None] + np.arange(len(_MIXERS))


def _repeats(chunk: memoryview) -> bool:
    """Whether a sample finds several different runs of 32 bytes twice."""
    words = np.frombuffer(chunk, "<u8", len(chunk) // 8)
    runs = words.take(_sample_positions(len(words))) @ _MIXERS
    runs.sort()
    twice = runs[1:][runs[1:] == runs[:-1]]
    return len(twice) > 1 and bool(twice[0] != twice[-1])


def decode(piece: memoryview, chunk: memoryview) -> None:
    """Fill `chunk` from its coded form. Raises `MalformedChunk`."""
    sign_moved, position, sizes = read_layout(piece, len(chunk))
    if position + sum(sizes) != len(piece):
        raise MalformedChunk("a chunk's planes do not add up to its size")
    count, planes, workspace = len(chunk) // len(sizes), [], _workspaces.take()
    for size in sizes:
        plane = piece[position : position + size]
        planes.append(plane if size == count else _expand(plane, count, workspace.decoder))
        position += size
    if len(planes) == 1:
        chunk[:] = planes[0]
    else:
        _join([np.frombuffer(plane, "u1") for plane in planes], sign_moved, chunk, workspace)
    _workspaces.put_back(workspace)


def _expand(frame: memoryview, size: int, decoder: zstandard.ZstdDecompressor) -> bytes:
    try:
        # The frame's own claim decides what is allocated, so it is checked first.
        if zstandard.frame_content_size(frame) == size:
            return decoder.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise MalformedChunk(f"a plane is not a zstd frame ({error})") from None
    raise MalformedChunk(f"a plane does not expand to {size:,} bytes")


def _join(rows: list[_Array], sign_moved: bool, chunk: memoryview, workspace: _Workspace) -> None:
    """Make words twice as wide of each pair of rows, until one row is left in `chunk`."""
    buffers = [workspace.planes, workspace.words]
    while len(rows) > 1:
        memory = np.frombuffer(chunk, "u1") if len(rows) == 2 else buffers.pop()[: len(chunk)]
        wider = list(memory.view(_WORDS[2 * rows[0].itemsize]).reshape(len(rows) // 2, -1))
        for low, high, words in zip(rows[::2], rows[1::2], wider, strict=True):
            widen = _restore_sign if sign_moved and words is wider[-1] else _interleave
            widen(low, high, words, workspace.spare)
        rows, sign_moved = wider, False


def _interleave(low: _Array, high: _Array, words: _Array, spare: _Array) -> None:
    # Widening into memory that starts half a word in is a shift that costs no pass of its own.
    half = high.itemsize
    spare[:half] = 0
    np.copyto(spare[half : half + words.nbytes].view(words.dtype), high)
    np.copyto(words, low)
    words |= spare[: words.nbytes].view(words.dtype)


def _restore_sign(low: _Array, exponents: _Array, words: _Array, spare: _Array) -> None:
    # Widening as a signed number copies the sign up to the top bit.
    np.copyto(words.view("<i2"), low.view("i1"))
    words &= 0x807F
    shifted = spare[: words.nbytes].view("<u2")
    np.copyto(shifted, exponents)
    shifted *= 1 << 7
    words |= shifted
