import random
import struct

import numpy as np
import pytest
import zstandard

from modelarchive.tensors.chunks import CHUNK, MalformedChunk
from modelarchive.tensors.codec import decode, encode
from modelarchive.tensors.dtypes import DTYPES

NORMAL = np.random.default_rng(0).standard_normal(CHUNK // 2, dtype="f4") * 0.02
FLOATS = NORMAL[: CHUNK // 4]


def decoded(piece, size):
    # One byte in, since a target need not be aligned.
    chunk = memoryview(bytearray(size + 1))[1:]
    decode(memoryview(piece), chunk)
    return bytes(chunk)


@pytest.mark.parametrize("size", [0, 1, 255, 256, 2047, 2048, 2051, 40_000, CHUNK])
def test_any_bytes_come_back_as_any_dtype(size):
    noise = np.random.default_rng(size).bytes(size)
    dtypes = DTYPES if size < CHUNK else ["int8", "bfloat16", "float32", "complex128"]
    for data in (noise, bytes(size), FLOATS.tobytes()[:size]):
        for dtype in dtypes:
            piece = encode(memoryview(b"x" + data)[1:], dtype)
            assert len(piece) <= size + 34
            assert decoded(piece, size) == data


@pytest.mark.parametrize(
    ("array", "dtype", "ratio"),
    [
        (FLOATS, "float32", 0.835),
        ((NORMAL.view("u4") >> 16).astype("u2"), "bfloat16", 0.668),
        (FLOATS.astype("f2").astype("f4"), "float32", 0.426),
        (NORMAL.astype("f2"), "float16", 0.85),
        (np.resize(FLOATS[:771], CHUNK // 4), "float32", 0.01),
        (np.resize(FLOATS[:30_011], CHUNK // 4), "float32", 0.13),
        (np.tri(512, dtype="f4"), "float32", 0.005),
        (np.arange(CHUNK // 8), "int64", 0.01),
    ],
    ids=["fp32", "bf16", "fp16 in fp32", "fp16", "rows", "blocks", "mask", "range"],
)
def test_size(array, dtype, ratio):
    data = array.tobytes()
    piece = encode(memoryview(data), dtype)
    assert len(piece) / len(data) < ratio
    assert decoded(piece, len(data)) == data


def one_plane(plane):
    return struct.pack("<BBI", 1, 0, len(plane)) + plane


@pytest.mark.parametrize(
    "piece",
    [
        b"",
        b"\x03\x00" + bytes(12),
        b"\x01\x01" + one_plane(bytes(4096))[2:],
        one_plane(bytes(4096)) + b"x",
        one_plane(bytes(4097)),
        one_plane(b"not zstd"),
        one_plane(zstandard.compress(bytes(4095))),
        one_plane(zstandard.compress(bytes(1 << 24))),
        one_plane(zstandard.compress(bytes(4096)) + b"x"),
    ],
)
def test_malformed_chunks_are_refused(piece):
    with pytest.raises(MalformedChunk):
        decoded(piece, 4096)


def test_no_damage_gives_another_error():
    piece, rng, refused = encode(FLOATS[:1024].data.cast("B"), "float32"), random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(piece)
        damaged[rng.choice([rng.randrange(18), -rng.randrange(500)])] = rng.randrange(256)
        try:
            decoded(damaged, 4096)
        except MalformedChunk:
            refused += 1
    assert refused > 500
