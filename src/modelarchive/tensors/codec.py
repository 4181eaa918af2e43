"""Compresses one chunk of a storage, on its own and without loss. `spec/blobs.md` defines it.

Weights do not repeat, but their exponents are few. So a chunk is split into planes, one for
each byte of an element, and zstd codes only the planes that are not noise.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import zstandard

from modelarchive.tensors import differences
from modelarchive.tensors.chunks import CHUNK, DIFFERENCES, SIGN_MOVED, MalformedChunk, read_layout
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.planes import Array, Buffers, join, split
from modelarchive.util.threads import Spare

#: Their exponent straddles the top two bytes. Moving the sign down gives it a plane of its own.
_STRADDLING = frozenset({"float32", "bfloat16", "complex64"})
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
#: Fewer distances than this do not pay for a Huffman table of their own.
_WORTH_A_TABLE = 4096
_MIXERS = np.array([0x9E3779B97F4A7C15**power % 2**64 for power in (1, 2, 3, 4)], "u8")


class _Workspace:
    """Contexts and buffers for one chunk at a time."""

    def __init__(self) -> None:
        self.entropy_coder = zstandard.ZstdCompressor(compression_params=_ENTROPY_ONLY)
        self.matcher = zstandard.ZstdCompressor(level=2)
        self.decoder = zstandard.ZstdDecompressor()
        self.buffers = Buffers()
        self.distances = np.empty(CHUNK, "u1").data
        self.expanded = np.empty(CHUNK, "u1").data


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
    size, width, matcher = len(chunk), _width_of(dtype), workspace.matcher
    if size < _WORTH_SPLITTING or size % width:
        return _pack([_smaller(chunk, matcher)])
    sign_moved = dtype in _STRADDLING
    planes = split(chunk, width, sign_moved, workspace.buffers)
    if size < _WORTH_SAMPLING:
        return _pack([_smaller(plane.data, matcher) for plane in planes], sign_moved)
    coded = _pack(_entropy_coded(planes, workspace.entropy_coder), sign_moved)
    if len(coded) > size // 256 and _repeats(chunk):
        return min(coded, _pack([_smaller(chunk, matcher)]), key=len)
    return coded


def encode_against(chunk: memoryview, base: memoryview, dtype: str) -> bytes:
    """The coded form of `chunk`, for a reader that has `base`. The two are equally long."""
    width = 1 if len(chunk) % _width_of(dtype) else _width_of(dtype)
    workspace = _workspaces.take()
    distances = workspace.distances[: len(chunk)]
    cuts = [0]
    for end in differences.subtract(chunk, base, width, distances):
        if cuts[-1] + _WORTH_A_TABLE <= end <= len(chunk) // width - _WORTH_A_TABLE:
            cuts.append(end)
    planes, coder = split(distances, width, False, workspace.buffers), workspace.entropy_coder
    coded = _pack([_in_blocks(plane, cuts, coder) for plane in planes], DIFFERENCES)
    _workspaces.put_back(workspace)
    return coded


def _width_of(dtype: str) -> int:
    return DTYPES[dtype].itemsize // (2 if "complex" in dtype else 1)


def _smaller(plane: memoryview, coder: zstandard.ZstdCompressor) -> bytes | memoryview:
    frame = coder.compress(plane)
    return frame if len(frame) < len(plane) else plane


def _in_blocks(
    plane: Array, cuts: list[int], coder: zstandard.ZstdCompressor
) -> bytes | memoryview:
    """One frame, with a new block at each cut. zstd fits a table to each block."""
    blocks = [plane[start:end] for start, end in pairwise([*cuts, len(plane)])]
    if len(blocks) == 1:
        return _smaller(plane.data, coder)
    # The largest weights come last, and have the shortest distances.
    if _is_noise(blocks[-1], coder):
        return plane.data
    stream, parts = coder.compressobj(len(plane)), []
    for block in blocks:
        parts += [stream.compress(block.data), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)]
    frame = b"".join([*parts, stream.flush()])
    return frame if len(frame) < len(plane) else plane.data


def _pack(planes: Sequence[bytes | memoryview], form: int = 0) -> bytes:
    header = struct.pack(f"<BB{len(planes)}I", len(planes), form, *map(len, planes))
    return b"".join([header, *planes])


def _entropy_coded(planes: Array, coder: zstandard.ZstdCompressor) -> list[bytes | memoryview]:
    return [p.data if _is_noise(p, coder) else _smaller(p.data, coder) for p in planes]


def _is_noise(plane: Array, coder: zstandard.ZstdCompressor) -> bool:
    """zstd would find out for itself, but only by coding all of it."""
    trial = plane[len(plane) % _TRIAL_RUNS :].reshape(_TRIAL_RUNS, -1)[:, :_TRIAL_RUN].tobytes()
    return len(coder.compress(trial)) > len(trial) * _TRIAL_RATIO


@lru_cache(maxsize=64)
def _sample_positions(words: int) -> Array:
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


def decode(
    piece: memoryview, chunk: memoryview, read_base: Callable[[memoryview], object] | None = None
) -> None:
    """Fill `chunk` from its coded form. Raises `MalformedChunk`.

    `read_base` fills its argument with the same chunk of the base, where there is one.
    """
    form, position, sizes = read_layout(piece, len(chunk), has_base=read_base is not None)
    if position + sum(sizes) != len(piece):
        raise MalformedChunk("a chunk's planes do not add up to its size")
    if read_base and form == DIFFERENCES:
        # First, so that a chain of bases shares one workspace.
        read_base(chunk)
    count, planes, workspace = len(chunk) // len(sizes), [], _workspaces.take()
    for number, size in enumerate(sizes):
        plane = piece[position : position + size]
        if size != count:
            plane = _expand(plane, workspace.expanded[number * count :][:count], workspace.decoder)
        planes.append(np.frombuffer(plane, "u1"))
        position += size
    if form == DIFFERENCES:
        distances = workspace.distances[: len(chunk)]
        join(planes, False, distances, workspace.buffers)
        differences.add(distances, len(planes), chunk)
    else:
        join(planes, form == SIGN_MOVED, chunk, workspace.buffers)
    _workspaces.put_back(workspace)


def _expand(frame: memoryview, plane: memoryview, coder: zstandard.ZstdDecompressor) -> memoryview:
    try:
        if zstandard.frame_content_size(frame) == len(plane):
            reader = coder.stream_reader(frame)
            if reader.readinto(plane) == len(plane) and not reader.read(1):
                return plane
    except zstandard.ZstdError as error:
        raise MalformedChunk(f"a plane is not a zstd frame ({error})") from None
    raise MalformedChunk(f"a plane does not expand to {len(plane):,} bytes")
